package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// byOAuth2 uses client credentials, or the refresh token of an earlier device login. It never starts a login.
type byOAuth2 struct{}

func (byOAuth2) Offer(t *snapshot.Token) (snapshot.Renewal, bool) {
	e := t.User
	if e == nil || e.Rule == nil || e.Rule.OAuth2 == nil {
		return snapshot.Renewal{}, false
	}
	issuer := cmp.Or(e.Rule.OAuth2.Issuer, e.Rule.OAuth2.TokenURL)
	return snapshot.Renewal{
		By: report.ByOAuth2, Source: issuer, Inputs: ruleInputs(e), Client: vault.Key(issuer, e.Rule.OAuth2.ClientID),
	}, true
}

func (byOAuth2) Renew(ctx context.Context, j Job) (Result, error) {
	e := j.Entry
	if e.LogsInByRule() && vault.Open(j.Project.State, e.Token.Renewal.Client).Named(e.User.Name).Empty() {
		return Result{}, &login.Error{Err: errors.New("there is no saved login for it"), Advice: ownLogin(e)}
	}
	c, err := j.configuredClient(ctx)
	if err != nil {
		return Result{}, err
	}
	if e.LogsInByRule() {
		return j.spend(ctx, c, refreshToken{savedAs: e.User.Name})
	}
	grant := clientcredentials.Config{
		ClientID: c.config.ClientID, ClientSecret: c.config.ClientSecret, Scopes: c.config.Scopes,
		TokenURL: c.config.Endpoint.TokenURL, AuthStyle: c.config.Endpoint.AuthStyle,
	}
	if c.audience != "" {
		grant.EndpointParams = url.Values{"audience": {c.audience}}
	}
	token, err := grant.Token(c.context(ctx))
	if err != nil {
		return Result{}, c.explain(err)
	}
	return c.result(token)
}

// configuredClient returns a client that unwilt.yaml describes.
func (j Job) configuredClient(ctx context.Context) (*client, error) {
	o := j.Entry.Rule.OAuth2
	clientSecret := j.Project.Getenv(o.ClientSecretEnv)
	if o.ClientSecretEnv != "" && clientSecret == "" {
		return nil, fmt.Errorf("the variable %s, which clientSecretEnv names, is not set", o.ClientSecretEnv)
	}
	var ca []byte
	if o.CAFile != "" {
		var err error
		if ca, err = textfile.Read(j.Project.Paths.Abs(o.CAFile), textfile.MiB); err != nil {
			return nil, fmt.Errorf("cannot read the caFile %s: %w", o.CAFile, err)
		}
	}
	c, err := j.newClient(cmp.Or(o.Issuer, o.TokenURL), ca)
	if err != nil {
		return nil, err
	}
	c.useAccessToken, c.audience = o.UseAccessToken, o.Audience
	c.config = oauth2.Config{ClientID: o.ClientID, ClientSecret: clientSecret, Scopes: o.Scopes}
	if o.Grant() == config.DeviceFlow {
		c.login = ownLogin(j.Entry)
		if len(o.Scopes) == 0 {
			c.config.Scopes = loginScopes
		}
	} else if o.TokenURL != "" {
		c.config.Endpoint.TokenURL = o.TokenURL
		return c, nil
	}
	return c, c.discover(ctx)
}
