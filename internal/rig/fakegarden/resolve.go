package fakegarden

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// resolve returns the provider's outputs: from its status file, or else from Terraform, which may apply.
func (p *Provider) resolve(log logFile) (Outputs, error) {
	outputs, isHit := p.Cached()
	if isHit {
		return outputs, nil
	}
	if err := p.runPreInit(); err != nil {
		return nil, err
	}
	if p.InitRoot == "" {
		return Outputs{}, p.Cache(Outputs{}, time.Now())
	}

	isCurrent, err := p.bringUpToDate()
	if err != nil {
		return nil, err
	}
	printed, err := p.terraform("output", "-json")
	if err != nil {
		return nil, err
	}
	var typed typedOutputs
	if err := json.Unmarshal(printed, &typed); err != nil {
		return nil, err
	}
	// However long Terraform took, Garden writes to its log just before the file.
	if err := log.printf("Provider ready"); err != nil {
		return nil, err
	}
	if !isCurrent {
		fmt.Println("The stack differs from its code, and autoApply is off.")
		return typed.values(), nil
	}
	return typed.values(), p.Cache(typed.values(), time.Now())
}

// runPreInit logs what the script says on standard error, and fails if it does.
func (p *Provider) runPreInit() error {
	if p.PreInit.RunScript == "" {
		return nil
	}
	script := exec.Command("/bin/sh", "-c", p.PreInit.RunScript)
	var said strings.Builder
	script.Dir, script.Stderr = p.Path, &said
	if err := script.Run(); err != nil {
		return fmt.Errorf("preInit: %w\n%s", err, &said)
	}
	fmt.Print(&said)
	return nil
}

// prepare makes the root ready for a plan, and returns the flags that pass its variables.
func (p *Provider) prepare() (varFlags []string, err error) {
	if err := p.selectWorkspace(); err != nil {
		return nil, err
	}
	if err := p.initialize(); err != nil {
		return nil, err
	}
	return p.writeVariables()
}

// bringUpToDate plans, applies if it may, and says whether state now agrees with the code.
func (p *Provider) bringUpToDate() (bool, error) {
	varFlags, err := p.prepare()
	if err != nil {
		return false, err
	}
	plan := []string{"plan", "-detailed-exitcode", "-input=false", "-refresh=false", "-lock=false"}
	_, err = p.terraform(append(plan, varFlags...)...)
	// A plan that fails counts as a difference.
	if err == nil || !p.AutoApply {
		return err == nil, nil
	}
	_, err = p.terraform(append([]string{"apply", "-auto-approve", "-input=false"}, varFlags...)...)
	return err == nil, err
}

func (p *Provider) writeVariables() (flags []string, err error) {
	if len(p.Variables) == 0 {
		return nil, nil
	}
	text, err := stringify(p.Variables)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(p.Path, p.InitRoot, "garden.tfvars.json")
	return []string{"-var-file", path}, os.WriteFile(path, []byte(text), 0o644)
}

// run returns what a program printed on stdout, also if it failed.
func run(dir string, variables []string, name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), variables...)
	printed, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return printed, fmt.Errorf("%s: %w\n%s", cmd, err, failure.Stderr)
	}
	return printed, err
}
