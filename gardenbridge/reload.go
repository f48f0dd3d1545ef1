package gardenbridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/system/words"
)

const (
	reloadTimeout = 10 * time.Second
	maxAnswerSize = textfile.MiB
	maxQuoted     = 300 // characters of an answer in an error
)

// Remote returns a Garden that is not in the process list, such as one in another container. If key is empty,
// the address may carry it as ?key=, as Garden prints it.
func Remote(address string, key secret.Value) Process {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return Process{} // Reload says so; the address is not kept, as it may hold the key
	}
	if key.Empty() {
		key = secret.New(u.Query().Get("key"))
	}
	plain := url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}
	return Process{URL: plain.String(), key: key}
}

var errSilent = fmt.Errorf("no answer from Garden within %s", reloadTimeout)

// Reload makes Garden read its configuration and resolve its providers again. It goes through no proxy,
// follows no redirect and waits at most ten seconds. No error holds the key.
func (p Process) Reload(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, reloadTimeout, errSilent)
	defer cancel()
	status, body, err := p.post(ctx, `{"command":"reload"}`)
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errSilent):
		return errSilent
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("no answer from Garden: %w", ctx.Err())
	case err != nil:
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err // the outer one quotes the address, key and all
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("cannot reach Garden: %w", syscall.ECONNREFUSED)
		}
		return fmt.Errorf("cannot reach Garden: %s", p.quote(err.Error()))
	case status == http.StatusUnauthorized:
		return errors.New("the key was refused by Garden (401)")
	case status == http.StatusNotFound:
		return errors.New("this server has no reload command (404); it needs Garden 0.13 or later")
	case status != http.StatusOK:
		return fmt.Errorf("the answer from Garden was %d: %s", status, p.quote(string(body)))
	}
	var answer struct{ Errors []json.RawMessage }
	if json.Unmarshal(body, &answer) != nil {
		return errors.New("the answer is not Garden's; another program may have its port")
	}
	if len(answer.Errors) == 0 {
		return nil
	}
	var failure struct{ Message string }
	if json.Unmarshal(answer.Errors[0], &failure) != nil {
		_ = json.Unmarshal(answer.Errors[0], &failure.Message) // older versions send plain text
	}
	if failure.Message == "" {
		return errors.New("the reload failed in Garden")
	}
	return fmt.Errorf("the reload failed in Garden: %s", p.quote(failure.Message))
}

func (p Process) post(ctx context.Context, command string) (status int, body []byte, err error) {
	if !strings.HasPrefix(p.URL, "http://") && !strings.HasPrefix(p.URL, "https://") {
		return 0, nil, errors.New("its address is not an http or https URL")
	}
	// The header's name depends on how Garden is logged in; the query works always.
	address := p.URL + "/api?key=" + url.QueryEscape(p.key.Reveal())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(command))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Access-Auth-Token", p.key.Reveal())
	// A bare Transport knows neither proxies nor redirects.
	transport := http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxAnswerSize}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerSize))
	return response.StatusCode, body, err
}

// quote makes another program's text fit for an error. It shortens last, so as not to cut a secret in two.
func (p Process) quote(text string) string {
	if key := p.key.Reveal(); key != "" { // however short, which Redact would let pass
		text = strings.NewReplacer(key, p.key.String(), url.QueryEscape(key), p.key.String()).Replace(text)
	}
	oneLine := strings.Join(strings.Fields(secret.Redact(text)), " ")
	return report.Printable(words.Clip(oneLine, maxQuoted))
}
