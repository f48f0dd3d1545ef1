package command

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
)

func TestAFailureNamesItsCauseAndNoSecret(t *testing.T) {
	for name, c := range map[string]struct {
		args          []string
		timeout       time.Duration
		cause, output string
	}{
		"a missing program": {[]string{"no-such-program"}, time.Minute, "not installed", ""},
		"a failure":         {[]string{"sh", "-c", `echo printed-hunter2; echo "bad $MY_TOKEN printed-hunter2" >&2; exit 3`}, time.Minute, "exit status 3", "bad #"},
		"a prompt":          {[]string{"sh", "-c", "read answer"}, time.Minute, "exit status 1", ""},
		"a hang":            {[]string{"sh", "-c", "sleep 600 & wait"}, 50 * time.Millisecond, "did not finish within 50ms", ""},
		"a flood":           {[]string{"yes"}, time.Minute, "limit of 1 MiB", ""},
	} {
		_, err := Run(t.Context(), Spec{Args: c.args, Dir: t.TempDir(), Env: []string{"PATH=/usr/bin:/bin", "MY_TOKEN=env-hunter2"}, Timeout: c.timeout})
		failure, ok := errors.AsType[*Error](err)
		if !ok || !strings.Contains(failure.Cause, c.cause) || !strings.Contains(failure.Output, c.output) || strings.Contains(failure.Output, "hunter2") {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}

func run(t *testing.T, spec Spec) *Error {
	t.Helper()
	spec.Timeout, spec.Env = time.Minute, []string{"PATH=/usr/bin:/bin"}
	_, err := Run(t.Context(), spec)
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want a failure", err)
	}
	return failure
}

func TestAScriptThatCannotRunIsExplained(t *testing.T) {
	direct, byShell := []string{"./renew"}, []string{"sh", "-c", "./renew dev"}
	for name, c := range map[string]struct {
		script string
		mode   os.FileMode
		args   []string
		cause  string
	}{
		"its shebang ends in CRLF":           {"#!/bin/sh\r\ntrue\r\n", 0o700, direct, "CRLF"},
		"env is given a name with CR":        {"#!/usr/bin/env sh\r\ntrue\r\n", 0o700, direct, "CRLF"},
		"a shell runs the CRLF script":       {"#!/bin/sh\r\ntrue\r\n", 0o700, byShell, "./renew has Windows"},
		"its interpreter is missing":         {"#!/no/python\n", 0o700, direct, "needs /no/python"},
		"env finds no interpreter":           {"#!/usr/bin/env no-python\n", 0o700, direct, "needs no-python"},
		"it has no execute bit":              {"#!/bin/sh\n", 0o600, direct, "chmod +x"},
		"it is on PATH with no execute bit":  {"#!/bin/sh\n", 0o600, []string{"renew"}, "chmod +x"},
		"it has no shebang":                  {"true\n", 0o700, direct, "#!/bin/sh"},
		"something that it calls is missing": {"#!/bin/sh\nno-such-program\n", 0o700, direct, "exit status 127"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("PATH", dir+":/usr/bin:/bin")
			if err := os.WriteFile(filepath.Join(dir, "renew"), []byte(c.script), c.mode); err != nil {
				t.Fatal(err)
			}
			if failure := run(t, Spec{Args: c.args, Dir: dir}); !strings.Contains(failure.Cause, c.cause) {
				t.Errorf("the cause is %q, want %q", failure.Cause, c.cause)
			}
		})
	}
}

func TestAMissingFolderIsNotAMissingProgram(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "gone")
	if failure := run(t, Spec{Args: []string{"true"}, Dir: dir}); !strings.Contains(failure.Cause, "cannot run in "+dir) {
		t.Errorf("the cause is %q", failure.Cause)
	}
}

func TestAFailureLeavesNoHelper(t *testing.T) {
	// The helper holds a FIFO open, so reading that ends only when the helper does.
	dir := t.TempDir()
	path := filepath.Join(dir, "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() {
		_, err := os.ReadFile(path)
		ended <- err
	}()
	_ = run(t, Spec{Args: []string{"sh", "-c", `exec 3>fifo; trap '' TERM; sleep 20 >&- 2>&- & exit 1`}, Dir: dir})
	select {
	case err := <-ended:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(10 * time.Second):
		t.Error("the helper is still running")
	}
}

func TestTheEndOfALongErrorIsKeptAndRedacted(t *testing.T) {
	long := strings.Repeat("open sesame ", 500) + "now"
	known := func() []secret.Value { return []secret.Value{secret.New(long)} }
	for name, noise := range map[string]string{
		"after 2 MiB of lines":    "yes progress | head -c 2097152",
		"after 2 MiB in one line": "yes progress | tr '\\n' ' ' | head -c 2097152",
	} {
		script := "{ " + noise + `; printf '%s: access denied' "$0"; } >&2; exit 1`
		failure := run(t, Spec{Args: []string{"sh", "-c", script, long}, Dir: t.TempDir(), Known: known})
		if out := failure.Output; !strings.HasSuffix(out, "access denied") || strings.Contains(out, "sesame") || len(out) > 2*maxShown {
			t.Errorf("%s: the output ends in %q", name, out[max(0, len(out)-80):])
		}
	}
}

func TestTheFilterAndKnownSecretsWorkAsOne(t *testing.T) {
	failure := run(t, Spec{
		Args:   []string{"sh", "-c", "echo correct horse battery, then tulip bulb >&2; exit 1"},
		Dir:    t.TempDir(),
		Filter: secret.NewFilter(func() []secret.Value { return []secret.Value{secret.New("correct horse battery")} }),
		Known:  func() []secret.Value { return []secret.Value{secret.New("correct"), secret.New("tulip bulb")} },
	})
	if want := secret.New("correct horse battery").String() + ", then " + secret.New("tulip bulb").String(); failure.Output != want {
		t.Errorf("got %q, want %q", failure.Output, want)
	}
}
