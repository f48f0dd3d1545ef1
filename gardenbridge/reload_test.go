package gardenbridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unwilt/unwilt/internal/system/secret"
)

const key = "k3y/+&"

// standInAPI stands in for Garden's server.
func standInAPI(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestReloadSendsTheKeyBothWays(t *testing.T) {
	requests := make(chan string, 2)
	server := standInAPI(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintln(r.Method, r.URL.Path, r.URL.Query().Get("key"), r.Header.Get("X-Access-Auth-Token"), r.Header.Get("Content-Type"), string(body))
		fmt.Fprint(w, "{}")
	})
	for _, p := range []Process{Remote(server.URL, secret.New(key)), Remote(server.URL+"/?key="+url.QueryEscape(key), secret.Value{})} {
		must(t, p.Reload(t.Context()))
		if got := <-requests; got != fmt.Sprintln("POST /api", key, key, `application/json {"command":"reload"}`) || p.URL != server.URL {
			t.Errorf("%s got %s", p.URL, got)
		}
	}
}

func TestReloadErrorsAreClearAndHoldNoSecret(t *testing.T) {
	check := func(p Process, want string) {
		t.Helper()
		err := p.Reload(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, want) || len(text) > 500 || strings.Contains(text, "k3y") || strings.Contains(text, "ya29") || strings.Contains(text, "\x1b") {
			t.Errorf("error = %.600v, want %q", err, want)
		}
	}
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{401, key, "refused"},
		{404, key, "no reload command"},
		{500, "at /api?k=" + url.QueryEscape(key) + "\x1b[2J" + strings.Repeat("word ", 1000), "500"},
		{307, "", "307"},
		{200, `{"errors":[{"message":"bad config ` + key + ` ya29.abcdefgh"}]}`, "bad config"},
		{200, `{"errors":["as text"]}`, "as text"},
		{200, `{"errors":[{}]}`, "failed"},
		{200, "<html>", "not Garden's"},
		{200, `{"result":"` + strings.Repeat("x", maxAnswerSize) + `"}`, "not Garden's"},
	} {
		var calls atomic.Int32
		server := standInAPI(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		})
		if check(Remote(server.URL, secret.New(key)), test.want); calls.Load() != 1 {
			t.Errorf("%d: %d requests", test.status, calls.Load())
		}
	}
	hangsUp := standInAPI(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	check(Remote(hangsUp.URL, secret.New(key)), "cannot reach")
	check(Remote(hangsUp.URL, secret.New(key+"\n")), "cannot reach")
	check(Remote("::?key=k3y", secret.Value{}), "not an http")
}

func TestReloadGivesUpOnAHungGarden(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := standInAPI(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		cancel()
		<-r.Context().Done()
	})
	if err := Remote(server.URL, secret.New(key)).Reload(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
}
