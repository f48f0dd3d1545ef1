// Package setup works out the edits that set a project up for unwilt, and those that take them out again. Every edit
// adds a marked line, or keeps the line that it replaces in a marked comment. So the files themselves say how to undo
// it, on anyone's machine and after any other change.
package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"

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
		plan.edit(p.Paths, p.GardenFile, func(text string) (string, []ByHand) {
			text, left := editProviders(text, p.TakesPreInit)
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
	if path, workspace := findDevContainer(p.Paths); path != "" {
		plan.edit(p.Paths, path, newDevContainer(path, workspace, p.Paths.Project).edit)
	}
	settings := filepath.Join(p.Paths.Project, config.FileName)
	plan.create(p.Paths, settings, newSettings)
	plan.edit(p.Paths, settings, editSettings)
	return plan
}

// Undo returns the plan that takes out what Write put in.
func (p Project) Undo() Plan {
	var plan Plan
	settings := filepath.Join(p.Paths.Project, config.FileName)
	devContainer, _ := findDevContainer(p.Paths)
	for _, path := range []string{p.GardenFile, devContainer, settings} {
		if path != "" {
			plan.edit(p.Paths, path, func(text string) (string, []ByHand) {
				undone := withoutEdits(text)
				plan.noteGuardChange(text, undone)
				return undone, nil
			})
		}
	}
	plan.remove(p.Paths, settings, newSettings)
	plan.remove(p.Paths, p.CommandsFile, p.Commands)
	return plan
}

func (plan *Plan) edit(paths report.Paths, path string, edit editor) {
	name := paths.Show(path)
	before, err := textfile.Read(path, maxSize)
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

// remove deletes a file that has just what create put in, in place of any other change to it.
func (plan *Plan) remove(paths report.Paths, path, content string) {
	before, err := textfile.Read(path, maxSize)
	if err != nil || string(bytes.ReplaceAll(before, []byte("\r\n"), []byte("\n"))) != content {
		return
	}
	plan.Changes = slices.DeleteFunc(plan.Changes, func(c Change) bool { return c.Path == path })
	plan.Changes = append(plan.Changes, Change{Path: path, Name: paths.Show(path), Before: before})
}

// Diff returns the change in the unified format.
func (c Change) Diff() string {
	return udiff.Unified(c.Name, c.Name, string(c.Before), string(c.After))
}

// Apply makes the change, in one step, unless the file is no longer as it was.
func (c Change) Apply() error {
	now, _ := textfile.Read(c.Path, maxSize) // one that cannot be read differs
	target := kube.RealPath(c.Path)
	var err error
	switch {
	case !bytes.Equal(now, c.Before):
		err = errors.New("it has changed in the meantime")
	case c.After == nil:
		err = os.Remove(c.Path)
	default:
		err = renameio.WriteFile(target, c.After, 0o644, renameio.WithTempDir(filepath.Dir(target)))
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", c.Name, textfile.Cause(err))
	}
	return nil
}
