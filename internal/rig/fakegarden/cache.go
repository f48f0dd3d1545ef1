package fakegarden

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultTTLSeconds = 3600
	maxSafeInteger    = 1<<53 - 1
)

// Outputs are Terraform outputs by name. A value is anything that encoding/json can marshal.
type Outputs map[string]any

// Status is the content of a provider's status file.
type Status struct {
	Outputs    Outputs
	ResolvedAt time.Time
	ConfigHash string
}

// CacheFile returns the path of a provider's status file. For the name that Garden 0.12 used, give the
// provider as "terraform.ENVIRONMENT".
func CacheFile(project, provider string) string {
	return filepath.Join(project, ".garden", "cache", "provider-statuses", provider+".json")
}

// WriteCache writes a provider's status file with a hash that belongs to no config.
func WriteCache(project, provider string, outputs Outputs, resolvedAt time.Time) error {
	status := Status{Outputs: outputs, ResolvedAt: resolvedAt, ConfigHash: strings.Repeat("0", 64)}
	return status.Write(CacheFile(project, provider))
}

// Write writes a status file, in place as Garden does.
func (s Status) Write(path string) error {
	data, err := s.Encode()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// ReadStatus reads a status file. It fails where Garden would find the file's shape wrong.
func ReadStatus(path string) (Status, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Status{}, err
	}
	value, err := decode(data)
	if err != nil {
		return Status{}, fmt.Errorf("%s: %w", path, err)
	}
	fields, _ := value.(map[string]any)
	known := []string{"ready", "outputs", "detail", "disableCache", "cached", "resolvedAt", "configHash"}
	for name := range fields {
		if !slices.Contains(known, name) {
			return Status{}, fmt.Errorf("%s: unknown field %q", path, name)
		}
	}
	outputs, hasOutputs := fields["outputs"].(map[string]any)
	resolvedAt, hasTime := fields["resolvedAt"].(time.Time)
	hash, hasHash := fields["configHash"].(string)
	if fields["ready"] != true || !hasOutputs || !hasTime || !hasHash {
		return Status{}, fmt.Errorf("%s: a field is missing or of the wrong type", path)
	}
	if hasUnsafeNumber(outputs) {
		return Status{}, errors.New(path + ": an output holds a number beyond JavaScript's safe integers")
	}
	return Status{Outputs: outputs, ResolvedAt: resolvedAt, ConfigHash: hash}, nil
}

func hasUnsafeNumber(value any) bool {
	switch v := value.(type) {
	case float64:
		return math.Abs(v) > maxSafeInteger
	case []any:
		return slices.ContainsFunc(v, hasUnsafeNumber)
	case map[string]any:
		for _, item := range v {
			if hasUnsafeNumber(item) {
				return true
			}
		}
	}
	return false
}

// Cached returns the outputs in the provider's status file, if Garden would use that file now.
func (p *Provider) Cached() (Outputs, bool) {
	status, err := ReadStatus(CacheFile(p.Path, "terraform"))
	if err != nil || status.ConfigHash != p.Hash || time.Since(status.ResolvedAt) > cacheTTL() {
		return nil, false
	}
	return status.Outputs, true
}

// Cache writes the provider's status file.
func (p *Provider) Cache(outputs Outputs, resolvedAt time.Time) error {
	return Status{Outputs: outputs, ResolvedAt: resolvedAt, ConfigHash: p.Hash}.Write(CacheFile(p.Path, "terraform"))
}

func cacheTTL() time.Duration {
	seconds, _ := strconv.Atoi(os.Getenv("GARDEN_CACHE_TTL"))
	return time.Duration(cmp.Or(seconds, defaultTTLSeconds)) * time.Second
}

// StateOutputs returns the outputs in a Terraform state.
func StateOutputs(state []byte) (Outputs, error) {
	var parsed struct{ Outputs typedOutputs }
	if err := json.Unmarshal(state, &parsed); err != nil {
		return nil, fmt.Errorf("read state: %w", err)
	}
	return parsed.Outputs.values(), nil
}

// typedOutputs are outputs as state and `terraform output -json` hold them.
type typedOutputs map[string]struct{ Value any }

func (typed typedOutputs) values() Outputs {
	outputs := Outputs{}
	for name, output := range typed {
		outputs[name] = output.Value
	}
	return outputs
}
