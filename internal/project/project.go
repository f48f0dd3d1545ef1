// Package project says which project a command is about, and what surrounds it.
package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Project is a project as one process sees it.
type Project struct {
	Paths report.Paths
	// Environment is the one asked for, or "" to choose as Garden does.
	Environment string
	State       statedir.Dir
	// Environ is the process's environment, and Executable its binary.
	Environ    []string
	Executable string
}

// Find returns the nearest Garden project at or above dir, else dir itself.
func Find(dir, environment string, environ []string) (*Project, error) {
	abs, err := filepath.Abs(dir)
	if err == nil {
		abs, err = filepath.EvalSymlinks(abs)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the project folder %s: %w", dir, textfile.Cause(err))
	}
	if _, err := os.Stat(abs + "/."); err != nil {
		return nil, fmt.Errorf("cannot open the project folder %s: %w", dir, textfile.Cause(err))
	}
	if root, ok := gardenbridge.FindProject(abs); ok {
		abs = root
	}
	// Garden's --env may start with a namespace.
	p := &Project{Environment: environment[strings.LastIndexByte(environment, '.')+1:], Environ: environ}
	p.Paths = report.Paths{Project: abs, Home: p.Getenv("HOME")}
	if p.Paths.Home == "" && p.Getenv(statedir.Variable) == "" && !filepath.IsAbs(p.Getenv(statedir.XDGVariable)) {
		return nil, fmt.Errorf("there is no folder for state: set HOME or %s", statedir.Variable)
	}
	p.State = statedir.Locate(abs, p.Paths.Home, p.Getenv)
	if p.Executable, err = os.Executable(); err != nil {
		return nil, fmt.Errorf("cannot find unwilt's own binary: %w", err)
	}
	return p, nil
}

// Getenv looks a variable up in Environ.
func (p *Project) Getenv(name string) string {
	for _, pair := range slices.Backward(p.Environ) {
		if len(pair) > len(name) && pair[len(name)] == '=' && strings.HasPrefix(pair, name) {
			return pair[len(name)+1:]
		}
	}
	return ""
}

// Terraform returns a runner that keeps the known secrets out of its errors.
func (p *Project) Terraform(c config.Config, known []secret.Value) terraform.Runner {
	return terraform.Runner{Home: p.Paths.Home, Environ: p.Environ, Timeout: c.Timeout(), Plans: p.State.Plans(), Known: known}
}
