package renew

import (
	"context"
	"slices"

	"golang.org/x/oauth2"

	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// byOIDC spends the refresh token of an oidc auth-provider, or that of unwilt's own login for it.
type byOIDC struct{}

func (byOIDC) Offer(t *snapshot.Token) (snapshot.Renewal, bool) {
	e := t.User
	if e == nil || e.RefreshToken.Empty() && e.OwnLogin.Empty() {
		return snapshot.Renewal{}, false
	}
	settings := e.User.OIDC
	return snapshot.Renewal{
		By: report.ByOIDC, Source: settings.Issuer, Client: vault.Key(settings.Issuer, settings.ClientID),
		Inputs: secret.Digest(e.OwnLogin.Reveal()),
	}, true
}

func (byOIDC) Renew(ctx context.Context, j Job) (Result, error) {
	c, err := j.entryClient(ctx)
	if err != nil {
		return Result{}, err
	}
	if !j.Entry.OwnLogin.Empty() {
		return j.spend(ctx, c, refreshToken{savedAs: j.Entry.Key()})
	}
	return j.spend(ctx, c, refreshToken{inFile: j.Entry.User.OIDC.RefreshToken})
}

// entryClient returns the client of an oidc auth-provider.
func (j Job) entryClient(ctx context.Context) (*client, error) {
	settings := j.Entry.User.OIDC
	c, err := j.newClient(settings.Issuer, settings.CA)
	if err != nil {
		return nil, err
	}
	c.idTokenOnly, c.login = true, ownLogin(j.Entry)
	c.config = oauth2.Config{
		ClientID: settings.ClientID, ClientSecret: settings.ClientSecret.Reveal(),
		Scopes: slices.Concat(loginScopes, settings.ExtraScopes),
	}
	return c, c.discover(ctx)
}
