package web

import (
	"strings"

	"github.com/unwilt/unwilt/internal/system/words"
)

// longestName is how many characters of a lane's name fit beside it.
const longestName = 28

func cutLast(s, separator string) (before, after string, found bool) {
	if i := strings.LastIndex(s, separator); i >= 0 {
		return s[:i], s[i+len(separator):], true
	}
	return "", s, false
}

// laneNames returns a short name for each subject that no other has: the user or the output, with its place where
// another has the same name.
func laneNames(subjects []string) map[string]string {
	namesakes := map[string]int{}
	for _, subject := range subjects {
		_, name, _ := cutLast(subject, "#")
		namesakes[name]++
	}
	full, alike := map[string]string{}, map[string][]string{}
	for _, subject := range subjects {
		_, name, _ := cutLast(subject, "#")
		if namesakes[name] > 1 {
			name = subject
		}
		full[subject] = name
		short := words.ClipMiddle(name, longestName)
		alike[short] = append(alike[short], subject)
	}
	names := map[string]string{}
	for short, group := range alike {
		for _, subject := range group {
			names[subject] = short
		}
		if len(group) > 1 {
			tellApart(group, full, names)
		}
	}
	return names
}

// tellApart names subjects by the part in which their full names first differ, or if that is not enough, in full.
func tellApart(group []string, full, names map[string]string) {
	shared := []rune(full[group[0]])
	for _, subject := range group {
		for !strings.HasPrefix(full[subject], string(shared)) {
			shared = shared[:len(shared)-1]
		}
	}
	const context = 8
	taken := map[string]bool{}
	for _, subject := range group {
		name := full[subject]
		if len(shared) > context+1 {
			name = "…" + string([]rune(name)[len(shared)-context:])
		}
		names[subject] = words.ClipAfter(name, longestName, 2*context)
		taken[names[subject]] = true
	}
	for _, subject := range group {
		if len(taken) < len(group) {
			names[subject] = full[subject]
		}
	}
}
