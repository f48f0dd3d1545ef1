package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unwilt/unwilt/internal/output/notify"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/watcher"
	"github.com/unwilt/unwilt/web"
)

// DefaultAddress is where the service listens, if that is free.
const DefaultAddress = "127.0.0.1:7373"

const (
	// longestRest keeps times such as "12 min ago" true, and shows `status` that the service is alive.
	longestRest = time.Minute
	// shortestRest bounds the work if files, or a fault, call for one pass after another.
	shortestRest = 5 * time.Millisecond
	// tidyAfter is how long the service must be idle before it hands spare memory back.
	tidyAfter = 2 * time.Second
)

// ServiceOptions are the flags of `watch`.
type ServiceOptions struct {
	// Listen is empty for the default.
	Listen string
	Poll   bool
	// Observe repairs nothing.
	Observe bool
	Version string
	Log     *slog.Logger
	// Ready is called once, after the first pass, with the dashboard's address.
	Ready func(url string)
}

// service repeats passes, and is what the dashboard talks to.
type service struct {
	*Engine
	ServiceOptions
	url    string
	latest atomic.Pointer[Pass]
}

// Watch runs the service until ctx ends.
func Watch(ctx context.Context, p *project.Project, options ServiceOptions) error {
	s := &service{ServiceOptions: options}
	s.Engine = NewEngine(ctx, p, Options{Options: observe.Options{Checks: observe.AsWarnings}, Record: Everything, OnEvent: s.log})
	claim, err := daemon.Claim(ctx, daemon.Place{Project: p.Paths.Project, StateDir: p.State.Path})
	if err == nil {
		defer claim.Release()
	}
	defer s.Close() // before the claim goes, so that `down` returns only when every child has ended
	if errors.Is(err, daemon.ErrRunning) {
		return fmt.Errorf("%w; stop it with `unwilt down`", err)
	}
	if err != nil {
		s.Log.Warn("Other commands will not find this service: " + err.Error() + ".")
	}

	listener, err := listen(options.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.timeline.Store() // so that the first pass can say if it cannot be opened
	first, err := s.Look(s.ask())
	if err != nil {
		return err
	}
	if err := web.CheckListener(listener.Addr(), first.Snapshot.Config, p.Getenv); err != nil {
		return err
	}
	s.url = dashboardURL(listener.Addr().(*net.TCPAddr))
	s.publish(first)
	defer withdraw(p)

	files := watcher.New(watcher.Options{Poll: options.Poll, Log: s.Log})
	defer files.Close()
	files.Watch(append(first.Snapshot.Watch, p.State.Memory()))

	var servers sync.WaitGroup
	var serveErr, lostErr error
	servers.Go(func() {
		defer s.stop()
		serveErr = web.Serve(s.ctx, listener, web.Options{Service: s, LateStore: s.timeline.Store, Getenv: p.Getenv, Log: s.Log, Version: s.Version})
	})
	servers.Go(func() {
		timeline := s.timeline.Await(s.ctx)
		s.activity.raise()
		notify.Run(s.ctx, notify.Options{Store: timeline, Config: s.Config, Changed: s.Changed, Getenv: p.Getenv, Log: s.Log, Project: p.Paths.Project})
	})
	servers.Go(func() {
		defer s.stop()
		lostErr = claim.Keep(s.ctx)
	})
	if claim != nil {
		info := daemon.Info{PID: os.Getpid(), URL: s.url, Project: p.Paths.Project, Environment: first.Snapshot.Environment, Version: s.Version}
		if err := claim.Announce(info); err != nil {
			s.Log.Warn("Other commands will not find this service: " + err.Error() + ".")
		}
	}
	options.Ready(s.url)
	s.loop(files, claim)
	servers.Wait()
	return cmp.Or(serveErr, lostErr, claim.Check())
}

func listen(address string) (net.Listener, error) {
	if address != "" {
		return net.Listen("tcp", address)
	}
	if listener, err := net.Listen("tcp", DefaultAddress); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

func dashboardURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return "http://" + address.String()
}

func (s *service) ask() diagnose.Ask { return diagnose.Ask{Background: !s.Observe} }

// loop makes a pass whenever a file settles, a job ends or a deadline arrives.
func (s *service) loop(files *watcher.Watcher, claim *daemon.Claimed) {
	tidy := time.AfterFunc(tidyAfter, debug.FreeOSMemory)
	defer tidy.Stop()
	defer s.stop()
	for claim.Check() == nil {
		activity := s.activity.wait()
		began := time.Now()
		next := began.Add(longestRest)
		pass, err := s.Look(s.ask())
		if err == nil {
			paused := s.Observe || pass.Report.Pause != nil
			for _, a := range pass.Actions {
				if !paused || !a.Repairs() {
					s.start(pass.Snapshot, a, s.ask())
				}
			}
			files.Watch(append(pass.Snapshot.Watch, s.Project.State.Memory()))
			next = snapshot.Sooner(next, pass.Next)
		} else {
			pass = s.stalled(err)
		}
		s.publish(pass)
		if time.Since(began) > 10*shortestRest { // it read something large
			tidy.Reset(tidyAfter)
		}
		time.Sleep(shortestRest)

		select {
		case <-s.ctx.Done():
			return
		case <-activity:
		case <-files.Signals():
		case <-time.After(time.Until(next)):
		}
	}
}

// stalled returns the last pass with only the reason why there is no newer one.
func (s *service) stalled(err error) Pass {
	pass := *s.latest.Load()
	pass.Report.CheckedAt = time.Now().UTC()
	pass.Report.SetFindings([]report.Finding{{
		Code: report.ProjectUnreadable, Severity: report.Error, Where: ".",
		Message: "Nothing is checked or repaired: " + err.Error() + ".", Fix: "Restore that environment, or restart unwilt with another --env.",
	}})
	return pass
}

func (s *service) publish(pass Pass) {
	pass.Report.Dashboard, pass.Report.Observing = s.url, s.Observe
	s.latest.Store(&pass)
	writeReport(s.Project, pass.Report)
	s.recorded.raise()
}

func (s *service) log(e report.Event) {
	level := map[report.Severity]slog.Level{report.Error: slog.LevelError, report.Warning: slog.LevelWarn}[e.Severity]
	s.Log.Log(s.ctx, level, e.Message, "type", e.Type, "subject", e.Subject)
}
