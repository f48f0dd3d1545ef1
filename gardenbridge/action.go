package gardenbridge

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
)

var errRemoteSource = errors.New("its source is a remote repository")

// action is an action or a module.
type action struct {
	file                   string
	kind, name, actionType string
	settings               *document.Node
}

func (p *Project) addActions(file configFile) {
	for _, d := range file.documents {
		if isProject(d) && d != p.config {
			continue
		}
		d.References(p.noteOutput)
		switch kind := d.Field("kind").Written(); kind {
		case "Build", "Deploy", "Run", "Test", "Module":
			p.actions = append(p.actions, action{
				file:       file.path,
				kind:       kind,
				name:       d.Field("name").Written(),
				actionType: d.Field("type").Written(),
				settings:   d,
			})
		}
	}
}

func (a action) isModule() bool { return a.kind == "Module" }

func (a action) isStack() bool {
	return a.actionType == "terraform" && (a.kind == "Deploy" || a.isModule())
}

// String names it as Garden's messages do.
func (a action) String() string { return a.kind + " " + a.name }

// actionScope adds the action's own variables and varfiles to the environment's.
func (e *environment) actionScope(a action) document.Scope {
	scope := e.newScope()
	level := []*document.Node{a.settings.Field("variables")}
	entries := []*document.Node{a.settings.Field("varfile")}
	if !a.isModule() {
		list := scope.Open(a.settings.Field("varfiles"))
		entries = list.Items()
		if list.Err() != nil {
			level = append(level, list)
		}
	}
	for _, entry := range entries {
		setting, optional := scope.Open(entry), false
		if setting.IsMapping() {
			optional, _ = scope.Bool(setting.Field("optional"))
			setting = setting.Field("path")
		}
		if name, err := scope.Text(setting); err != nil {
			level = append(level, document.Unknown(err))
		} else if name != "" {
			level = append(level, e.readVarfile(resolve(filepath.Dir(a.file), name), optional, a.file, entry))
		}
	}
	return e.scope(e.variables.With(level...), e.lookup)
}

// enabled returns the action's scope, and whether the action is or may be part of the environment. In the
// latter case, doubt says why that is not certain.
func (e *environment) enabled(a action) (scope document.Scope, enabled bool, doubt error) {
	// First what needs none of the action's varfiles, which need not exist where it is disabled.
	only, filterErr := e.newScope().Texts(a.settings.Field("environments"))
	filteredOut := only != nil && e.name != "" && !slices.Contains(only, e.name)
	if filteredOut || a.settings.Field("disabled").Written() == "true" {
		return scope, false, nil
	}
	scope = e.actionScope(a)
	disabled, err := scope.Bool(a.settings.Field("disabled"))
	return scope, !disabled, errors.Join(filterErr, err)
}

// sourceDir returns the folder of the action's sources.
func (a action) sourceDir(scope document.Scope) (string, error) {
	local, remote := a.settings.Field("path"), a.settings.Field("repositoryUrl")
	if !a.isModule() {
		source := scope.Get(a.settings, "source")
		local, remote = source.Field("path"), source.Field("repository")
	}
	dir, err := scope.Text(local)
	if err == nil && !scope.Open(remote).IsNull() {
		err = errRemoteSource
	}
	return resolve(filepath.Dir(a.file), dir), err
}
