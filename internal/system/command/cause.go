package command

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// The exit codes by which a shell or env says that it could not run a program.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// whyNotStarted explains an error of Start. The system says "no such file" also of a missing working folder or
// interpreter.
func whyNotStarted(cmd *exec.Cmd, err error) string {
	name := cmd.Args[0]
	if _, statErr := os.Stat(cmd.Dir); cmd.Dir != "" && statErr != nil {
		return fmt.Sprintf("%s cannot run in %s (%s)", name, cmd.Dir, textfile.Cause(statErr))
	}
	path := locate(name, cmd.Dir, os.Getenv("PATH"))
	if path == "" {
		return name + " is not installed, or not on PATH"
	}
	if flaw := flawOf(path, cmd.Env); flaw != "" {
		return name + " " + flaw
	}
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return name + " is not a program for this machine; a script needs a first line such as #!/bin/sh"
	case errors.Is(err, fs.ErrNotExist):
		return name + " is there, but the loader that it needs is not; it was built for another system"
	case errors.Is(err, fs.ErrPermission):
		return name + " may not be run: check its permissions, and whether its disk is mounted noexec"
	default:
		return fmt.Sprintf("%s could not be started (%s)", name, textfile.Cause(err))
	}
}

// whyFailed explains an error of Wait.
func whyFailed(cmd *exec.Cmd, err error) string {
	program, path := cmd.Args[0], locate(cmd.Path, cmd.Dir, "")
	code := cmd.ProcessState.ExitCode()
	unrunnable := code == exitCannotRun || code == exitNotFound
	if script := scriptOf(cmd.Args); script != "" && unrunnable {
		program, path = script, locate(script, cmd.Dir, "")
	}
	if flaw := flawOf(path, cmd.Env); flaw == windowsLineEnds || flaw != "" && unrunnable {
		return program + " " + flaw
	}
	return fmt.Sprintf("%s failed (%s)", filepath.Base(cmd.Args[0]), textfile.Cause(err))
}

// scriptOf returns ./renew.sh for `sh -c "./renew.sh dev"`, or "".
func scriptOf(args []string) string {
	if len(args) < 3 || !strings.HasSuffix(args[0], "sh") || args[1] != "-c" {
		return ""
	}
	script, _, _ := strings.Cut(strings.TrimSpace(args[2]), " ")
	return script
}

// locate returns the file that name stands for, executable or not, or "".
func locate(name, dir, searchPath string) string {
	var candidates []string
	switch {
	case filepath.IsAbs(name):
		candidates = []string{name}
	case strings.Contains(name, "/"):
		candidates = []string{filepath.Join(dir, name)}
	default:
		for _, folder := range filepath.SplitList(searchPath) {
			candidates = append(candidates, filepath.Join(folder, name))
		}
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

const windowsLineEnds = "has Windows line ends (CRLF), which spoil its #! line; save it with LF"

// flawOf says what keeps the file at path from running, as the rest of a sentence, or returns "".
func flawOf(path string, env []string) string {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return ""
	case !info.Mode().IsRegular():
		return "is not a regular file"
	case info.Mode().Perm()&0o111 == 0:
		return "is not executable; give it the permission with chmod +x"
	}
	line := shebang(path)
	if strings.HasSuffix(line, "\r") {
		return windowsLineEnds
	}
	if interpreter := missingInterpreter(strings.Fields(line), env); interpreter != "" {
		return "needs " + interpreter + ", which is not installed"
	}
	return ""
}

// shebang returns what follows #! on the file's first line, or "".
func shebang(path string) string {
	const longest = 512
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, longest))
	line, _, _ := strings.Cut(string(start), "\n")
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		return rest
	}
	return ""
}

func missingInterpreter(shebang, env []string) string {
	if len(shebang) == 0 {
		return ""
	}
	if _, err := os.Stat(shebang[0]); err != nil {
		return shebang[0]
	}
	if filepath.Base(shebang[0]) != "env" || len(shebang) < 2 || strings.HasPrefix(shebang[1], "-") {
		return ""
	}
	searchPath := "/usr/bin:/bin"
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			searchPath = value
		}
	}
	if locate(shebang[1], "", searchPath) == "" {
		return shebang[1]
	}
	return ""
}
