package renew

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// GKE needs the email scope to know who the token belongs to. Terraform's provider asks for the same two.
var googleScopes = []string{scopePrefix + "cloud-platform", scopePrefix + "userinfo.email"}

const serviceAccounts = "projects/-/serviceAccounts/"

// googleAccount is the way to one of Google's access tokens: from another token, the metadata server or credentials,
// and then through any service accounts. The library's own search for credentials is not used, because it ends at the
// metadata server.
type googleAccount struct {
	token    secret.Value
	metadata bool
	// name is that of the credentials' file, unless content has them.
	name    string
	content secret.Value
	scopes  []string
	then    []impersonation
}

// impersonation is a request for a service account's token.
type impersonation struct {
	target string
	// address is where to ask, if a credentials file says so.
	address   string
	Scopes    []string `json:"scope"`
	Delegates []string `json:"delegates,omitempty"`
	Lifetime  string   `json:"lifetime,omitempty"`
}

// googleFileError says that credentials cannot be read, or are of a kind that is not used.
type googleFileError struct{ error }

func (e *googleFileError) Unwrap() error { return e.error }

// errForbidden marks Google's refusal to give a service account's token.
var errForbidden = errors.New("it may not act as that service account")

func (j Job) googleToken(ctx context.Context, account googleAccount) (Result, error) {
	c, err := j.newClient("Google", nil)
	if err != nil {
		return Result{}, err
	}
	c.useAccessToken, c.filter = true, c.filter.With(account.token)
	source := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: account.token.Reveal()})
	if account.metadata {
		source = google.ComputeTokenSource("", account.scopes...)
	} else if account.token.Empty() {
		if source, err = j.googleCredentials(ctx, c, &account); err != nil {
			return Result{}, err
		}
	}
	token, err := source.Token()
	for i := 0; err == nil && i < len(account.then); i++ {
		c.filter = c.filter.With(secret.New(token.AccessToken))
		token, err = c.impersonate(ctx, token, account.then[i])
		refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
		if ok && refusal.Response.StatusCode == http.StatusForbidden {
			return Result{}, fmt.Errorf("%w: %w", errForbidden, c.explain(err))
		}
	}
	if err != nil {
		return Result{}, c.explain(err)
	}
	return c.result(token)
}

// googleCredentials returns the source that an account's credentials give. Where they name a service account to act as,
// that goes first among the account's.
func (j Job) googleCredentials(ctx context.Context, c *client, account *googleAccount) (oauth2.TokenSource, error) {
	data, shown := []byte(account.content.Reveal()), account.name
	if account.content.Empty() {
		var err error
		shown = j.Project.Paths.Show(j.Project.Paths.Abs(account.name))
		if data, err = textfile.ReadText(j.Project.Paths.Abs(account.name), textfile.MiB); err != nil {
			return nil, &googleFileError{fmt.Errorf("cannot read %s: %w", shown, err)}
		}
	}
	c.filter = c.filter.With(googleSecrets(data)...)
	c.login = j.Snapshot.Caller(j.Project.Environ, nil, nil).GoogleFile(account.name, data)
	file, scopes := gjson.ParseBytes(data), account.scopes
	if file.Get("type").Str == string(google.ImpersonatedServiceAccount) {
		address := file.Get("service_account_impersonation_url").Str
		first := impersonation{address: address, target: path.Base(address), Scopes: scopes}
		for _, delegate := range file.Get("delegates").Array() {
			first.Delegates = append(first.Delegates, delegate.Str)
		}
		account.then, file, scopes = slices.Insert(account.then, 0, first), file.Get("source_credentials"), googleScopes
	} else if len(account.then) > 0 {
		scopes = slices.Concat(scopes, googleScopes[:1]) // acting as another account takes that scope
	}
	// An external account is left out: its file can name any address to fetch, the metadata server's too.
	kind, universe := google.CredentialsType(file.Get("type").Str), file.Get("universe_domain").Str
	if kind != google.AuthorizedUser && kind != google.ServiceAccount || universe != "" && universe != "googleapis.com" {
		return nil, &googleFileError{fmt.Errorf(
			"%s is not the credentials file of a user or a service account; for other kinds, use a command", shown)}
	}
	scopes = slices.Compact(slices.Sorted(slices.Values(scopes)))
	credentials, err := google.CredentialsFromJSONWithType(c.context(ctx), []byte(file.Raw), kind, scopes...)
	if err != nil {
		return nil, &googleFileError{fmt.Errorf("%s is not a valid Google credentials file", shown)}
	}
	return credentials.TokenSource, nil
}

// impersonate exchanges a token for a service account's. Google's own library for that would bring gRPC into every
// start of unwilt, and the one in oauth2 takes no lifetime.
func (c *client) impersonate(ctx context.Context, as *oauth2.Token, asked impersonation) (*oauth2.Token, error) {
	if asked.address == "" {
		asked.address = "https://iamcredentials.googleapis.com/v1/" + serviceAccounts + url.PathEscape(asked.target) +
			":generateAccessToken"
	}
	asked.Delegates = slices.Clone(asked.Delegates)
	for i, delegate := range asked.Delegates {
		if !strings.HasPrefix(delegate, "projects/") {
			asked.Delegates[i] = serviceAccounts + delegate
		}
	}
	body, _ := json.Marshal(asked) // plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, asked.address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	as.SetAuthHeader(request)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, textfile.MiB)); err != nil {
		return nil, err
	}
	answer := gjson.ParseBytes(body)
	if response.StatusCode != http.StatusOK {
		return nil, &oauth2.RetrieveError{Response: response, ErrorDescription: answer.Get("error.message").Str}
	}
	return &oauth2.Token{AccessToken: answer.Get("accessToken").Str, Expiry: answer.Get("expireTime").Time()}, nil
}

func googleSecrets(file []byte) []secret.Value {
	var known []secret.Value
	for _, key := range []string{"refresh_token", "client_secret", "private_key"} {
		for _, value := range gjson.GetManyBytes(file, key, "source_credentials."+key) {
			known = append(known, secret.New(value.Str))
		}
	}
	return known
}
