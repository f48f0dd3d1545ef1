package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
)

const (
	// longestLease is how long a client may keep an answer. It bounds how long one goes on with a credential
	// that has been replaced, since Garden's client does not ask again after a 401.
	longestLease = time.Minute
	// checkEvery is longer than the service's probes are apart, so that with the service no client pays for a check.
	checkEvery   = 90 * time.Second
	checkTimeout = time.Second
	// onDemandGap is the least time between renewals for clients while one keeps failing.
	onDemandGap = 10 * time.Second
	// applyWait is how long a client with no usable credential waits for Terraform to finish.
	applyWait = 30 * time.Second
)

// CredentialRequest names the context whose credential a client wants.
type CredentialRequest struct {
	observe.Use
	// User picks the context by its user, where Context is empty.
	User string
	// Cluster is the identity of the cluster that the client will send the credential to, if known.
	Cluster string
}

// Lease is the answer to a client.
type Lease struct {
	Credential credential.Credential
	// Until is in the future, and at most a minute away.
	Until time.Time
	// Plugin is set instead, for a user who has an exec plugin of their own.
	Plugin *kube.Plugin

	cluster *kube.Cluster
	info    credential.Info
	seen    memory.Sighting
	// now is this machine's time, or the server's where that is behind it.
	now time.Time
}

// Credential returns a context's credential. While that is known to be valid it only reads files. In doubt it
// asks the server, and what has run out it renews, sharing the work with every other caller.
func Credential(ctx context.Context, p *project.Project, request CredentialRequest) (Lease, error) {
	if len(request.Files) == 0 || request.Context == "" {
		var err error
		if request.Use, err = findContext(ctx, p, request); err != nil {
			return Lease{}, err
		}
	}
	_ = p.State.Prepare() // without the key, memory has nothing on this credential, and its own dates still count
	lease, err := readLease(p, request)
	if p.Getenv(command.NestedVariable) != "" {
		return lease, err
	}
	if err == nil && lease.doubtful() {
		check(ctx, p, lease)
		lease, err = readLease(p, request)
	}
	if err == nil && lease.usable() {
		return lease, nil
	}

	pass, repairErr := repairFor(ctx, p, request, err == nil && !lease.expired())
	if repairErr != nil {
		return Lease{}, repairErr
	}
	lease, err = readLease(p, request)
	if err == nil && !lease.expired() {
		return lease, nil
	}
	if cause := causeIn(pass, request); cause != nil {
		return Lease{}, cause
	}
	return lease, err
}

func (l Lease) expired() bool { return l.info.Expired(l.now) }

func (l Lease) usable() bool {
	return l.seen.RejectedAt.IsZero() && (!l.info.Ends() || l.now.Before(l.info.UsableUntil()))
}

// doubtful reports whether only the server can tell if the credential works, and has not been asked lately: it has
// no exact end, or it has ended by a clock that may be wrong.
func (l Lease) doubtful() bool {
	return l.Plugin == nil && time.Since(l.seen.CheckedAt).Abs() > checkEvery &&
		(l.info.Expiry == report.Unknown || l.info.Expiry == report.Estimated || l.expired())
}

// check asks the server, in place of the service. With no answer, the credential counts as good.
func check(ctx context.Context, p *project.Project, l Lease) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	answer, now := kube.Probe(ctx, l.cluster, l.Credential, nil), time.Now()
	memory.Open(p.State.Memory()).Update(func(m *memory.Memory) { m.Weigh(l.Credential.Fingerprint(), now, answer.Skew, answer) })
}

func readLease(p *project.Project, request CredentialRequest) (Lease, error) {
	var set kube.Set
	for _, path := range request.Files {
		f, err := kube.Load(path)
		if errors.Is(err, fs.ErrNotExist) && len(request.Files) > 1 {
			continue
		}
		if err != nil {
			return Lease{}, fmt.Errorf("cannot read %s: %w", p.Paths.Show(path), err)
		}
		set = append(set, f)
	}
	t, ok := set.Resolve(request.Context)
	switch {
	case !ok || t.User == nil || t.Cluster == nil:
		return Lease{}, fmt.Errorf("%s has no complete context %s", p.Paths.Show(request.Files[0]), request.Context)
	case request.Cluster != "" && request.Cluster != t.Cluster.Identity.String():
		return Lease{}, fmt.Errorf("context %s in %s now has another server or CA than this client was started with; run `unwilt kubeconfig`, then restart the client",
			request.Context, p.Paths.Show(t.File))
	case t.User.Plugin != nil:
		return Lease{Plugin: t.User.Plugin}, nil
	case t.User.Credential.Empty() || t.User.Credential.Flaw() != "":
		return Lease{}, fmt.Errorf("user %s in %s has no usable token or certificate", t.User.Name, p.Paths.Show(t.User.File))
	}
	now := time.Now()
	c := t.User.Credential
	seen := memory.Open(p.State.Memory()).Read().Sight(c.Fingerprint(), now)
	var written time.Time
	if t.User.Inline() {
		written = set[slices.IndexFunc(set, func(f *kube.File) bool { return f.Path == t.User.File })].ModTime
	}
	lease := Lease{Credential: c, cluster: t.Cluster, seen: seen, now: now, info: c.Inspect(seen.Hints(written, time.Time{}), now)}
	if now.Sub(seen.CheckedAt).Abs() <= checkEvery {
		lease.now = now.Add(min(seen.Skew, 0))
	}
	term := snapshot.Sooner(lease.now.Add(longestLease), lease.info.UsableUntil()).Sub(lease.now)
	// Timestamps are in whole seconds, and one that has passed makes some clients ask on every request.
	lease.Until = now.Add(term).Truncate(time.Second)
	if soonest := now.Add(2 * time.Second).Truncate(time.Second); lease.Until.Before(soonest) {
		lease.Until = soonest
	}
	return lease, nil
}

// repairFor makes the repairs that concern one context. Unless the client has something to go on with, it waits
// for an apply to finish.
func repairFor(ctx context.Context, p *project.Project, request CredentialRequest, stillValid bool) (Pass, error) {
	engine := NewEngine(ctx, p, Options{Options: observe.Options{Use: &request.Use}, Record: Changes})
	defer engine.Close()
	concerns := func(a diagnose.Action) bool {
		return a.File != nil && slices.Contains(request.Files, a.File.Path) ||
			a.Entry != nil && slices.ContainsFunc(a.Entry.Contexts, request.names)
	}
	deadline := time.Now().Add(applyWait)
	for {
		pass, err := engine.Drive(ctx, diagnose.Ask{Since: time.Now().Add(-onDemandGap)}, concerns)
		if err != nil || stillValid || !request.held(pass.Snapshot) {
			return pass, err
		}
		if time.Now().After(deadline) {
			return pass, fmt.Errorf("context %s has no valid credential, and none is written while Terraform is at work on its root", request.Context)
		}
		select {
		case <-ctx.Done():
			return pass, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
		if lease, err := readLease(p, request); err == nil && lease.usable() {
			return pass, nil // the apply has written one
		}
	}
}

func (r CredentialRequest) names(c *snapshot.Context) bool {
	return c.Name == r.Context && slices.ContainsFunc(r.Files, func(path string) bool { return kube.RealPath(path) == kube.RealPath(c.File) })
}

func (r CredentialRequest) held(s *snapshot.Snapshot) bool {
	return slices.ContainsFunc(s.Files, func(f *snapshot.File) bool { return f.Held && slices.Contains(r.Files, f.Path) }) ||
		slices.ContainsFunc(s.Contexts, func(c *snapshot.Context) bool { return r.names(c) && c.Entry != nil && c.Entry.Held() })
}

// causeIn returns the finding that says why a context has no credential, as an error.
func causeIn(pass Pass, request CredentialRequest) error {
	for _, f := range pass.Report.Findings {
		about := slices.ContainsFunc(pass.Snapshot.Contexts, func(c *snapshot.Context) bool {
			return request.names(c) && c.Entry != nil && c.Entry.File.Name == f.Where && c.User.Name == f.Subject
		})
		if f.Severity == report.Error && f.Code != report.CredentialForbidden && (about || f.Subject == "" && slices.Contains(request.Files, pass.Snapshot.Paths.Abs(f.Where))) {
			return fmt.Errorf("%s: %s %s", f.Where, f.Message, f.Fix)
		}
	}
	return nil
}

// findContext picks the context for a call that does not name both its files and itself.
func findContext(ctx context.Context, p *project.Project, request CredentialRequest) (observe.Use, error) {
	options := observe.Options{Nested: p.Getenv(command.NestedVariable) != ""}
	if len(request.Files) > 0 {
		options.Use = &request.Use
	}
	engine := NewEngine(ctx, p, Options{Options: options})
	defer engine.Close()
	pass, err := engine.Drive(ctx, diagnose.Ask{}, None)
	if err != nil {
		return observe.Use{}, err
	}
	matches := slices.DeleteFunc(slices.Clone(pass.Snapshot.Contexts), func(c *snapshot.Context) bool {
		return request.Context != "" && c.Name != request.Context || request.User != "" && c.Context.User != request.User ||
			len(request.Files) > 0 && !slices.Contains(request.Files, c.File)
	})
	if inUse := slices.DeleteFunc(slices.Clone(matches), func(c *snapshot.Context) bool { return !c.InUse }); len(inUse) > 0 || request.Context+request.User == "" {
		matches = inUse
	}
	if len(matches) == 0 {
		return observe.Use{}, errors.New("no context matches; name one with --context, and its file with --kubeconfig")
	}
	var names []string
	for _, c := range matches {
		if names = append(names, c.ID); c.Entry != matches[0].Entry {
			return observe.Use{}, fmt.Errorf("several contexts match (%s); name one with --context and --kubeconfig", strings.Join(names, ", "))
		}
	}
	return observe.Use{Files: matches[0].Set, Context: matches[0].Name}, nil
}
