package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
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
	minted, err := j.renewer().Mint(ctx, from.Root, source)
	if err != nil {
		return renew.Result{}, err
	}
	if minted.Credential.Empty() {
		return renew.Result{}, errors.New("the plan gave an empty token")
	}
	minted.Credential = result.Credential.With(minted.Credential)
	return minted, nil
}

// copy brings an entry up to date from state: its credential and, for a rebuilt cluster, the server and CA.
func (j *job) copy(ctx context.Context) error {
	e, l := j.Entry, j.Entry.Link
	result, err := j.fromState(ctx, l.Rendered, e.User.Name)
	if err != nil {
		return err
	}
	what := "credential"
	var move func(*kube.Cluster) ([]kube.Field, error)
	if l.Relation == snapshot.Rebuilt {
		if result.Credential.Empty() && !e.User.Credential.Empty() {
			return errors.New("state has no credential for the new cluster, and the old one must not be sent to it")
		}
		what = "rebuilt cluster's server, CA and credential"
		move = func(c *kube.Cluster) ([]kube.Field, error) {
			if l.Moved {
				return c.Move(l.Cluster.Server, l.Cluster.CA)
			}
			return c.Move("", l.Cluster.CA)
		}
	}
	if err := j.write(ctx, e, result, move); err != nil {
		return err
	}
	j.note(report.Event{
		Type: report.CredentialCopied, Before: string(j.For), After: string(e.User.Credential.With(result.Credential).Fingerprint()),
		Message: fmt.Sprintf("Copied the %s for user %s from %s into %s.", what, e.User.Name, l.Root.Where, e.File.Name),
	})
	j.rest()
	return nil
}

// restore writes a rendered kubeconfig that has gone missing.
func (j *job) restore(ctx context.Context) error {
	from := j.File.Rendered[0]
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
		j.claim(result.Credential, result.ExpiresAt)
	}
	content, err := kube.Apply([]byte(from.Rendering.Content.Reveal()), fields)
	if err != nil {
		return err
	}
	err = kube.Create(context.WithoutCancel(ctx), j.File.Path, content, func() error {
		if applying(j.File, nil) {
			return kube.ErrChanged
		}
		return nil
	})
	if err != nil {
		return writeError(j.File, err)
	}
	j.note(report.Event{Type: report.KubeconfigRestored, Message: fmt.Sprintf("Wrote %s again from %s.", j.File.Name, from.Root.Where)})
	j.succeed()
	return nil
}

// putBack replaces a spent refresh token by the saved one.
func (j *job) putBack(ctx context.Context) error {
	e := j.Entry
	if err := j.write(ctx, e, renew.Result{RefreshToken: e.RefreshToken}, nil); err != nil {
		return err
	}
	j.note(report.Event{
		Type: report.CredentialCopied, Before: e.User.OIDC.RefreshToken.String(), After: e.RefreshToken.String(),
		Message: fmt.Sprintf("Put the saved refresh token of user %s back into %s.", e.User.Name, e.File.Name),
	})
	j.succeed()
	return nil
}
