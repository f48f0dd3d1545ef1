package repair

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/report"
)

// This file tries a new credential at its clusters, before it replaces anything.

// otherUserError is a credential that is someone else's.
type otherUserError struct{ was, now string }

func (e *otherUserError) Error() string {
	return fmt.Sprintf("the new token is for %s, and the present one for %s", e.now, e.was)
}

// untriedError is a credential about which no cluster could be asked.
type untriedError struct{ server, detail string }

func (e *untriedError) Error() string {
	return fmt.Sprintf("the new token could not be tried, because %s gives no answer (%s)", e.server, e.detail)
}

// refusedError is a credential that a cluster does not accept.
type refusedError struct{ server string }

func (e *refusedError) Error() string { return e.server + " rejects the new token" }

// trial is one cluster's word on the new credential, and on the old where that matters.
type trial struct {
	server string
	answer kube.Answer
	// was is who the old one is there; empty if that is not known. oldWorks says that it has just been accepted.
	was      string
	oldWorks bool
}

// try refuses a replacement unless a cluster accepts it as the same user. Where none answers, only a credential that no
// longer works is replaced, and only if a cluster could not have shown the new one to be someone else's.
func (j *job) try(ctx context.Context, r *replacement, clusters []*kube.Cluster) error {
	if r.info.OtherOwner(r.ownInfo) && !r.sameUser(r.info.Subject, r.ownInfo.Subject) {
		if err := r.changeUser(r.ownInfo.Owner(r.info), r.info.Owner(r.ownInfo)); err != nil {
			return err
		}
	}
	if r.unchanged() {
		return nil
	}
	trials := j.askAll(ctx, r, clusters)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	accepted := slices.ContainsFunc(trials, func(t trial) bool { return t.answer.Authenticated() })
	for _, t := range trials {
		if err := r.weigh(t, accepted); err != nil {
			return err
		}
	}
	if !accepted {
		return j.withoutTrial(r, trials)
	}
	return nil
}

// weigh refuses on one cluster's word. One that rejects both the old and the new does not hold up the others.
func (r *replacement) weigh(t trial, acceptedSomewhere bool) error {
	switch now := t.answer.Who(); {
	case t.answer.Refused() && (t.oldWorks || !acceptedSomewhere):
		return &refusedError{t.server}
	case t.answer.Authenticated() && t.was != "" && now != "" &&
		!credential.SameUser(t.was, now) && !r.sameUser(t.was, now):
		return r.changeUser(t.was, now)
	default:
		return nil
	}
}

// askAll presents the new credential to every cluster, and the old one where memory cannot say who that is.
func (j *job) askAll(ctx context.Context, r *replacement, clusters []*kube.Cluster) []trial {
	trials := make([]trial, len(clusters))
	var asking sync.WaitGroup
	for i, cluster := range clusters {
		asking.Go(func() {
			t := trial{server: cluster.Identity.Server, answer: j.present(ctx, cluster, r.got)}
			t.was = j.s.Memory.Sightings[r.own.Fingerprint()].Users[t.server]
			matters := t.was == "" && t.answer.Authenticated() || t.answer.Refused() && len(clusters) > 1
			if matters && !r.own.Empty() && r.own.Flaw() == "" {
				if old := j.present(ctx, cluster, r.own); old.Authenticated() {
					t.was, t.oldWorks = old.Who(), true
				}
			}
			trials[i] = t
		})
	}
	asking.Wait()
	old, got := map[string]string{}, map[string]string{}
	for _, t := range trials {
		if old[t.server] = t.was; t.answer.Authenticated() {
			got[t.server] = t.answer.Who()
		}
	}
	if len(trials) > 0 {
		j.learned(action.Tried{Fingerprint: r.got.Fingerprint(), Users: got})
		j.learned(action.Tried{Fingerprint: r.own.Fingerprint(), Users: old})
	}
	return trials
}

func (j *job) present(ctx context.Context, cluster *kube.Cluster, c credential.Credential) kube.Answer {
	answer := kube.Probe(ctx, cluster, c, nil)
	filter := j.s.Filter
	answer.User, answer.Role = filter.Hide(answer.User), filter.Hide(answer.Role)
	answer.Detail = filter.Hide(answer.Detail)
	return answer
}

// withoutTrial decides where no cluster uses the credential, or none has answered.
func (j *job) withoutTrial(r *replacement, trials []trial) error {
	known := slices.ContainsFunc(trials, func(t trial) bool { return t.was != "" })
	mayBeOther := known && !r.anyUser && !r.info.NamesOwner(r.ownInfo)
	switch {
	case len(trials) > 0 && (r.oldWorks || mayBeOther):
		return &untriedError{trials[0].server, detailOf(trials[0].answer)}
	case r.oldWorks && r.oldInfo.Kind != report.Opaque && r.info.Kind != r.oldInfo.Kind:
		return fmt.Errorf("what it gave is no %s token, as the present one is", r.oldInfo.Kind)
	case r.oldWorks && r.info.IssuedAt.IsZero() && j.variableWith(r) != "":
		return fmt.Errorf("it gave back the value of %s, whose age is not known", j.variableWith(r))
	}
	r.untried = len(trials) > 0
	return nil
}

func detailOf(answer kube.Answer) string {
	if answer.Detail == "" {
		return string(answer.Verdict)
	}
	return answer.Detail
}
