package snapshot

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Logins is what is known of the logins behind a project.
type Logins struct {
	// Since is when this process first looked.
	Since time.Time
	// Entries has those in use that have an exec plugin or a renewal command.
	Entries map[*Entry]Login
	// Roots are those where Terraform has failed for want of a login.
	Roots []RootLogin
	// Attempts has the stamp of the login's files for each attempt that needs a login, by its key.
	Attempts map[string]secret.Fingerprint
}

// Login is the login behind one entry.
type Login struct {
	login.Session
	// Stamp stands for its files as they are.
	Stamp secret.Fingerprint
	// FailedAt is when Garden last logged what may be the failure of its plugin.
	FailedAt time.Time
}

// RootLogin is a login that Terraform has found to have ended.
type RootLogin struct {
	Login
	Root *Root
	// Feed is the one whose plan failed, or nil if it was a pull of the state.
	Feed  *Feed
	Cause string
}

// Caller returns a program that runs in the project, with env added to unwilt's environ.
func (s *Snapshot) Caller(environ, args, env []string) login.Caller {
	return login.Caller{Args: args, Environ: environ, Env: env, Paths: s.Paths}
}

// PluginCaller is Caller for an exec plugin.
func (s *Snapshot) PluginCaller(environ []string, plugin *kube.Plugin) login.Caller {
	return s.Caller(environ, plugin.Args(), plugin.Env())
}

// TerraformCaller is Caller for Terraform in a root, where code or the backend may name an AWS profile.
func (s *Snapshot) TerraformCaller(environ []string, r terraform.Root, awsProfile string) login.Caller {
	var env []string
	for _, pair := range r.Env {
		env = append(env, pair.Reveal())
	}
	if awsProfile != "" {
		env = append(env, "AWS_PROFILE="+awsProfile)
	}
	return s.Caller(environ, nil, env)
}

// PluginConfig stands for all that a kubeconfig says of how a plugin is run.
func PluginConfig(plugin *kube.Plugin) secret.Fingerprint {
	return secret.Digest(slices.Concat(plugin.Args(), plugin.Env())...)
}

// RunsUnasked reports whether an entry's exec plugin may be run without the person's asking.
func (s *Snapshot) RunsUnasked(e *Entry) bool {
	if e.Rule != nil && e.Rule.Plugin != "" {
		return e.Rule.Plugin == config.CheckPlugin
	}
	return s.Logins.Entries[e].Silent && !InProject(s.Paths, e.User.Plugin.Command)
}

// InProject reports whether a program is one of the project's own, which may be anything under a known name.
func InProject(paths report.Paths, program string) bool {
	return strings.HasPrefix(program, paths.Project+string(filepath.Separator))
}
