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
	// RepairFailed says that the last try at that did not mend it.
	RepairFailed bool `json:"repairFailed,omitempty"`
	// Where is a path as Paths.Show gives it, with ":LINE" when the line is known, or a Garden's address.
	Where string `json:"where"`
	// Subject tells findings of one code in one file apart: a user, a context, an output or an address.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	// Fix is advice in words. If there is a command, it ends in "Run: COMMAND". Advise sets both.
	Fix string `json:"fix"`
	// Run is the command to paste into a shell, if there is one.
	Run string `json:"command,omitempty"`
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

const runLabel = "Run: "

// Advise returns f with this advice in place of any other. The words, the command or both may be given.
func (f Finding) Advise(words, command string) Finding {
	f.Fix, f.Run = words, command
	if command != "" {
		f.Fix = strings.TrimSpace(words + " " + runLabel + command)
	}
	return f
}

// WithSeverity returns f with another severity than its code's usual one.
func (f Finding) WithSeverity(severity Severity) Finding {
	f.Severity = severity
	return f
}

// Command returns the command to paste, if any.
func (f Finding) Command() string { return f.Run }

// Words returns the advice without its command.
func (f Finding) Words() string {
	return strings.TrimSpace(strings.TrimSuffix(f.Fix, runLabel+f.Run))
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
