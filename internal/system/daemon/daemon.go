// Package daemon keeps one service per project and state folder, and runs it in the background under a supervisor.
//
// Whether a process is alive is told only by locks, which the kernel drops when it dies. So the files that a
// crash or a container restart leaves behind mean nothing, and a pid read from a file is never signalled.
//
// The locks that name a process are in the state folder. In case that is deleted, the service and its supervisor
// also mark the project's folder, and check both folders every second: see anchor.
package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
)

// ErrRunning says that the state folder already has a service.
var ErrRunning = errors.New("the service is already running for this project")

const (
	announcementFile = "service.json"
	// launchVariable carries the supervisor's random name for one launch of the service.
	launchVariable = "UNWILT_LAUNCH"
)

// Info describes a service that is serving.
type Info struct {
	// PID is as the service sees itself, which may be in another container. It is for showing.
	PID         int    `json:"pid"`
	URL         string `json:"url"`
	Project     string `json:"project"`
	Environment string `json:"environment,omitempty"`
	Version     string `json:"version"`
	Flags       Flags  `json:"flags,omitzero"`
}

// Flags are those that a service was started with.
type Flags struct {
	Environment string `json:"environment,omitempty"`
	Listen      string `json:"listen,omitempty"`
	Poll        bool   `json:"poll,omitempty"`
	Observe     bool   `json:"observe,omitempty"`
}

type announcement struct {
	Info
	// Launch is empty for a service in the foreground.
	Launch string `json:"launch,omitempty"`
}

// Place says which service is meant.
type Place struct{ Project, StateDir string }

// Claimed is the right to be the project's service.
type Claimed struct {
	stateDir string
	launch   string
	held     *heldRole
	anchor   anchor

	mu        sync.Mutex
	announced *os.File
}

// Claim makes this process the service, or returns ErrRunning. The result must be kept until Release.
func Claim(ctx context.Context, at Place) (*Claimed, error) {
	launch := os.Getenv(launchVariable)
	held, err := service.take(at.StateDir)
	if err == nil && launch == "" && anchored(at.Project) {
		held.release()
		awaitStrays(ctx, at)
		if supervisor.present(at.StateDir) { // it is about to start its service again
			return nil, ErrRunning
		}
		held, err = service.take(at.StateDir)
	}
	if err != nil {
		return nil, err
	}
	anchor, err := dropAnchor(at.Project)
	if err != nil {
		held.release()
		return nil, err
	}
	if launch != "" {
		// Should the supervisor be killed, a write to its pipe must fail rather than end the service.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		os.Unsetenv(launchVariable)
	}
	return &Claimed{stateDir: at.StateDir, launch: launch, held: held, anchor: anchor}, nil
}

// Keep returns nil when ctx ends, or the error of Check within a second of there being one. The service must then
// stop with that error. Its supervisor starts it again if only the state folder was lost.
func (c *Claimed) Keep(ctx context.Context) error { return keep(ctx, c.Check) }

// Check returns ErrProjectMoved or ErrStateLost if the claim no longer holds. It is cheap, so that a service can
// ask before it writes anything. A nil claim always holds.
func (c *Claimed) Check() error {
	if c == nil {
		return nil
	}
	if err := c.anchor.check(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.announced != nil && gone(c.announced, filepath.Join(c.stateDir, announcementFile)) {
		return stateLost(c.stateDir)
	}
	return c.held.check()
}

// Announce makes Running true. The file has a lock of its own, taken before it gets its name, so that a reader
// neither takes a dead service's file for this one's nor gets in the way of Claim.
func (c *Claimed) Announce(info Info) error {
	path := filepath.Join(c.stateDir, announcementFile)
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("announce the service: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	err = flock(file, syscall.LOCK_EX)
	if err == nil {
		err = json.NewEncoder(file).Encode(announcement{Info: info, Launch: c.launch})
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		file.Close()
		return fmt.Errorf("announce the service in %s: %w", path, err)
	}
	c.withdraw()
	c.announced = file
	return nil
}

// Release gives the claim up. The files stay, since removing a lock file would let two processes lock it.
func (c *Claimed) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withdraw()
	c.anchor.release()
	c.held.release()
}

func (c *Claimed) withdraw() {
	if c.announced != nil {
		unlock(c.announced)
		c.announced = nil
	}
}

// Running returns the service that is alive and has announced itself, if there is one.
func Running(stateDir string) (Info, bool) {
	if last, alive := readAnnouncement(stateDir); alive {
		return last.Info, true
	}
	return Info{}, false
}

// readAnnouncement returns the latest announcement, and whether its service still holds it.
func readAnnouncement(stateDir string) (last announcement, alive bool) {
	file, err := os.Open(filepath.Join(stateDir, announcementFile))
	if err != nil {
		return announcement{}, false
	}
	defer file.Close()
	if json.NewDecoder(file).Decode(&last) != nil {
		return announcement{}, false
	}
	return last, errors.Is(flock(file, syscall.LOCK_SH), syscall.EWOULDBLOCK)
}
