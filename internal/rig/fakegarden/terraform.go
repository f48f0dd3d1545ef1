package fakegarden

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Download returns where, under home, Garden keeps the release of Terraform that the provider asks for.
// It is "" if the provider names a program instead.
func (p *Provider) Download(home string) string {
	if p.Version == "" || filepath.IsAbs(p.Version) {
		return ""
	}
	url := fmt.Sprintf("https://releases.hashicorp.com/terraform/%[1]s/terraform_%[1]s_%s_%s.zip",
		p.Version, runtime.GOOS, runtime.GOARCH)
	sum := sha256.Sum256([]byte(url))
	tool := "terraform-" + strings.ReplaceAll(p.Version, ".", "-")
	return filepath.Join(home, ".garden", "tools", tool, fmt.Sprintf("%x", sum[:8]), "terraform")
}

func (p *Provider) terraform(args ...string) ([]byte, error) {
	program := "terraform"
	if filepath.IsAbs(p.Version) {
		program = p.Version
	} else if p.Version != "" {
		program = p.Download(os.Getenv("HOME"))
	}
	return run(filepath.Join(p.Path, p.InitRoot), nil, program, args...)
}

// selectWorkspace leaves the provider's workspace selected in the root, and creates it if need be.
func (p *Provider) selectWorkspace() error {
	if p.Workspace == "" {
		return nil
	}
	// This init comes before the one that knows backendConfig, in Garden too.
	if _, err := p.terraform("init"); err != nil {
		return err
	}
	listing, err := p.terraform("workspace", "list")
	if err != nil {
		return err
	}
	lines := strings.Split(string(listing), "\n")
	switch {
	case slices.Contains(lines, "* "+p.Workspace):
	case slices.Contains(lines, "  "+p.Workspace):
		_, err = p.terraform("workspace", "select", p.Workspace)
	default:
		_, err = p.terraform("workspace", "new", p.Workspace)
	}
	return err
}

// initialize runs init only where the backend has changed or the root does not validate.
func (p *Provider) initialize() error {
	init := []string{"init"}
	for _, key := range slices.Sorted(maps.Keys(p.BackendConfig)) {
		init = append(init, "-backend-config", key+"="+p.BackendConfig[key])
	}
	changed, err := p.backendChanged()
	if err != nil {
		return err
	}
	if changed {
		_, err := p.terraform(append(init, "-reconfigure")...)
		return err
	}
	if p.validate() == nil {
		return nil
	}
	if _, err := p.terraform(init...); err != nil {
		return err
	}
	return p.validate()
}

func (p *Provider) validate() error {
	diagnostics, err := p.terraform("validate", "-json")
	if err != nil {
		return fmt.Errorf("%w%s", err, diagnostics)
	}
	return nil
}

func (p *Provider) backendChanged() (bool, error) {
	if len(p.BackendConfig) == 0 {
		return false, nil
	}
	data, err := os.ReadFile(filepath.Join(p.Path, p.InitRoot, ".terraform", "terraform.tfstate"))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var record struct{ Backend struct{ Config object } }
	if err := json.Unmarshal(data, &record); err != nil {
		return false, err
	}
	for key, value := range p.BackendConfig {
		if record.Backend.Config != nil && record.Backend.Config[key] != value {
			return true, nil
		}
	}
	return false, nil
}
