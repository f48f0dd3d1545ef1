package terraform

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	tfjson "github.com/hashicorp/terraform-json"
	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Mint has Terraform read a token's source again, and returns what it gave. Nothing else runs, and state
// stays as it is: this is the one form of plan that gets a new token while changes are pending.
func (run Runner) Mint(ctx context.Context, r Root, s *Source) (token secret.Value, expiresAt time.Time, err error) {
	plan, err := run.plan(ctx, r, "-refresh-only", "-target="+s.Address)
	if err != nil {
		return secret.Value{}, time.Time{}, err
	}
	return s.readPlan(plan)
}

func (s *Source) readPlan(plan []byte) (token secret.Value, expiresAt time.Time, err error) {
	resource := resourceIn(gjson.GetBytes(plan, "prior_state.values.root_module"), s.Address)
	if !resource.Exists() {
		return secret.Value{}, time.Time{}, fmt.Errorf("the plan did not read %s; if it was renamed or is waiting for an apply, apply first", s.Address)
	}
	// An unapplied edit, or a variable that was only on the apply's command line, can point it at another cluster.
	if now := clusterIn(resource.Get("values")); s.Data && now != s.cluster {
		return secret.Value{}, time.Time{}, fmt.Errorf("the plan read %s with %s, but the last apply with %s, so its token may be for another cluster; apply first, or name your varFiles in unwilt.yaml",
			s.Address, secret.Redact(now), secret.Redact(s.cluster))
	}
	token, expiresAt = s.read(resource.Get("values"))
	return token, expiresAt, nil
}

func resourceIn(module gjson.Result, address string) gjson.Result {
	for _, resource := range module.Get("resources").ForEach {
		if resource.Get("address").Str == address {
			return resource
		}
	}
	for _, child := range module.Get("child_modules").ForEach {
		if resource := resourceIn(child, address); resource.Exists() {
			return resource
		}
	}
	return gjson.Result{}
}

// Plan returns what an apply would do. Without refresh it is the plan that Garden makes.
func (run Runner) Plan(ctx context.Context, r Root, refresh bool) (*tfjson.Plan, error) {
	data, err := run.plan(ctx, r, fmt.Sprintf("-refresh=%t", refresh))
	if err != nil {
		return nil, err
	}
	var plan tfjson.Plan
	if json.Unmarshal(data, &plan) != nil {
		return nil, errors.New("the plan's JSON is in a format that unwilt does not know")
	}
	return &plan, nil
}

func (run Runner) plan(ctx context.Context, r Root, flags ...string) ([]byte, error) {
	release, err := run.admit(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	workspace, err := run.workspace(ctx, r)
	if err != nil {
		return nil, err
	}
	dir, remove, err := privateFolder(run.Plans)
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for the plan under %s: %w", run.Plans, textfile.Cause(err))
	}
	defer remove()
	varFiles, err := r.varFiles(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot write under %s: %w", run.Plans, textfile.Cause(err))
	}
	file := filepath.Join(dir, "plan")
	args := slices.Concat([]string{"plan", "-lock=false", "-input=false", "-json", "-out=" + file}, flags)
	for _, path := range varFiles {
		args = append(args, "-var-file="+path)
	}
	spec, err := run.spec(r, workspace, args...)
	if err != nil {
		return nil, err
	}
	if messages, err := run.execute(ctx, spec); err != nil {
		return nil, withDiagnostics(err, messages, func(text string) string { return spec.Redact(run.redact(text)) })
	}
	spec.Args = []string{spec.Args[0], "show", "-no-color", "-json", file}
	plan, err := run.execute(ctx, spec)
	if err != nil {
		return nil, withSummary(err)
	}
	return plan, nil
}

// varFiles returns the files to pass, in rising precedence. Garden's own file knows values that unwilt cannot
// work out, so it wins, unless it may be another environment's and so name another cluster.
func (r Root) varFiles(private string) ([]string, error) {
	var files []string
	if !r.Garden.JSON.Empty() {
		path := filepath.Join(private, GardenVarFile)
		if err := os.WriteFile(path, []byte(r.Garden.JSON.Reveal()), 0o600); err != nil {
			return nil, err
		}
		files = append(files, path)
	}
	gardens := filepath.Join(r.Dir, GardenVarFile)
	if _, err := os.Stat(gardens); err == nil && (r.Garden.Declared || !r.Garden.Shared) {
		files = append(files, gardens)
	}
	if r.Garden.Shared {
		slices.Reverse(files)
	}
	return append(files, r.VarFiles...), nil
}

// withDiagnostics names the cause of a failed plan. It takes the errors from -json and leaves their source
// snippets and values behind.
func withDiagnostics(err error, messages []byte, redact func(string) string) error {
	if failure, ok := errors.AsType[*command.Error](err); ok && failure.TimedOut {
		return err
	}
	var cause string
	var output strings.Builder
	for line := range bytes.Lines(messages) {
		var message struct{ Diagnostic *tfjson.Diagnostic }
		if json.Unmarshal(line, &message) != nil || message.Diagnostic == nil || message.Diagnostic.Severity != tfjson.DiagnosticSeverityError {
			continue
		}
		d := message.Diagnostic
		heading := d.Summary
		if d.Range != nil {
			heading = report.At(d.Range.Filename, d.Range.Start.Line) + ": " + heading
		}
		if cause == "" {
			cause = heading + gist(redact(d.Detail))
		}
		fmt.Fprintf(&output, "Error: %s\n%s\n\n", heading, d.Detail)
	}
	if cause == "" {
		return withSummary(err)
	}
	return &command.Error{Cause: "the plan failed at " + redact(cause), Output: redact(output.String())}
}

// gist returns the most telling sentence of a diagnostic's detail, in brackets.
func gist(detail string) string {
	const longest = 200
	if _, message, ok := strings.Cut(detail, "Error Message: "); ok { // the external provider's
		detail = message
	}
	detail, _, _ = strings.Cut(strings.TrimSpace(detail), "\n")
	detail, _, _ = strings.Cut(detail, ". ")
	if detail == "" {
		return ""
	}
	if len(detail) > longest {
		detail = strings.ToValidUTF8(detail[:longest], "") + "…"
	}
	return " (" + strings.TrimSuffix(detail, ".") + ")"
}

// privateFolder makes a 0700 folder for one plan, whose file is 0644 and holds secrets. While any such folder
// is in use its owner shares a lock, which tells SweepPlans to keep off.
func privateFolder(plans string) (dir string, remove func(), err error) {
	if err := os.MkdirAll(plans, 0o700); err != nil {
		return "", nil, err
	}
	inUse := flock.New(plans+".lock", flock.SetPermissions(0o600))
	if err := inUse.RLock(); err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(plans, "run-"); err != nil {
		_ = inUse.Unlock()
		return "", nil, err
	}
	return dir, func() {
		_ = os.RemoveAll(dir)
		_ = inUse.Unlock()
		SweepPlans(plans)
	}, nil
}

// SweepPlans removes the plan files of processes that were killed.
func SweepPlans(plans string) {
	entries, _ := os.ReadDir(plans)
	if len(entries) == 0 {
		return
	}
	unused := flock.New(plans+".lock", flock.SetPermissions(0o600))
	if ok, _ := unused.TryLock(); !ok {
		return
	}
	defer func() { _ = unused.Unlock() }()
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "run-") {
			_ = os.RemoveAll(filepath.Join(plans, entry.Name()))
		}
	}
}
