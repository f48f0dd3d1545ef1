package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Severity says how soon a finding hurts.
type Severity string

// The severities, worst first.
const (
	Error   Severity = "error"   // work fails now, or uses a wrong value
	Warning Severity = "warning" // it will
	Info    Severity = "info"
)

// Finding is one thing that is wrong, where it is, and what to do.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	// Automatic says that `fix` or the service mends it.
	Automatic bool `json:"automatic"`
	// Where is a path as Paths.Show gives it, with ":LINE" when the line is known, or a Garden's address.
	Where string `json:"where"`
	// Subject tells findings of one code in one file apart: a user, a context, an output or an address.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	// Fix is advice in words. If it ends in "Run: COMMAND", that command can be pasted into a shell.
	Fix string `json:"fix"`
	// Snippet is corrected configuration, ready to paste.
	Snippet string `json:"snippet,omitempty"`
}

// At joins a path and a line for Finding.Where.
func At(path string, line int) string {
	if line <= 0 {
		return path
	}
	return path + ":" + strconv.Itoa(line)
}

// File returns Where without its line. An address keeps its port.
func (f Finding) File() string {
	if i := strings.LastIndexByte(f.Where, ':'); i > 0 && !strings.Contains(f.Where, "://") {
		if _, err := strconv.Atoi(f.Where[i+1:]); err == nil {
			return f.Where[:i]
		}
	}
	return f.Where
}

// Key identifies a finding from pass to pass, while its message and line may change.
func (f Finding) Key() string { return string(f.Code) + " " + f.File() + " " + f.Subject }

// Command returns the command that Fix ends in, if any.
func (f Finding) Command() string {
	_, command, _ := strings.Cut(f.Fix, "Run: ")
	return command
}

// Sort orders findings worst first, then by file, and drops repeats.
func Sort(findings []Finding) []Finding {
	order := []Severity{Error, Warning, Info}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity)),
			cmp.Compare(a.File(), b.File()),
		)
	})
	seen := map[string]bool{}
	return slices.DeleteFunc(findings, func(f Finding) bool {
		key := f.Key() + f.Where
		repeat := seen[key]
		seen[key] = true
		return repeat
	})
}
