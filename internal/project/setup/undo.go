package setup

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
)

// This file tells the marked lines that are as unwilt wrote them from those that a person has changed since. A line
// is unwilt's if, without the settings that any release adds, it says what the line that it replaced said.

// undoer takes the edits out of one file.
type undoer struct {
	// own matches the settings that are only ever added.
	own *strings.Replacer
	// rest is the gist of the file without its edits.
	rest string
}

// undo returns an editor that takes out all of a file's edits, or none if that would lose a person's change. own are
// further settings that may have been added.
func undo(own ...string) editor {
	var pairs []string
	for _, setting := range append(own, kube.LivePreInit, gatewayLine,
		gardenbridge.GuardByName.Setting(), gardenbridge.GuardByArguments.Setting()) {
		pairs = append(pairs, gist(setting), "")
	}
	return func(text string) (string, []ByHand) {
		undone := withoutEdits(text)
		all := slices.Collect(strings.Lines(text))
		changed := undoer{strings.NewReplacer(pairs...), gist(undone)}.changed(all)
		if len(changed) == 0 {
			return undone, nil
		}
		var shown strings.Builder
		for _, i := range changed {
			fmt.Fprintf(&shown, "%d: %s\n", i+1, strings.TrimSpace(all[i]))
		}
		return text, []ByHand{{Lines: shown.String(), Why: "it is left alone, because these lines are no longer as " +
			"unwilt wrote them. Keep what you want of them, without unwilt's comments, and run this again"}}
	}
}

// changed returns the indexes of the marked lines that are not as they were written, and of the comments that have lost
// the line which replaced them. That line is among the marked ones just above.
func (u undoer) changed(all []string) (changed []int) {
	var run []int
	for i, line := range append(all, "") {
		if _, added := cutAddedMark(line); added {
			run = append(run, i)
			continue
		}
		if old, replaced := cutBeforeMark(line); replaced {
			if j := slices.IndexFunc(run, func(j int) bool { return u.standsFor(all[j], old) }); j >= 0 {
				run = slices.Delete(run, j, j+1)
			} else {
				changed = append(changed, i)
			}
		} else if strings.Contains(line, yamlComment+addedMark) || strings.Contains(line, jsonComment+addedMark) {
			changed = append(changed, i) // something follows the mark
		}
		changed = append(changed, slices.DeleteFunc(run, func(j int) bool { return u.standsFor(all[j], "") })...)
		run = nil
	}
	slices.Sort(changed)
	return changed
}

var (
	layout = strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "", ",", "", `"`, "", "'", "", `\`, "")
	// An empty object or list may have been added along with the item in it.
	containers = strings.NewReplacer("features:{}", "", "remoteEnv:{}", "", "forwardPorts:[]", "")

	liveSetting = sync.OnceValue(func() *regexp.Regexp {
		start := strings.TrimSuffix(kube.LiveSetting(""), "}")
		return regexp.MustCompile(regexp.QuoteMeta(start) + `(?:, \$else: ("(?:[^"\\]|\\.)*"))?}`)
	})
	aliasedFile = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`kubeconfig: *\*([^\s,}]+)`) })
)

// gist is a text without its spacing, commas and quotes.
func gist(text string) string { return layout.Replace(text) }

// standsFor reports whether a marked line is what unwilt makes of old, or for "" a line that it adds.
func (u undoer) standsFor(marked, old string) bool {
	line, _ := cutAddedMark(marked)
	line = withCurrentCondition(line)
	same := func(line string) bool { return u.residue(line) == u.residue(old) }
	setting := liveSetting().FindStringSubmatch(line)
	if setting == nil {
		return same(line)
	}
	fallback := gist(setting[1])
	was := []string{"kubeconfig:" + fallback}
	if fallback == "" {
		was = append(was, "", "kubeconfig:~", "kubeconfig:null", "kubeconfig:Null", "kubeconfig:NULL")
	}
	if strings.Contains(u.rest, "<<:") && strings.Contains(u.rest, was[0]) { // it came through a merge
		was = append(was, "")
	}
	if alias := aliasedFile().FindStringSubmatch(old); alias != nil && strings.Contains(u.rest, "&"+alias[1]+fallback) {
		was = append(was, alias[0])
	}
	return slices.ContainsFunc(was, func(pair string) bool { return same(strings.Replace(line, setting[0], pair, 1)) })
}

func (u undoer) residue(line string) string { return containers.Replace(u.own.Replace(gist(line))) }
