// Package project says which project a command is about, and what surrounds it.
package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Project is a project as one process sees it.
type Project struct {
	Paths report.Paths
	// Environment is the one asked for, or "" to choose as Garden does.
	Environment string
	// Garden has the flags of the Garden that runs this process, if one does.
	Garden gardenbridge.Flags
	State  statedir.Dir
	// Environ is the process's environment, and Executable its binary.
	Environ    []string
	Executable string

	// Now is the clock, and Run starts programs. Tests replace them.
	Now func() time.Time
	Run func(context.Context, command.Spec) ([]byte, error)

	budget *statedir.Budget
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
	environment = environment[strings.LastIndexByte(environment, '.')+1:]
	p := &Project{Environment: environment, Environ: environ, Now: time.Now, Run: command.Run}
	p.Paths = report.Paths{Project: abs, Home: p.Getenv("HOME")}
	if p.Paths.Home == "" && p.Getenv(statedir.Variable) == "" && !filepath.IsAbs(p.Getenv(statedir.XDGVariable)) {
		return nil, fmt.Errorf("there is no folder for state: set HOME or %s", statedir.Variable)
	}
	p.State = statedir.Locate(abs, p.Paths.Home, p.Getenv)
	p.budget = p.State.Budget()
	p.Executable, err = os.Executable()
	if err != nil {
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

// Nested reports whether this process was started by a program that unwilt runs. It must then neither run nor wait.
func (p *Project) Nested() bool { return p.Getenv(command.NestedVariable) != "" }

// Patience returns how long to wait for a process that is renewing: it may have a plan and a show to get through.
func Patience(c config.Config) time.Duration { return 2*c.Timeout() + statedir.WritePatience }

// Admit waits until the project's budget allows one more run of Terraform or of a renewal command.
func (p *Project) Admit(ctx context.Context, c config.Config) (release func(), err error) {
	return p.budget.Admit(ctx, Patience(c))
}

// Terraform returns a runner that keeps to the budget, and whose errors have passed the filter.
func (p *Project) Terraform(c config.Config, filter *secret.Filter) terraform.Runner {
	return terraform.Runner{
		Home: p.Paths.Home, Environ: p.Environ, Timeout: c.Timeout(), Plans: p.State.Plans(),
		Filter: filter, Run: p.Run,
		Admit: func(ctx context.Context) (func(), error) { return p.Admit(ctx, c) },
	}
}
