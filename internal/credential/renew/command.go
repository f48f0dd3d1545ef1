package renew

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// byCommand runs the user's command, which rewrites the file, or prints a token or an ExecCredential.
type byCommand struct{}

func (byCommand) Offer(e *snapshot.Entry) (snapshot.Renewal, bool) {
	if e.Rule == nil || len(e.Rule.Command) == 0 {
		return snapshot.Renewal{}, false
	}
	// Only the program is named, because its arguments may be secret.
	program := filepath.Base(e.Rule.Command[0])
	return snapshot.Renewal{By: report.ByCommand, Source: program, Inputs: ruleInputs(e), Unverified: true}, true
}

func (byCommand) Renew(ctx context.Context, j Job) (Result, error) {
	e := j.Entry
	// KUBECONFIG points get-credentials commands at the right file.
	env := []string{"KUBECONFIG=" + e.File.Path, "UNWILT_USER=" + e.User.Name}
	printed, err := j.run(ctx, command.Spec{Args: e.Rule.Command, Env: env})
	if err != nil {
		return Result{}, err
	}
	if file, err := kube.Load(e.File.Path); err == nil {
		if u := file.Users[e.User.Name]; u != nil && (u.Plugin != nil || !u.Credential.Equal(e.User.Credential)) {
			return Result{Credential: u.Credential, Written: true, Plugin: u.Plugin != nil}, nil
		}
	}
	return parsePrinted(printed)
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
	names := gjson.GetManyBytes(printed, "token", "id_token", "access_token", "accessToken")
	token := cmp.Or(names[0].Str, names[1].Str, names[2].Str, names[3].Str)
	if token == "" {
		return Result{}, errors.New("the command printed JSON with no token in it")
	}
	return Result{Credential: credential.Credential{Token: secret.New(token)}}, nil
}
