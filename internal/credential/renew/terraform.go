package renew

import (
	"context"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// byTerraform has a read-only plan read the token's source again.
type byTerraform struct{}

func (byTerraform) Offer(e *snapshot.Entry) (snapshot.Renewal, bool) {
	link := e.Link
	if link == nil || link.Source == nil || link.Source.Renewable() != nil || link.Relation == snapshot.Unproven ||
		!e.User.Inline() || e.Info.Kind == report.Certificate {
		return snapshot.Renewal{}, false
	}
	return snapshot.Renewal{
		By: report.ByTerraform, Source: link.Source.Address, Root: link.Root, SameOwner: true,
		Inputs: secret.Digest(string(link.Root.Code.Digest), link.Source.Address, link.Root.Garden.JSON.Reveal()),
	}, true
}

func (byTerraform) Renew(ctx context.Context, j Job) (Result, error) {
	return j.Mint(ctx, j.Entry.Link.Root, j.Entry.Link.Source, j.Entry.ID)
}

// Mint returns the token that a source gives now. user names whom it is for.
func (j Job) Mint(ctx context.Context, r *snapshot.Root, source *terraform.Source, user string) (Result, error) {
	minted, err := j.Reread(ctx, r, r.Root, source, user)
	if err != nil {
		return Result{}, err
	}
	token, expiresAt, err := minted.Token(source)
	return Result{Credential: credential.Credential{Token: token}, ExpiresAt: expiresAt}, err
}

// Reread plans a source of r, run as given, or takes the result of a plan that another user has just made of it.
func (j Job) Reread(
	ctx context.Context, r *snapshot.Root, as terraform.Root, source *terraform.Source, user string,
) (terraform.Minted, error) {
	version := r.Version()
	key := secret.Digest(r.Key(), string(version.Code), string(version.State), as.Garden.JSON.Reveal(), source.Address)
	minted, err := j.Plans.share(ctx, key, user, func() (terraform.Minted, error) {
		return j.Project.Terraform(j.Snapshot.Config, j.Snapshot.Filter).Reread(ctx, as, source)
	})
	if err != nil {
		err = asLogin(j.Snapshot.TerraformCaller(j.Project.Environ, as, as.PlanProfile()), err)
	}
	return minted, err
}

// sharedFor is how long after its end a plan serves those who have not had it.
const sharedFor = 3 * time.Second

// Plans lets the users of one source share one plan. Its zero value is ready, and it is safe for concurrent use.
type Plans struct {
	mu   sync.Mutex
	runs map[secret.Fingerprint]*planRun
}

type planRun struct {
	// served is guarded by the mutex of Plans; the rest is fixed once done is closed.
	served map[string]bool
	done   chan struct{}
	minted terraform.Minted
	err    error
}

func (p *Plans) share(
	ctx context.Context, key secret.Fingerprint, user string, plan func() (terraform.Minted, error),
) (terraform.Minted, error) {
	run, started := p.join(key, user)
	if started {
		run.minted, run.err = plan()
		close(run.done)
		time.AfterFunc(sharedFor, func() { p.forget(key, run) })
	}
	select {
	case <-run.done:
		return run.minted, run.err
	case <-ctx.Done():
		return terraform.Minted{}, ctx.Err()
	}
}

// join returns the run to wait for, and whether the caller is to make it.
func (p *Plans) join(key secret.Fingerprint, user string) (run *planRun, started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	run = p.runs[key]
	if run == nil || run.served[user] {
		run, started = &planRun{served: map[string]bool{}, done: make(chan struct{})}, true
		if p.runs == nil {
			p.runs = map[secret.Fingerprint]*planRun{}
		}
		p.runs[key] = run
	}
	run.served[user] = true
	return run, started
}

func (p *Plans) forget(key secret.Fingerprint, run *planRun) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runs[key] == run {
		delete(p.runs, key)
	}
}
