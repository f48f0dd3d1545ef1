package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

var hookShells = []string{"bash", "zsh", "fish"}

const shellPrompt = "READY>"

// hookedShell is a real interactive shell on a terminal of its own.
type hookedShell struct {
	t        testing.TB
	name     string
	pid      int
	terminal *os.File

	mu      sync.Mutex
	screen  strings.Builder
	printed chan struct{}
}

func openTerminal(t testing.TB) (master, slave *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	err = cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 2000}))
	if err == nil {
		slave, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return os.NewFile(uintptr(fd), "terminal"), slave
}

// startShell starts a shell that is strict and expands its prompt, and with hook gives it the manual's line.
func startShell(t testing.TB, s *rig.Sandbox, name string, hook bool) *hookedShell {
	t.Helper()
	rig.Binary(t)
	dir := t.TempDir()
	line := fmt.Sprintf(`eval "$(unwilt shell-init %s)"`, name)
	file, setup, args := filepath.Join(dir, ".zshrc"), "setopt prompt_subst no_unset no_prompt_sp\n", []string{"-d", "-i"}
	switch name {
	case "bash":
		setup, args = "set -u; shopt -s failglob; PROMPT_COMMAND='last=$?'\n", []string{"--rcfile", file, "-i"}
	case "fish":
		line, args = "unwilt shell-init fish | source", []string{"--no-config", "-i", "-C", "source " + file}
	}
	setup += "PS1='" + shellPrompt + "'\n"
	if name == "fish" {
		setup = "function fish_prompt; printf '" + shellPrompt + "'; end\n"
	}
	if hook {
		setup += line + "\n" + line + "\n" // people do source their file twice
	}
	s.Write(file, setup)

	master, slave := openTerminal(t)
	defer slave.Close()
	cmd := s.With("TERM=dumb", "LANG=C.UTF-8", "ZDOTDIR="+dir).Command(rig.Need(t, rig.Tool(name)), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), master.Close() })
	sh := &hookedShell{t: t, name: name, pid: cmd.Process.Pid, terminal: master, printed: make(chan struct{}, 1)}
	go sh.readScreen()
	sh.await(0, shellPrompt)
	return sh
}

func (sh *hookedShell) readScreen() {
	buffer := make([]byte, 1<<16)
	for {
		n, err := sh.terminal.Read(buffer)
		if err != nil {
			return
		}
		sh.mu.Lock()
		sh.screen.Write(buffer[:n])
		sh.mu.Unlock()
		select {
		case sh.printed <- struct{}{}:
		default:
		}
	}
}

func (sh *hookedShell) shown() string {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.screen.String()
}

// await returns what was shown from an offset on, once that has the text and then a prompt.
func (sh *hookedShell) await(from int, text string) string {
	sh.t.Helper()
	timeout := time.After(rig.Patience)
	for {
		shown := sh.shown()[from:]
		if i := strings.Index(shown, text); i >= 0 && strings.Contains(shown[i:], shellPrompt) {
			return shown
		}
		select {
		case <-sh.printed:
		case <-timeout:
			sh.t.Fatalf("%s shows no prompt after %q: %q", sh.name, text, shown)
		}
	}
}

// enter runs a line, and returns all that is shown up to the next prompt.
func (sh *hookedShell) enter(line string) string {
	sh.t.Helper()
	from := len(sh.shown())
	if _, err := sh.terminal.WriteString(line + "; echo RAN''IT\n"); err != nil {
		sh.t.Fatal(err)
	}
	return sh.await(from, "RANIT")
}

// childFaults grows with every process that the shell has started and waited for.
func (sh *hookedShell) childFaults() string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", sh.pid))
	if err != nil {
		sh.t.Fatal(err)
	}
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))[9]
}

func waitForNotice(t testing.TB, s *rig.Sandbox, text string) {
	t.Helper()
	rig.Eventually(t, "the notice "+text, func() bool {
		paths, _ := filepath.Glob(filepath.Join(s.StateHome, "unwilt", "notices", "[^.]*"))
		var notice []byte
		for _, path := range paths {
			notice, _ = os.ReadFile(path)
		}
		return strings.Contains(string(notice), text) && (text != "" || len(paths) == 0)
	})
}

func TestShellsShowAnEndedAWSSessionOnce(t *testing.T) {
	t.Parallel()
	p := newSSOProject(t)
	p.session(8 * time.Hour)
	service := p.Watch()
	waitForVerdict(t, service, report.VerdictOK)
	var shells []*hookedShell
	for _, name := range hookShells {
		shells = append(shells, startShell(t, p.Sandbox, name, true))
	}
	wantShown := func(times int) {
		t.Helper()
		for _, sh := range shells {
			sh.enter("true")
			sh.enter("true")
			const line = "unwilt: A login is needed for dev. Run: aws sso login --profile dev"
			if shown := sh.shown(); strings.Count(shown, line) != times || strings.Count(shown, "unwilt") != times {
				t.Errorf("%s should have shown it %d times: %q", sh.name, times, shown)
			}
		}
	}
	wantShown(0)

	p.session(-time.Hour)
	if f := service.WaitForFinding(report.CredentialLoginNeeded); f.Command() != "aws sso login --profile dev" {
		t.Errorf("got %+v", f)
	}
	waitForNotice(t, p.Sandbox, "A login is needed")
	wantShown(1)
	p.Unwilt("status", "--short").Exits(1).Says("A login is needed for dev. Run: aws sso login --profile dev\n")

	// Left to the clock, the next run would be five minutes away, which is longer than this waits.
	mended := time.Now()
	p.session(8 * time.Hour)
	waitForVerdict(t, service, report.VerdictOK)
	t.Logf("it cleared %v after the session's file was mended", time.Since(mended))
	waitForNotice(t, p.Sandbox, "")
	wantShown(1)
}

const hostileText = "$(touch pwned) `touch pwned` (touch pwned) %F{red} %s \\w * !! $HOME"

// newNeedyProject has a service with news, in which the project's own text would run if it were not kept as text.
func newNeedyProject(t testing.TB) *rig.Sandbox {
	s := rig.New(t)
	s.Write("sub dir/README", "")
	s.Write(homeKubeconfig, loginCluster(t).Kubeconfig(`token: ""`))
	s.Write("unwilt.yaml", fmt.Sprintf("renew: [{user: dev, command: [%s], login: %s}]\n",
		s.Script("~/mint", "echo 'Please log in' >&2; exit 1"), rig.JSON(hostileText+"\x1b[2J")))
	s.Unwilt("kubeconfig")
	s.Watch()
	waitForNotice(t, s, "A login is needed")
	return s
}

func TestShellHooksKeepToTheProjectAndRunNothing(t *testing.T) {
	t.Parallel()
	s := newNeedyProject(t)
	live := "<" + s.Path(".unwilt/kubeconfig") + ">"
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(s.Project, link); err != nil {
		t.Fatal(err)
	}
	const show = `printf '<%s>' (set -q UNWILT_KUBECONFIG; and echo $UNWILT_KUBECONFIG; or echo)`
	for _, name := range hookShells {
		sh, variable, own := startShell(t, s.In("~"), name, true), show, "set -gx UNWILT_KUBECONFIG mine"
		if name != "fish" {
			variable, own = `printf '<%s>' "${UNWILT_KUBECONFIG-}"`, "export UNWILT_KUBECONFIG=mine"
		}
		want := func(line, text string) {
			t.Helper()
			if shown := sh.enter(line); !strings.Contains(shown, text) {
				t.Errorf("%s: after %s, want %q in %q", name, line, text, shown)
			}
		}
		faults := sh.childFaults()
		want(variable, "<>")
		if strings.Contains(sh.shown(), "unwilt:") {
			t.Errorf("%s shows news outside the project: %q", name, sh.shown())
		}
		want("cd "+report.ShellWord(s.Path("sub dir")), "Run: "+hostileText+`\x1b[2J`)
		want(variable, live)
		sh.enter("cd /")
		sh.enter("cd " + report.ShellWord(link))
		want(variable, live)
		want(`printf '<%s>' "$PWD"`, "<"+link+">")
		if name != "fish" {
			want(`printf '<%s>' "$OLDPWD"`, "</>")
		}
		sh.enter("cd /")
		want(variable, "<>")
		sh.enter(own + "; cd " + report.ShellWord(s.Project))
		want(variable, "<mine>")
		if sh.childFaults() != faults || s.Exists("sub dir/pwned") || strings.Count(sh.shown(), "unwilt:") != 1 {
			t.Errorf("%s started a process, or repeated itself: %q", name, sh.shown())
		}
		if sh.enter("/bin/true"); sh.childFaults() == faults {
			t.Errorf("a process that %s starts would not be noticed", name)
		}
	}
}

func TestShellHooksIgnoreWhatAKilledServiceLeft(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	past := time.Now().Add(-time.Hour)
	notice := s.Write(filepath.Join(s.StateHome, "unwilt/notices/1"),
		fmt.Sprintf("%s\n%d\nID unwilt: old news\n", s.Project, past.Unix()))
	if err := os.Chtimes(notice, past, past); err != nil {
		t.Fatal(err)
	}
	for _, name := range hookShells {
		if shown := startShell(t, s, name, true).shown(); strings.Contains(shown, "unwilt") {
			t.Errorf("%s shows %q", name, shown)
		}
	}
	s.Unwilt("shell-init", "csh").Exits(2).Says("bash, zsh or fish")
}

// The peer is the same shell with no hook. In the project there is news, which is the most work for the hook.
func BenchmarkPromptHook(b *testing.B) {
	s := newNeedyProject(b)
	for _, name := range hookShells {
		for _, dir := range []string{"sub dir", "~"} {
			b.Run(name+"/"+map[string]string{"sub dir": "inside", "~": "outside"}[dir], func(b *testing.B) {
				hooked, plain := startShell(b, s.In(dir), name, true), startShell(b, s.In(dir), name, false)
				faults := hooked.childFaults()
				var own, peer samples
				for b.Loop() {
					for sh, times := range map[*hookedShell]*samples{hooked: &own, plain: &peer} {
						start := time.Now()
						sh.enter("true")
						times.seconds = append(times.seconds, time.Since(start).Seconds())
					}
				}
				compareTimes(b, own, peer)
				b.ReportMetric((own.time()-peer.time())*1000, "added-ms")
				if hooked.childFaults() != faults {
					b.Error("the hook started a process")
				}
			})
		}
	}
}
