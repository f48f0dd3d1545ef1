package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/unwilt/unwilt/internal/kube/gateway"
	"github.com/unwilt/unwilt/internal/output/notify"
	"github.com/unwilt/unwilt/internal/output/timeline"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/watcher"
	"github.com/unwilt/unwilt/web"
)

// DefaultAddress is where the service listens, if that is free.
const DefaultAddress = "127.0.0.1:7373"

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
	// claim is nil if the state folder cannot be used.
	claim    *daemon.Claimed
	listener net.Listener
	url      string
	files    *watcher.Watcher
	gateway  *gateway.Gateway
	latest   atomic.Pointer[Pass]
	// history is nil until the first pass.
	history *timeline.Watch
	notices notices
	logins  logins
}

// part is one of the things that the service does at once. It runs until ctx ends; if it returns, the service stops.
type part func(ctx context.Context) error

func (s *service) parts() []part {
	return []part{s.claim.Keep, s.serveDashboard, s.makePasses, s.serveGateway, s.sendWebhooks, s.tellPerson, s.beat}
}

// Watch runs the service until ctx ends.
func Watch(ctx context.Context, p *project.Project, options ServiceOptions) error {
	s := &service{ServiceOptions: options}
	s.Engine = NewEngine(ctx, p, Options{
		Record: Everything, OnEvent: s.log, OnLook: s.review,
		Options: observe.Options{Checks: observe.AsWarnings, MoreClients: s.gatewayClients, BlockedPorts: s.blockedPorts},
	})
	s.gateway = s.newGateway()
	claim, err := daemon.Claim(ctx, daemon.Place{Project: p.Paths.Project, StateDir: p.State.Path})
	if err == nil {
		s.claim = claim
		defer claim.Release()
	}
	defer s.Close() // before the claim goes, so that `down` returns only when every child has ended
	if errors.Is(err, daemon.ErrRunning) {
		return fmt.Errorf("%w; stop it with `unwilt down`", err)
	}
	s.warnIfUnlisted(err)

	s.listener, err = listen(options.Listen)
	if err != nil {
		return err
	}
	defer s.listener.Close()
	s.files = watcher.New(watcher.Options{Poll: options.Poll, Log: s.Log})
	defer s.files.Close()
	defer s.endHistory()
	if err := s.makeFirstPass(); err != nil {
		return err
	}
	defer withdraw(p)
	return s.runParts()
}

func (s *service) makeFirstPass() error {
	s.timeline.Store() // so that the pass can say if it cannot be opened
	first, err := s.Look(s.ask())
	if err != nil {
		return err
	}
	if err := web.CheckListener(s.listener.Addr(), first.Snapshot.Config, s.project.Getenv); err != nil {
		return err
	}
	s.url = dashboardURL(s.listener.Addr().(*net.TCPAddr))
	s.publish(first)
	s.watchFiles(first)
	return nil
}

// runParts announces the service, and returns the error of the first part in the list that has one.
func (s *service) runParts() error {
	if s.claim != nil {
		s.warnIfUnlisted(s.claim.Announce(daemon.Info{
			PID: os.Getpid(), URL: s.url, Project: s.project.Paths.Project, Version: s.Version,
			Environment: s.latest.Load().Snapshot.Environment,
			Flags:       daemon.Flags{Environment: s.project.Environment, Listen: s.Listen, Poll: s.Poll, Observe: s.Observe},
		}))
	}
	s.Ready(s.url)
	parts := s.parts()
	errs := make([]error, len(parts))
	var running sync.WaitGroup
	for i, run := range parts {
		running.Go(func() {
			defer s.stop()
			errs[i] = run(s.ctx)
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}

func (s *service) warnIfUnlisted(err error) {
	if err != nil {
		s.Log.Warn("Other commands will not find this service: " + err.Error() + ".")
	}
}

func (s *service) serveDashboard(ctx context.Context) error {
	return web.Serve(ctx, s.listener, web.Options{
		Service: s, LateStore: s.timeline.Store, Getenv: s.project.Getenv, Log: s.Log, Version: s.Version,
	})
}

func (s *service) sendWebhooks(ctx context.Context) error {
	if timeline := s.timeline.Await(ctx); timeline != nil {
		s.activity.raise() // a finding may say that it is not open
		notify.Run(ctx, notify.Options{
			Store: timeline, Config: s.Config, Changed: s.Changed, Getenv: s.project.Getenv, Log: s.Log,
			Project: s.project.Paths.Project,
		})
	}
	return nil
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

func (s *service) log(e report.Event) {
	levels := map[report.Severity]slog.Level{report.Error: slog.LevelError, report.Warning: slog.LevelWarn}
	s.Log.Log(s.ctx, levels[e.Severity], e.Message, "type", e.Type, "subject", e.Subject)
}
