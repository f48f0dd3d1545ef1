package terraform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// findTerragrunt looks for the unit that runs Terraform in the folder: in its cache, or where the unit itself is.
func (f *Folder) findTerragrunt() {
	unit, _, cached := strings.Cut(f.Dir, "/.terragrunt-cache/")
	for _, name := range []string{"terragrunt.hcl", "terragrunt.hcl.json"} {
		path := filepath.Join(unit, name)
		f.Inputs = append(f.Inputs, path)
		if _, err := os.Stat(path); err == nil {
			f.Terragrunt = path
			return
		}
	}
	if cached { // the unit is gone or has another name, and the module's defaults are still not what it ran with
		f.Terragrunt = filepath.Join(unit, "terragrunt.hcl")
	}
}

// unit is what `terragrunt render --json` prints.
type unit struct {
	Inputs     map[string]json.RawMessage
	IAMRole    string `json:"iam_role"`
	Dependency map[string]struct {
		MockOutputs any `json:"mock_outputs"`
	}
	Terraform struct {
		ExtraArguments map[string]extraArguments `json:"extra_arguments"`
	}
}

type extraArguments struct {
	Commands, Arguments []string
	Env                 map[string]string `json:"env_vars"`
	RequiredVarFiles    []string          `json:"required_var_files"`
	OptionalVarFiles    []string          `json:"optional_var_files"`
}

// unsafeTerragruntVariables start the names of those that make render write, keep quiet, or render
// something else.
var unsafeTerragruntVariables = []string{
	"TG_RENDER_", "TG_ALL=", "TG_WORKING_DIR=", "TERRAGRUNT_WORKING_DIR=", "TG_CONFIG=", "TERRAGRUNT_CONFIG=",
	"TG_BACKEND_BOOTSTRAP=", "TG_INPUTS_DEBUG=", "TG_SOURCE_UPDATE=", "TG_LOG_", "TERRAGRUNT_LOG_",
}

// otherLoginVariables have Terragrunt give Terraform other credentials than the shell has.
var otherLoginVariables = []string{
	"TG_AUTH_PROVIDER_CMD", "TERRAGRUNT_AUTH_PROVIDER_CMD", "TG_IAM_ASSUME_ROLE", "TERRAGRUNT_IAM_ROLE",
}

// addTerragruntInputs gives the job what Terragrunt would pass to Terraform. A module's defaults may name another
// environment, so it fails unless it is sure.
func (j *job) addTerragruntInputs(ctx context.Context) error {
	if j.root.Terragrunt == "" {
		return nil
	}
	for _, name := range otherLoginVariables {
		if valueIn(j.env, name) != "" {
			return fmt.Errorf("%s is set, so a plan outside Terragrunt would act as someone else; "+
				"use a `command` rule in unwilt.yaml", name)
		}
	}
	u, err := j.render(ctx)
	if err == nil {
		err = j.takeUnit(u)
	}
	if err != nil {
		return fmt.Errorf("the inputs in %s are not known for sure, so nothing was planned: %w",
			filepath.Base(j.root.Terragrunt), withSummary(err))
	}
	return nil
}

// render returns the unit if its inputs can be relied on. Terragrunt renders an input that it cannot evaluate as an
// empty string, and still succeeds.
func (j *job) render(ctx context.Context) (*unit, error) {
	spec := j.spec("")
	spec.Args, spec.Dir = []string{"terragrunt", "render", "--json"}, filepath.Dir(j.root.Terragrunt)
	// For a dependency's outputs it runs Terraform there, and would start with init.
	spec.Env = append(without(spec.Env, unsafeTerragruntVariables),
		"TG_NO_AUTO_INIT=true", "TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true", "TG_LOG_LEVEL=error")
	text, err := j.execute(ctx, spec)
	if err != nil {
		return nil, err
	}
	var u *unit
	if json.Unmarshal(text, &u) != nil || u == nil {
		return nil, errors.New("`terragrunt render --json` did not print them")
	}
	if err := u.check(); err != nil {
		return nil, err
	}
	empty := u.emptyInput()
	if empty == "" {
		return u, nil
	}
	if len(u.Dependency) > 0 {
		return nil, fmt.Errorf("input %q is empty, as when a dependency's outputs cannot be read", empty)
	}
	// With no dependency it does log the failure, so an input is meant to be empty if it prints nothing but JSON.
	spec.Args = []string{"/bin/sh", "-c", "exec terragrunt render --json 2>&1"}
	if text, err = j.execute(ctx, spec); err != nil || !json.Valid(text) {
		return nil, fmt.Errorf("input %q is empty, and `terragrunt render --json` reports an error", empty)
	}
	return u, nil
}

func (j *job) takeUnit(u *unit) error {
	// As in Terragrunt, the user's environment wins over inputs, and env_vars over both: the last one counts.
	j.env = append(u.inputVariables(), j.env...)
	var files []string
	for _, name := range slices.Sorted(maps.Keys(u.Terraform.ExtraArguments)) {
		extra := u.Terraform.ExtraArguments[name]
		if !slices.Contains(extra.Commands, "plan") && !slices.Contains(extra.Commands, "apply") {
			continue
		}
		own, err := extra.varFiles(j.root.Folder)
		if err != nil {
			return fmt.Errorf("extra_arguments %q %w", name, err)
		}
		if len(own) > 0 && len(files) > 0 {
			return errors.New("several extra_arguments name variable files, and render does not tell their order")
		}
		files = append(files, own...)
		for variable, value := range extra.Env {
			j.env = append(j.env, variable+"="+value)
		}
	}
	j.root.VarFiles = append(files, j.root.VarFiles...)
	return nil
}

// check refuses what a plan outside Terragrunt would get wrong. render does not say whether it used mock outputs.
func (u *unit) check() error {
	if u.IAMRole != "" {
		return errors.New("it sets iam_role, so a plan outside Terragrunt would act as someone else")
	}
	for _, name := range slices.Sorted(maps.Keys(u.Dependency)) {
		if u.Dependency[name].MockOutputs != nil {
			return fmt.Errorf("dependency %q has mock_outputs, which may stand in for the real ones", name)
		}
	}
	return nil
}

// emptyInput returns the name of an input that is or holds an empty string, or "".
func (u *unit) emptyInput() string {
	for _, name := range slices.Sorted(maps.Keys(u.Inputs)) {
		for _, leaf := range leaves(gjson.ParseBytes(u.Inputs[name]), noString) {
			if leaf.Raw == `""` {
				return name
			}
		}
	}
	return ""
}

// inputVariables returns the inputs as TF_VAR_ pairs: a string as it is, and anything else as HCL.
func (u *unit) inputVariables() []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(u.Inputs)) {
		switch value := gjson.ParseBytes(u.Inputs[name]); value.Type {
		case gjson.Null:
		case gjson.String:
			pairs = append(pairs, "TF_VAR_"+name+"="+value.Str)
		default:
			pairs = append(pairs, "TF_VAR_"+name+"="+templateEscapes.Replace(value.Raw))
		}
	}
	return pairs
}

// varFiles returns the variable files that the block passes, in rising precedence.
func (e extraArguments) varFiles(f *Folder) ([]string, error) {
	var files []string
	for _, argument := range e.Arguments {
		if path, ok := strings.CutPrefix(argument, "-var-file="); ok {
			files = append(files, f.abs(path))
		} else if strings.HasPrefix(strings.TrimLeft(argument, "-"), "var") {
			return nil, errors.New("passes a variable on the command line; move it to inputs")
		}
	}
	for _, path := range e.RequiredVarFiles {
		files = append(files, f.abs(path))
	}
	for _, path := range e.OptionalVarFiles {
		if _, err := os.Stat(f.abs(path)); err == nil {
			files = append(files, f.abs(path))
		}
	}
	return files, nil
}
