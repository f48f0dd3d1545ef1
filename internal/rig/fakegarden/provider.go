package fakegarden

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var providerDefaults = object{
	"allowDestroy": false, "autoApply": false, "streamLogsToCloud": false, "dependencies": []any{}, "version": "1.4.6",
}

// Provider is the resolved config of the terraform provider.
type Provider struct {
	// Hash is the configHash of its status file.
	Hash string `json:"-"`

	Name, Path                                 string
	Environments, Dependencies                 []string
	InitRoot, Workspace                        string
	AutoApply, AllowDestroy, StreamLogsToCloud bool
	Variables                                  object
	BackendConfig                              map[string]string
	PreInit                                    struct{ RunScript string }
	// Version is a release of Terraform, the path of a program, or "" for the one on PATH.
	Version string
}

// Terraform returns the environment's terraform provider.
func (e *Environment) Terraform() (*Provider, error) {
	config, err := e.providerConfig("terraform")
	if err != nil {
		return nil, err
	}
	config["path"] = e.Root
	for key, fallback := range providerDefaults {
		value, isSet := config[key]
		_, wantsBool := fallback.(bool)
		switch {
		case !isSet:
			config[key] = fallback
		case wantsBool && (value == "true" || value == "false"):
			// Garden converts the text that an environment variable or a varfile gives.
			config[key], _ = strconv.ParseBool(value.(string))
		}
	}
	text, err := stringify(config)
	if err != nil {
		return nil, err
	}
	provider := &Provider{Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
	fields := json.NewDecoder(strings.NewReader(text))
	fields.DisallowUnknownFields()
	if err := fields.Decode(provider); err != nil {
		return nil, fmt.Errorf("the terraform provider: %w", err)
	}
	return provider, nil
}

// providerConfig merges the entries of that name which apply to the environment.
func (e *Environment) providerConfig(name string) (object, error) {
	var merged object
	for _, entry := range e.project.Providers {
		if entry["name"] != name {
			continue
		}
		var environments []string
		if err := e.scope.resolveInto(&environments, entry["environments"]); err != nil {
			return nil, err
		}
		if environments != nil && !slices.Contains(environments, e.Name) {
			continue
		}
		var resolved object
		if err := e.scope.resolveInto(&resolved, entry); err != nil {
			return nil, err
		}
		merged = merge(merged, resolved)
	}
	if merged == nil {
		return nil, fmt.Errorf("environment %s has no %s provider", e.Name, name)
	}
	return merged, nil
}
