// Package lease answers a client's question: the cluster, and a working credential, for this context. While the
// credential is known to be good, that takes a read of its files and no more. In doubt the server is asked, and what
// has run out is renewed.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project"
)

const (
	// longestTerm is how long a client may keep an answer. It bounds how long one goes on with a credential
	// that has been replaced, since Garden's client does not ask again after a 401.
	longestTerm = time.Minute
	// checkEvery is longer than the service's probes are apart, so that with the service no client pays for a check.
	checkEvery   = 90 * time.Second
	checkTimeout = time.Second
	// refusalTimeout bounds the check of a refusal, on which a client waits in any case.
	refusalTimeout = 2 * time.Second
	// applyWait is how long a client with no usable credential waits for Terraform to finish.
	applyWait = 30 * time.Second
	applyPoll = 100 * time.Millisecond
)

// Request names the context whose credential a client wants.
type Request struct {
	// Files are merged as in KUBECONFIG.
	Files   []string
	Context string
	// Cluster is the identity of the cluster that the client will send the credential to, if known.
	Cluster string
	// User and Who are set by a live kubeconfig: the user's name, and what the client has been told of that user.
	User, Who string
}

// Lease is the answer to a client.
type Lease struct {
	Cluster    *kube.Cluster
	Credential credential.Credential
	// Until is in the future, and at most a minute away.
	Until time.Time
	// Ends is when the credential does, if that is known.
	Ends time.Time
	// Plugin is set in place of those two for a user who has an exec plugin of their own.
	Plugin *kube.Plugin
	// Warning says why the credential is not expected to work, if it is served only for want of a better one.
	Warning error
}

// Renewed is the credential that a renewal gave for a cluster, or zero.
type Renewed struct {
	Credential credential.Credential
	Cluster    kube.Identity
	// File is the real path of the user's. Merged with other files, a context may have another user of that name.
	File string
}

// ErrNeedsRepair says that the files have nothing that works for a context.
var ErrNeedsRepair = errors.New("the context needs a repair")

// ErrBusy is what Repair returns while Terraform is at work on a context's file or on its source.
var ErrBusy = errors.New("none is written while Terraform is at work on its root")

// ErrMoved says that a context has another cluster than the one in the request.
var ErrMoved = errors.New("now has another server or CA")

// ErrAskAgain says that a client's local secret was made for a context as it no longer is.
var ErrAskAgain = errors.New("it has changed since this client last asked for a credential; try again")

// Source gives leases. It is safe for concurrent use if its functions are.
type Source struct {
	Project *project.Project
	// Memory returns what is remembered now, and Record adds to that.
	Memory func() *memory.Memory
	Record func(action.Answered)
	// Repair makes the repairs that concern a context. It returns what a renewal gave, and ErrBusy or the cause if the
	// context is still broken.
	Repair func(context.Context, Request) (Renewed, error)
	// StandIn returns what to go by in place of a file that an apply has deleted, or nil. It may be nil itself.
	StandIn func(path string) *kube.File
	// Plugins is nil for a caller that hands over to a user's plugin itself. Environ is what a plugin runs in.
	Plugins *Plugins
	Environ []string
}

// Get returns a context's lease.
func (s Source) Get(ctx context.Context, request Request) (Lease, error) {
	granted, err := s.Held(ctx, request)
	if errors.Is(err, ErrNeedsRepair) {
		return s.Repaired(ctx, request)
	}
	return granted, err
}

// Held returns the lease that a context's files give as they are, or ErrNeedsRepair.
func (s Source) Held(ctx context.Context, request Request) (Lease, error) {
	held, err := s.read(request)
	if err == nil && held.plugin() != nil && s.Plugins != nil {
		return s.fromPlugin(ctx, held, credential.Credential{})
	}
	if s.Project.Nested() { // the renewal that it would wait for is its own caller
		return held.lease(s.Project.Now()), err
	}
	if err == nil && held.doubtful(s.Project.Now()) {
		s.learn(&held, s.probe(ctx, held.target.Cluster, held.credential, checkTimeout))
	}
	if now := s.Project.Now(); err == nil && held.usable(now) {
		return held.lease(now), nil
	}
	return Lease{}, ErrNeedsRepair
}

// Refused is told that a request with a lease got a 401, and returns the lease to use now. That is the same one
// if the cluster accepts its credential, and the 401 came from something behind it.
func (s Source) Refused(ctx context.Context, request Request, refused Lease) (Lease, error) {
	answer := s.probe(ctx, refused.Cluster, refused.Credential, refusalTimeout)
	if answer.Authenticated() {
		refused.Warning = nil
		return refused, nil
	}
	answer.Verdict = kube.Rejected // whether or not it has said so twice
	switch held, err := s.read(request); {
	case err != nil:
	case held.plugin() != nil && s.Plugins != nil:
		return s.fromPlugin(ctx, held, refused.Credential)
	case held.credential.Equal(refused.Credential):
		s.learn(&held, answer)
	}
	return s.Get(ctx, request)
}

// Repaired has the context repaired. Unless the client has something to go on with, it waits for an apply to finish.
func (s Source) Repaired(ctx context.Context, request Request) (Lease, error) {
	deadline := time.After(applyWait)
	for {
		renewed, cause := s.Repair(ctx, request)
		held, err := s.readAfter(request, renewed)
		if err == nil && held.plugin() != nil && s.Plugins != nil {
			return s.fromPlugin(ctx, held, credential.Credential{})
		}
		if errors.Is(err, ErrMoved) {
			return Lease{}, err
		}
		if err == nil && !held.verdict.Ended {
			return held.servedDespite(cause, s.Project.Now()), nil
		}
		if !errors.Is(cause, ErrBusy) {
			expired := fmt.Errorf("the credential of context %s has expired", request.Context)
			return Lease{}, cmp.Or(ctx.Err(), cause, err, expired)
		}
		select {
		case <-ctx.Done():
			return Lease{}, ctx.Err()
		case <-deadline:
			return Lease{}, fmt.Errorf("context %s has no valid credential, and %w", request.Context, ErrBusy)
		case <-time.After(applyPoll):
		}
	}
}

// probe asks the server, in place of the service. A short silence is no verdict.
func (s Source) probe(
	ctx context.Context, cluster *kube.Cluster, presented credential.Credential, timeout time.Duration,
) kube.Answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer := kube.Probe(ctx, cluster, presented, nil)
	answer.Detail, answer.User = "", "" // they have passed no filter
	if !answer.Authenticated() && !answer.Refused() {
		answer.Verdict = ""
	}
	return answer
}

// learn records the server's answer to a holding's credential, and judges that again.
func (s Source) learn(h *holding, answer kube.Answer) {
	now := s.Project.Now()
	probe := memory.Probe{
		Answer: answer, At: now, Fingerprint: h.credential.Fingerprint(), Cluster: h.target.Cluster.Identity,
	}
	s.Record(action.Answered{Context: h.contextID, Entry: h.entryID, Probe: probe})
	h.judge(s.Memory(), now)
}
