package lease

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Plugins runs other people's exec plugins, and keeps each answer, in memory only, until it expires or its inputs
// change. It is safe for concurrent use.
type Plugins struct {
	// Run runs a plugin. Its error has passed the filter.
	Run func(context.Context, *kube.Plugin, *kube.Cluster) (credential.Credential, memory.PluginRun, error)
	// Inputs stands for a plugin's config and its login.
	Inputs func(*kube.Plugin) secret.Fingerprint

	mu      sync.Mutex
	answers map[string]pluginAnswer
}

type pluginAnswer struct {
	inputs     secret.Fingerprint
	cluster    kube.Identity
	credential credential.Credential
	hints      credential.Hints
}

func (p *Plugins) answer(contextID string) pluginAnswer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.answers[contextID]
}

func (p *Plugins) keep(contextID string, answer pluginAnswer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answers == nil {
		p.answers = map[string]pluginAnswer{}
	}
	p.answers[contextID] = answer
}

// fromPlugin returns the lease that a holding's plugin gives, running it only if its last answer will not do.
func (s Source) fromPlugin(ctx context.Context, h holding) (Lease, error) {
	plugin, cluster := h.plugin(), h.target.Cluster
	last := s.Plugins.answer(h.contextID)
	if last.inputs == s.Plugins.Inputs(plugin) && last.cluster == cluster.Identity {
		if granted, usable := last.lease(cluster, s.Project.Now()); usable {
			return granted, nil
		}
	}
	given, run, err := s.Plugins.Run(ctx, plugin, cluster)
	now := s.Project.Now()
	probe := memory.Probe{At: now, Cluster: cluster.Identity, Plugin: run}
	if err != nil {
		probe.PluginFailure = err.Error()
		s.Record(action.Answered{Context: h.contextID, Probe: probe})
		if run.NeedsLogin() {
			err = fmt.Errorf("%w. %s", err, run.Login)
		}
		return Lease{}, fmt.Errorf("the exec plugin of user %s gives no credential: %w", h.target.User.Name, err)
	}
	// The plugin may have refreshed its own login files, so the inputs are taken after it.
	fresh := pluginAnswer{
		inputs: s.Plugins.Inputs(plugin), cluster: cluster.Identity, credential: given,
		hints: credential.Hints{Appeared: now, ExpiresAt: run.ExpiresAt},
	}
	s.Plugins.keep(h.contextID, fresh)
	probe.Answer = s.probe(ctx, cluster, given, checkTimeout)
	s.Record(action.Answered{Context: h.contextID, Probe: probe})
	granted, _ := fresh.lease(cluster, now)
	return granted, nil
}

// lease goes by the plugin's own expiry where that is the sooner, as clients do.
func (a pluginAnswer) lease(cluster *kube.Cluster, now time.Time) (granted Lease, usable bool) {
	info := a.credential.Inspect(a.hints, now)
	info.ExpiresAt = credential.Sooner(info.ExpiresAt, a.hints.ExpiresAt)
	verdict := credential.Judge(a.credential, info, credential.Evidence{}, now)
	return Lease{Cluster: cluster, Credential: a.credential, Until: term(verdict, now)}, verdict.Usable(now)
}

// againFromPlugin runs a plugin whose answer the cluster has refused, unless it has given another since.
func (s Source) againFromPlugin(ctx context.Context, h holding, refused Lease) (Lease, error) {
	if s.Plugins.answer(h.contextID).credential.Equal(refused.Credential) {
		s.Plugins.keep(h.contextID, pluginAnswer{})
	}
	granted, err := s.fromPlugin(ctx, h)
	if err == nil && granted.Credential.Equal(refused.Credential) {
		granted.Warning = fmt.Errorf("the server rejects what the exec plugin of user %s gives", h.target.User.Name)
	}
	return granted, err
}
