package renew

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const issuerTimeout = 20 * time.Second

// client is an OAuth 2.0 client at one issuer.
type client struct {
	issuer string
	config oauth2.Config
	http   *http.Client
	// useAccessToken takes the access token even where there is an ID token; idTokenOnly never does.
	useAccessToken, idTokenOnly bool
	audience                    string
	// login is the advice for a refresh token that has run out.
	login string
	// inLogin says that a device login is under way, which spends no refresh token.
	inLogin bool
}

func newHTTPClient(ca []byte) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true // renewals are minutes apart
	if len(ca) > 0 {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(ca) {
			return nil, errors.New("the issuer's CA is not a PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}
	}
	// A redirect would carry the refresh token or the client secret somewhere else.
	redirects := func(_ *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet || len(via) > 3 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &http.Client{Transport: transport, Timeout: issuerTimeout, CheckRedirect: redirects}, nil
}

func (c *client) context(ctx context.Context) context.Context { return oidc.ClientContext(ctx, c.http) }

// discover fills in the endpoints from the issuer's discovery document.
func (c *client) discover(ctx context.Context) error {
	if !config.Confidential(c.issuer) {
		return errors.New("its issuer is not an https:// address")
	}
	provider, err := oidc.NewProvider(c.context(ctx), c.issuer)
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok && strings.TrimRight(mismatch.Discovered, "/") == strings.TrimRight(c.issuer, "/") {
		provider, err = oidc.NewProvider(c.context(ctx), mismatch.Discovered)
	}
	if err != nil {
		return c.explain(err)
	}
	c.config.Endpoint = provider.Endpoint()
	if !config.Confidential(c.config.Endpoint.TokenURL) {
		return fmt.Errorf("the token endpoint of %s is not an https:// address", c.issuer)
	}
	// Left to guess, x/oauth2 repeats a failed request in the other style, and so presents the token twice.
	var document struct {
		Methods []string `json:"token_endpoint_auth_methods_supported"`
	}
	_ = provider.Claims(&document) // absent means client_secret_basic
	c.config.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if c.config.ClientSecret == "" || len(document.Methods) > 0 && !slices.Contains(document.Methods, "client_secret_basic") {
		c.config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return nil
}

// result picks the token that the API server wants.
func (c *client) result(t *oauth2.Token) (Result, error) {
	idToken, _ := t.Extra("id_token").(string)
	switch {
	case idToken != "" && !c.useAccessToken:
		return Result{Credential: credential.Credential{Token: secret.New(idToken)}}, nil
	case c.idTokenOnly:
		return Result{}, fmt.Errorf("%s gave no ID token; the login needs the openid scope", c.issuer)
	default:
		return Result{Credential: credential.Credential{Token: secret.New(t.AccessToken)}, ExpiresAt: t.Expiry.Round(0)}, nil
	}
}

// explain tells "log in again" from "the issuer is down", and keeps response bodies out of the message.
func (c *client) explain(err error, known ...secret.Value) error {
	known = append(known, secret.New(c.config.ClientSecret))
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if !refused {
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = urlErr.Err
		}
		cause, _, _ := strings.Cut(secret.Redact(err.Error(), known...), "\n")
		const longest = 160
		return fmt.Errorf("the issuer %s is down or cannot be reached (%s)", c.issuer, strings.ToValidUTF8(cause[:min(len(cause), longest)], ""))
	}
	status := refusal.Response.StatusCode
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return fmt.Errorf("the issuer %s is down (HTTP %d)", c.issuer, status)
	}
	if refusal.ErrorCode == "access_denied" && c.inLogin {
		return errors.New("the login was denied in the browser (access_denied)")
	}
	words := secret.Redact(strings.TrimSuffix(cmp.Or(refusal.ErrorCode, fmt.Sprint("HTTP ", status))+": "+refusal.ErrorDescription, ": "), known...)
	err = fmt.Errorf("the issuer %s refused (%s)", c.issuer, words)
	// Dex reports a spent or expired refresh token as invalid_request.
	spent := refusal.ErrorCode == "invalid_grant" || refusal.ErrorCode == "invalid_request" && strings.Contains(strings.ToLower(refusal.ErrorDescription), "refresh token")
	if spent && c.login != "" && !c.inLogin {
		return &LoginError{Err: err, Advice: c.login}
	}
	return err
}
