package renew

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

// byGoogle gets an access token from the credentials that a rule names.
type byGoogle struct{}

func (byGoogle) Offer(t *snapshot.Token) (snapshot.Renewal, bool) {
	if t.User == nil || t.User.Rule == nil || t.User.Rule.Google == nil {
		return snapshot.Renewal{}, false
	}
	return snapshot.Renewal{By: report.ByGoogle, Source: "Google", Inputs: ruleInputs(t.User)}, true
}

func (byGoogle) Renew(ctx context.Context, j Job) (Result, error) {
	rule := j.Entry.Rule.Google
	account := googleAccount{name: googleFileName(j.Project, rule), metadata: rule.MetadataServer, scopes: rule.Scopes}
	if len(account.scopes) == 0 {
		account.scopes = googleScopes
	}
	result, err := j.googleToken(ctx, account)
	if errors.Is(err, fs.ErrNotExist) {
		err = &login.Error{Err: errors.New(account.name + " does not exist"), Advice: login.Google}
	}
	return result, err
}

func googleFileName(p *project.Project, rule *config.Google) string {
	gcloud := cmp.Or(p.Getenv("CLOUDSDK_CONFIG"), "~/.config/gcloud")
	return cmp.Or(rule.CredentialsFile, p.Getenv("GOOGLE_APPLICATION_CREDENTIALS"),
		filepath.Join(gcloud, "application_default_credentials.json"))
}
