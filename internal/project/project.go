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

	// Now is the clock, Run starts programs, and Applying lists the applies under way. Tests replace them.
	Now      func() time.Time
	Run      func(context.Context, command.Spec) ([]byte, error)
	Applying func() []string
	// Runs has a place for each run of Terraform or of a renewal command that may be under way; nil for any number.
	Runs chan struct{}
}

// MaxRuns is how many such runs a project has at once.
const MaxRuns = 4

// Find returns the nearest Garden project at or above dir, else the nearest folder that has unwilt's files, else dir.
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
	} else {
		abs = nearestMarked(abs)
	}
	// Garden's --env may start with a namespace.
	environment = environment[strings.LastIndexByte(environment, '.')+1:]
	p := &Project{
		Environment: environment, Environ: environ, Runs: make(chan struct{}, MaxRuns),
		Now: time.Now, Run: command.Run, Applying: terraform.Applying,
	}
	p.Paths = report.Paths{Project: abs, Home: p.Getenv("HOME")}
	if p.Paths.Home == "" && p.Getenv(statedir.Variable) == "" && !filepath.IsAbs(p.Getenv(statedir.XDGVariable)) {
		return nil, fmt.Errorf("there is no folder for state: set HOME or %s", statedir.Variable)
	}
	p.State = statedir.Locate(abs, p.Paths.Home, p.Getenv)
	p.Executable, err = os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find unwilt's own binary: %w", err)
	}
	return p, nil
}

func nearestMarked(start string) string {
	for dir := start; ; dir = filepath.Dir(dir) {
		for _, mark := range []string{config.FileName, ".unwilt"} {
			if _, err := os.Lstat(filepath.Join(dir, mark)); err == nil {
				return dir
			}
		}
		if dir == filepath.Dir(dir) {
			return start
		}
	}
}

// As returns the project as another process sees it, which shares this one's state folder and its limit on runs.
func (p *Project) As(dir, environment, executable string, environ []string) *Project {
	theirs := *p
	theirs.Environment, theirs.Executable, theirs.Environ = environment, executable, environ
	theirs.Paths = report.Paths{Project: dir, Home: theirs.Getenv("HOME")}
	return &theirs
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

// Kubeconfigs returns the absolute paths in KUBECONFIG.
func (p *Project) Kubeconfigs() []string {
	var paths []string
	for _, path := range filepath.SplitList(p.Getenv("KUBECONFIG")) {
		if path != "" {
			paths = append(paths, p.Paths.Abs(path))
		}
	}
	return paths
}

// Nested reports whether this process was started by a program that unwilt runs. It must then neither run nor wait.
func (p *Project) Nested() bool { return p.Getenv(command.NestedVariable) != "" }

// Patience returns how long to wait for a process that is renewing: it may have a plan and a show to get through.
func Patience(c config.Config) time.Duration { return 2*c.Timeout() + statedir.WritePatience }

// Admit waits until one more run of Terraform or of a renewal command may start.
func (p *Project) Admit(ctx context.Context) (release func(), err error) {
	if p.Runs == nil {
		return func() {}, nil
	}
	select {
	case p.Runs <- struct{}{}:
		return func() { <-p.Runs }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Terraform returns a runner that keeps to the limit on runs, and whose errors have passed the filter.
func (p *Project) Terraform(c config.Config, filter *secret.Filter) terraform.Runner {
	return terraform.Runner{
		Home: p.Paths.Home, Environ: p.Environ, Timeout: c.Timeout(), Plans: p.State.Plans(),
		Filter: filter, Run: p.Run, Admit: p.Admit,
	}
}
