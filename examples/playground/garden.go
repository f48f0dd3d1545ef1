package main

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/rig/fakegarden"
)

const gardenProject = `apiVersion: garden.io/v2
kind: Project
name: playground
environments:
  - name: dev
providers:
  - name: terraform
    initRoot: infra
    version: null
`

var guardedApply = "    autoApply: true\n    " + gardenbridge.GuardByName.Setting() + "\n"

// findUnwiltOnPath starts the playground anew if it must. It is Garden's process too, and under autoApply unwilt
// reloads only a Garden that was started with a PATH on which it finds the guard, and with the same state folder.
func findUnwiltOnPath(o options) error {
	bin, binErr := filepath.Abs(filepath.Dir(o.unwilt))
	state, stateErr := filepath.Abs(filepath.Join(o.dir, "state"))
	self, err := os.Executable()
	if err := errors.Join(binErr, stateErr, err); err != nil || os.Getenv("XDG_STATE_HOME") == state {
		return err
	}
	path := os.Getenv("PATH") + string(filepath.ListSeparator) + bin
	err = errors.Join(os.Setenv("PATH", path), os.Setenv("XDG_STATE_HOME", state), os.Unsetenv("UNWILT_STATE_DIR"))
	if err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

// garden stands in for `garden dev`. Like the real one, it keeps its outputs until it is told to reload, and
// then reads state again only if its cache file is gone, too old or another config's.
type garden struct {
	*httptest.Server
	ground   *ground
	reloaded atomic.Bool
}

func startGarden(ground *ground) (*garden, error) {
	g := &garden{ground: ground}
	if err := g.resolve(); err != nil {
		return nil, err
	}
	// A running Garden is matched to its project by its working folder.
	if err := os.Chdir(ground.project); err != nil {
		return nil, err
	}
	key := rand.Text()
	g.Server = httptest.NewServer(fakegarden.API(key, func(*http.Request) { g.reloaded.Store(true) }))
	return g, fakegarden.List(ground.home, os.Getpid(), g.URL, key)
}

// runCommand is the next command that someone types into Garden.
func (g *garden) runCommand() error {
	if !g.reloaded.Swap(false) {
		return nil
	}
	return g.resolve()
}

func (g *garden) resolve() error {
	environment, err := fakegarden.Load(g.ground.project, fakegarden.Choice{}, os.Environ())
	if err != nil {
		return err
	}
	provider, err := environment.Terraform()
	if err != nil {
		return err
	}
	outputs, isHit := provider.Cached()
	if isHit {
		say("Garden's stand-in now uses %s, from its cache: no plan, and no apply.", outputs["registry_url"])
		return nil
	}
	// The playground needs no Terraform, so state is read where Garden would plan.
	state, err := os.ReadFile(g.ground.path(stateFile))
	if err != nil {
		return err
	}
	outputs, err = fakegarden.StateOutputs(state)
	if err != nil {
		return err
	}
	say("Garden's stand-in now uses %s, which it read from state.", outputs["registry_url"])
	return provider.Cache(outputs, time.Now())
}
