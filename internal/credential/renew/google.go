package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// GKE needs the email scope to know who the token belongs to.
var googleScopes = []string{
	"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email",
}

// byGoogle gets an access token from a credentials file. The library's search for default credentials is not used,
// because it ends at the metadata server.
type byGoogle struct{}

func (byGoogle) Offer(e *snapshot.Entry) (snapshot.Renewal, bool) {
	if e.Rule == nil || e.Rule.Google == nil {
		return snapshot.Renewal{}, false
	}
	return snapshot.Renewal{By: report.ByGoogle, Source: "Google", Inputs: ruleInputs(e)}, true
}

func (byGoogle) Renew(ctx context.Context, j Job) (Result, error) {
	c, err := j.newClient("Google", nil)
	if err != nil {
		return Result{}, err
	}
	c.useAccessToken = true
	scopes := j.Entry.Rule.Google.Scopes
	if len(scopes) == 0 {
		scopes = googleScopes
	}
	var source oauth2.TokenSource
	var known []secret.Value
	if j.Entry.Rule.Google.MetadataServer {
		source = google.ComputeTokenSource("", scopes...)
	} else if source, known, err = j.googleFile(c.context(ctx), scopes); err != nil {
		return Result{}, err
	}
	c.login = j.Snapshot.Caller(j.Project.Environ, nil, nil).GoogleFile(googleFileName(j.Project, j.Entry.Rule.Google))
	token, err := source.Token()
	if err != nil {
		return Result{}, c.explain(asRefusal(err), known...)
	}
	return c.result(token)
}

// asRefusal finds the issuer's answer in an error of impersonation, which the library has turned into text.
func asRefusal(err error) error {
	if _, typed := errors.AsType[*oauth2.RetrieveError](err); typed {
		return err
	}
	refusal := &oauth2.RetrieveError{Response: &http.Response{StatusCode: http.StatusBadRequest}}
	if _, rest, found := strings.Cut(err.Error(), `"invalid_grant"`); found {
		refusal.ErrorCode = "invalid_grant"
		if strings.HasPrefix(rest, ` "`) {
			refusal.ErrorDescription, _, _ = strings.Cut(rest[2:], `"`)
		}
		return refusal
	}
	if _, rest, found := strings.Cut(err.Error(), "status code "); found {
		status, body, _ := strings.Cut(rest, ": ")
		if code, notNumber := strconv.Atoi(status); notNumber == nil {
			refusal.Response.StatusCode, refusal.ErrorDescription = code, gjson.Get(body, "error.message").Str
			return refusal
		}
	}
	return err
}

// googleFile returns the source that a credentials file gives, and the secrets in that file.
func (j Job) googleFile(ctx context.Context, scopes []string) (oauth2.TokenSource, []secret.Value, error) {
	name := googleFileName(j.Project, j.Entry.Rule.Google)
	data, err := textfile.ReadText(j.Project.Paths.Abs(name), textfile.MiB)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, &login.Error{Err: fmt.Errorf("%s does not exist", name), Advice: login.Google}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	kindAt := func(path string) google.CredentialsType {
		return google.CredentialsType(gjson.GetBytes(data, path).Str)
	}
	kind := kindAt("type")
	underlying := kind
	if kind == google.ImpersonatedServiceAccount {
		underlying = kindAt("source_credentials.type")
	}
	// An external account is left out: its file can name any address to fetch, the metadata server's too.
	if !slices.Contains([]google.CredentialsType{google.AuthorizedUser, google.ServiceAccount}, underlying) {
		return nil, nil, fmt.Errorf(
			"%s is not the credentials file of a user or a service account; for other kinds, use a command", name)
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, data, kind, scopes...)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is not a valid Google credentials file", name)
	}
	return credentials.TokenSource, googleSecrets(data), nil
}

func googleFileName(p *project.Project, rule *config.Google) string {
	gcloud := cmp.Or(p.Getenv("CLOUDSDK_CONFIG"), "~/.config/gcloud")
	return cmp.Or(rule.CredentialsFile, p.Getenv("GOOGLE_APPLICATION_CREDENTIALS"),
		filepath.Join(gcloud, "application_default_credentials.json"))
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
