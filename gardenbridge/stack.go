package gardenbridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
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
	// Binary is set only when `version` is an absolute path.
	Binary string
	// AutoApply is true also when it is unresolved.
	AutoApply bool
	// Variables is a JSON object of those `variables` that resolve; empty if none does.
	Variables secret.Value
	// HasVariables says that it declares some, resolved or not.
	HasVariables bool
	// UsedOutputs are the outputs that any Garden config refers to by name, in order.
	UsedOutputs                        []string
	DirUnresolved, WorkspaceUnresolved bool
	Findings                           []report.Finding
}

var errStaged = errors.New("with `build`, Garden runs it in that build's folder")

// Stacks returns the terraform provider, if the environment has it, and then the terraform actions and
// modules that are not known to be disabled. The slices inside a Stack are shared and must not be changed.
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

// actionStack passes on the provider's autoApply and binary. Garden's schema says that it passes on the
// provider's variables too, but its code does not.
func (e *environment) actionStack(a action, scope document.Scope, provider Stack) Stack {
	stack := Stack{Name: a.name, Where: e.where(a.file, a.settings), AutoApply: provider.AutoApply, Binary: provider.Binary}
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
	if r.DirUnresolved = err != nil; r.DirUnresolved {
		r.giveUp(key, err, "Initialised roots on disk are watched instead. To be sure, name the root under `terraform` in unwilt.yaml.")
		return
	}
	r.Dir = dir
}

func (r stackReader) readSettings() {
	var err error
	if r.Workspace, err = r.scope.Text(r.settings.Field("workspace")); err != nil {
		r.WorkspaceUnresolved = true
		r.giveUp("workspace", err, "The workspaces on disk are used instead. To be sure, name the workspace under `terraform` in unwilt.yaml.")
	}
	if setting := r.scope.Open(r.settings.Field("autoApply")); !setting.IsNull() {
		if r.AutoApply, err = r.scope.Bool(setting); err != nil {
			r.AutoApply = true
			r.giveUp("autoApply", err, "Nothing to do: it is taken to be true, which is the careful choice.")
		}
	}
	// Garden runs the provider's binary, whatever an action says.
	if version, _ := r.scope.Text(r.settings.Field("version")); r.Binary == "" && filepath.IsAbs(version) {
		r.Binary = version
	}
	declared := r.scope.Open(r.settings.Field("variables"))
	r.HasVariables = len(declared.Keys()) > 0 || declared.Err() != nil
	resolved := map[string]json.RawMessage{}
	for _, name := range declared.Keys() {
		variable := r.scope.Open(declared.Field(name))
		if value, err := r.scope.Value(variable); err == nil && variable != nil {
			if text, err := json.Marshal(value); err == nil {
				resolved[name] = text
			}
		}
	}
	if text, err := json.Marshal(resolved); err == nil && len(resolved) > 0 {
		r.Variables = secret.New(string(text))
	}
}

// noteOutput records a reference to an output of the provider or of a Deploy.
func (p *Project) noteOutput(path []string) {
	var owner, name string
	switch {
	case len(path) > 3 && isProviderOutput(path):
		name = path[3]
	case len(path) > 4 && path[3] == "outputs" && path[2] != "" &&
		(path[0] == "actions" && path[1] == "deploy" || path[0] == "runtime" && path[1] == "services"):
		owner, name = path[2], path[4]
	default:
		return
	}
	if i, known := slices.BinarySearch(p.usedOutputs[owner], name); !known {
		p.usedOutputs[owner] = slices.Insert(p.usedOutputs[owner], i, name)
	}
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
	}
}

// missingProvider finds terraform actions that Garden cannot run: in the default environment, or in any
// if none has the provider.
func (p *Project) missingProvider() []report.Finding {
	mayHave := func(name string) bool {
		e := p.environments[name]
		return e == nil || e.hidden != nil || e.providers["terraform"] != nil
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
					Message:  fmt.Sprintf("%s has type terraform, but environment %s has no terraform provider, so Garden does not know that type.", a, cmp.Or(name, "default")),
					Fix:      fmt.Sprintf("Add the provider in %s.", p.paths.Show(p.File)),
					Snippet:  "providers:\n  - name: terraform\n",
				})
			}
		}
	}
	return findings
}
