package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

func clientKey(o *config.OAuth2) string { return vault.Key(cmp.Or(o.Issuer, o.TokenURL), o.ClientID) }

func loginAdvice(e *snapshot.Entry) string {
	return "Run: unwilt login " + report.ShellWord(e.User.Name)
}

var loginScopes = []string{"openid", "offline_access"}

// entryClient returns the client of an oidc auth-provider.
func entryClient(ctx context.Context, e *snapshot.Entry) (*client, error) {
	settings := e.User.OIDC
	c := &client{issuer: settings.Issuer, idTokenOnly: true, login: loginAdvice(e)}
	c.config = oauth2.Config{ClientID: settings.ClientID, ClientSecret: settings.ClientSecret.Reveal(), Scopes: slices.Concat(loginScopes, settings.ExtraScopes)}
	var err error
	if c.http, err = newHTTPClient(settings.CA); err != nil {
		return nil, err
	}
	return c, c.discover(ctx)
}

// configuredClient returns a client that unwilt.yaml describes.
func (r Renewer) configuredClient(ctx context.Context, e *snapshot.Entry) (*client, error) {
	o := e.Renewal.OAuth2
	c := &client{issuer: cmp.Or(o.Issuer, o.TokenURL), useAccessToken: o.UseAccessToken, audience: o.Audience}
	c.config = oauth2.Config{ClientID: o.ClientID, ClientSecret: r.Project.Getenv(o.ClientSecretEnv), Scopes: o.Scopes}
	if o.ClientSecretEnv != "" && c.config.ClientSecret == "" {
		return nil, fmt.Errorf("the variable %s, which clientSecretEnv names, is not set", o.ClientSecretEnv)
	}
	device := o.Grant() == config.DeviceFlow
	if device {
		c.login = loginAdvice(e)
		if len(o.Scopes) == 0 {
			c.config.Scopes = loginScopes
		}
	}
	var ca []byte
	var err error
	if o.CAFile != "" {
		if ca, err = textfile.Read(r.Project.Paths.Abs(o.CAFile), textfile.MiB); err != nil {
			return nil, fmt.Errorf("cannot read the caFile %s: %w", o.CAFile, err)
		}
	}
	if c.http, err = newHTTPClient(ca); err != nil {
		return nil, err
	}
	if o.TokenURL != "" && !device {
		c.config.Endpoint.TokenURL = o.TokenURL
		return c, nil
	}
	return c, c.discover(ctx)
}

// oidc spends the entry's refresh token.
func (r Renewer) oidc(ctx context.Context, e *snapshot.Entry) (Result, error) {
	c, err := entryClient(ctx, e)
	if err != nil {
		return Result{}, err
	}
	saved := vault.Open(r.Project.State, LockKey(e))
	return c.refresh(ctx, saved, saved.Latest(e.User.OIDC.RefreshToken))
}

// oauth2 uses client credentials, or the refresh token of an earlier device login. It never starts a login.
func (r Renewer) oauth2(ctx context.Context, e *snapshot.Entry) (Result, error) {
	saved := vault.Open(r.Project.State, LockKey(e))
	device := e.Renewal.OAuth2.Grant() == config.DeviceFlow
	if device && saved.Named(e.User.Name).Empty() {
		return Result{}, &LoginError{Err: errors.New("there is no saved login for it"), Advice: loginAdvice(e)}
	}
	c, err := r.configuredClient(ctx, e)
	if err != nil {
		return Result{}, err
	}
	if device {
		result, err := c.refresh(ctx, saved, saved.Named(e.User.Name))
		result.RefreshToken = secret.Value{} // it stays in the vault
		return result, err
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

// refresh spends a refresh token, and saves its successor before anything else can go wrong.
func (c *client) refresh(ctx context.Context, saved vault.Vault, spent secret.Value) (Result, error) {
	if err := saved.Rotate(spent, spent); err != nil {
		return Result{}, fmt.Errorf("the refresh token was not spent, because its successor could not be saved: %w", err)
	}
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	// Once the request is out, the answer must be heard, even during a shutdown.
	token, err := c.config.TokenSource(c.context(context.WithoutCancel(ctx)), &oauth2.Token{RefreshToken: spent.Reveal()}).Token()
	if err != nil {
		return Result{}, c.explain(err, spent)
	}
	next := secret.New(cmp.Or(token.RefreshToken, spent.Reveal()))
	saveErr := saved.Rotate(spent, next)
	result, err := c.result(token)
	if result.RefreshToken = next; !c.idTokenOnly { // otherwise the kubeconfig is a second home for it
		err = errors.Join(err, saveErr)
	}
	return result, err
}

// Login runs a device login: it passes the code to show, and waits for the user. Keep then saves the result.
func (r Renewer) Login(ctx context.Context, e *snapshot.Entry, show func(report.Login)) (Result, error) {
	var c *client
	var err error
	switch {
	case e.Renewer == report.ByOAuth2 && e.Renewal.OAuth2.Grant() == config.DeviceFlow:
		c, err = r.configuredClient(ctx, e)
	case e.User.OIDC != nil && e.Renewal == nil:
		c, err = entryClient(ctx, e)
	default:
		err = fmt.Errorf("user %s has no issuer to log in to: it needs auth-provider oidc, or an oauth2 rule with flow: device in %s", e.User.Name, config.FileName)
	}
	if err != nil {
		return Result{}, err
	}
	if !config.Confidential(c.config.Endpoint.DeviceAuthURL) {
		return Result{}, fmt.Errorf("%s offers no device login; log in with the tool that wrote this entry", c.issuer)
	}
	c.inLogin = true
	var options []oauth2.AuthCodeOption
	if c.audience != "" {
		options = append(options, oauth2.SetAuthURLParam("audience", c.audience))
	}
	start := options
	if c.config.ClientSecret != "" { // x/oauth2 leaves it out of the first request
		start = append(slices.Clone(options), oauth2.SetAuthURLParam("client_secret", c.config.ClientSecret))
	}
	pending, err := c.config.DeviceAuth(c.context(ctx), start...)
	if err != nil {
		return Result{}, c.explain(err)
	}
	link := cmp.Or(pending.VerificationURIComplete, pending.VerificationURI)
	if !config.Confidential(link) {
		return Result{}, fmt.Errorf("the login page of %s is not an https:// address", c.issuer)
	}
	show(report.Login{Code: pending.UserCode, URL: link, ExpiresAt: pending.Expiry.UTC()})
	token, err := c.config.DeviceAccessToken(c.context(ctx), pending, options...)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return Result{}, errors.New("the login was not approved in time")
	}
	if err != nil {
		return Result{}, c.explain(err, secret.New(pending.DeviceCode))
	}
	result, err := c.result(token)
	result.RefreshToken = secret.New(token.RefreshToken)
	return result, err
}

// Keep saves the refresh token of a login, and returns what belongs in the entry. The caller holds its lock.
func (r Renewer) Keep(e *snapshot.Entry, login Result) (Result, error) {
	saved := vault.Open(r.Project.State, LockKey(e))
	token := login.RefreshToken
	switch {
	case token.Empty():
		return login, nil
	case e.Renewer == report.ByOAuth2:
		login.RefreshToken = secret.Value{}
		return login, saved.Login(e.User.Name, token)
	case e.RefreshToken.Empty():
		return login, saved.Rotate(token, token)
	default:
		return login, saved.Rotate(e.RefreshToken, token)
	}
}
