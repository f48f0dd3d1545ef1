package sidecar_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar"
)

// In these tests the service and its clients are goroutines of one process, with the real socket, loop, timeline and
// dashboard between them. Terraform, the cluster and the issuer are the scene's stand-ins.

type stage struct {
	*scene.Scene
	url string
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	s := &stage{Scene: scene.New(t)}
	s.RealClock = true
	// A process has one key for its fingerprints, and each owner here loads its own stage's.
	s.Write("~/.local/state/unwilt/fingerprint.key", "the key of every stage")
	return s
}

// watch starts the service, and returns what stops it.
func (s *stage) watch(flags sidecar.Flags) (stop func()) {
	s.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan string), make(chan error, 1)
	flags.Listen = "127.0.0.1:0"
	go func() {
		ended <- sidecar.Watch(ctx, s.Project, sidecar.ServiceOptions{
			Flags: flags, Version: "v1", Log: slog.New(slog.DiscardHandler), Ready: func(url string) { ready <- url },
		})
	}()
	select {
	case s.url = <-ready:
	case err := <-ended:
		s.T.Fatalf("the service did not start: %v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			s.T.Errorf("the service ended with %v", err)
		}
	})
	s.T.Cleanup(stop)
	return stop
}

// client is a command in a shell that has some more variables.
func (s *stage) client(variables ...string) sidecar.Client {
	own := s.Project
	theirs := own.As(own.Paths.Project, "", own.Executable, slices.Concat(own.Environ, variables))
	return sidecar.Client{Project: theirs, Version: "v1"}
}

func (s *stage) status(wanted sidecar.Freshness) report.Report {
	s.T.Helper()
	r, err := s.client().Status(s.T.Context(), wanted)
	s.Must(err)
	return r
}

func (s *stage) check(c sidecar.Client, work sidecar.Work) report.Report {
	s.T.Helper()
	checked, err := c.Check(s.T.Context(), sidecar.Check{Work: work, At: time.Now(), Providers: true})
	s.Must(err)
	return checked.Report
}

func (s *stage) credential(ctx context.Context) (sidecar.Grant, error) {
	return s.client().Credential(ctx, sidecar.Wish{Request: lease.Request{Files: []string{s.Path(scene.File)}, Context: "dev"}})
}

// press posts to the API as a button does, and ends the test unless the answer has that status and those words.
func (s *stage) press(path, body string, status int, words string) {
	s.T.Helper()
	response, err := http.Post(s.url+"/api/v1/"+path+"?answer=outcome", "application/json", strings.NewReader(body))
	s.Must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	s.Must(err)
	if response.StatusCode != status || !strings.Contains(string(answer), words) {
		s.T.Fatalf("%s gave %d %s, want %d with %q", path, response.StatusCode, answer, status, words)
	}
}

func (s *stage) wantCodes(r report.Report, want ...report.Code) {
	s.T.Helper()
	if !slices.EqualFunc(r.Findings, want, func(f report.Finding, code report.Code) bool { return f.Code == code }) {
		s.T.Fatalf("the findings are %+v, want %v", r.Findings, want)
	}
}

// withAndWithoutService runs a test with the service as the owner, and with each command as its own.
func withAndWithoutService(t *testing.T, test func(s *stage, start func())) {
	t.Parallel()
	t.Run("with the service", func(t *testing.T) {
		s := newStage(t)
		test(s, func() { s.watch(sidecar.Flags{Observe: true}) })
	})
	t.Run("without", func(t *testing.T) { test(newStage(t), func() {}) })
}

const dev = `{"id": "` + scene.ID + `"}`
