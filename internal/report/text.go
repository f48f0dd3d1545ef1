package report

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Paths shortens paths for people.
type Paths struct{ Project, Home string }

// Show returns path relative to the project if it is inside, else with ~ for the home folder.
func (p Paths) Show(path string) string {
	if rel, ok := within(p.Project, path); ok && strings.HasPrefix(rel+"/", "~/") {
		return "./" + rel // a folder of that name, which is not the home
	} else if ok {
		return rel
	}
	if rel, ok := within(p.Home, path); ok {
		return filepath.Join("~", rel)
	}
	return path
}

// Abs is the inverse of Show.
func (p Paths) Abs(path string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return filepath.Join(p.Home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(p.Project, path)
	}
}

func within(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, dir != "" && err == nil && filepath.IsLocal(rel)
}

// Span words a length of time, without its sign: "45 s", "12 min", "3 h", "9 days".
func Span(d time.Duration) string {
	switch d = d.Abs(); {
	case d < 90*time.Second:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	default:
		return fmt.Sprintf("%.0f days", d.Hours()/24)
	}
}

// Relative words t as seen from now: "in 12 min" or "12 min ago".
func Relative(t, now time.Time) string {
	if t.After(now) {
		return "in " + Span(t.Sub(now))
	}
	return Span(now.Sub(t)) + " ago"
}

// Ending words a credential's end: "expired 12 min ago", "probably expires in 5 min".
func Ending(at time.Time, expiry Expiry, now time.Time) string {
	verb := "expired "
	if at.After(now) {
		verb = "expires "
	}
	if expiry == Estimated {
		verb = "probably " + verb
	}
	if !at.After(now) && now.Sub(at) < time.Second {
		return verb + "just now"
	}
	return verb + Relative(at, now)
}

// Printable escapes control characters, and those that reorder text, so that s cannot steer a terminal.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// ShellWord quotes s, if it must, for a command that people will paste.
func ShellWord(s string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_./:@=+,", r)
	}
	// zsh takes =NAME for the path of a program.
	if s != "" && s[0] != '=' && !strings.ContainsFunc(s, func(r rune) bool { return !plain(r) }) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// ShellPath is ShellWord for a path as Show gives it. The shell still expands its ~.
func ShellPath(shown string) string {
	if shown == "~" {
		return shown
	}
	if rest, inHome := strings.CutPrefix(shown, "~/"); inHome {
		return "~/" + ShellWord(rest)
	}
	if strings.HasPrefix(shown, "-") {
		shown = "./" + shown
	}
	return ShellWord(shown)
}

// ShellPathInWord is ShellPath for a path that follows other text in one word, where no shell expands a ~.
func ShellPathInWord(shown string) string {
	if shown == "~" {
		return `"$HOME"`
	}
	if rest, inHome := strings.CutPrefix(shown, "~/"); inHome {
		return `"$HOME"/` + ShellWord(rest)
	}
	return ShellWord(shown)
}
