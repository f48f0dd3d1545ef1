package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// fromState returns a user's credential as a state has it. A token that may be a colleague's is never taken:
// its source is read again instead.
func (j *job) fromState(ctx context.Context, from snapshot.Rendered, user string) (renew.Result, error) {
	result := renew.Result{Credential: from.Rendering.Config.Users[user].Credential}
	source := from.Rendering.Sources[user]
	if !from.Personal(user) {
		if source != nil {
			result.ExpiresAt = source.ExpiresAt
		}
		return result, nil
	}
	renewal := j.renewal(nil)
	renewal.Token = &snapshot.Token{Root: from.Root, Source: source, As: from.Root.Root}
	renewal.For = j.spec.Subject + " " + user
	minted, err := renewal.Renew(ctx)
	if err != nil {
		return renew.Result{}, err
	}
	if minted.Credential.Empty() {
		return renew.Result{}, errors.New("its source gave an empty token")
	}
	minted.Credential = result.Credential.With(minted.Credential)
	return minted, nil
}

func (j *job) copy(ctx context.Context, a *action.Copy) error {
	e, link := a.Entry, a.Entry.Link
	result, err := j.fromState(ctx, link.Rendered, e.User.Name)
	if err != nil {
		return err
	}
	r, what := j.replacing(&e.Copy, result.Credential, result.ExpiresAt), "credential"
	r.anyUser = a.AnyUser
	if link.Relation == snapshot.Rebuilt {
		what, r.got = "rebuilt cluster's server, CA and credential", result.Credential
		err = j.move(ctx, a, result)
	} else if err = j.try(ctx, r, e.TriedAt); err == nil {
		err = j.store(ctx, e, result)
	} else if _, refused := errors.AsType[*refusedError](err); refused {
		j.learned(action.Tried{Fingerprint: link.User.Credential.Fingerprint(), Rejected: true})
	}
	if err != nil {
		return err
	}
	r.verdict = credential.Verdict{}
	j.note(report.Event{
		Type: report.CredentialCopied, Before: string(a.For), After: string(r.got.Fingerprint()),
		Message: fmt.Sprintf("Copied the %s for %s from %s into %s.%s",
			what, e.Name, link.Root.Where, e.File.Name, r.remarks(j.project.Now())),
	})
	wasBroken := r.oldVerdict.Condition.Broken()
	j.learned(action.Wrote{Entry: e.ID, Replaced: a.For, Fingerprint: r.got.Fingerprint(), WasBroken: wasBroken})
	j.outcome.Ending = memory.Done
	return nil
}

// move gives an entry's cluster its new server and CA. In the same write, every user of that cluster gets the new
// one's credential and loses all of the old.
func (j *job) move(ctx context.Context, a *action.Copy, own renew.Result) error {
	e := a.Entry
	results := map[*snapshot.Entry]renew.Result{e: own}
	for _, other := range j.s.Neighbours(e) {
		result, err := j.fromState(ctx, e.Link.Rendered, other.User.Name)
		if err != nil {
			return err
		}
		results[other] = result
	}
	for entry, result := range results {
		if err := j.tryAtNewCluster(ctx, a, entry, result.Credential); err != nil {
			return err
		}
		j.claim(result.Credential, result)
	}
	server := ""
	if e.Link.Moved {
		server = e.Link.Cluster.Server
	}
	return j.edit(ctx, e, func(f *kube.File) ([]kube.Field, error) {
		name := e.Cluster().Name
		if !onlyUsedBy(f, name, results) {
			return nil, kube.ErrChanged
		}
		fields, err := f.Clusters[name].Move(server, e.Link.Cluster.CA)
		for entry, result := range results {
			more, replaceErr := f.Users[entry.User.Name].Replace(result.Credential)
			fields, err = append(fields, more...), errors.Join(err, replaceErr)
		}
		return fields, err
	})
}

// tryAtNewCluster refuses a credential that makes one of a rebuilt cluster's users someone else. One that is dead goes
// along, since the old cluster is gone, and is renewed next.
func (j *job) tryAtNewCluster(ctx context.Context, a *action.Copy, e *snapshot.Entry, c credential.Credential) error {
	if c.Empty() && !e.User.Credential.Empty() {
		return errors.New("state has no credential for the new cluster, and the old one must not be sent to it")
	}
	r := j.replacing(&e.Copy, c, time.Time{})
	if r.anyUser = a.AnyUser; r.info.OtherSubject(e.Info) && !r.sameUser(r.info.Subject, e.Info.Subject) {
		return r.changeUser(e.Info.Subject, r.info.Subject)
	}
	t := trial{was: j.s.Memory.Sightings[e.Fingerprint()].Users[a.Entry.Cluster().Identity.Server]}
	if t.was == "" || c.Token.Empty() { // a certificate is the new cluster's own, under whatever name
		return nil
	}
	t.answer = j.present(ctx, a.Entry.Link.Cluster, c)
	return r.weigh(t, true)
}

// onlyUsedBy reports whether a file still has all these users, and no other for a cluster.
func onlyUsedBy(f *kube.File, cluster string, users map[*snapshot.Entry]renew.Result) bool {
	names := map[string]bool{}
	for e := range users {
		if f.Users[e.User.Name] == nil {
			return false
		}
		names[e.User.Name] = true
	}
	for _, context := range f.Contexts {
		if context.Cluster == cluster && f.Users[context.User] != nil && !names[context.User] {
			return false
		}
	}
	return true
}

// restore writes a rendered kubeconfig that has gone missing.
func (j *job) restore(ctx context.Context, f *snapshot.File) error {
	from := f.Rendered[0]
	var fields []kube.Field
	for _, name := range from.Rendering.Config.UserNames() {
		result, err := j.fromState(ctx, from, name)
		if err != nil {
			return err
		}
		more, err := from.Rendering.Config.Users[name].Set(result.Credential)
		if err != nil {
			return err
		}
		fields = append(fields, more...)
		j.claim(result.Credential, result)
	}
	content, err := kube.Apply([]byte(from.Rendering.Content.Reveal()), fields)
	if err != nil {
		return err
	}
	if f.IsTwin {
		_ = os.Remove(f.Path) // an outdated one; if it stays, nothing is written
	}
	err = kube.CreateIn(context.WithoutCancel(ctx), f.Base, f.Path, content, func() error {
		if applying(f, nil) {
			return kube.ErrChanged
		}
		return nil
	})
	if err != nil {
		return writeError(f, err)
	}
	j.note(report.Event{
		Type: report.KubeconfigRestored, Message: fmt.Sprintf("Wrote %s again from %s.", f.Name, from.Root.Where),
	})
	j.outcome.Ending = memory.Done
	return nil
}
