package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/oauth2"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

var loginScopes = []string{"openid", "offline_access"}

func ownLogin(e *snapshot.Entry) login.Advice {
	return login.Advice{Command: "unwilt login " + report.ShellWord(e.User.Name)}
}

// Login runs a device login: it passes the code to show, and waits for the user. Keep then saves the result.
func (j Job) Login(ctx context.Context, show func(report.Login)) (Result, error) {
	c, err := j.loginClient(ctx)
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

func (j Job) loginClient(ctx context.Context) (*client, error) {
	switch e := j.Entry; {
	case e.LogsInByRule():
		return j.configuredClient(ctx)
	case e.CanLogin():
		return j.entryClient(ctx)
	default:
		return nil, fmt.Errorf("user %s has no issuer to log in to: it needs auth-provider oidc, "+
			"or an oauth2 rule with flow: device in %s", e.User.Name, config.FileName)
	}
}

// Keep saves the refresh token of a login, and returns what belongs in the entry. The caller holds its lock. Where a
// file with the old refresh token cannot be written, the login is unwilt's own, and that token stays good.
func (j Job) Keep(result Result) (Result, error) {
	e, token := j.Entry, result.RefreshToken
	saved := vault.Open(j.Project.State, e.LockKey())
	switch {
	case token.Empty():
		return result, nil
	case e.LogsInByRule():
		result.RefreshToken = secret.Value{}
		return result, saved.Login(e.User.Name, token)
	case kube.CheckWritable(e.File.Path) != nil:
		result.RefreshToken = secret.Value{}
		return result, saved.Login(e.Key(), token)
	}
	replaced := e.RefreshToken
	if replaced.Empty() || j.checkFiles(saved, replaced) != nil {
		replaced = token
	}
	return result, cmp.Or(saved.Rotate(replaced, token), saved.Logout(e.Key()))
}
