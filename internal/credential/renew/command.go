package renew

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// byCommand runs the user's command, which rewrites the file, or prints a token, an ExecCredential or a kubeconfig.
type byCommand struct{}

func (byCommand) Offer(t *snapshot.Token) (snapshot.Renewal, bool) {
	e := t.User
	if e == nil || e.Rule == nil || len(e.Rule.Command) == 0 {
		return snapshot.Renewal{}, false
	}
	// Only the program is named, because its arguments may be secret.
	program := filepath.Base(e.Rule.Command[0])
	return snapshot.Renewal{By: report.ByCommand, Source: program, Inputs: ruleInputs(e)}, true
}

func (byCommand) Renew(ctx context.Context, j Job) (Result, error) {
	e := j.Entry
	// KUBECONFIG points get-credentials commands at the right file.
	env := []string{"KUBECONFIG=" + e.File.Path, "UNWILT_USER=" + e.User.Name}
	printed, err := j.run(ctx, command.Spec{Args: uncached(e.Rule.Command), Env: env})
	if err != nil {
		return Result{}, err
	}
	if file, err := kube.Load(e.File.Path); err == nil {
		if u := file.Users[e.User.Name]; u != nil && (u.Plugin != nil || !u.Credential.Equal(e.User.Credential)) {
			return Result{Credential: u.Credential, Written: true, Plugin: u.Plugin != nil, Moved: hasMoved(e, file)}, nil
		}
	}
	if kube.MayBeKubeconfig(string(printed)) {
		return fromKubeconfig(e, printed)
	}
	return parsePrinted(printed)
}

// fromKubeconfig takes the credential of a printed kubeconfig's user on the entry's own cluster: the one of the same
// name, or else the only one. Servers such as k3s call every user "default", and give their own loopback address.
func fromKubeconfig(e *snapshot.Entry, printed []byte) (Result, error) {
	file, err := kube.Parse("", printed)
	if err != nil {
		return Result{}, fmt.Errorf("the command printed a kubeconfig that cannot be read: %w", err)
	}
	names := slices.DeleteFunc(file.UserNames(), func(name string) bool {
		if e.Cluster() == nil {
			return true
		}
		cluster := file.ClusterOf(name, e.Cluster().Identity)
		return cluster == nil || !cluster.Identity.Same(e.Cluster().Identity)
	})
	if slices.Contains(names, e.User.Name) {
		names = []string{e.User.Name}
	}
	switch {
	case len(names) == 0:
		return Result{}, errors.New("the command printed a kubeconfig with no user for this cluster")
	case len(names) > 1:
		return Result{}, errors.New("the command printed a kubeconfig with several users for this cluster, and none " +
			"is called " + e.User.Name)
	case file.Users[names[0]].Credential.Empty():
		return Result{}, errors.New("the command printed a kubeconfig whose user has no token or certificate inside it")
	}
	return Result{Credential: file.Users[names[0]].Credential}, nil
}

// hasMoved reports whether a file that has been rewritten no longer has the entry's cluster for it.
func hasMoved(e *snapshot.Entry, file *kube.File) bool {
	was := e.Cluster()
	if was == nil || was.File != e.File.Path {
		return false
	}
	now := file.ClusterOf(e.User.Name, was.Identity)
	return now == nil || now.Identity != was.Identity
}

// gcloudFlags choose an account, and mean the same to each of gcloud's commands.
var gcloudFlags = []string{"--account", "--configuration", "--impersonate-service-account", "--project", "--quiet"}

// uncached returns the command to run for the user's. `gcloud auth print-access-token` prints the token that gcloud has
// kept, however old or revoked, and not its end. Its `config config-helper` gets a new one for the same account.
func uncached(args []string) []string {
	if len(args) < 3 || filepath.Base(args[0]) != "gcloud" || args[1] != "auth" || args[2] != "print-access-token" {
		return args
	}
	helper := []string{args[0], "config", "config-helper", "--force-auth-refresh", "--format=json"}
	for rest := args[3:]; len(rest) > 0; rest = rest[1:] {
		switch name, _, attached := strings.Cut(rest[0], "="); {
		case !strings.HasPrefix(name, "-"):
			helper = append(helper, "--account="+rest[0])
		case !slices.Contains(gcloudFlags, name):
			return args
		case attached || name == "--quiet" || len(rest) == 1:
			helper = append(helper, rest[0])
		default:
			helper, rest = append(helper, name+"="+rest[1]), rest[1:]
		}
	}
	return helper
}

// parsePrinted never quotes what it was given.
func parsePrinted(printed []byte) (Result, error) {
	printed = bytes.TrimSpace(printed)
	if !bytes.HasPrefix(printed, []byte("{")) {
		return Result{Credential: credential.Credential{Token: secret.New(string(printed))}}, nil
	}
	if gjson.GetBytes(printed, "status").IsObject() {
		c, until, err := kube.DecodeExecCredential(printed)
		if err != nil {
			return Result{}, fmt.Errorf("what the command printed cannot be used: %w", err)
		}
		return Result{Credential: c, ExpiresAt: until}, nil
	}
	if given := gjson.GetBytes(printed, "credential"); given.Get("access_token").Exists() { // gcloud's config-helper
		token := secret.New(given.Get("access_token").Str)
		return Result{Credential: credential.Credential{Token: token}, ExpiresAt: given.Get("token_expiry").Time()}, nil
	}
	names := gjson.GetManyBytes(printed, "token", "id_token", "access_token", "accessToken")
	token := cmp.Or(names[0].Str, names[1].Str, names[2].Str, names[3].Str)
	if token == "" {
		return Result{}, errors.New("the command printed JSON with no token in it")
	}
	return Result{Credential: credential.Credential{Token: secret.New(token)}}, nil
}
