package gardenbridge

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
	"github.com/unwilt/unwilt/gardenbridge/internal/stablejson"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Stack is a Terraform root that Garden runs.
type Stack struct {
	Name string
	// Provider is set for the terraform provider, and not for a terraform action or module.
	Provider bool
	// Where is "file:line", as in a finding.
	Where string
	// Dir is the absolute root; "" if it is unresolved, or for a provider without initRoot.
	Dir string
	// Workspace is "" for whichever is selected.
	Workspace string
	// Binary is set only when the provider's `version` is an absolute path.
	Binary string
	// Version is the Terraform that Garden downloads and runs; see TerraformBinary. It is "" when the provider's
	// `version` is null, a path or unresolved. An action's own `version` has no effect in Garden.
	Version string
	// AutoApply is true also when it is unresolved.
	AutoApply bool
	// AutoApplyVaries and StateVaries say that Garden's --var or its shell may give another autoApply, or another root or
	// workspace.
	AutoApplyVaries, StateVaries bool
	// Guard is what the provider's preInit does about `unwilt guard`.
	Guard Guard
	// Variables is a JSON object of those `variables` that resolve; empty if none does.
	Variables secret.Value
	// HasVariables says that it declares some, resolved or not.
	HasVariables bool
	// VariablesUnknown names one that does not resolve.
	VariablesUnknown error
	// BackendConfig holds those entries of `backendConfig` that resolve.
	BackendConfig map[string]secret.Value
	// BackendUnresolved says that `backendConfig` has, or may have, further entries.
	BackendUnresolved bool
	// ConfigHashes are what Cache.ConfigHash must be for Garden 0.14 to use the provider's cache in this
	// environment. There is one; or two, for false and for true, if autoApply alone is unresolved; or none, and
	// then HashUnknown names the setting. Actions and modules have neither.
	ConfigHashes []string
	HashUnknown  error
	// UsedOutputs are the outputs that any Garden config refers to by name, in order.
	UsedOutputs []string
	// UsesAllOutputs says that some config takes the outputs as a whole, or picks one by a computed name.
	UsesAllOutputs bool

	DirUnresolved, WorkspaceUnresolved, AutoApplyUnresolved bool
	Findings                                                []report.Finding
}

var errStaged = errors.New("with `build`, Garden runs it in that build's folder")

// Stacks returns the terraform provider, if the environment has it, and then the terraform actions and
// modules that are not known to be disabled. The slices and maps inside a Stack are shared and must not be changed.
func (p *Project) Stacks(env string) []Stack {
	if e := p.environment(env); e != nil {
		return slices.Clone(e.stacks)
	}
	return nil
}

func (e *environment) findStacks() []Stack {
	var stacks []Stack
	provider := Stack{AutoApply: e.hidden != nil}
	settings := e.providers["terraform"]
	if settings != nil {
		scope := e.newScope()
		provider = Stack{Name: "terraform", Provider: true, Where: e.where(e.File, settings)}
		reader := stackReader{&provider, e, scope, e.File, settings, "the terraform provider"}
		root, err := scope.Text(settings.Field("initRoot"))
		if root != "" || err != nil {
			reader.setDir("initRoot", resolve(e.paths.Project, root), err)
		}
		reader.readSettings()
		reader.readVersion()
		provider.Guard = GuardIn(scope.Get(settings, "preInit", "runScript").Written())
		provider.AutoApplyVaries = varies(settings, "autoApply")
		provider.StateVaries = varies(settings, "initRoot", "workspace")
		provider.ConfigHashes, provider.HashUnknown = e.configHashes(e.paths.Project)
		stacks = append(stacks, provider)
	}
	for _, a := range e.actions {
		if !a.isStack() {
			continue
		}
		if scope, enabled, _ := e.enabled(a); enabled {
			stacks = append(stacks, e.actionStack(a, scope, provider))
		}
	}
	return stacks
}

// varies reports whether one of some settings refers to a variable of Garden's or of the shell's.
func varies(settings *document.Node, keys ...string) (found bool) {
	for _, key := range keys {
		settings.Field(key).References(func(path []string) {
			found = found || len(path) > 1 && (path[0] == "var" || path[0] == "variables" || path[1] == "env")
		})
	}
	return found
}

// actionStack passes on the provider's autoApply and Terraform. Garden's schema says that it passes on the
// provider's variables too, but its code does not.
func (e *environment) actionStack(a action, scope document.Scope, provider Stack) Stack {
	stack := Stack{
		Name:      a.name,
		Where:     e.where(a.file, a.settings),
		AutoApply: provider.AutoApply,
		Binary:    provider.Binary,
		Version:   provider.Version,

		AutoApplyUnresolved: provider.AutoApplyUnresolved,
	}
	reader := stackReader{&stack, e, scope, a.file, a.settings, a.String()}
	dir, dirErr := a.sourceDir(scope)
	if !a.isModule() {
		reader.settings = scope.Get(a.settings, "spec")
		if !a.settings.Field("build").IsNull() {
			dirErr = errStaged
		}
	}
	root, err := scope.Text(reader.settings.Field("root"))
	reader.setDir("root", filepath.Join(dir, root), cmp.Or(dirErr, err))
	reader.readSettings()
	return stack
}

// stackReader fills in a Stack from the settings that providers, actions and modules share.
type stackReader struct {
	*Stack
	env      *environment
	scope    document.Scope
	file     string
	settings *document.Node
	owner    string
}

func (r stackReader) giveUp(key string, cause error, fix string) {
	finding := r.env.unresolved(r.file, r.settings.Field(key), key+" of "+r.owner, cause, fix)
	if r.settings.Field(key).Line() == 0 {
		finding.Where = r.Where
	}
	r.Findings = append(r.Findings, finding)
}

func (r stackReader) setDir(key, dir string, err error) {
	if err != nil {
		r.DirUnresolved = true
		r.giveUp(key, err, "Initialised roots on disk are watched instead. "+
			"To be sure, name the root under `terraform` in unwilt.yaml.")
		return
	}
	r.Dir = dir
}

func (r stackReader) readSettings() {
	r.readWorkspace()
	r.readAutoApply()
	r.readVariables()
	r.readBackendConfig()
}

func (r stackReader) readWorkspace() {
	workspace, err := r.scope.Text(r.settings.Field("workspace"))
	if err != nil {
		r.WorkspaceUnresolved = true
		r.giveUp("workspace", err, "The workspaces on disk are used instead. "+
			"To be sure, name the workspace under `terraform` in unwilt.yaml.")
		return
	}
	r.Workspace = workspace
}

func (r stackReader) readAutoApply() {
	setting := r.scope.Open(r.settings.Field("autoApply"))
	if setting.IsNull() {
		return
	}
	autoApply, err := r.scope.Bool(setting)
	if err != nil {
		autoApply = true
		r.giveUp("autoApply", err, "Nothing to do: it is taken to be true, which is the careful choice.")
	}
	r.AutoApply, r.AutoApplyUnresolved = autoApply, err != nil
}

func (r stackReader) readVersion() {
	setting := r.scope.Open(r.settings.Field("version"))
	switch version, _ := r.scope.Text(setting); {
	case setting == nil:
		r.Version = defaultTerraformVersion
	case filepath.IsAbs(version):
		r.Binary = version
	case isVersionNumber(version):
		r.Version = version
	}
}

func (r stackReader) readVariables() {
	declared := r.scope.Open(r.settings.Field("variables"))
	r.HasVariables = len(declared.Keys()) > 0 || declared.Err() != nil
	if declared.Err() != nil {
		r.VariablesUnknown = fmt.Errorf("the variables of %s cannot be worked out: %w", r.owner, declared.Err())
	}
	resolved := map[string]any{}
	for _, name := range declared.Keys() {
		variable := r.scope.Open(declared.Field(name))
		switch value, err := r.scope.Value(variable); {
		case err != nil:
			r.VariablesUnknown = fmt.Errorf("variable %s of %s cannot be worked out: %w",
				report.Printable(name), r.owner, err)
		case variable != nil:
			resolved[name] = value
		}
	}
	if len(resolved) > 0 {
		r.Variables = secret.New(string(stablejson.Append(nil, resolved)))
	}
}

func (r stackReader) readBackendConfig() {
	declared := r.scope.Open(r.settings.Field("backendConfig"))
	r.BackendUnresolved = declared.Err() != nil || !declared.IsNull() && !declared.IsMapping()
	for _, key := range declared.Keys() {
		entry := r.scope.Open(declared.Field(key))
		if entry == nil {
			continue
		}
		text, err := r.scope.Text(entry)
		if err != nil {
			r.BackendUnresolved = true
			continue
		}
		if r.BackendConfig == nil {
			r.BackendConfig = map[string]secret.Value{}
		}
		r.BackendConfig[key] = secret.New(text)
	}
}

// noteOutput records a reference to an output of the provider or of a Deploy.
func (p *Project) noteOutput(path []string) {
	owner, below, found := cutOutputs(path)
	if !found {
		return
	}
	if len(below) == 0 {
		p.usesAllOutputs[owner] = true
		return
	}
	if i, known := slices.BinarySearch(p.usedOutputs[owner], below[0]); !known {
		p.usedOutputs[owner] = slices.Insert(p.usedOutputs[owner], i, below[0])
	}
}

// cutOutputs returns whose outputs a reference reaches, "" for the provider's, and its keys below `outputs`.
func cutOutputs(path []string) (owner string, below []string, found bool) {
	startsWith := func(first, second string) bool { return len(path) > 1 && path[0] == first && path[1] == second }
	switch {
	case startsWith("providers", "terraform"):
		below = path[2:]
	case (startsWith("actions", "deploy") || startsWith("runtime", "services")) && len(path) > 2 && path[2] != "":
		owner, below = path[2], path[3:]
	default:
		return "", nil, false
	}
	if len(below) == 0 {
		return owner, nil, true
	}
	return owner, below[1:], below[0] == "outputs"
}

func isProviderOutput(path []string) bool {
	return len(path) >= 3 && path[0] == "providers" && path[1] == "terraform" && path[2] == "outputs"
}

// nameUsedOutputs must wait until every environment's varfiles are read.
func (e *environment) nameUsedOutputs() {
	for i, stack := range e.stacks {
		if stack.Provider {
			stack.Name = ""
		}
		e.stacks[i].UsedOutputs = slices.Clip(e.usedOutputs[stack.Name])
		e.stacks[i].UsesAllOutputs = e.usesAllOutputs[stack.Name]
	}
}

// missingProvider finds terraform actions that Garden cannot run: in the default environment, or in any
// if none has the provider.
func (p *Project) missingProvider() []report.Finding {
	mayHave := func(name string) bool {
		return p.MayHideProviders(name) || p.environments[name].providers["terraform"] != nil
	}
	candidates := []string{p.DefaultEnvironment}
	if !slices.ContainsFunc(p.Environments, mayHave) {
		candidates = append(candidates, p.Environments...)
	}
	var findings []report.Finding
	for _, name := range slices.DeleteFunc(candidates, mayHave) {
		for _, a := range p.actions {
			if !a.isStack() {
				continue
			}
			if _, enabled, doubt := p.environments[name].enabled(a); enabled && doubt == nil {
				findings = append(findings, report.Finding{
					Code:     report.GardenProviderMissing,
					Severity: report.Error,
					Where:    p.where(a.file, a.settings.Field("type")),
					Subject:  a.name,
					Message: fmt.Sprintf("%s has type terraform, but environment %s has no terraform provider, "+
						"so Garden does not know that type.", a, cmp.Or(name, "default")),
					Fix:     fmt.Sprintf("Add the provider in %s.", p.paths.Show(p.File)),
					Snippet: "providers:\n  - name: terraform\n",
				})
			}
		}
	}
	return findings
}
