package terraform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Root is one workspace of a folder, with what it takes to run Terraform there as the user does.
type Root struct {
	*Folder
	Workspace string
	// Tool is the one that the root shows signs of; Binary is the user's choice, which overrides it.
	Tool   Tool
	Binary string
	// VarFiles are passed to plan, after Garden's variables.
	VarFiles []string
	Garden   GardenVariables
	// Env is NAME=value pairs from the user's env file.
	Env []secret.Value
	// BackendID, if set, tells apart the states that one folder is initialised for in turn. It hides the
	// method of the same name, which is r.Folder.BackendID.
	BackendID secret.Fingerprint
}

// GardenVariables is what Garden passes to Terraform in this root.
type GardenVariables struct {
	// JSON is an object of the variables that unwilt could work out from Garden's config.
	JSON secret.Value
	// Shared says that environments pass different ones, so GardenVarFile may hold another environment's.
	Shared bool
	// Declared says that this environment passes any.
	Declared bool
	// Exact says that JSON is all that Garden passes, so whatever else GardenVarFile holds is left over.
	Exact bool
	// Unresolved says why JSON is not all that the config declares; it is nil if it is.
	Unresolved error
}

// Key identifies the root and its workspace, and its backend if BackendID is set.
func (r Root) Key() string { return r.Dir + "#" + r.Workspace + string(r.BackendID) }

// Runner runs Terraform.
type Runner struct {
	Home    string
	Environ []string
	Timeout time.Duration
	// Plans is the folder for plan files.
	Plans string
	// Filter is applied to all of a program's text that goes into an error. It may be nil.
	Filter *secret.Filter
	// Run runs a program; the default is command.Run.
	Run func(context.Context, command.Spec) ([]byte, error)
	// MayRenew is for runs that no renewal waits for; see command.Spec.
	MayRenew bool
	// Admit, if set, is called before each plan or pull, and its release after it.
	Admit func(context.Context) (release func(), err error)
}

func (run Runner) admit(ctx context.Context) (release func(), err error) {
	if run.Admit == nil {
		return func() {}, nil
	}
	return run.Admit(ctx)
}

// execute runs a program, and redacts what its error quotes.
func (run Runner) execute(ctx context.Context, spec command.Spec) ([]byte, error) {
	start := run.Run
	if start == nil {
		start = command.Run
	}
	output, err := start(ctx, spec)
	if failure, ok := errors.AsType[*command.Error](err); ok {
		redacted := *failure
		redacted.Cause, redacted.Output = run.Filter.Hide(failure.Cause), run.Filter.Hide(failure.Output)
		return output, &redacted
	}
	return output, err
}

// binary finds the program to run: the user's choice, the root's tool on PATH, or Garden's own Terraform.
func (run Runner) binary(r Root) (string, error) {
	if r.Binary != "" {
		return r.Binary, nil
	}
	if r.Tool == OpenTofu {
		return string(OpenTofu), nil
	}
	if run.onPath(r, Terraform) {
		return string(Terraform), nil
	}
	var newest string
	var newestAt time.Time
	downloads, _ := filepath.Glob(filepath.Join(run.Home, ".garden", "tools", "terraform*", "*", "terraform"))
	for _, path := range downloads {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(newestAt) {
			newest, newestAt = path, info.ModTime()
		}
	}
	if newest != "" {
		return newest, nil
	}
	if run.onPath(r, OpenTofu) {
		return string(OpenTofu), nil
	}
	return "", errors.New("neither terraform nor tofu is on PATH; install one, or name it as binary in unwilt.yaml")
}

// onPath also looks on the PATH of the root's env file.
func (run Runner) onPath(r Root, tool Tool) bool {
	_, found := command.LookPath(string(tool), r.Environ(nil), r.Dir)
	return found || command.Installed(string(tool), run.Environ)
}

func (r Root) usesTofu() bool {
	if r.Binary != "" {
		return strings.HasPrefix(filepath.Base(r.Binary), string(OpenTofu))
	}
	return r.Tool == OpenTofu
}

// job is the runs of Terraform that one plan or pull takes.
type job struct {
	Runner
	root   Root
	binary string
	env    []string
	// varFlags pass the root's variables; they are set by loadVariables.
	varFlags []string
	// private is a folder that only this job uses; it is made by loadVariables.
	private string
	cleanUp []func()
}

// start waits for the job's turn. The caller must call finish.
func (run Runner) start(ctx context.Context, r Root) (*job, error) {
	binary, err := run.binary(r)
	if err != nil {
		return nil, err
	}
	release, err := run.admit(ctx)
	if err != nil {
		return nil, err
	}
	return &job{Runner: run, root: r, binary: binary, env: r.Environ(run.Environ), cleanUp: []func(){release}}, nil
}

// Environ returns an environment with the root's env file laid over it.
func (r Root) Environ(base []string) []string {
	env := slices.Clone(base)
	for _, pair := range r.Env {
		env = append(env, pair.Reveal())
	}
	return env
}

func (j *job) finish() {
	for _, do := range slices.Backward(j.cleanUp) {
		do()
	}
}

// unsafeVariables start the names of variables that no run inherits. TF_CLI_ARGS can turn a plan into a destroy,
// TF_LOG writes tokens to a file, and TF_WORKSPACE creates a workspace.
var unsafeVariables = []string{flagsVariable, "TF_LOG", "TF_TEMP_LOG_PATH=", "TF_WORKSPACE="}

func without(env, starts []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(pair, start) })
	})
}

// spec describes a run of Terraform, in a workspace unless that is "".
func (j *job) spec(workspace string, args ...string) command.Spec {
	env := append(without(j.env, unsafeVariables), "TF_IN_AUTOMATION=1", "TF_INPUT=0", "CHECKPOINT_DISABLE=1")
	// Without it, a plan on a cloud or remote backend uploads the folder and creates a run that can be applied.
	env = append(env, "TF_FORCE_LOCAL_BACKEND=1")
	if workspace != "" {
		env = append(env, "TF_WORKSPACE="+workspace)
	}
	return command.Spec{
		Args: append([]string{j.binary}, args...), Dir: j.root.Dir, Env: env,
		Timeout: j.Timeout, MaxOutput: maxStateSize, Filter: j.Filter, MayRenew: j.MayRenew,
		Known: sync.OnceValue(func() []secret.Value { return j.root.Secrets(j.env) }),
	}
}

// loadVariables gets the variables with which the user, Garden or Terragrunt runs the root.
func (j *job) loadVariables(ctx context.Context) error {
	if j.private != "" {
		return nil
	}
	if err := j.addTerragruntInputs(ctx); err != nil {
		return err
	}
	dir, remove, err := privateFolder(ctx, j.Plans)
	if err != nil {
		return fmt.Errorf("cannot make a folder for the plan under %s: %w", j.Plans, textfile.Cause(err))
	}
	j.private, j.cleanUp = dir, append(j.cleanUp, remove)
	configured := filepath.Join(dir, GardenVarFile)
	if err := os.WriteFile(configured, []byte(j.root.Garden.JSON.Reveal()), 0o600); err != nil {
		return fmt.Errorf("cannot write under %s: %w", j.Plans, textfile.Cause(err))
	}
	for _, path := range j.root.varFiles(configured) {
		j.varFlags = append(j.varFlags, "-var-file="+path)
	}
	return nil
}

// read runs a command that takes no variables in Terraform, and in OpenTofu before 1.8. A later OpenTofu needs those
// that its encryption or its backend uses, so there a failed command is run again with them.
func (j *job) read(ctx context.Context, workspace string, args []string, operands ...string) ([]byte, error) {
	first := j.spec(workspace, slices.Concat(args, operands)...)
	output, err := j.execute(ctx, first)
	if err == nil || timedOut(err) || ctx.Err() != nil || !j.root.usesTofu() || !j.root.hasVariables() {
		return output, withSummary(err)
	}
	if err := j.loadVariables(ctx); err != nil {
		return nil, err
	}
	output, again := j.execute(ctx, j.spec(workspace, slices.Concat(args, j.varFlags, operands)...))
	failure, ok := errors.AsType[*command.Error](again)
	if ok && strings.Contains(failure.Output, "not defined: -var") {
		again = err
	}
	return output, withSummary(again)
}

func (r Root) hasVariables() bool {
	_, err := os.Stat(filepath.Join(r.Dir, GardenVarFile))
	return len(r.VarFiles) > 0 || !r.Garden.JSON.Empty() || r.Terragrunt != "" || err == nil
}

func timedOut(err error) bool {
	failure, ok := errors.AsType[*command.Error](err)
	return ok && failure.TimedOut
}

// Secrets returns the root's secret variables and backend settings, and every value of its env file.
func (r Root) Secrets(environ []string) []secret.Value {
	sources := r.Sources()
	found := tfcode.NewSecrets(sources.Code)
	shellFiles, shellPairs := r.ShellVariables(environ)
	found.AddEnviron(slices.Concat(environ, shellPairs))
	for _, pair := range r.Env {
		_, value, _ := strings.Cut(pair.Reveal(), "=")
		found.Values = append(found.Values, secret.New(value))
	}
	found.AddFile(GardenVarFile, []byte(r.Garden.JSON.Reveal()))
	for _, path := range slices.Concat(sources.Variables, r.VarFiles, shellFiles, []string{r.abs(GardenVarFile)}) {
		text, _ := textfile.ReadText(path, maxRecordSize) // what Terraform cannot read, it cannot echo
		found.AddFile(path, text)
	}
	record, _ := textfile.ReadText(r.BackendRecord(), maxRecordSize)
	found.AddFile(stateName+".json", record)
	return found.Values
}

// ErrNoWorkspace is a workspace that the backend does not have.
var ErrNoWorkspace = errors.New("the workspace does not exist")

// workspace returns the value for TF_WORKSPACE, once it is sure that the workspace exists: even plan and
// state pull would create it.
func (j *job) workspace(ctx context.Context) (string, error) {
	r := j.root
	hosted := r.Backend == "cloud" || r.Backend == "remote"
	switch {
	case r.Backend == LocalBackend && r.Workspace != DefaultWorkspace:
		if _, err := os.Stat(r.StateFile(r.Workspace)); err != nil {
			return "", ErrNoWorkspace
		}
		return r.Workspace, nil
	case r.Workspace == DefaultWorkspace && hosted:
		return "", nil // the backend's own settings name the workspace
	case r.Workspace == DefaultWorkspace:
		return r.Workspace, nil
	}
	listIn := DefaultWorkspace
	if hosted {
		listIn = ""
	}
	list, err := j.read(ctx, listIn, []string{"workspace", "list", "-no-color"})
	if err != nil {
		return "", err
	}
	if !slices.Contains(strings.Fields(string(list)), r.Workspace) {
		return "", ErrNoWorkspace
	}
	return r.Workspace, nil
}

// Pull reads remote or encrypted state. The text stays in memory.
func (run Runner) Pull(ctx context.Context, r Root) (*State, error) {
	j, err := run.start(ctx, r)
	if err != nil {
		return nil, err
	}
	defer j.finish()
	workspace, err := j.workspace(ctx)
	if err != nil {
		return nil, err
	}
	text, err := j.read(ctx, workspace, []string{"state", "pull", "-no-color"})
	if err != nil {
		return nil, err
	}
	return parseState(inMemory(text), r.Dir)
}

// withSummary adds Terraform's first error line to the cause of a failed run.
func withSummary(err error) error {
	failure, ok := errors.AsType[*command.Error](err)
	if !ok || failure.Output == "" || failure.TimedOut {
		return err
	}
	_, summary, found := strings.Cut(failure.Output, "Error: ")
	if !found {
		summary = failure.Output
	}
	summary, _, _ = strings.Cut(summary, "\n")
	return &command.Error{Cause: fmt.Sprintf("%s: %s", failure.Cause, summary), Output: failure.Output}
}
