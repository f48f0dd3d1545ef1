package rig

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
)

// Sandbox is one test's machine: a home, a project, and an environment that inherits nothing from the caller.
// Its methods take paths relative to the project, starting with ~, or absolute.
type Sandbox struct {
	// Root holds all the other folders.
	Root    string
	Home    string
	Project string
	// StateHome is XDG_STATE_HOME, Temp is TMPDIR, and Bin is the first folder on PATH.
	StateHome, Temp, Bin string
	// Env is the whole environment of the programs that it runs. Tests may change it.
	Env map[string]string

	t     testing.TB
	dir   string
	stdin string
}

// New returns a sandbox with an empty project.
func New(t testing.TB) *Sandbox {
	t.Helper()
	if run.dir == "" {
		t.Fatal("TestMain must call rig.Main")
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	folder := func(name string) string {
		check(t, os.Mkdir(filepath.Join(root, name), 0o755))
		return filepath.Join(root, name)
	}
	s := &Sandbox{
		Root: root, Home: folder("home"), Project: folder("project"),
		StateHome: folder("state"), Temp: folder("tmp"), Bin: folder("bin"), t: t,
	}
	s.dir = s.Project
	s.Env = map[string]string{
		"HOME": s.Home, "XDG_STATE_HOME": s.StateHome, "TMPDIR": s.Temp, "PATH": s.Bin + ":/usr/bin:/bin",
		// With no context, kubectl would else go to localhost:8080, which is no server of the test's.
		"KUBERNETES_MASTER":  "no-context://nowhere",
		"CHECKPOINT_DISABLE": "1", "GORACE": "halt_on_error=1 atexit_sleep_ms=0",
	}
	// Making keys for the socket to each provider is half of a small plan's work.
	if s.savesTime() {
		s.Env["TF_DISABLE_PLUGIN_TLS"] = "1"
	}
	// Terraform's plugins listen in TMPDIR, and a socket's path holds about 100 bytes.
	if len(s.Temp) > 75 {
		s.Temp, err = os.MkdirTemp(run.dir, "tmp") //nolint:usetesting // that path is the one that is too long
		check(t, err)
		s.Env["TMPDIR"] = s.Temp
	}

	// With a mirror as the only source, no registry is ever asked. OpenTofu reads this file too.
	mirror, err := providerMirror()
	check(t, err)
	if !exists(mirror) {
		mirror = folder("no-providers")
	}
	s.Write("~/.terraformrc", fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror))

	for _, tool := range []Tool{Terraform, Tofu} {
		if path, ok := tool.find(); ok {
			s.Script(filepath.Join(s.Bin, string(tool)), fmt.Sprintf(
				"log=%s; line=%s; for word in \"$PWD\" \"$@\"; do line=\"$line\t$word\"; done\n"+
					"printf '%%s\\n' \"$line\" >>\"${%s:-$log}\"\n%s exec %s \"$@\"",
				report.ShellWord(s.callLog()), tool, callLogVariable, strings.Join(s.thrift(), " "), report.ShellWord(path)))
		}
	}
	for _, tool := range []Tool{Kubectl, Node} {
		if path, ok := tool.find(); ok {
			check(t, os.Symlink(path, filepath.Join(s.Bin, string(tool))))
		}
	}
	// It dangles until Binary has been called, as every way to run unwilt here does.
	check(t, os.Symlink(binaryPath(), filepath.Join(s.Bin, "unwilt")))
	return s
}

// savesTime is false in a benchmark, which times other programs as they are.
func (s *Sandbox) savesTime() bool {
	_, benchmark := s.t.(*testing.B)
	return !benchmark
}

// thrift returns variables for Terraform and its providers. They live for a moment, and spend up to a third of it on
// collecting garbage and waking threads.
func (s *Sandbox) thrift() []string {
	if !s.savesTime() {
		return nil
	}
	return []string{"GOGC=off", "GOMEMLIMIT=512MiB", "GOMAXPROCS=1"}
}

// In returns a view of the sandbox that runs programs in dir. Paths stay relative to the project.
func (s *Sandbox) In(dir string) *Sandbox {
	view := *s
	view.dir = s.Path(dir)
	return &view
}

// With returns a view of the sandbox with further variables, each "NAME=VALUE".
func (s *Sandbox) With(variables ...string) *Sandbox {
	view := *s
	view.Env = maps.Clone(s.Env)
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		view.Env[name] = value
	}
	return &view
}

// For returns a view of the sandbox for a subtest, whose failures are that subtest's.
func (s *Sandbox) For(t testing.TB) *Sandbox {
	view := *s
	view.t = t
	return &view
}

// Stdin returns a view of the sandbox whose programs read input.
func (s *Sandbox) Stdin(input string) *Sandbox {
	view := *s
	view.stdin = input
	return &view
}

func (s *Sandbox) environ() []string {
	list := []string{"PWD=" + s.dir}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		list = append(list, name+"="+s.Env[name])
	}
	return list
}

// Path returns the absolute form of path.
func (s *Sandbox) Path(path string) string {
	return report.Paths{Project: s.Project, Home: s.Home}.Abs(path)
}

// Write writes a file in place, making its folders, and returns its absolute path.
func (s *Sandbox) Write(path, content string) string {
	s.t.Helper()
	return s.write(path, content, 0o644)
}

// Script writes an executable /bin/sh script and returns its absolute path.
func (s *Sandbox) Script(path, body string) string {
	s.t.Helper()
	// A parallel test that forked now would hold the file open, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return s.write(path, "#!/bin/sh\n"+body+"\n", 0o755)
}

func (s *Sandbox) write(path, content string, mode fs.FileMode) string {
	s.t.Helper()
	path = s.Path(path)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, []byte(content), mode))
	return path
}

// Read returns a file's content.
func (s *Sandbox) Read(path string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.Path(path))
	check(s.t, err)
	return string(data)
}

// Edit replaces the first occurrence of old in a file, which must have one.
func (s *Sandbox) Edit(path, old, replacement string) {
	s.t.Helper()
	content := s.Read(path)
	if !strings.Contains(content, old) {
		s.t.Fatalf("%s does not contain %q", path, old)
	}
	s.Write(path, strings.Replace(content, old, replacement, 1))
}

// Remove deletes a file or folder, which must exist.
func (s *Sandbox) Remove(path string) {
	s.t.Helper()
	if !s.Exists(path) {
		s.t.Fatalf("%s does not exist", path)
	}
	check(s.t, os.RemoveAll(s.Path(path)))
}

// Exists says whether there is anything at path.
func (s *Sandbox) Exists(path string) bool { return exists(s.Path(path)) }

// Files returns the content of every regular file under dir, by absolute path.
func (s *Sandbox) Files(dir string) map[string]string {
	s.t.Helper()
	files := map[string]string{}
	check(s.t, filepath.WalkDir(s.Path(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			if data, err = os.ReadFile(path); err == nil {
				files[path] = string(data)
			}
		}
		if os.IsNotExist(err) && path != s.Path(dir) {
			return nil // a running service replaces its files
		}
		return err
	}))
	return files
}

// callLogVariable names another log for the runs of terraform and tofu, which keeps Garden's apart from unwilt's.
const callLogVariable = "RIG_CALL_LOG"

// Call is one run of terraform or tofu.
type Call struct {
	Tool Tool
	Dir  string
	Args []string
}

// Subcommand returns the first argument that is not a flag, such as "plan".
func (c Call) Subcommand() string {
	for _, arg := range c.Args {
		if !strings.HasPrefix(arg, "-") {
			return arg
		}
	}
	return ""
}

// TerraformCalls returns every run of terraform or tofu that was found through PATH. Those are unwilt's,
// since the sandbox's own methods go around the log.
func (s *Sandbox) TerraformCalls() []Call {
	s.t.Helper()
	return s.readCalls(s.callLog())
}

func (s *Sandbox) readCalls(log string) []Call {
	s.t.Helper()
	if !exists(log) {
		return nil
	}
	var calls []Call
	for line := range strings.Lines(s.Read(log)) {
		if words := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); len(words) >= 2 {
			calls = append(calls, Call{Tool: Tool(words[0]), Dir: words[1], Args: words[2:]})
		}
	}
	return calls
}

func (s *Sandbox) callLog() string { return filepath.Join(s.Root, "terraform-calls.log") }
