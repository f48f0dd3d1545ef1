// Package rig is what the whole-program tests stand on. Terraform, OpenTofu, etcd, kube-apiserver and kubectl
// are the real programs. The OIDC issuer is a stand-in. So is Garden, unless UNWILT_TEST_GARDEN=real makes a
// [GardenProject] run the one on PATH.
//
// A package that uses it calls [Main] from TestMain. A test then reads like this:
//
//	t.Parallel()
//	s := rig.New(t)
//	stack := s.GKEAuth(rig.Stack{Tool: rig.Tofu, Token: rig.Expired})
//	s.Unwilt("fix").OK()
//	if got := stack.Cluster.WhoIs(t, stack.CurrentToken()); got != rig.DefaultSubject { ...
//
// A [Sandbox] and a [Client] belong to one test. The binary, the issuer and the [Cluster] are made on first
// use and shared, so tests may run in parallel. A helper that cannot do its job ends the test.
//
// UNWILT_TEST_RACE=1 builds the binary with the race detector. UNWILT_TEST_BINARY is the absolute path of
// one to use instead.
package rig

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is generous because it only decides how soon a failure shows.
const Patience = 90 * time.Second

// run is what all tests of this process share. Main sets it before the first test.
var run struct {
	dir   string
	group int
}

// Main runs the tests and exits, leaving no process or folder behind. The test binary also plays the
// stand-in programs, chosen by the name that it is called by.
func Main(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "garden":
		os.Exit(exitCode(playGarden()))
	case "mint":
		os.Exit(exitCode(playMint()))
	}
	stop, err := startRun()
	if err != nil {
		os.Exit(exitCode(fmt.Errorf("rig: %w", err)))
	}
	code := m.Run()
	stop()
	os.Exit(code)
}

func exitCode(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// startRun makes the shared folder and a janitor. Every child joins the janitor's process group, which the
// janitor kills when its stdin closes. That happens however the test binary ends.
func startRun() (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if run.dir, err = os.MkdirTemp("", "unwilt-rig-"); err != nil {
		return nil, err
	}
	for _, role := range []string{"garden", "mint"} {
		if err := os.Symlink(self, filepath.Join(run.dir, role)); err != nil {
			return nil, err
		}
	}
	janitor := exec.Command("/bin/sh", "-c", `trap '' HUP; read -r _; rm -rf "$0"; kill -s KILL 0`, run.dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	leash, err := janitor.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := janitor.Start(); err != nil {
		return nil, err
	}
	run.group = janitor.Process.Pid
	return func() {
		leash.Close()
		_ = janitor.Wait() // it ends by its own signal
		os.RemoveAll(run.dir)
	}, nil
}

// leashed makes cmd end with the test binary.
func leashed(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: run.group}
	return cmd
}

// Checkout returns the top folder of the source tree.
func Checkout() string { return checkout() }

var checkout = sync.OnceValue(func() string {
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) {
		return filepath.Join(file, "..", "..", "..")
	}
	// Under -trimpath only the working folder tells.
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) && !exists(filepath.Join(dir, "go.mod")) {
		dir = filepath.Dir(dir)
	}
	return dir
})

// Binary returns the path of unwilt, built from the checkout once per run.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildBinary()
	check(t, err)
	return path
}

func binaryPath() string {
	return cmp.Or(os.Getenv("UNWILT_TEST_BINARY"), filepath.Join(run.dir, "unwilt"))
}

var buildBinary = sync.OnceValues(func() (string, error) {
	path := binaryPath()
	if exists(path) {
		return path, nil
	}
	noteSources()
	flag, cgo := "-race=false", "CGO_ENABLED=0"
	if os.Getenv("UNWILT_TEST_RACE") != "" {
		flag, cgo = "-race", "CGO_ENABLED=1"
	}
	cmd := leashed(exec.Command("go", "build", "-trimpath", flag, "-o", path, "./cmd/unwilt"))
	cmd.Dir, cmd.Env = Checkout(), append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build unwilt: %w\n%s", err, out)
	}
	return path, nil
})

// noteSources lists the checkout's folders. The test cache sees only what the test process itself reads, and
// would otherwise repeat an old result after a change to the binary's code.
func noteSources() {
	_ = filepath.WalkDir(Checkout(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
}

// Eventually waits until done returns true, and ends the test if it does not within [Patience].
// What completes the sentence "gave up waiting for".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; !done(); pause = min(pause*3/2, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Long reports whether the runs that take minutes are wanted, as by `make test-long` and `make test-garden`.
func Long() bool { return os.Getenv("UNWILT_TEST_LONG") != "" }

// Rounds returns how often a test repeats its random work: few times, or many if the long tests are wanted.
func Rounds(few, many int) int {
	if Long() {
		return many
	}
	return few
}

// OnlyIfLong skips a test that takes minutes, unless those are wanted.
func OnlyIfLong(t testing.TB) {
	t.Helper()
	if !Long() {
		t.Skip("it takes minutes; `make test-long` runs it")
	}
}
