// Package prompt brings news to a person's shell. The service keeps a notice in the state folder, and a hook reads it
// before each prompt with the shell's own commands, because no program starts fast enough.
//
// A notice is lines of text: the project's folder, the Unix time until which it holds, and then "ID TEXT" for each
// item. The hooks only ever print that text.
package prompt

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/output/notify"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
)

const (
	// noticeLife bounds how long the notice of a service that was killed is believed.
	noticeLife = 3 * time.Minute
	// rewriteAfter leaves time for the next pass, which comes within a minute.
	rewriteAfter = time.Minute
	mostItems    = 20
)

// Shells are those that have a hook.
var Shells = []string{"bash", "zsh", "fish"}

//go:embed hook.sh hook.fish
var hooks embed.FS

const (
	// Bash has a list of prompt commands from version 5.1. Its first item is the plain variable of older ones.
	bashInstall = `case "${PROMPT_COMMAND[*]-}" in
*_unwilt_hook*) ;;
*) PROMPT_COMMAND="_unwilt_hook${PROMPT_COMMAND:+;$PROMPT_COMMAND}" ;;
esac
`
	zshInstall = `zmodload zsh/datetime
typeset -ga precmd_functions
(( ${precmd_functions[(I)_unwilt_hook]} )) || precmd_functions+=(_unwilt_hook)
`
)

// Hook returns the script that a shell evaluates at its start. It reads the notices in dir.
func Hook(shell, dir string, now time.Time) (string, error) {
	file, install, folder := "hook.sh", bashInstall, report.ShellWord(dir)
	switch shell {
	case "bash":
	case "zsh":
		install = zshInstall
	case "fish":
		file, install, folder = "hook.fish", "", "'"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(dir)+"'"
	default:
		return "", errors.New("name a shell: bash, zsh or fish")
	}
	script, err := hooks.ReadFile(file)
	return strings.NewReplacer(
		"@NOTICES@", folder, "@NOW@", strconv.FormatInt(now.Unix(), 10), "@LIVE@", kube.LivePath(""),
		"@LIFE@", strconv.Itoa(int(noticeLife.Seconds())),
	).Replace(string(script)) + install, err
}

// Notice is one project's notice. It exists only while there is news, so that a healthy project costs no write.
type Notice struct {
	path, project string
	items         string
	writtenAt     time.Time
}

// NewNotice returns the notice for a project, among those in dir, and removes what a killed service left there.
func NewNotice(dir, project string) *Notice {
	n := &Notice{path: filepath.Join(dir, statedir.Name(project)), project: project}
	n.Withdraw()
	return n
}

// Post brings the notice up to date.
func (n *Notice) Post(items []notify.Item, now time.Time) error {
	var lines strings.Builder
	for _, item := range items[:min(len(items), mostItems)] {
		fmt.Fprintln(&lines, item.ID, item.Text)
	}
	switch {
	case lines.String() == n.items && (len(items) == 0 || now.Sub(n.writtenAt).Abs() < rewriteAfter):
		return nil
	case len(items) == 0 || strings.Contains(n.project, "\n"):
		n.Withdraw()
		return nil
	}
	// A write that fails is not tried again before the next one is due.
	n.items, n.writtenAt = lines.String(), now.Round(0)
	return statedir.WriteFile(n.path, fmt.Appendf(nil, "%s\n%d\n%s", n.project, now.Add(noticeLife).Unix(), n.items))
}

// Withdraw removes the notice.
func (n *Notice) Withdraw() {
	n.items = ""
	_ = os.Remove(n.path) // one that stays runs out
}
