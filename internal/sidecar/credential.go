package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Grant is what a client gets: a lease's credential, or else the user's own exec plugin.
type Grant struct {
	Token       revealed `json:"token"`
	Certificate revealed `json:"certificate"`
	Key         revealed `json:"key"`
	// Until is when to ask again, and Ends when the credential ends. Either is zero if there is no such time.
	Until time.Time `json:"until"`
	Ends  time.Time `json:"ends,omitzero"`
	// Warning says why it is not expected to work, if it is served only for want of a better one.
	Warning string `json:"warning,omitempty"`
	// HasPlugin says that the user has one. PluginArgs are its command line, and PluginEnv its further variables.
	HasPlugin  bool     `json:"hasPlugin,omitempty"`
	PluginArgs []string `json:"-"`
	PluginEnv  []string `json:"-"`
}

// revealed is a secret that crosses the socket.
type revealed struct{ secret.Value }

func (r revealed) MarshalJSON() ([]byte, error) { return json.Marshal([]byte(r.Reveal())) }

func (r *revealed) UnmarshalJSON(data []byte) error {
	var text []byte
	err := json.Unmarshal(data, &text)
	r.Value = secret.New(string(text))
	return err
}

// Credential returns the one that is granted.
func (g Grant) Credential() credential.Credential {
	return credential.Credential{Token: g.Token.Value, Certificate: g.Certificate.Value, Key: g.Key.Value}
}

// Expiry returns the time to tell a client that takes an answer for expired some time before it is.
func (g Grant) Expiry(early time.Duration) time.Time {
	if g.Until.IsZero() || early == 0 {
		return g.Until
	}
	return credential.Sooner(g.Until.Add(early), g.Ends)
}

func grantOf(l lease.Lease) Grant {
	c := l.Credential
	g := Grant{Token: revealed{c.Token}, Certificate: revealed{c.Certificate}, Key: revealed{c.Key}, Until: l.Until}
	if l.Warning != nil {
		g.Warning = l.Warning.Error()
	}
	g.Ends, g.HasPlugin = l.Ends, l.Plugin != nil
	return g
}

var leaseOp = operation[lease.Request, Grant]{name: "lease", inShell: true, run: serveLease}

func serveLease(ctx context.Context, s *session, request lease.Request) (Grant, error) {
	client := snapshot.Client{Files: request.Files, Context: request.Context}
	view, err := s.open(loop.ViewOptions{Options: observe.Options{Clients: []snapshot.Client{client}}})
	if err != nil {
		return Grant{}, err
	}
	granted, err := s.leases(s.caller, func() *loop.View { return view }).Repaired(ctx, request)
	s.journal.Flush()
	return grantOf(granted), err
}

// leases returns a source whose repairs are made in a view.
func (o *owner) leases(p *project.Project, view func() *loop.View) lease.Source {
	return lease.Source{
		Project: p, Memory: o.loop.Memory,
		Record:  func(answered action.Answered) { _ = o.record([]action.Fact{answered}) }, // it may be stopping
		StandIn: func(path string) *kube.File { return standInFile(view().Latest(), path) },
		Repair: func(ctx context.Context, request lease.Request) (lease.Renewed, error) {
			answer, err := o.loop.Ask(ctx, view(), loop.ForClient(request))
			if err != nil {
				return lease.Renewed{}, err
			}
			return answer.Renewed(request)
		},
	}
}

// standInFile returns a file that Terraform is rewriting as a snapshot took it to be, or nil.
func standInFile(s *snapshot.Snapshot, path string) *kube.File {
	if s == nil {
		return nil
	}
	if f := s.FilesByPath[path]; f != nil && f.InFlux && len(f.Rendered) > 0 {
		return f.Config
	}
	return nil
}

// findContext picks the context for a call that does not name both its files and itself.
func findContext(ctx context.Context, p *project.Project, request lease.Request) (*snapshot.Context, error) {
	options := observe.Options{Offline: p.Nested()}
	if len(request.Files) > 0 {
		options.Clients = []snapshot.Client{{Files: request.Files, Context: request.Context}}
	}
	pass, err := Look(ctx, p, options, diagnose.Ask{})
	if err != nil {
		return nil, err
	}
	matches := matchingContexts(pass.Snapshot.Contexts, request)
	if len(matches) == 0 {
		return nil, errors.New("no context matches; name one with --context, and its file with --kubeconfig")
	}
	var names []string
	for _, c := range matches {
		names = append(names, c.ID)
		if c.Entry != matches[0].Entry {
			return nil, fmt.Errorf("several contexts match (%s); name one with --context and --kubeconfig",
				strings.Join(names, ", "))
		}
	}
	return matches[0], nil
}

// matchingContexts prefers those in use, and with no name to go by takes no others.
func matchingContexts(all []*snapshot.Context, request lease.Request) []*snapshot.Context {
	user := request.User
	matches := slices.DeleteFunc(slices.Clone(all), func(c *snapshot.Context) bool {
		return request.Context != "" && c.Name != request.Context || user != "" && c.Context.User != user ||
			len(request.Files) > 0 && !slices.Contains(request.Files, c.File) || len(request.Files) == 0 && c.OfOtherShell
	})
	inUse := slices.DeleteFunc(slices.Clone(matches), func(c *snapshot.Context) bool { return !c.InUse })
	if len(inUse) > 0 || request.Context+user == "" {
		return inUse
	}
	return matches
}
