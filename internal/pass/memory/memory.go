// Package memory holds what earlier passes learned, in one small file that the service and every command
// share. It has no secrets, only their fingerprints, and losing it costs caution, not correctness.
package memory

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Memory is the file's content. Roots are keyed by terraform.Root.Key, and entries by their ID.
type Memory struct {
	Pause     *report.Pause                   `json:"pause,omitempty"`
	Sightings map[secret.Fingerprint]Sighting `json:"sightings"`
	Entries   map[string]Entry                `json:"entries"`
	// Attempts are keyed by the action that was tried.
	Attempts map[string]Attempt `json:"attempts"`
	// Probes are keyed by context ID.
	Probes map[string]Probe `json:"probes"`
	Roots  map[string]Root  `json:"roots"`
	// Plans are the last checks made before an eviction, by root.
	Plans map[string]Plan `json:"plans"`
	// Caches are keyed by path, and Gardens by pid and start time.
	Caches  map[string]Cache        `json:"caches"`
	Gardens map[string]Garden       `json:"gardens"`
	Logins  map[string]report.Login `json:"logins"`
	// Open are the findings on the timeline that are not yet resolved, by environment and key.
	Open map[string]map[string]report.Finding `json:"open"`
}

// Sighting is what is known of one credential beyond its own content.
type Sighting struct {
	First time.Time `json:"first"`
	// ExpiresAt is what its issuer said.
	ExpiresAt  time.Time `json:"expiresAt,omitzero"`
	RejectedAt time.Time `json:"rejectedAt,omitzero"`
	// CheckedAt is when a server was last asked about it, and Skew how far ahead that server's clock was.
	CheckedAt time.Time     `json:"checkedAt,omitzero"`
	Skew      time.Duration `json:"skew,omitempty"`
	// Ours says that unwilt wrote it, so its arrival in a file is no news.
	Ours bool `json:"ours,omitempty"`
}

// Hints dates the credential, given the time of a file that holds it and an expiry stated there. Either may be zero.
func (s Sighting) Hints(written, expiresAt time.Time) credential.Hints {
	hints := credential.Hints{Appeared: s.First, ExpiresAt: s.ExpiresAt}
	if !written.IsZero() && written.Before(s.First) {
		hints.Appeared = written
	}
	if expiresAt.After(s.ExpiresAt) {
		hints.ExpiresAt = expiresAt
	}
	return hints
}

// Entry is the last sight of a kubeconfig user.
type Entry struct {
	Fingerprint secret.Fingerprint `json:"fingerprint"`
	Since       time.Time          `json:"since"`
	Origin      Origin             `json:"origin,omitzero"`
}

// Origin is the state that last had an entry's cluster, and that cluster as the state had it.
type Origin struct {
	Lineage string        `json:"lineage"`
	Cluster kube.Identity `json:"cluster"`
}

// Attempt is a repair that should not be tried again yet.
type Attempt struct {
	At   time.Time `json:"at"`
	Next time.Time `json:"next"`
	// Count is how many in a row did not help.
	Count int `json:"count"`
	// For is the value to be replaced, and Inputs all else that the outcome depended on. When either changes,
	// the attempt is void.
	For    secret.Fingerprint `json:"for,omitempty"`
	Inputs secret.Fingerprint `json:"inputs,omitempty"`
	// Cause is empty if the attempt did not fail.
	Cause string `json:"cause,omitempty"`
	// Login is the advice to give when the cause is a login that ran out.
	Login string `json:"login,omitempty"`
}

// Probe is a server's last answer to one credential.
type Probe struct {
	kube.Answer
	At          time.Time          `json:"at"`
	Fingerprint secret.Fingerprint `json:"fingerprint"`
	Cluster     kube.Identity      `json:"cluster"`
	// PluginFailure says why an exec plugin gave nothing to present.
	PluginFailure string `json:"pluginFailure,omitempty"`
}

// Root is the last sight of a root's code and outputs.
type Root struct {
	// Since is the time of the snapshot that last changed this record.
	Since         time.Time          `json:"since"`
	Code          secret.Fingerprint `json:"code"`
	CodeChangedAt time.Time          `json:"codeChangedAt"`
	// Outputs is nil until the state has been read.
	Outputs map[string]Output `json:"outputs"`
}

// Output is an output's present value, and the one before.
type Output struct {
	Now    Value `json:"now"`
	Before Value `json:"before,omitzero"`
}

// Value is a fingerprint, and the text that may be shown for it.
type Value struct {
	Fingerprint secret.Fingerprint `json:"fingerprint"`
	Shown       string             `json:"shown"`
}

// Plan is the verdict on what Garden's next apply would do.
type Plan struct {
	At     time.Time          `json:"at"`
	Inputs secret.Fingerprint `json:"inputs"`
	// Danger says what it would delete or replace, or why the plan failed; it is empty if all is well.
	Danger string `json:"danger,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Routine says that only a new token forces the danger, as it does on every apply, edited or not.
	Routine bool `json:"routine,omitempty"`
}

// Cache is what was true when one of Garden's cache files was written.
type Cache struct {
	Written time.Time `json:"written"`
	// Owners are the roots whose outputs it last equalled.
	Owners []string `json:"owners,omitempty"`
	// Code is by root, and Clusters by context ID.
	Code     map[string]secret.Fingerprint `json:"code,omitempty"`
	Clusters map[string]kube.Identity      `json:"clusters,omitempty"`
}

// Garden is what a running Garden holds in its memory.
type Garden struct {
	// Outputs is by root.
	Outputs map[string]secret.Fingerprint `json:"outputs,omitempty"`
	// EvictedAt is when a cache file was deleted that it has not been told about.
	EvictedAt  time.Time `json:"evictedAt,omitzero"`
	ReloadedAt time.Time `json:"reloadedAt,omitzero"`
	// Held is by context ID.
	Held map[string]Held `json:"held,omitempty"`
	// Resolved says that it has been seen to resolve its providers, after which it reads no kubeconfig again.
	Resolved bool `json:"resolved,omitempty"`
}

// Held is the credential and cluster that a running Garden read at its start.
type Held struct {
	Fingerprint secret.Fingerprint `json:"fingerprint"`
	ExpiresAt   time.Time          `json:"expiresAt,omitzero"`
	Cluster     kube.Identity      `json:"cluster"`
}

// Paused reports whether background repairs are stopped at now.
func (m *Memory) Paused(now time.Time) bool {
	return m.Pause != nil && (m.Pause.Until.IsZero() || now.Before(m.Pause.Until))
}

// Sight returns the record of a credential, which starts at now if there is none.
func (m *Memory) Sight(fingerprint secret.Fingerprint, now time.Time) Sighting {
	if s, ok := m.Sightings[fingerprint]; ok {
		return s
	}
	return Sighting{First: now}
}

// Weigh records what a credential's servers said of it. It counts as rejected once any of them says so, until all of
// them accept it; Weigh reports whether they do.
func (m *Memory) Weigh(fingerprint secret.Fingerprint, now time.Time, skew time.Duration, answers ...kube.Answer) (accepted bool) {
	seen := m.Sight(fingerprint, now)
	seen.CheckedAt, seen.Skew = now, skew
	accepted = !slices.ContainsFunc(answers, func(a kube.Answer) bool { return !a.Authenticated() })
	if accepted {
		seen.RejectedAt = time.Time{}
	} else if slices.ContainsFunc(answers, kube.Answer.Unknown) && (seen.RejectedAt.IsZero() || now.Before(seen.RejectedAt)) {
		seen.RejectedAt = now
	}
	m.Sightings[fingerprint] = seen
	return accepted
}

// Backoff returns the wait after the nth failure in a row: from 1 s, doubling to 5 min, with jitter.
func Backoff(n int) time.Duration {
	const longest = 5 * time.Minute
	b := backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: longest}
	b.Reset()
	var wait time.Duration
	for range min(max(n, 1), 16) {
		wait = b.NextBackOff()
	}
	return min(max(wait, time.Second), longest)
}
