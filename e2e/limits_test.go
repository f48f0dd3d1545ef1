package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// refusalMiB is the most memory that unwilt may hold while it refuses a file.
const refusalMiB = 200

const peakVariable = "UNWILT_TEST_PEAK_FILE"

// A child's peak memory counts that of the process which started it. So a fresh copy of the test binary,
// which is still small, starts the program and writes the figure down.
func init() {
	file := os.Getenv(peakVariable)
	if file == "" {
		return
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		panic(err)
	}
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
	if runtime.GOOS == "darwin" { // bytes there, KiB on Linux
		peak >>= 10
	}
	if err := os.WriteFile(file, fmt.Append(nil, peak), 0o600); err != nil {
		panic(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

// runAndPeak runs a program, and also returns its peak memory in MiB.
func runAndPeak(t testing.TB, s *rig.Sandbox, args ...string) (rig.Result, int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(s.Root, "peak")
	got := s.With(peakVariable+"="+file).Run(self, args...)
	peak, err := strconv.Atoi(s.Read(file))
	if err != nil || peak == 0 {
		t.Fatalf("%s held %d MiB (%v)", args, peak, err)
	}
	return got, peak
}

func reportAndPeak(t testing.TB, s *rig.Sandbox, command string) (report.Report, int) {
	t.Helper()
	got, peak := runAndPeak(t, s, rig.Binary(t), command, "--json")
	return got.Report(), peak
}

// reportWithinCap runs an unwilt command, and fails the test if its peak memory passes refusalMiB.
func reportWithinCap(t *testing.T, s *rig.Sandbox, command string) report.Report {
	t.Helper()
	got, peak := reportAndPeak(t, s, command)
	t.Logf("%s held %d MiB", command, peak)
	// The race detector's own memory is several times the program's.
	if peak > refusalMiB && os.Getenv("UNWILT_TEST_RACE") == "" {
		t.Errorf("%s held %d MiB, and the cap is %d", command, peak, refusalMiB)
	}
	return got
}

// A hazard takes a file's place. cause is what the refusal must say.
type hazard struct {
	name, cause string
	place       func(path string) error
}

func hazardText(name, cause string, text func() string) hazard {
	return hazard{name, cause, func(path string) error { return os.WriteFile(path, []byte(text()), 0o600) }}
}

func nestedText(before, open, closing, after string) hazard {
	const depth = 5000
	return hazardText("deep nesting", "nest", func() string { return before + strings.Repeat(open, depth) + strings.Repeat(closing, depth) + after })
}

// fileHazards can stand in for any file.
var fileHazards = []hazard{
	{"a FIFO", "named pipe", func(path string) error { return syscall.Mkfifo(path, 0o600) }},
	{"a symlink loop", "symbolic links", func(path string) error { return os.Symlink(filepath.Base(path), path) }},
	{"8 GiB with no blocks", "larger than the limit", func(path string) error {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
		return os.Truncate(path, 8<<30)
	}},
}

// yamlHazards are for a file that starts with head.
func yamlHazards(head string) []hazard {
	return []hazard{
		nestedText(head+"x: ", "[", "]", "\n"),
		hazardText("an alias bomb", "limit", func() string {
			var bomb strings.Builder
			bomb.WriteString(head + "a0: &a0 [x]\n")
			for i := 1; i < 20; i++ {
				fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
			}
			return bomb.String()
		}),
	}
}

// flood is a list of tiny values that just fits a size limit.
func flood(head string, mib int) hazard {
	return hazardText("millions of values within the size limit", "limit", func() string { return head + "x: [" + strings.Repeat("1,", mib<<19-1000) + "]\n" })
}

func TestLimitsRefuseAHostileFileClearlyAndCheaply(t *testing.T) {
	t.Parallel()
	const (
		v8Header = "\xff\x0f"
		huge     = "\xff\xff\xff\xff\x07" // 2 GiB, as a varint
		action   = "kind: Build\nname: app\ntype: container\n"
	)
	lie := func(name, tag, cause string) hazard {
		return hazardText(name+" whose length lies", cause, func() string { return v8Header + "o\"\x07outputs" + tag + huge + "TTTT" })
	}
	for _, input := range []struct {
		path string
		code report.Code
		// renews says that the token is renewed all the same; otherwise it is the cache that is evicted.
		renews  bool
		hazards []hazard
	}{
		{twoJobsKubeconfig, report.KubeconfigUnreadable, false, append(yamlHazards("apiVersion: v1\nkind: Config\n"), flood("", 16))},
		{"unwilt.yaml", report.ProjectUnreadable, false, yamlHazards("")},
		{"project.garden.yml", report.ProjectUnreadable, true, append(yamlHazards(registryProject), flood(registryProject, 4))},
		{"app/garden.yml", report.ProjectUnreadable, true, yamlHazards(action)},
		{"values.yaml", report.ProjectUnreadable, true, yamlHazards("")},
		{"infra/.env", report.ProjectUnreadable, true, nil},
		{"infra/more.tf", report.ProjectUnreadable, true, []hazard{
			nestedText("locals {\n  x = ", "(", ")", "\n}\n"),
			hazardText("millions of brackets within the size limit", "nest", func() string { return "x = " + strings.Repeat("[", 4<<20-1000) }),
		}},
		{"infra/more.tf.json", report.ProjectUnreadable, true, []hazard{nestedText(`{"locals": {"x": `, "[", "]", "}}")}},
		{"infra/terraform.tfvars", report.ProjectUnreadable, true, []hazard{nestedText("x = ", "[", "]", "\n")}},
		{"infra/terraform.tfstate", report.StateUnreadable, true, []hazard{nestedText(`{"version": 4, "outputs": {"x": {"value": `, "[", "]", "}}}")}},
		{"infra/.terraform/terraform.tfstate", report.StateUnreadable, true, nil},
		{rig.TerraformCache, report.GardenCacheUnreadable, true, []hazard{
			lie("a string", `"`, "ends early"), lie("a two-byte string", "c", "ends early"),
			lie("an array", "A", "ends early"), lie("a sparse array", "a", "limit"),
			nestedText(v8Header, "A\x01", "$\x00\x01", ""),
		}},
	} {
		for _, h := range slices.Concat(fileHazards, input.hazards) {
			t.Run(strings.ReplaceAll(input.path, "/", " ")+" is "+h.name, func(t *testing.T) {
				t.Parallel()
				p := newTwoJobs(t)
				p.Write("project.garden.yml", registryProject+"varfile: values.yaml\n")
				p.Write("values.yaml", "region: north\n")
				p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"terraform: [{root: infra, envFile: .env}]\n")
				p.Write("infra/.env", "REGION=north\n")
				p.makeBothDue()
				p.Remove(p.Write(input.path, ""))
				if err := h.place(p.Path(input.path)); err != nil {
					t.Fatal(err)
				}
				// A file that has only just been written may be unfinished, and gets the benefit of the doubt.
				minuteAgo := []unix.Timeval{{Sec: time.Now().Unix() - 60}, {Sec: time.Now().Unix() - 60}}
				if err := unix.Lutimes(p.Path(input.path), minuteAgo); err != nil {
					t.Fatal(err)
				}

				got := reportWithinCap(t, p.Sandbox, "doctor")
				if f := findingThatSays(t, got, input.code, input.path, h.cause); f.Severity == report.Info || len(rig.Findings(got, report.ProjectUnresolved)) > 0 {
					t.Errorf("want the cause to stand out, and no symptom beside it: %+v", got.Findings)
				}
				reportWithinCap(t, p.Sandbox, "fix")
				if input.renews && !p.renewed() || !input.renews && !p.evicted() {
					t.Error("the work that does not need this file was not done")
				}
			})
		}
	}
}

func TestLimitsLetTheServiceOutliveAFileThatTurnsHostile(t *testing.T) {
	t.Parallel()
	for _, h := range fileHazards {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			p := newTwoJobs(t)
			service := p.Watch()
			for path, code := range map[string]report.Code{
				twoJobsKubeconfig: report.KubeconfigUnreadable, "infra/terraform.tfstate": report.StateUnreadable,
				"unwilt.yaml": report.ProjectUnreadable, "project.garden.yml": report.ProjectUnreadable, "infra/main.tf": report.ProjectUnreadable,
			} {
				t.Log(path)
				content := p.Read(path)
				p.Remove(path)
				if err := h.place(p.Path(path)); err != nil {
					t.Fatal(err)
				}
				service.WaitForFinding(code)
				p.Remove(path)
				p.Write(path, content)
				rig.Eventually(t, "a clean report", func() bool { return len(service.Report().Findings) == 0 })
			}
			p.makeBothDue()
			rig.Eventually(t, "both repairs", func() bool { return p.renewed() && p.evicted() })
		})
	}
}

func TestLimitsHoldForFilesThatWorkCanDoWithout(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"../state/own/memory.json", "../state/own/timeline.db", "../state/own/fingerprint.key", "~/.garden/global-config.json", ".garden/error.log", ".gardenignore"} {
		for _, h := range fileHazards {
			t.Run(filepath.Base(path)+" is "+h.name, func(t *testing.T) {
				t.Parallel()
				p := newTwoJobs(t)
				p.makeBothDue()
				p.Remove(p.Write(path, ""))
				if err := h.place(p.Path(path)); err != nil {
					t.Fatal(err)
				}
				reportWithinCap(t, p.Sandbox, "fix")
				p.wantDone(true, true)
			})
		}
	}
}

// writeOneOutput streams a state whose one output is a list of tiny values, or else one string.
func writeOneOutput(t testing.TB, s *rig.Sandbox, megabytes int, asList bool) {
	t.Helper()
	opening, piece, closing := `"`, "some text ", `"`
	if asList {
		opening, piece, closing = "[", "1,2,3,4,5,", "6]"
	}
	parts := []io.Reader{strings.NewReader(`{"version": 4, "lineage": "l", "outputs": {"big": {"value": ` + opening)}
	megabyte := strings.Repeat(piece, 1e6/len(piece))
	for range megabytes {
		parts = append(parts, strings.NewReader(megabyte))
	}
	f, err := os.Create(s.Write("infra/terraform.tfstate", ""))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := io.Copy(f, io.MultiReader(append(parts, strings.NewReader(closing+"}}}"))...)); err != nil {
		t.Fatal(err)
	}
}

func TestLimitsRefuseOneHugeOutputByName(t *testing.T) {
	t.Parallel()
	for name, asList := range map[string]bool{"30 MB of tiny values": true, "one string of 30 MB": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write("project.garden.yml", registryProject)
			writeOneOutput(t, s, 30, asList)
			findingThatSays(t, reportWithinCap(t, s, "status"), report.StateUnreadable, "big", "16 MiB")
		})
	}
}
