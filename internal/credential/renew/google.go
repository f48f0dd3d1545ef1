package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// GKE needs the email scope to know who the token belongs to.
var googleScopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

// google gets an access token from a credentials file. The library's search for default credentials is not
// used, because it ends at the metadata server.
func (r Renewer) google(ctx context.Context, g *config.Google) (Result, error) {
	c := &client{issuer: "Google", useAccessToken: true, login: googleLogin}
	var err error
	if c.http, err = newHTTPClient(nil); err != nil {
		return Result{}, err
	}
	scopes := g.Scopes
	if len(scopes) == 0 {
		scopes = googleScopes
	}
	var source oauth2.TokenSource
	var known []secret.Value
	if g.MetadataServer {
		source = google.ComputeTokenSource("", scopes...)
	} else if source, known, err = r.googleFile(c.context(ctx), g, scopes); err != nil {
		return Result{}, err
	}
	token, err := source.Token()
	if err != nil {
		return Result{}, c.explain(err, known...)
	}
	return c.result(token)
}

func (r Renewer) googleFile(ctx context.Context, g *config.Google, scopes []string) (oauth2.TokenSource, []secret.Value, error) {
	gcloud := cmp.Or(r.Project.Getenv("CLOUDSDK_CONFIG"), "~/.config/gcloud")
	name := cmp.Or(g.CredentialsFile, r.Project.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), filepath.Join(gcloud, "application_default_credentials.json"))
	data, err := textfile.ReadText(r.Project.Paths.Abs(name), textfile.MiB)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, &LoginError{Err: fmt.Errorf("%s does not exist", name), Advice: googleLogin}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	// An external account is left out: its file can name any address to fetch, the metadata server's too.
	kind := google.CredentialsType(gjson.GetBytes(data, "type").Str)
	supported := []google.CredentialsType{google.AuthorizedUser, google.ServiceAccount}
	if kind == google.ImpersonatedServiceAccount && slices.Contains(supported, google.CredentialsType(gjson.GetBytes(data, "source_credentials.type").Str)) {
		supported = append(supported, kind)
	}
	if !slices.Contains(supported, kind) {
		return nil, nil, fmt.Errorf("%s is not the credentials file of a user or a service account; for other kinds, use a command", name)
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, data, kind, scopes...)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is not a valid Google credentials file", name)
	}
	var known []secret.Value
	for _, value := range gjson.GetManyBytes(data, "refresh_token", "client_secret", "source_credentials.refresh_token") {
		known = append(known, secret.New(value.Str))
	}
	return credentials.TokenSource, known, nil
}
