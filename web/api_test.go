package web

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

func TestActions(t *testing.T) {
	s, service, _ := healthyScene().serve(t)
	requests := [][2]string{
		{"renew", `{"id": "a b#c"}`}, {"login", `{"id": "k#sso"}`}, {"refresh-garden", ""}, {"pause", `{"duration": "90m"}`}, {"pause", ""}, {"resume", ""},
	}
	for _, r := range requests {
		s.expect(http.StatusNoContent, "POST /api/v1/"+r[0], r[1])
	}
	for _, r := range [][2]string{
		{"renew", ""}, {"renew", "id=x"}, {"login", `{"id": 1}`}, {"pause", `{"for": "1h"}`}, {"pause", `{"duration": "-1h"}`},
		{"pause", `{"duration": "soon"}`}, {"pause", "{}{}"},
	} {
		s.expect(http.StatusBadRequest, "POST /api/v1/"+r[0], r[1])
	}
	s.expect(http.StatusRequestEntityTooLarge, "POST /api/v1/pause", strings.Repeat(" ", maxBody+1))
	expectCalls(t, service, "renew a b#c", "login k#sso", "refresh", "pause 1h30m0s", "pause 0s", "resume")

	service.change(func() { service.answer = func(context.Context) error { return errors.New("observe mode") } })
	for _, r := range append(requests, [2]string{"fix"}) {
		contains(t, s.expect(http.StatusConflict, "POST /api/v1/"+r[0], r[1]).body, `{"error":"observe mode"}`)
	}
}

func TestHungRepairsAreBoundedAndEndWithTheServer(t *testing.T) {
	s, service, _ := emptyScene().serve(t)
	started := make(chan context.Context)
	service.change(func() {
		service.answer = func(ctx context.Context) error {
			started <- ctx
			<-ctx.Done()
			return ctx.Err()
		}
	})
	clients, leave := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	var repairs []context.Context
	for range maxActions {
		request := s.request("POST /api/v1/fix", "").WithContext(clients)
		waiting.Go(func() {
			if response, err := http.DefaultTransport.RoundTrip(request); err == nil {
				_ = response.Body.Close()
			}
		})
		repairs = append(repairs, <-started)
	}
	leave()
	waiting.Wait()
	service.change(func() { service.answer = nil })
	s.expect(http.StatusTooManyRequests, "POST /api/v1/fix", "")
	s.expect(http.StatusNoContent, "POST /api/v1/pause", "")
	must(t, repairs[0].Err())
	s.stop()
	if repairs[0].Err() == nil {
		t.Error("a repair outlived the server")
	}
}

func TestEventFiltersAndPages(t *testing.T) {
	s, _, _ := failingScene().serve(t)
	collect := func(query string) (ids []int64) {
		for path := "/api/v1/events?" + query; path != ""; {
			var page eventPage
			must(t, json.Unmarshal([]byte(s.get(path)), &page))
			for _, e := range page.Events {
				ids = append(ids, e.ID)
			}
			path = page.Next
		}
		return ids
	}
	all := collect("")
	oldestFirst := collect("limit=4&order=oldest")
	slices.Reverse(oldestFirst)
	if len(all) != 24 || !slices.Equal(collect("limit=5"), all) || !slices.Equal(oldestFirst, all) {
		t.Errorf("pages do not add up to %v", all)
	}
	for query, want := range map[string]int{
		"type=garden.*": 2, "type=garden.corrected,output.changed&type=renewal.*&limit=1": 6, "severity=error": 4, "q=REPOSITORY": 2,
		"q=credential.renewed": 17, "q=shop-v2": 1, "q=credential+sources": 4, "q=%23" + fingerprint(3)[1:]: 2, "since=7d": 24, "since=30m&until=25m": 4,
		"subject=infra/kubeconfig.yaml%23dev": 9, "since=5m": 2, "since=2999-01-01T00:00:00Z": 0, "after=3&before=6": 2,
	} {
		if got := collect(query); len(got) != want {
			t.Errorf("%s: got %v, want %d", query, got, want)
		}
	}
	for _, query := range []string{
		"limit=0", "limit=1001", "after=x", "before=-1", "since=yesterday", "since=-1d", "until=soon", "since=1h&until=2h", "severity=loud", "order=up", "type=gardn.*", "type=[", "q=" + strings.Repeat("a", 201),
	} {
		name, _, _ := strings.Cut(query, "=")
		contains(t, s.expect(http.StatusBadRequest, "GET /api/v1/events?"+query, "").body, name)
		contains(t, s.get("/?"+query), "This filter cannot be used")
	}
	contains(t, s.get("/api/v1/events/3"), `{"id":3,`)
	for _, id := range []string{"0", "25", "x", "9223372036854775807"} {
		s.expect(http.StatusNotFound, "GET /api/v1/events/"+id, "")
	}
}

func TestStreams(t *testing.T) {
	s, service, _ := emptyScene().serve(t)
	var streams []*bufio.Reader
	expectChange := func(stream *bufio.Reader) {
		t.Helper()
		for {
			line, err := stream.ReadString('\n')
			if must(t, err); line == "event: change\n" {
				return
			}
		}
	}
	for i := range maxStreams {
		response, err := http.DefaultTransport.RoundTrip(s.request("GET /api/v1/stream", ""))
		must(t, err)
		defer response.Body.Close()
		streams = append(streams, bufio.NewReader(response.Body))
		expectChange(streams[i])
	}
	s.expect(http.StatusTooManyRequests, "GET /api/v1/stream", "")
	for range 2 {
		service.change(func() {})
		for _, stream := range streams {
			expectChange(stream)
		}
	}
	s.stop()
	// A stream that had to be cut off would end in an error.
	_, err := io.ReadAll(streams[0])
	must(t, err)
}

func TestMetrics(t *testing.T) {
	c := failingScene()
	c.report.Credentials[0].File, c.report.Credentials[0].ExpiresAt = "odd\"\xff", time.Unix(1_800_000_000, 0)
	c.report.Credentials = append(c.report.Credentials, c.report.Credentials[0])
	s, _, _ := c.serve(t)
	contains(t, s.get("/metrics"),
		`unwilt_verdict{verdict="error"} 1`, `unwilt_verdict{verdict="ok"} 0`, "unwilt_unchecked 1",
		"unwilt_healthy 0", "unwilt_paused 1", "unwilt_timeline_up 1", `unwilt_build_info{version="v1.0.0"} 1`,
		`unwilt_credential_expiry_timestamp_seconds{expiry="exact",file="odd\"`+"\uFFFD"+`",in_use="true",kind="jwt",user="dev"} 1.8e+09`,
		`unwilt_findings{severity="error"} 2`, `unwilt_findings{severity="info"} 0`,
		`unwilt_findings_by_code{code="garden.cache-stale",severity="error"} 1`,
		`unwilt_repairs_total{outcome="success",type="renew"} 17`, `unwilt_repairs_total{outcome="failure",type="reload"} 0`,
		`unwilt_repair_duration_seconds_bucket{outcome="failure",type="renew",le="1"} 0`,
		`unwilt_repair_duration_seconds_bucket{outcome="failure",type="renew",le="2.5"} 4`,
		`unwilt_repair_duration_seconds_sum{outcome="failure",type="renew"} 4.96`, `unwilt_events_total{type="output.changed"} 1`,
	)
}

func TestTheGatewayIsOnThePageAndInTheMetricsOnlyWhereItIsOn(t *testing.T) {
	c := healthyScene()
	c.report.Gateway[0].LastRefusalAt = time.Unix(1_700_000_000, 0)
	c.report.Gateway = append(c.report.Gateway, report.Route{ID: "b", Context: "<b>"})
	s, _, _ := c.serve(t)
	const labels = `{context="dev",route="` + devID + `"} `
	contains(t, s.get("/metrics"), "unwilt_gateway_requests_total"+labels+"4812", "unwilt_gateway_replays_total"+labels+"3",
		"unwilt_gateway_last_refusal_timestamp_seconds"+labels+"1.7e+09")
	contains(t, s.get("/"), `id="gateway"`, ">4812<", "https://203.0.113.7", "2023-11-14T22:13:20", "&lt;b&gt;", "None")

	off, _, _ := emptyScene().serve(t)
	if strings.Contains(off.get("/"), `id="gateway"`) || strings.Contains(off.get("/metrics"), "unwilt_gateway") {
		t.Error("a gateway that is off is shown")
	}
}

func TestAllButHistoryWorksWithoutAStore(t *testing.T) {
	closed := newStore(t)
	must(t, closed.Close())
	service := newStandIn(failingScene().report)
	for status, s := range map[int]site{http.StatusServiceUnavailable: serve(t, service, nil), http.StatusInternalServerError: serve(t, service, closed)} {
		contains(t, s.get("/"), "2 problems found", "The timeline is not available")
		contains(t, s.get("/metrics"), "unwilt_timeline_up 0", "unwilt_healthy 0")
		contains(t, s.expect(status, "GET /api/v1/events", "").body, "timeline")
		contains(t, s.expect(http.StatusOK, "POST /api/v1/fix", "").body, string(report.GardenCacheStale))
	}
}
