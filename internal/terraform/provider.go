package terraform

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// This file reads the settings of the providers that give tokens, as a plan would have them.

// providerIn turns state's address of a provider into its name in the root, such as "google" or "aws.eu". It returns
// "" for one that a module configures, or that is not HashiCorp's.
func providerIn(address string) string {
	rest, inRoot := strings.CutPrefix(address, `provider["`)
	_, rest, official := strings.Cut(rest, "/hashicorp/")
	kind, alias, _ := strings.Cut(rest, `"]`)
	if !inRoot || !official || strings.Contains(alias, "[") {
		return ""
	}
	return kind + alias
}

// ReadProviders returns the settings of some of the root's providers, where the code shows them. The error is
// tfcode.ErrDamaged if a file that does not parse may hide some.
func (r Root) ReadProviders(names, environ []string) (map[string]tfcode.Settings, error) {
	found := map[string]tfcode.Settings{}
	if r.Terragrunt != "" { // it may assume a role, and gives the variables
		return found, nil
	}
	code, given := r.code(), r.variables(r.Environ(environ))
	var damage error
	for _, name := range names {
		switch settings, err := code.Provider(name, given); {
		case err == nil:
			found[name] = settings
		case errors.Is(err, tfcode.ErrDamaged):
			damage = err
		}
	}
	return found, damage
}

// Getenv returns the look-up of the variables that Terraform has in the root.
func (r Root) Getenv(environ []string) func(string) string {
	return func(name string) string { return valueIn(r.Environ(environ), name) }
}

// GivenDigest stands for the variables that a plan gets from a shell and from Garden's config.
func (r Root) GivenDigest(environ []string) secret.Fingerprint {
	given := slices.DeleteFunc(r.Environ(environ), func(pair string) bool {
		return !strings.HasPrefix(pair, "TF_VAR_") && !strings.HasPrefix(pair, flagsVariable)
	})
	slices.Sort(given)
	return secret.Digest(append(given, r.Garden.JSON.Reveal())...)
}

// variables returns what a renewal's plan is given, by Terraform's precedence.
func (r Root) variables(env []string) tfcode.Variables {
	flags, err := variablesOnly.flags(env)
	v := tfcode.Variables{
		Values: map[string]tfcode.Given{}, Workspace: r.Workspace, Home: valueIn(env, "HOME"),
		Unsure: err != nil || r.checkGardenVariables() != nil,
	}
	addPair := func(pair, start string) {
		if rest, found := strings.CutPrefix(pair, start); found {
			name, text, _ := strings.Cut(rest, "=")
			v.Values[name] = tfcode.Given{Text: text}
		}
	}
	for _, pair := range env {
		addPair(pair, "TF_VAR_")
	}
	for _, path := range r.Sources().Variables {
		r.addVarFile(&v, path)
	}
	for _, flag := range flags {
		addPair(flag, "-var=")
		if path, found := strings.CutPrefix(flag, "-var-file="); found {
			r.addVarFile(&v, r.abs(path))
		}
	}
	for _, path := range r.varFiles(GardenVarFile) {
		r.addVarFile(&v, path)
	}
	return v
}

// addVarFile takes the bare name of Garden's file for the variables in Garden's config.
func (r Root) addVarFile(v *tfcode.Variables, path string) {
	text, err := []byte(r.Garden.JSON.Reveal()), error(nil)
	if path != GardenVarFile {
		text, err = textfile.ReadText(path, tfcode.MaxFileBytes)
	}
	if err != nil {
		v.Unsure, v.Damaged = true, v.Damaged || !errors.Is(err, fs.ErrNotExist)
		return
	}
	file, flaw := tfcode.Parse(path, text, true)
	if flaw != nil {
		v.Damaged = true
		return
	}
	for name, expression := range file.Attrs {
		v.Values[name] = tfcode.Given{Expression: expression}
	}
}

// BackendProfile returns the AWS profile that the folder's backend names, or "".
func (f *Folder) BackendProfile() string { return f.settings["profile"].Reveal() }

// PlanProfile returns the AWS profile that the default provider names, or else the backend's.
func (r Root) PlanProfile() string {
	providers, _ := r.ReadProviders([]string{"aws"}, nil) // without it, the advice names no profile
	return cmp.Or(providers["aws"].Text("profile"), r.BackendProfile())
}
