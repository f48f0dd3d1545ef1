// Package setup works out the edits that set a project up for unwilt, and those that take them out again. Every edit
// adds a marked line, or keeps the line that it replaces in a marked comment. So the files themselves say how to undo
// it, on anyone's machine and after any other change.
package setup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxSize = 4 * textfile.MiB

// Project is what is set up.
type Project struct {
	Paths report.Paths
	// GardenFile is the path of Garden's project config, or "".
	GardenFile string
	// NoGarden says that there is no such config, not even one that cannot be read.
	NoGarden bool
	// OwnKubeconfig says that this shell has a KUBECONFIG of its own, as from the container's image.
	OwnKubeconfig bool
	// TakesPreInit says that its Garden knows that key, and Guard how the guard is to be run from it.
	TakesPreInit bool
	Guard        gardenbridge.Guard
	// CommandsFile is where Commands, which are Garden's, belong.
	CommandsFile, Commands string
}

// Change is one file's new content. Before or After is nil where there is no file.
type Change struct {
	Path, Name    string
	Before, After []byte
}

// ByHand is an edit that could not be made safely.
type ByHand struct{ Name, Why, Lines string }

// Plan is all that is to be done.
type Plan struct {
	Changes []Change
	ByHand  []ByHand
	// Notes are what the person should know before they agree.
	Notes []string
}

// editor returns a file's text with unwilt's lines. What it could not do, it leaves as it was, and lists.
type editor func(text string) (edited string, left []ByHand)

// Write returns the plan that sets the project up. It is empty for one that is.
func (p Project) Write() Plan {
	var plan Plan
	if p.GardenFile != "" {
		plan.edit(p.Paths, p.GardenFile, maxSize, func(text string) (string, []ByHand) {
			text, left := editProviders(upgraded(text), p.TakesPreInit)
			if !p.TakesPreInit {
				plan.Notes = lostWithoutPreInit(text)
				return text, left
			}
			guarded, unguarded := addGuards(text, p.Guard)
			plan.noteGuardChange(text, guarded)
			return guarded, append(left, unguarded...)
		})
		plan.create(p.Paths, p.CommandsFile, p.Commands)
	}
	if d := p.findDevContainer(); d.path != "" {
		plan.edit(p.Paths, d.path, maxJSONSize, func(text string) (string, []ByHand) {
			edited, left := d.edit(text)
			if edited != text && setsKubeconfig(edited) && !setsKubeconfig(text) {
				plan.Notes = append(plan.Notes, kubeconfigNote+Export(kubeconfigVariable))
			}
			return edited, left
		})
	}
	settings := filepath.Join(p.Paths.Project, config.FileName)
	plan.create(p.Paths, settings, newSettings)
	plan.edit(p.Paths, settings, maxSize, editSettings)
	plan.leaveReadOnly()
	return plan
}

// Undo returns the plan that takes out what Write put in.
func (p Project) Undo() Plan {
	var plan Plan
	if p.GardenFile != "" {
		plan.edit(p.Paths, p.GardenFile, maxSize, func(text string) (string, []ByHand) {
			undone, left := undo()(text)
			plan.noteGuardChange(text, undone)
			return undone, left
		})
	}
	if d := p.findDevContainer(); d.path != "" {
		plan.edit(p.Paths, d.path, maxJSONSize, undo(d.settings()...))
	}
	settings := filepath.Join(p.Paths.Project, config.FileName)
	plan.edit(p.Paths, settings, maxSize, undo())
	plan.remove(p.Paths, settings, newSettings)
	plan.remove(p.Paths, p.CommandsFile, p.Commands)
	plan.leaveReadOnly()
	return plan
}

// leaveReadOnly hands the changes that cannot be written to the person.
func (plan *Plan) leaveReadOnly() {
	plan.Changes = slices.DeleteFunc(plan.Changes, func(c Change) bool {
		err := kube.ReadOnly(c.Path)
		if err != nil {
			plan.ByHand = append(plan.ByHand, ByHand{Name: c.Name, Why: err.Error(), Lines: c.Diff()})
		}
		return err != nil
	})
}

func (plan *Plan) edit(paths report.Paths, path string, limit int64, edit editor) {
	name := paths.Show(path)
	before, err := textfile.Read(path, limit)
	if err == nil && textfile.EncodingOf(before).IsUTF16() {
		err = errors.New("it is UTF-16")
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			plan.ByHand = append(plan.ByHand, ByHand{Name: name, Why: "it cannot be edited: " + err.Error()})
		}
		return
	}
	text := bytes.TrimPrefix(before, []byte("\ufeff"))
	edited, left := edit(string(text))
	for _, item := range left {
		item.Name = name
		plan.ByHand = append(plan.ByHand, item)
	}
	if edited != string(text) {
		after := []byte(string(before[:len(before)-len(text)]) + edited)
		plan.Changes = append(plan.Changes, Change{Path: path, Name: name, Before: before, After: after})
	}
}

func (plan *Plan) create(paths report.Paths, path, content string) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		plan.Changes = append(plan.Changes, Change{Path: path, Name: paths.Show(path), After: []byte(content)})
	}
}

// remove deletes a file that has just what create put in, in place of any other change to it. A mounted file
// cannot be deleted.
func (plan *Plan) remove(paths report.Paths, path, content string) {
	before, err := textfile.Read(path, maxSize)
	if err != nil || strings.ReplaceAll(string(before), "\r\n", "\n") != content || kube.Mounted(path) {
		return
	}
	plan.Changes = slices.DeleteFunc(plan.Changes, func(c Change) bool { return c.Path == path })
	plan.Changes = append(plan.Changes, Change{Path: path, Name: paths.Show(path), Before: before})
}

// Diff returns the change in the unified format.
func (c Change) Diff() string {
	return udiff.Unified(c.Name, c.Name, string(c.Before), string(c.After))
}
