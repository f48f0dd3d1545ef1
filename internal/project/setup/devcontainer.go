package setup

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tailscale/hujson"

	"github.com/unwilt/unwilt/internal/kube"
)

const dashboardPort, kubeconfigVariable = "7373", "KUBECONFIG"

// Export returns the shell command that points a variable at the live kubeconfig. flags are for unwilt.
func Export(variable string, flags ...string) string {
	return "export " + variable + `="$(` + strings.Join(append([]string{"unwilt", "kubeconfig"}, flags...), " ") + `)"`
}

const kubeconfigNote = "In the container, this KUBECONFIG takes the place of any that your image or Compose file " +
	"sets. If one does, delete that line, and run in each shell: "

// Variable returns the one through which the project's clients find the live kubeconfig. Garden's config reads
// unwilt's own; kubectl, k9s and helm know only theirs.
func (p Project) Variable() string {
	if p.NoGarden {
		return kubeconfigVariable
	}
	return kube.LiveVariable
}

// findDevContainer returns the nearest devcontainer.json within the repository. Its path is "" if there is none.
func (p Project) findDevContainer() devContainer {
	for dir := p.Paths.Project; dir != p.Paths.Home && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json"} {
			if path := filepath.Join(dir, name); exists(path) {
				folder, _ := filepath.Rel(dir, p.Paths.Project) // the one is inside the other
				hasCopy := exists(filepath.Join(filepath.Dir(path), "unwilt", "devcontainer-feature.json"))
				return devContainer{
					path: path, folder: folder, sets: p.Variable(), hasCopy: hasCopy, ownKubeconfig: p.OwnKubeconfig,
				}
			}
		}
		if exists(filepath.Join(dir, ".git")) {
			break
		}
	}
	return devContainer{}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// devContainer edits one devcontainer.json.
type devContainer struct {
	path string
	// folder is the project's, relative to the workspace, and sets the variable that it is to get.
	folder, sets string
	// hasCopy says that the Feature lies beside the file.
	hasCopy       bool
	ownKubeconfig bool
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

func (d devContainer) feature() wanted {
	options := "{}"
	if d.folder != "." {
		options = `{ "projectFolder": ` + strconv.Quote(d.folder) + " }"
	}
	return wanted{key: "features", item: `"./unwilt": ` + options, is: func(name string) bool {
		id, _, _ := strings.Cut(filepath.Base(strings.Trim(name, `"`)), ":")
		return id == "unwilt"
	}}
}

func (d devContainer) livePath() string {
	return strconv.Quote(kube.LivePath(filepath.Join("${containerWorkspaceFolder}", d.folder)))
}

func (d devContainer) variable(name string) wanted {
	name = strconv.Quote(name)
	return wanted{key: "remoteEnv", item: name + ": " + d.livePath(), is: func(other string) bool { return other == name }}
}

var port = wanted{key: "forwardPorts", item: dashboardPort, inList: true, is: func(element string) bool {
	return element == dashboardPort
}}

// settings returns every item that the file may have been given.
func (d devContainer) settings() []string {
	return []string{d.feature().item, d.variable(kube.LiveVariable).item, d.variable(kubeconfigVariable).item, port.item}
}

var namesKubeconfig = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^".*(\b|-e)KUBECONFIG\b`) })

// setsKubeconfig reports whether a text names that variable outside its comments: in remoteEnv, containerEnv or
// runArgs, or in a command.
func setsKubeconfig(text string) bool {
	for _, token := range jsonTokens(text) {
		if namesKubeconfig().MatchString(token) {
			return true
		}
	}
	return false
}

// edit adds nothing unless the container gets unwilt from the Feature: the variable would name a file that nothing
// writes.
func (d devContainer) edit(text string) (string, []ByHand) {
	all, left := []wanted{d.feature(), d.variable(d.sets), port}, []ByHand(nil)
	err := cmp.Or(checkJSONLimits(text), checkBreaks(text))
	if err == nil && d.sets == kubeconfigVariable && (d.ownKubeconfig || setsKubeconfig(text)) {
		all = slices.Delete(all, 1, 2)
		if !strings.Contains(text, d.variable(d.sets).item) {
			left = []ByHand{{Lines: Export(kubeconfigVariable),
				Why: "you have a KUBECONFIG of your own, which stays. For the live kubeconfig, run this in each shell there"}}
		}
	}
	edited := text
	for _, w := range slices.Backward(all) {
		if err == nil {
			edited, err = d.add(edited, w)
		}
	}
	if err != nil {
		var lines []string
		for _, w := range all {
			lines = append(lines, w.alone())
		}
		return text, append([]ByHand{{Why: err.Error(), Lines: strings.Join(lines, ",\n")}}, left...)
	}
	return edited, left
}

func (d devContainer) add(text string, w wanted) (string, error) {
	into, item, err := placeFor(text, w)
	switch {
	case into == nil:
		return text, err
	case w.key == d.feature().key && !d.hasCopy:
		return text, errors.New("the unwilt Feature is neither named there nor in a folder beside it; see docs/install.md")
	}
	edited := insertFirst(text, into, item)
	if again, _, err := placeFor(edited, w); again != nil || err != nil || withoutEdits(edited) != withoutEdits(text) ||
		marksInComments(edited) > marksInComments(text) {
		return text, errors.New("a line of its own cannot be added to its " + w.key)
	}
	return edited, nil
}

// placeFor returns the object or list that lacks an item, and the text to put there; nil if it is there already.
func placeFor(text string, w wanted) (into *hujson.Value, item string, err error) {
	top, err := hujson.Parse([]byte(text + "\n")) // the library wants a last comment ended
	if err != nil || top.Value.Kind() != '{' {
		return nil, "", errors.New("it is not a JSON object")
	}
	written := func(v hujson.Value) string { return text[v.StartOffset:v.EndOffset] }
	namesakes := slices.DeleteFunc(firstsOf(&top), func(v hujson.Value) bool { return written(v) != strconv.Quote(w.key) })
	switch into = top.Find("/" + w.key); {
	case into == nil:
		return &top, w.alone(), nil
	case len(namesakes) > 1:
		return nil, "", errors.New("it has " + w.key + " twice")
	case (into.Value.Kind() == '[') != w.inList || into.Value.Kind() != '[' && into.Value.Kind() != '{':
		return nil, "", errors.New("its " + w.key + " has a value of the wrong kind")
	case slices.ContainsFunc(firstsOf(into), func(v hujson.Value) bool { return w.is(written(v)) }):
		return nil, "", nil
	default:
		return into, w.item, nil
	}
}

// marksInComments counts unwilt's marks that are inside a /* comment */.
func marksInComments(text string) (count int) {
	for _, token := range jsonTokens(text) {
		if strings.HasPrefix(token, "/*") {
			count += strings.Count(token, jsonComment+addedMark)
		}
	}
	return count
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

// insertFirst puts an item at the start of an object or a list: on a line of its own, if a line ends there.
func insertFirst(text string, into *hujson.Value, item string) string {
	lineAt := func(offset int) int { return strings.Count(text[:offset], "\n") + 1 }
	edited, start, next := linesOf(text, jsonComment), into.StartOffset+1, into.EndOffset-1
	indent := indentOf(edited.text(lineAt(next))) + "  "
	if present := firstsOf(into); len(present) > 0 {
		next, item = present[0].StartOffset, item+","
		indent = indentOf(edited.text(lineAt(next)))
	}
	for end, token := range jsonTokens(text[start:next]) {
		if token == "\n" {
			edited.add(lineAt(start+end), indent+item)
			return edited.String()
		}
	}
	line, column := edited.text(lineAt(next)), next-strings.LastIndexByte(text[:next], '\n')-1
	edited.replace(lineAt(next), line[:column]+item+" "+line[column:])
	return edited.String()
}
