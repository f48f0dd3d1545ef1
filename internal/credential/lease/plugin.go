package lease

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	// A plugin whose answers are refused from the start is left alone for a time that doubles between these.
	firstPluginWait, longestPluginWait = 5 * time.Second, time.Minute
	// answerLife is the age at which an answer is dropped, when another is kept.
	answerLife = time.Hour
)

// Plugins runs other people's exec plugins. It keeps each answer, in memory only and for one environment, until it
// expires or its inputs change. It is safe for concurrent use.
type Plugins struct {
	// Run runs a plugin in an environment. Its error has passed the filter.
	Run func(context.Context, []string, *kube.Plugin, *kube.Cluster) (credential.Credential, memory.PluginRun, error)
	// Inputs stands for a plugin's config and its login.
	Inputs func([]string, *kube.Plugin) secret.Fingerprint
	// Reports says whether a run in an environment is what the project's report is about. Others are not recorded.
	Reports func([]string) bool

	mu      sync.Mutex
	answers map[answerKey]pluginAnswer
}

type answerKey struct {
	context string
	environ secret.Fingerprint
}

type pluginAnswer struct {
	inputs     secret.Fingerprint
	cluster    kube.Identity
	credential credential.Credential
	hints      credential.Hints
	// wait is set if the server has refused it from the start. The plugin is not run again before it has passed.
	wait time.Duration
}

func (s Source) answerKey(h holding) answerKey {
	return answerKey{h.contextID, secret.Digest(s.Environ...)}
}

func (p *Plugins) answer(key answerKey) pluginAnswer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.answers[key]
}

func (p *Plugins) keep(key answerKey, answer pluginAnswer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answers == nil {
		p.answers = map[answerKey]pluginAnswer{}
	}
	maps.DeleteFunc(p.answers, func(_ answerKey, old pluginAnswer) bool {
		return answer.hints.Appeared.Sub(old.hints.Appeared) > answerLife
	})
	p.answers[key] = answer
}

// fromPlugin returns the lease that a holding's plugin gives, running it only if its last answer will not do. refused
// is one that the cluster has just turned down, or empty.
func (s Source) fromPlugin(ctx context.Context, h holding, refused credential.Credential) (Lease, error) {
	if s.Environ == nil {
		return Lease{}, ErrAskAgain // the client did not know that the user has a plugin
	}
	last, now := s.Plugins.answer(s.answerKey(h)), s.Project.Now()
	if last.inputs != s.Plugins.Inputs(s.Environ, h.plugin()) || last.cluster != h.target.Cluster.Identity {
		return s.runPlugin(ctx, h, 0)
	}
	granted, usable := last.lease(h, now)
	if last.wait > 0 {
		usable = now.Sub(last.hints.Appeared).Abs() < last.wait
	} else if last.credential.Equal(refused) {
		usable = false
	}
	if usable {
		return granted, nil
	}
	return s.runPlugin(ctx, h, last.wait)
}

func (s Source) runPlugin(ctx context.Context, h holding, lastWait time.Duration) (Lease, error) {
	plugin, cluster := h.plugin(), h.target.Cluster
	given, run, err := s.Plugins.Run(ctx, s.Environ, plugin, cluster)
	now := s.Project.Now()
	probe := memory.Probe{At: now, Cluster: cluster.Identity, Plugin: run}
	if err == nil {
		probe.Answer = s.probe(ctx, cluster, given, refusalTimeout)
	} else {
		probe.PluginFailure = err.Error()
	}
	if s.Plugins.Reports(s.Environ) {
		s.Record(action.Answered{Context: h.contextID, Probe: probe})
	}
	if err != nil {
		if run.NeedsLogin() {
			err = fmt.Errorf("%w. %s", err, run.Login)
		}
		return Lease{}, fmt.Errorf("the exec plugin of user %s gives no credential: %w", h.target.User.Name, err)
	}
	// The plugin may have refreshed its own login files, so the inputs are taken after it.
	fresh := pluginAnswer{
		inputs: s.Plugins.Inputs(s.Environ, plugin), cluster: cluster.Identity, credential: given,
		hints: credential.Hints{Appeared: now, ExpiresAt: run.ExpiresAt},
	}
	if probe.Refused() {
		fresh.wait = min(max(2*lastWait, firstPluginWait), longestPluginWait)
	}
	s.Plugins.keep(s.answerKey(h), fresh)
	granted, _ := fresh.lease(h, now)
	return granted, nil
}

// lease goes by the plugin's own expiry where that is the sooner, as clients do.
func (a pluginAnswer) lease(h holding, now time.Time) (granted Lease, usable bool) {
	info := a.credential.Inspect(a.hints, now)
	info.ExpiresAt = credential.Sooner(info.ExpiresAt, a.hints.ExpiresAt)
	verdict := credential.Judge(a.credential, info, credential.Evidence{}, now)
	granted = Lease{Cluster: h.target.Cluster, Credential: a.credential, Until: term(verdict, now)}
	if a.wait > 0 {
		granted.Warning = fmt.Errorf("the server rejects what the exec plugin of user %s gives", h.target.User.Name)
	}
	return granted, verdict.Usable(now)
}

// NotePlugin records what the server makes of the answer of a plugin that the client has run itself, unless memory
// has a recent word on that.
func (s Source) NotePlugin(ctx context.Context, target kube.Target, given credential.Credential, run memory.PluginRun) {
	id, now := s.contextID(target), s.Project.Now()
	last := s.Memory().Probes[id]
	same := last.Plugin.Config == run.Config && last.Plugin.LoginFiles == run.LoginFiles &&
		last.Cluster == target.Cluster.Identity
	if same && last.Authenticated() && now.Sub(last.At).Abs() < checkEvery {
		return
	}
	probe := memory.Probe{At: now, Cluster: target.Cluster.Identity, Plugin: run}
	probe.Answer = s.probe(ctx, target.Cluster, given, checkTimeout)
	s.Record(action.Answered{Context: id, Probe: probe})
}

// NoteEndedLogin records that such a plugin has asked for a login. Its own words have passed no filter.
func (s Source) NoteEndedLogin(target kube.Target, run memory.PluginRun) {
	s.Record(action.Answered{Context: s.contextID(target), Probe: memory.Probe{
		At: s.Project.Now(), Cluster: target.Cluster.Identity, Plugin: run, PluginFailure: "it says that its login has ended",
	}})
}
