package repair

import (
	"cmp"
	"context"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// probe asks a context's server about its credential, and remembers the answer. It gives no event: a bad
// answer becomes a finding.
func (j *job) probe(ctx context.Context) error {
	c := j.Context
	record := memory.Probe{At: j.started, Fingerprint: j.For, Cluster: c.Cluster.Identity}
	presented := c.User.Credential
	if c.User.Plugin != nil {
		var err error
		if presented, err = j.renewer().TryPlugin(ctx, c); err != nil {
			record.PluginFailure = err.Error()
		}
	}
	if record.PluginFailure == "" {
		namespaces := []string{cmp.Or(c.Context.Namespace, "default")}
		if own := c.Providers[j.s.Environment].Namespace; own != "" && own != namespaces[0] {
			namespaces = append(namespaces, own)
		}
		record.Answer = kube.Probe(ctx, c.Cluster, presented, namespaces)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	j.Book.Update(func(m *memory.Memory) {
		m.Probes[c.ID] = record
		if c.User.Plugin == nil {
			weigh(m, c.Entry, record)
		}
	})
	return nil
}

// weigh puts together the answers of all of an entry's servers. Once they accept its credential, the backoff that
// followed a rejection ends.
func weigh(m *memory.Memory, e *snapshot.Entry, latest memory.Probe) {
	fingerprint := e.Fingerprint()
	var answers []kube.Answer
	for _, c := range e.Contexts {
		if last := m.Probes[c.ID]; c.InUse && last.Fingerprint == fingerprint {
			answers = append(answers, last.Answer)
		} else if c.InUse {
			answers = append(answers, kube.Answer{})
		}
	}
	accepted, key := m.Weigh(fingerprint, latest.At, latest.Skew, answers...), diagnose.Key(diagnose.Renew, e.ID)
	if last := m.Attempts[key]; accepted && last.For == fingerprint && last.Count > 0 && last.Cause == "" {
		delete(m.Attempts, key)
	}
}
