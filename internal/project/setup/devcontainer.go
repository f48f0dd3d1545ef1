package setup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/report"
)

const dashboardPort = "7373"

// findDevContainer returns the nearest devcontainer.json within the repository, and the folder that it is for.
func findDevContainer(paths report.Paths) (path, workspace string) {
	for dir := paths.Project; dir != paths.Home && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json"} {
			if path := filepath.Join(dir, name); exists(path) {
				return path, dir
			}
		}
		if exists(filepath.Join(dir, ".git")) {
			break
		}
	}
	return "", ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// devContainer edits one devcontainer.json.
type devContainer struct {
	// folder is the project's, relative to the workspace.
	folder string
	// hasCopy says that the Feature lies beside the file.
	hasCopy bool
}

func newDevContainer(path, workspace, project string) devContainer {
	folder, _ := filepath.Rel(workspace, project) // the one is inside the other
	return devContainer{folder, exists(filepath.Join(filepath.Dir(path), "unwilt", "devcontainer-feature.json"))}
}

// wanted is an item that belongs in the object or the list under a top-level key.
type wanted struct {
	key, item string
	inList    bool
	// is reports whether the name of a member, or an element, is that item already.
	is func(string) bool
}

func (w wanted) alone() string {
	if w.inList {
		return strconv.Quote(w.key) + ": [" + w.item + "]"
	}
	return strconv.Quote(w.key) + ": { " + w.item + " }"
}

func (d devContainer) wanted() (feature, variable, port wanted) {
	options := "{}"
	if d.folder != "." {
		options = `{ "projectFolder": ` + strconv.Quote(d.folder) + " }"
	}
	live := kube.LivePath(filepath.Join("${containerWorkspaceFolder}", d.folder))
	feature = wanted{key: "features", item: `"./unwilt": ` + options, is: func(name string) bool {
		id, _, _ := strings.Cut(filepath.Base(strings.Trim(name, `"`)), ":")
		return id == "unwilt"
	}}
	variable = wanted{key: "remoteEnv", item: strconv.Quote(kube.LiveVariable) + ": " + strconv.Quote(live)}
	variable.is = func(name string) bool { return name == strconv.Quote(kube.LiveVariable) }
	port = wanted{key: "forwardPorts", item: dashboardPort, inList: true}
	port.is = func(element string) bool { return element == dashboardPort }
	return feature, variable, port
}

// edit adds nothing unless the container gets unwilt from the Feature: the variable would send Garden to a file that
// nothing writes.
func (d devContainer) edit(text string) (string, []ByHand) {
	feature, variable, port := d.wanted()
	all := []wanted{port, variable, feature}
	edited, err := text, error(nil)
	if withFeature, _ := addItem(text, feature); withFeature != text && !d.hasCopy {
		err = errors.New("the unwilt Feature is neither named there nor in a folder beside it; see docs/install.md")
	}
	for _, w := range all {
		if err == nil {
			edited, err = addItem(edited, w)
		}
	}
	if err != nil {
		return text, []ByHand{{Why: err.Error(), Lines: feature.alone() + ",\n" + variable.alone() + ",\n" + port.alone()}}
	}
	return edited, nil
}

func addItem(text string, w wanted) (string, error) {
	top, err := hujson.Parse([]byte(text + "\n")) // the library wants a last comment ended
	if err != nil || top.Value.Kind() != '{' {
		return text, errors.New("it is not a JSON object")
	}
	into, item := top.Find("/"+w.key), w.item
	if into == nil {
		into, item = &top, w.alone()
	} else if (into.Value.Kind() == '[') != w.inList || into.Value.Kind() != '[' && into.Value.Kind() != '{' {
		return text, errors.New("its " + w.key + " has a value of the wrong kind")
	}
	present := firstsOf(into)
	if slices.ContainsFunc(present, func(v hujson.Value) bool { return w.is(text[v.StartOffset:v.EndOffset]) }) {
		return text, nil
	}
	if len(present) > 0 {
		item += ","
	}
	edited := insertFirst(text, into.StartOffset+1, item, present)
	if _, err := hujson.Parse([]byte(edited + "\n")); err != nil || withoutEdits(edited) != withoutEdits(text) {
		return text, errors.New("a line of its own cannot be added to its " + w.key)
	}
	return edited, nil
}

// firstsOf returns the names of an object's members, or the elements of a list.
func firstsOf(v *hujson.Value) []hujson.Value {
	if list, isList := v.Value.(*hujson.Array); isList {
		return list.Elements
	}
	var names []hujson.Value
	for _, member := range v.Value.(*hujson.Object).Members {
		names = append(names, member.Name)
	}
	return names
}

// insertFirst puts an item just after an opening bracket, which ends at offset: on a line of its own if the others are.
func insertFirst(text string, offset int, item string, present []hujson.Value) string {
	lineAt := func(offset int) int { return strings.Count(text[:offset], "\n") + 1 }
	edited, number := linesOf(text, jsonComment), lineAt(offset)
	if len(present) > 0 && lineAt(present[0].StartOffset) > number {
		edited.addAfter(number, indentOf(edited.text(lineAt(present[0].StartOffset)))+item)
		return edited.String()
	}
	line, column := edited.text(number), offset-strings.LastIndexByte(text[:offset], '\n')-1
	edited.replace(number, line[:column]+item+" "+strings.TrimLeft(line[column:], " "))
	return edited.String()
}
