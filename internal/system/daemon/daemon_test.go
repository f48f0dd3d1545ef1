package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/unwilt/unwilt/internal/rig"
)

// The test binary stands in for unwilt: `COMMAND STATE_DIR MODE`.
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || strings.HasPrefix(os.Args[1], "-") {
		os.Exit(m.Run())
	}
	ctx, stateDir, mode := context.Background(), os.Args[2], os.Args[3]
	var err error
	switch os.Args[1] {
	case "supervise":
		err = Supervise(ctx, place(stateDir), argv("watch", stateDir, mode))
	case "watch":
		err = playService(stateDir, mode)
	case "older":
		err = playOlderService(stateDir)
	case "down":
		_, err = Down(ctx, place(stateDir))
	default:
		err = errors.New("unknown command")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "unwilt:", err)
		os.Exit(2)
	}
}

func playService(stateDir, mode string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	claimed, err := Claim(ctx, place(stateDir))
	if err != nil {
		return err
	}
	defer claimed.Release()
	switch mode {
	case "broken":
		return errors.New("the address is taken")
	case "slow":
		<-ctx.Done()
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go http.Serve(listener, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the process
		fmt.Printf("{\"msg\":\"served\",\"format\":%q}\n", os.Getenv("UNWILT_LOG_FORMAT"))
		if r.URL.Path == "/panic" {
			go panic("on request")
		}
	}))
	info := Info{PID: os.Getpid(), URL: "http://" + listener.Addr().String()}
	go claimed.Serve(ctx, Greeting{Service: &info}, func(*Conn) {})
	if err := claimed.Keep(ctx); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(stateDir, "finished"), nil, 0o600)
}

// place puts the project beside the state folder.
func place(stateDir string) Place {
	return Place{Project: filepath.Join(filepath.Dir(stateDir), "project"), StateDir: stateDir}
}

func argv(command, stateDir, mode string) []string {
	self, _ := os.Executable()
	return []string{self, command, stateDir, mode}
}

func newStateDir(t *testing.T) string {
	t.Helper()
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	if err := os.Mkdir(place(dir).Project, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := Down(context.WithoutCancel(t.Context()), place(dir)); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func up(t *testing.T, dir string, wantStarted bool) Info {
	t.Helper()
	info, started, err := Up(t.Context(), place(dir), argv("supervise", dir, "good"))
	if err != nil || started != wantStarted {
		t.Fatalf("Up: started = %v, err = %v", started, err)
	}
	return info
}

func down(t *testing.T, dir string, wantStopped bool, pids ...int) {
	t.Helper()
	if stopped, err := Down(t.Context(), place(dir)); err != nil || stopped != wantStopped {
		t.Fatalf("Down: stopped = %v, err = %v", stopped, err)
	}
	for _, pid := range pids {
		if isAlive(pid) {
			t.Errorf("process %d is left", pid)
		}
	}
	if pidOf(t, service, dir) != 0 || pidOf(t, supervisor, dir) != 0 {
		t.Error("a lock is still held")
	}
}

func isAlive(pid int) bool {
	p, _ := os.FindProcess(pid)
	return alive(p)
}

func pidOf(t *testing.T, r role, dir string) int {
	t.Helper()
	h, err := r.player(dir)
	if err != nil {
		t.Fatal(err)
	}
	return h.pid
}

func kill(t *testing.T, r role, dir string) {
	t.Helper()
	pid := pidOf(t, r, dir)
	if pid <= 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Fatalf("cannot kill %d", pid)
	}
	rig.Eventually(t, "the end of a process", func() bool { return !isAlive(pid) && pidOf(t, r, dir) != pid })
}

func get(url string) bool {
	response, err := http.Get(url)
	if err == nil {
		response.Body.Close()
	}
	return err == nil
}

func spawn(t *testing.T, args ...string) *rig.Process {
	t.Helper()
	return rig.Launch(t, exec.Command(args[0], args[1:]...))
}

// serve has an owner greet, and hang up, until release is called.
func serve(t *testing.T, owner *Owner, info *Info) (release func()) {
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { owner.Serve(ctx, Greeting{Service: info}, func(*Conn) {}) })
	return func() {
		stop()
		serving.Wait()
		owner.Release()
	}
}

func TestClaimIsNotDisturbedByReaders(t *testing.T) {
	dir := newStateDir(t)
	var readers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer readers.Wait()
	defer stop()
	readers.Go(func() {
		for ctx.Err() == nil {
			_, _ = Running(ctx, dir)
		}
	})
	for pid := 1; pid <= 200; pid++ {
		claimed, err := Claim(t.Context(), place(dir))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Claim(t.Context(), place(dir)); !errors.Is(err, ErrRunning) {
			t.Fatalf("a second claim: %v", err)
		}
		release := serve(t, claimed, &Info{PID: pid})
		if info, err := Running(t.Context(), dir); err != nil || info.PID != pid {
			t.Fatalf("Running = %+v, %v", info, err)
		}
		release()
	}
}

func TestACommandIsTheOwnerButNoServiceAndAServiceWaitsForIt(t *testing.T) {
	dir := filepath.Join(newStateDir(t), strings.Repeat("too long for a socket ", 10))
	owner, err := Borrow(dir)
	if err != nil {
		t.Fatal(err)
	}
	release := serve(t, owner, nil)
	if _, err := Borrow(dir); !errors.Is(err, ErrRunning) {
		t.Errorf("a second command got %v", err)
	}
	if info, err := os.Stat(standIn.socket(dir)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v (%v)", info, err)
	}
	conn, err := DialOwner(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if greeting, err := conn.Greeted(t.Context()); err != nil || greeting.Service != nil || conn.PID != os.Getpid() {
		t.Errorf("process %d said %+v (%v)", conn.PID, greeting, err)
	}
	at := Place{Project: t.TempDir(), StateDir: dir}
	if stopped, err := Down(t.Context(), at); stopped || err != nil {
		t.Errorf("Down took it for a service: %t, %v", stopped, err)
	}
	claims := make(chan error)
	go func() {
		claimed, err := Claim(t.Context(), at)
		claimed.Release()
		claims <- err
	}()
	release()
	if err := <-claims; err != nil {
		t.Errorf("the service got %v", err)
	}
}

func TestASuspendedOwnerIsNamed(t *testing.T) {
	dir := newStateDir(t)
	info := up(t, dir, true)
	if err := syscall.Kill(info.PID, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the stop", func() bool { return hasStatus(info.PID, process.Stop) })
	if _, err := Running(t.Context(), dir); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("(pid %d) holds its lock and is suspended", info.PID)) {
		t.Errorf("got %v", err)
	}
	down(t, dir, true, info.PID)
}

// The test binary stands in for a service of release 24158bd, by taking the locks that it took.
func TestAServiceOfAnOlderReleaseIsNamedAndCanBeStopped(t *testing.T) {
	dir := newStateDir(t)
	older := spawn(t, argv("older", dir, "")...)
	older.WaitFor("locked")
	if _, _, err := Up(t.Context(), place(dir), argv("supervise", dir, "good")); !errors.Is(err, ErrOlder) {
		t.Errorf("Up got %v", err)
	}
	if _, err := Borrow(dir); !errors.Is(err, ErrRunning) {
		t.Errorf("a command got %v", err)
	}
	down(t, dir, true, older.PID)
	up(t, dir, true)
}

func playOlderService(stateDir string) error {
	held, err := service.take(stateDir)
	if err != nil {
		return err
	}
	defer held.release()
	holder, err := openLock(stateDir, "service.holder")
	if err != nil {
		return err
	}
	defer holder.Close()
	if err := syscall.FcntlFlock(holder.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	fmt.Println("locked")
	<-ctx.Done()
	return nil
}

func TestRacingUpsStartOneService(t *testing.T) {
	dir := newStateDir(t)
	var starts atomic.Int32
	var group sync.WaitGroup
	infos := make([]Info, 6)
	for i := range infos {
		group.Go(func() {
			info, started, err := Up(t.Context(), place(dir), argv("supervise", dir, "good"))
			if infos[i] = info; err != nil {
				t.Error(err)
			} else if started {
				starts.Add(1)
			}
		})
	}
	group.Wait()
	for _, info := range infos {
		if info != infos[0] || starts.Load() != 1 {
			t.Fatalf("%d starts gave %+v", starts.Load(), infos)
		}
	}
	down(t, dir, true, infos[0].PID, pidOf(t, supervisor, dir))
	if _, err := os.Stat(filepath.Join(dir, "finished")); err != nil {
		t.Error("the service did not get to finish:", err)
	}
	down(t, dir, false)
}

func TestCrashIsLoggedAndTheServiceRestarted(t *testing.T) {
	dir := newStateDir(t)
	first := up(t, dir, true)
	get(first.URL + "/panic")
	rig.Eventually(t, "a restart", func() bool {
		info, err := Running(t.Context(), dir)
		return err == nil && info.PID != first.PID
	})
	log := strings.Join(logLines(t, dir, -1), "")
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	for _, want := range []string{`{"msg":"served","format":"json"}`, `"msg":"panic: on request"`, "will be restarted"} {
		if !strings.Contains(log, want) {
			t.Errorf("no %s in:\n%s", want, log)
		}
	}
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	dir := newStateDir(t)
	for want, command := range map[string][]string{
		"the service did not start: the address is taken": argv("supervise", dir, "broken"),
		"the service did not start: unknown command":      argv("typo", dir, "good"),
	} {
		if _, _, err := Up(t.Context(), place(dir), command); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
		down(t, dir, false)
	}
}

func TestCancelledUpLeavesNothing(t *testing.T) {
	dir := newStateDir(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, _, err := Up(ctx, place(dir), argv("supervise", dir, "slow"))
		result <- err
	}()
	rig.Eventually(t, "the claim", func() bool { return pidOf(t, service, dir) != 0 })
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	down(t, dir, false)
}

func TestServiceOutlivesItsSupervisor(t *testing.T) {
	dir := newStateDir(t)
	first := up(t, dir, true)
	kill(t, supervisor, dir)
	if !get(first.URL) {
		t.Fatal("writing to its log ended the service")
	}
	second := up(t, dir, true)
	if isAlive(first.PID) || pidOf(t, supervisor, dir) == 0 {
		t.Fatal("Up did not replace the unsupervised service")
	}
	kill(t, supervisor, dir)
	down(t, dir, true, second.PID)
}

func TestForegroundServiceIsFoundAndStopped(t *testing.T) {
	dir := newStateDir(t)
	watch := spawn(t, argv("watch", dir, "good")...)
	rig.Eventually(t, "the claim", func() bool { return pidOf(t, service, dir) != 0 })
	if info := up(t, dir, false); info.PID != watch.PID {
		t.Errorf("Up found %+v", info)
	}
	down(t, dir, true, watch.PID)
	watch.Wait().OK()
}

func TestASupervisorBetweenTwoLaunchesKeepsItsPlace(t *testing.T) {
	dir := newStateDir(t)
	up(t, dir, true)
	boss := pidOf(t, supervisor, dir)
	if err := syscall.Kill(boss, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	kill(t, service, dir)
	claimed, err := Claim(t.Context(), place(dir))
	if err == nil {
		claimed.Release()
	}
	if !errors.Is(err, ErrRunning) {
		t.Errorf("a service in the foreground got %v", err)
	}
}

func TestALostStateFolderLeavesOneService(t *testing.T) {
	for name, lose := range map[string]func(dir string) error{
		"it is deleted": os.RemoveAll,
		"it is moved":   func(dir string) error { return os.Rename(dir, dir+".old") },
		"only the sockets are deleted": func(dir string) error {
			return errors.Join(os.Remove(service.socket(dir)), os.Remove(supervisor.socket(dir)))
		},
	} {
		lost := func(t *testing.T) (dir string, old Info, boss int) {
			dir = newStateDir(t)
			old, boss = up(t, dir, true), pidOf(t, supervisor, dir)
			if err := lose(dir); err != nil {
				t.Fatal(err)
			}
			return dir, old, boss
		}
		t.Run(name+", and the service is restarted", func(t *testing.T) {
			dir, old, boss := lost(t)
			rig.Eventually(t, "a restart", func() bool {
				info, err := Running(t.Context(), dir)
				return err == nil && info.PID != old.PID
			})
			if isAlive(old.PID) || pidOf(t, supervisor, dir) != boss {
				t.Error("want a new service under the same supervisor")
			}
		})
		t.Run(name+", and down follows at once", func(t *testing.T) {
			dir, old, boss := lost(t)
			down(t, dir, true, old.PID, boss)
		})
		t.Run(name+", and up follows at once", func(t *testing.T) {
			dir, old, boss := lost(t)
			info, _, err := Up(t.Context(), place(dir), argv("supervise", dir, "good"))
			if err != nil || isAlive(old.PID) {
				t.Errorf("Up gave %v, or left the old service", err)
			}
			down(t, dir, true, info.PID, boss)
		})
	}
}

func TestAMovedProjectEndsTheServiceAndItsSupervisor(t *testing.T) {
	dir := newStateDir(t)
	info, boss, project := up(t, dir, true), pidOf(t, supervisor, dir), place(dir).Project
	if err := errors.Join(os.Rename(project, project+".new"), os.Mkdir(project, 0o700)); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the end of both", func() bool { return !isAlive(info.PID) && !isAlive(boss) })
	if log := strings.Join(logLines(t, dir, -1), ""); !strings.Contains(log, ErrProjectMoved.Error()) {
		t.Errorf("the log does not say why:\n%s", log)
	}
}

func TestAServiceWithAnotherStateFolderIsLeftAlone(t *testing.T) {
	dir := newStateDir(t)
	info := up(t, dir, true)
	down(t, dir+".other", false)
	if !get(info.URL) {
		t.Error("the service was stopped")
	}
}

func TestReusedPIDIsLeftAlone(t *testing.T) {
	dir := newStateDir(t)
	info := up(t, dir, true)
	kill(t, supervisor, dir)
	kill(t, service, dir)
	// A killed process lets go of its files one by one, and while it has its anchor, Down rightly finds a service.
	rig.Eventually(t, "the anchors to go", func() bool { return !anchored(place(dir).Project) })
	bystander := spawn(t, "sleep", "600")
	stale := fmt.Sprintf(`{"pid":%d,"url":%q}`, bystander.PID, info.URL)
	if err := os.WriteFile(filepath.Join(dir, "service.json"), []byte(stale), 0o600); err != nil {
		t.Fatal(err)
	}
	down(t, dir, false)
	up(t, dir, true)
	down(t, dir, true)
	if bystander.Ended() {
		t.Error("another process was signalled")
	}
}

func TestDownRefusesAServiceInAnotherPIDNamespace(t *testing.T) {
	dir := newStateDir(t)
	unshare := []string{"unshare", "--pid", "--fork"}
	if out, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot make a pid namespace here: %v %s", err, out)
	}
	info := up(t, dir, true)
	spawn(t, append(unshare, argv("down", dir, "")...)...).Wait().Exits(2).Says("another container")
	if !get(info.URL) {
		t.Error("the service was stopped")
	}
}

// writes records each Write on its own.
type writes struct {
	mu    sync.Mutex
	lines []string
}

func (w *writes) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, string(data))
	return len(data), nil
}

func (w *writes) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.lines, "|")
}

func logLines(t *testing.T, dir string, count int) []string {
	t.Helper()
	var got writes
	if err := CopyLog(t.Context(), &got, dir, count, false); err != nil {
		t.Fatal(err)
	}
	return got.lines
}

func TestCopyLogCrossesRotations(t *testing.T) {
	dir := newStateDir(t)
	if got := logLines(t, dir, 10); got != nil {
		t.Errorf("an absent log gave %q", got)
	}
	log := openLog(dir)
	defer log.close()
	stream := log.stream(slog.LevelInfo)
	fmt.Fprint(stream, "{\"n\":1}\n{\"n\"")
	fmt.Fprint(stream, ":2}\n")

	var followed writes
	var follower sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer follower.Wait()
	defer stop()
	follower.Go(func() {
		if err := CopyLog(ctx, &followed, dir, 1, true); err != nil {
			t.Error(err)
		}
	})
	rig.Eventually(t, "the tail", func() bool { return followed.String() == "{\"n\":2}\n" })
	fmt.Fprint(stream, "{\"n\":3}\n")
	if err := log.file.Rotate(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(log.file, "{\"n\":4}\n{\"n\":")
	want := "{\"n\":2}\n|{\"n\":3}\n|{\"n\":4}\n"
	rig.Eventually(t, "the lines around the rotation", func() bool { return followed.String() == want })
	if got := strings.Join(logLines(t, dir, 3), "|"); got != want {
		t.Errorf("the last three lines are %q", got)
	}
	fmt.Fprint(log.file, "5}\n")
	rig.Eventually(t, "the finished line", func() bool { return followed.String() == want+"|{\"n\":5}\n" })
}
