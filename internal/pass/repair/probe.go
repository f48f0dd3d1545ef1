package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// probe asks a context's server about its credential. It gives no event: a bad answer becomes a finding.
func (j *job) probe(ctx context.Context, c *snapshot.Context) error {
	select {
	case j.probes <- struct{}{}:
		defer func() { <-j.probes }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Dated by the snapshot, the probes of one pass fall due together, and cost one pass between them.
	probe := memory.Probe{At: j.s.Time, Fingerprint: j.spec.For, Cluster: c.Cluster.Identity}
	answered := action.Answered{Context: c.ID}
	presented := c.Entry.Credential
	if c.User.Plugin != nil {
		presented = j.runPlugin(ctx, c, &probe)
	} else {
		answered.Entry, answered.Others = c.Entry.ID, othersInUse(c)
	}
	if probe.PluginFailure == "" {
		probe.Answer = j.filtered(c, kube.Probe(ctx, c.Cluster, presented, j.namespaces(c)))
	}
	answered.Probe = probe
	if ctx.Err() == nil {
		j.learned(answered)
	}
	return ctx.Err()
}

// runPlugin returns what a context's exec plugin gives, and notes the run in probe.
func (j *job) runPlugin(ctx context.Context, c *snapshot.Context, probe *memory.Probe) credential.Credential {
	given, run, err := j.renewal(c.Entry).TryPlugin(ctx, c)
	if err != nil {
		probe.PluginFailure = j.s.Filter.Hide(err.Error())
		// Only once in a row, because a plugin may change those files each time that it fails.
		run.Overtaken = run.LoginFiles != j.s.Logins.Entries[c.Entry].Stamp && !j.s.Memory.Probes[c.ID].Plugin.Overtaken
	}
	probe.Plugin = run
	return given
}

func othersInUse(c *snapshot.Context) []string {
	var ids []string
	for _, other := range c.Entry.Contexts {
		if other != c && other.InUse {
			ids = append(ids, other.ID)
		}
	}
	return ids
}

// namespaces returns those in which the user is expected to have rights.
func (j *job) namespaces(c *snapshot.Context) []string {
	namespaces := []string{cmp.Or(c.Context.Namespace, "default")}
	for _, env := range j.s.InUse {
		if own := c.Providers[env].Namespace; own != "" && !slices.Contains(namespaces, own) {
			namespaces = append(namespaces, own)
		}
	}
	return namespaces
}

// filtered takes secrets out of a server's words. Those that it gave last time have passed the filter, which is
// too costly to build for each round of probes.
func (j *job) filtered(c *snapshot.Context, answer kube.Answer) kube.Answer {
	last := j.s.Memory.Probes[c.ID]
	if answer.User != last.User {
		answer.User = j.s.Filter.Hide(answer.User)
	}
	if answer.Role != last.Role {
		answer.Role = j.s.Filter.Hide(answer.Role)
	}
	if answer.Detail != last.Detail && answer.Verdict != kube.Refused {
		answer.Detail = j.s.Filter.Hide(answer.Detail)
	}
	return answer
}
