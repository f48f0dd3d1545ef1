package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/seed"
)

// stepFix runs `unwilt fix` under ptrace, and asks kill on the way into and out of each system call. A kill
// by the clock would almost never land in the moments that matter, which last for microseconds. It reports
// whether the kill came before the end.
func stepFix(t *testing.T, s *rig.Sandbox, kill func() bool) (killed bool) {
	t.Helper()
	cmd := s.Command("unwilt", "fix")
	// In a group of its own, so that the wait takes its threads and no other test's child.
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); errors.Is(err, syscall.EPERM) {
		t.Skipf("this machine lets the test trace no child: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	pid := cmd.Process.Pid
	watchdog := time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() })
	defer func() {
		watchdog.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Process.Release()
	}()
	for first := true; ; first = false {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if err == nil && first {
			err = unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL)
		}
		var signal syscall.Signal
		switch stop := status.StopSignal(); {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			t.Fatal(err)
		case !status.Stopped() && thread == pid:
			if !killed && status.ExitStatus() != 0 {
				t.Fatalf("fix hung or failed: wait status %#x", status)
			}
			return status.Signaled()
		case !status.Stopped() || killed:
			continue
		case stop == syscall.SIGTRAP|0x80:
			if killed = kill(); killed {
				_ = cmd.Process.Kill()
				continue
			}
		case stop != syscall.SIGTRAP && stop != syscall.SIGSTOP:
			signal = stop
		}
		_ = unix.PtraceSyscall(thread, int(signal)) // it fails for a thread that is ending
	}
}

// A renewalStage lasts from when its sign shows until the next one's does.
type renewalStage struct {
	name  string
	begun func() bool
}

// writeStages are those of a renewal from the moment that it has the new token.
func writeStages(s *rig.Sandbox, kubeconfig string) []renewalStage {
	lock, temp := kubeconfig+".lock", besideKubeconfig(kubeconfig)
	return []renewalStage{
		{"lock taken", func() bool { return s.Exists(lock) }},
		{"new file being written", func() bool { return s.Exists(temp) }},
		{"new file in place", func() bool { return !s.Exists(temp) }},
		{"lock freed, recording", func() bool { return !s.Exists(lock) }},
	}
}

func besideKubeconfig(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".unwilt-tmp")
}

// killRenewals kills the given number of renewals, each in a stage that is taken in turn and at a seeded random
// system call of it. prepare makes a renewal due, and returns its stages after the first; check gets the names
// of those that had begun.
func killRenewals(t *testing.T, s *rig.Sandbox, series uint64, kills int, prepare func() []renewalStage, check func(begun []string)) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed.Value(t), series))
	renew := func(kill func(stage, step int) bool) (begun []string, steps []int, killed bool) {
		stages := prepare()
		begun, steps = []string{"starting"}, []int{0}
		killed = stepFix(t, s, func() bool {
			if at := len(begun) - 1; at < len(stages) && stages[at].begun() {
				begun, steps = append(begun, stages[at].name), append(steps, 0)
			}
			steps[len(steps)-1]++
			return kill(len(steps)-1, steps[len(steps)-1])
		})
		if !killed && len(begun) <= len(stages) {
			t.Fatalf("a whole renewal showed only the stages %q", begun)
		}
		if check(begun); t.Failed() {
			t.Fatalf("series %d, after the stages %q with %v steps (killed: %t)", series, begun, steps, killed)
		}
		return begun, steps, killed
	}
	names, lengths, _ := renew(func(int, int) bool { return false })
	landed := make([][]int, len(names))
	for round, done := 0, 0; done < kills; round++ {
		stage, step := round%len(names), 1
		if round >= len(names) { // the first turn takes each stage's first step, which cannot be missed
			step += random.IntN(lengths[stage])
		}
		if _, steps, killed := renew(func(at, now int) bool { return at > stage || at == stage && now >= step }); killed {
			at := len(steps) - 1
			landed[at] = append(landed[at], steps[at])
			done++
		}
	}
	for i, name := range names {
		slices.Sort(landed[i])
		t.Logf("%-26s %4d steps, %2d kills, at %v", name, lengths[i], len(landed[i]), landed[i])
		if len(landed[i]) == 0 {
			t.Errorf("no kill landed in the stage %q", name)
		}
	}
}

// wantRecovery runs the next fix, and wants all to be as if nothing had happened.
func wantRecovery(t *testing.T, s *rig.Sandbox, kubeconfig string) {
	t.Helper()
	result := s.Unwilt("fix", "--json")
	if got := result.Report(); len(got.Findings) > 0 {
		t.Errorf("the next fix has findings:\n%s", result)
	}
	if user := rig.SharedCluster(t).WhoIs(t, s.TokenIn(kubeconfig, "dev")); user != rig.DefaultSubject {
		t.Errorf("the cluster takes the token for %q", user)
	}
	if s.Exists(kubeconfig+".lock") || s.Exists(besideKubeconfig(kubeconfig)) || len(planFolders(s)) > 0 {
		t.Error("a lock, a temporary file or a plan is left")
	}
}

func TestCrashAtAnyPointOfAnOIDCRenewalLosesNothingThatWasSaved(t *testing.T) {
	t.Parallel()
	for series := range uint64(2) {
		t.Run(fmt.Sprint("series ", series), func(t *testing.T) {
			t.Parallel()
			const kubeconfig, saved = "~/.kube/config", "refresh token saved"
			s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
			text := func(token, refresh string) string {
				return "# written by hand\n" + cluster.Kubeconfig("dev", client.OIDCUser(token, refresh))
			}
			refresh := client.RefreshToken()
			var before string
			var counts rig.Counts
			var lost int

			prepare := func() []renewalStage {
				before, counts = text(client.Mint(rig.Expired), refresh), client.Counts()
				s.Write(kubeconfig, before)
				return append([]renewalStage{
					{"refresh token spent", func() bool { return !client.Unspent(refresh) }},
					{saved, func() bool {
						vaults, _ := filepath.Glob(filepath.Join(s.StateHome, "unwilt", "secrets", "*.json"))
						return slices.ContainsFunc(vaults, func(path string) bool { return unspentIn(client, s.Read(path)) != "" })
					}},
				}, writeStages(s, kubeconfig)...)
			}
			killRenewals(t, s, series, rig.Rounds(18, 91), prepare, func(begun []string) {
				if now := s.Read(kubeconfig); now != before && now != text(s.TokenIn(kubeconfig, "dev"), unspentIn(client, now)) {
					t.Errorf("the kubeconfig is neither the old one nor the renewed one:\n%s", now)
				}
				// Between the issuer's answer and its saving, no program could keep the login.
				if !slices.Contains(begun, saved) && len(rig.Findings(s.Report("fix"), report.CredentialLoginNeeded)) > 0 {
					lost++
					s.Write(kubeconfig, text(client.Mint(rig.Expired), client.RefreshToken()))
				}
				wantRecovery(t, s, kubeconfig)
				if slices.Contains(begun, saved) && client.Counts().Reuses != counts.Reuses {
					t.Error("a spent refresh token was sent again")
				}
				if refresh = unspentIn(client, s.Read(kubeconfig)); refresh == "" {
					t.Error("the kubeconfig's refresh token is a spent one")
				}
			})
			t.Logf("%d kills fell between the issuer's answer and its saving, and were reported as credential.login-needed", lost)
			wantStoreKept(t, s)
		})
	}
}

// wantNoOrphan waits for the end of what a killed unwilt had started. If that never comes, it names and ends them.
func wantNoOrphan(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	defer func() {
		for pid, line := range s.Processes() {
			t.Errorf("left running: %s", line)
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}()
	rig.Eventually(t, "Terraform and its providers to end", func() bool { return len(s.Processes()) == 0 })
}

func wantStoreKept(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	aside, _ := filepath.Glob(filepath.Join(s.StateHome, "unwilt", "*", "*.corrupt-*"))
	if renewals := s.Timeline(report.CredentialRenewed); len(aside) > 0 || len(renewals) == 0 {
		t.Errorf("the store has %d renewals, and %v was set aside", len(renewals), aside)
	}
}

func TestCrashAtAnyPointOfATerraformRenewalLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Expired})
	state, before, expired := stack.State(), s.Read(stack.Kubeconfig), stack.CurrentToken()
	prepare := func() []renewalStage {
		s.Write(stack.Kubeconfig, before)
		return append([]renewalStage{
			{"planning", func() bool { return len(planFolders(s)) > 0 }},
			{"plan file being read", func() bool {
				return slices.ContainsFunc(planFolders(s), func(dir string) bool { return s.Exists(filepath.Join(dir, "plan")) })
			}},
			{"plan file removed", func() bool { return len(planFolders(s)) == 0 }},
		}, writeStages(s, stack.Kubeconfig)...)
	}
	killRenewals(t, s, 2, rig.Rounds(9, 18), prepare, func([]string) {
		if now := s.Read(stack.Kubeconfig); strings.Replace(now, stack.CurrentToken(), expired, 1) != before {
			t.Errorf("more than the token changed:\n%s", now)
		}
		wantRecovery(t, s, stack.Kubeconfig)
		wantNoOrphan(t, s)
		if stack.State() != state {
			t.Error("the state changed")
		}
	})
	wantStoreKept(t, s)
}

func TestCrashDuringTheVeryFirstStartLeavesAStoreThatOpens(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	inState := func(pattern string) func() bool {
		return func() bool {
			found, _ := filepath.Glob(filepath.Join(p.StateHome, "unwilt", pattern))
			return len(found) > 0
		}
	}
	killRenewals(t, p.Sandbox, 3, 20, func() []renewalStage {
		if err := os.RemoveAll(filepath.Join(p.StateHome, "unwilt")); err != nil {
			t.Fatal(err)
		}
		p.setToken(rig.Expired)
		return []renewalStage{{"making the key", inState("*")}, {"key made", inState("*.key")}, {"making the store", inState("*/timeline.db")}}
	}, func([]string) {
		p.setToken(rig.Expired)
		wantRecovery(t, p.Sandbox, "~/.kube/config")
		wantStoreKept(t, p.Sandbox)
	})
}

func TestCrashLeftoversAreRemovedOnlyWhenTheyAreOursAndDead(t *testing.T) {
	t.Parallel()
	t.Run("locks", func(t *testing.T) {
		t.Parallel()
		const lock = "~/.kube/config.lock"
		p := newCommandProject(t, rig.Expired)
		temp := besideKubeconfig("~/.kube/config")
		killed := stepFix(t, p.Sandbox, func() bool {
			if !p.Exists(temp) {
				return false
			}
			// Another project, so that it waits for none of the stopped process's own files.
			p.In(p.Home).Report("doctor")
			if !p.Exists(lock) || !p.Exists(temp) {
				t.Error("the files of a live unwilt were removed")
			}
			return true
		})
		if !killed || !p.Exists(lock) {
			t.Fatal("no dead lock was left")
		}
		p.setToken(rig.Token{}) // with nothing to write, only the sweep can remove them
		if p.Watch().Stop().OK(); p.Exists(lock) || p.Exists(temp) {
			t.Error("the files of a dead unwilt were not removed")
		}

		hourAgo := time.Now().Add(-time.Hour)
		if err := os.Chtimes(p.Write(lock, ""), hourAgo, hourAgo); err != nil {
			t.Fatal(err)
		}
		expired := p.setToken(rig.Expired)
		findingThatSays(t, p.Report("fix"), report.KubeconfigLocked, "config.lock")
		if !p.Exists(lock) || p.TokenIn("~/.kube/config", "dev") != expired {
			t.Error("kubectl's lock was removed or passed over")
		}
	})
	t.Run("plans", func(t *testing.T) {
		t.Parallel()
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Expired})
		stack.Run("plan", "-out=tfplan").OK()
		mints, release := stack.Client.Counts().Mints, stack.Client.Hold()
		fix := s.Start("unwilt", "fix")
		rig.Eventually(t, "the plan to ask for a token", func() bool { return stack.Client.Counts().Mints > mints })
		if s.Report("doctor"); len(planFolders(s)) != 1 {
			t.Fatal("the plan folder of a live unwilt was removed")
		}
		if info, err := os.Stat(planFolders(s)[0]); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("the plan's folder is not private: %v %v", info, err)
		}
		fix.Signal(syscall.SIGKILL)
		fix.Wait()
		release()
		if s.Report("doctor"); len(planFolders(s)) > 0 || !s.Exists("tfplan") {
			t.Errorf("want only the user's own plan left, got %v", planFolders(s))
		}
		wantNoOrphan(t, s)
	})
}
