// Package renew gets a new credential for a kubeconfig entry. It writes no kubeconfig; the caller holds the
// credential's lock, checks the result and writes it.
package renew

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Renewer renews the entries of one snapshot.
type Renewer struct {
	Project  *project.Project
	Snapshot *snapshot.Snapshot
}

// Result is what a renewal gave.
type Result struct {
	Credential credential.Credential
	// ExpiresAt is the issuer's word, if it gave one.
	ExpiresAt time.Time
	// RefreshToken belongs in the entry with the new token; it is already saved.
	RefreshToken secret.Value
	// Written says that the user's command has rewritten the file itself, and Plugin that it put an exec plugin there.
	Written, Plugin bool
}

// LoginError is a failure that only the user's logging in again can mend.
type LoginError struct {
	Err error
	// Advice is a finding's fix.
	Advice string
}

func (e *LoginError) Error() string { return e.Err.Error() }
func (e *LoginError) Unwrap() error { return e.Err }

// LockKey names the lock that guards an entry's credential. Entries of one client share a lock, because they
// may share a refresh token.
func LockKey(e *snapshot.Entry) string {
	switch {
	case e.Renewer == report.ByOAuth2:
		return clientKey(e.Renewal.OAuth2)
	case e.User.OIDC != nil:
		return vault.Key(e.User.OIDC.Issuer, e.User.OIDC.ClientID)
	default:
		return "entry " + e.File.Real + " " + e.User.Name
	}
}

// Renew uses the entry's renewer.
func (r Renewer) Renew(ctx context.Context, e *snapshot.Entry) (result Result, err error) {
	switch e.Renewer {
	case report.ByCommand:
		result, err = r.runCommand(ctx, e)
	case report.ByOAuth2:
		result, err = r.oauth2(ctx, e)
	case report.ByGoogle:
		result, err = r.google(ctx, e.Renewal.Google)
	case report.ByOIDC:
		result, err = r.oidc(ctx, e)
	case report.ByTerraform:
		result, err = r.Mint(ctx, e.Link.Root, e.Link.Source)
	default:
		err = errors.New("nothing renews it")
	}
	if login, ok := errors.AsType[*LoginError](err); ok && e.Renewal != nil && e.Renewal.Login != "" {
		login.Advice = "Run: " + e.Renewal.Login
	}
	return result, err
}

// Mint reads a token's Terraform source again.
func (r Renewer) Mint(ctx context.Context, root *snapshot.Root, source *terraform.Source) (Result, error) {
	token, expiresAt, err := r.Project.Terraform(r.Snapshot.Config, r.Snapshot.Secrets()).Mint(ctx, root.Root, source)
	return Result{Credential: credential.Credential{Token: token}, ExpiresAt: expiresAt}, asLogin(err)
}

// logins are the words in which cloud tools say that their login has run out, the most specific first.
var logins = []struct{ pattern, advice string }{
	{`gcloud auth application-default login|could not find default credentials|invalid_rapt|reauth related`, googleLogin},
	{`gcloud auth login|reauthentication (failed|required|is needed)`, "Run: gcloud auth login"},
	{`aws sso login|sso (session|token)|token has expired and refresh failed|refresh cached sso`, "Run: aws sso login"},
	{`expiredtoken|security token included in the request is (expired|invalid)|no valid credential sources|unable to locate credentials`,
		"Get new AWS credentials. With IAM Identity Center, Run: aws sso login"},
	{`az login|aadsts(70043|700082|50173|50078|50076)`, "Run: az login"},
	{`doctl auth init|unable to authenticate you`, "Make a new API token, then Run: doctl auth init"},
	{`terraform login`, "Run: terraform login"},
	{`oauth2: (cannot fetch token[^"]*)?.{0,40}"?invalid_grant|token has been expired or revoked`, googleLogin},
	{`invalid_grant|(log|sign) ?in again|(login|session) (has )?(expired|required|run out)|not logged in|please (log|sign) ?in`,
		"Log in again with the tool that this renewal uses, then Run: unwilt fix"},
}

const googleLogin = "Run: gcloud auth application-default login"

// asLogin marks a program's failure as a login that ran out, if its words say so.
func asLogin(err error) error {
	failure, ok := errors.AsType[*command.Error](err)
	if !ok {
		return err
	}
	for _, login := range logins {
		if regexp.MustCompile(`(?is)` + login.pattern).MatchString(failure.Cause + "\n" + failure.Output) {
			return &LoginError{Err: err, Advice: login.advice}
		}
	}
	return err
}
