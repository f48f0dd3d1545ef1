package renew

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// This file is what the renewers share that stand in for a Terraform provider.

// errLeftToPlan says that a renewer cannot be sure of doing what the provider would, so the next one is asked.
var errLeftToPlan = errors.New("it is left to a plan")

// settingNames are the settings of a provider that a renewer follows, and those that have no bearing on the token.
type settingNames struct{ honoured, harmless []string }

var blockIndex = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\.\d+\.`) })

// cover reports whether a provider's settings are known, and all of them are honoured or harmless.
func (n settingNames) cover(settings tfcode.Settings) bool {
	for name, setting := range settings {
		block, _, _ := strings.Cut(name, ".")
		harmless := slices.Contains(n.harmless, block) || block == "alias" || block == "version"
		if !harmless && (setting.Unknown || !slices.Contains(n.honoured, blockIndex().ReplaceAllString(name, "."))) {
			return false
		}
	}
	return settings != nil
}

// gives reports whether a token is an attribute of a data source of one of these types.
func gives(t *snapshot.Token, attribute string, types ...string) bool {
	return t.Source != nil && t.Source.Data && slices.Contains(types, t.Source.Type) && t.Source.TokenAt() == attribute
}

func firstSet(getenv func(string) string, names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, getenv(name))
	}
	return value
}

// inRoot resolves the name of a file as a provider does.
func (j Job) inRoot(name string) string {
	root := j.Token.As
	return report.Paths{Project: root.Dir, Home: root.Getenv(j.Project.Environ)("HOME")}.Abs(name)
}

// providerCaller returns the token's provider as the user of a login.
func (j Job) providerCaller() login.Caller {
	root, settings := j.Token.As, j.Token.Provider()
	caller := j.Snapshot.TerraformCaller(j.Project.Environ, root, cmp.Or(settings.Text("profile"), root.PlanProfile()))
	if keys, _ := providerKeys(settings, root.Getenv(j.Project.Environ)); j.isFile(keys) {
		caller.Env = append(caller.Env, "GOOGLE_APPLICATION_CREDENTIALS="+j.inRoot(keys))
	}
	return caller
}
