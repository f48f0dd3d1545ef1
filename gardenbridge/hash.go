package gardenbridge

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
	"github.com/unwilt/unwilt/gardenbridge/internal/stablejson"
	"github.com/unwilt/unwilt/internal/report"
)

var (
	errUnknownSetting = errors.New("it is not a setting that Garden 0.14 has")
	errSettingType    = errors.New("it has a type that Garden does not accept there")
	errLiveKubeconfig = errors.New("is set only in some shells")
)

// configHashes returns what Garden's configHash may be for the terraform provider of a project at path.
func (e *environment) configHashes(path string) ([]string, error) {
	settings := e.providers["terraform"]
	if err := cmp.Or(e.hidden, settings.Err()); err != nil {
		return nil, fmt.Errorf("could not work out providers: %w", err)
	}
	scope := e.scope(e.variables, e.lookupForHash)
	config := map[string]any{
		"allowDestroy":      false,
		"autoApply":         false,
		"dependencies":      []any{},
		"path":              path,
		"streamLogsToCloud": false,
		"version":           defaultTerraformVersion,
	}
	autoApplyUnresolved := false
	for _, key := range settings.Keys() {
		setting := scope.Open(settings.Field(key))
		if setting == nil {
			continue
		}
		value, err := providerSetting(scope, key, setting)
		switch {
		case err == nil:
			config[key] = value
		case key == "autoApply":
			autoApplyUnresolved = true
		default:
			return nil, fmt.Errorf("could not work out %s of the terraform provider: %w", report.Printable(key), err)
		}
	}
	hashes := []string{hashOf(config)}
	if autoApplyUnresolved {
		config["autoApply"] = true
		hashes = append(hashes, hashOf(config))
	}
	return hashes, nil
}

// lookupForHash does not pretend that the live kubeconfig's variable is unset, since Garden may well see it.
func (e *environment) lookupForHash(path []string) (any, error) {
	if isLiveKubeconfig(path) {
		return nil, errLiveKubeconfig
	}
	return e.lookup(path)
}

// providerSetting returns a setting of the terraform provider as it is after Garden's schema has checked it.
func providerSetting(scope document.Scope, key string, setting *document.Node) (any, error) {
	value, err := scope.Value(setting)
	if err != nil {
		return nil, err
	}
	var fits bool
	switch key {
	case "allowDestroy", "autoApply", "streamLogsToCloud":
		if value == nil {
			return nil, errSettingType
		}
		return scope.Bool(setting)
	case "name", "initRoot", "workspace":
		fits = is[string](value)
	case "version":
		fits = value == nil || is[string](value)
	case "environments", "dependencies":
		fits = is[[]any](value)
	case "variables", "backendConfig", "preInit":
		fits = is[map[string]any](value)
	default:
		return nil, errUnknownSetting
	}
	if !fits {
		return nil, errSettingType
	}
	return value, nil
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func hashOf(config map[string]any) string {
	sum := sha256.Sum256(stablejson.Append(nil, config))
	return hex.EncodeToString(sum[:])
}

// CachedElsewhere reports whether a configHash is this project's from when its folder was at dir or above it. Garden
// passes such a file over, since the path is a part of the hash.
func (p *Project) CachedElsewhere(hash, dir string) bool {
	for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, e := range p.environments {
			if e == nil || e.providers["terraform"] == nil || dir == p.paths.Project {
				continue
			}
			if hashes, _ := e.configHashes(dir); slices.Contains(hashes, hash) {
				return true
			}
		}
	}
	return false
}
