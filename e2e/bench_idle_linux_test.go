package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// procNumbers returns the number after prefix on each line that has it, in the files of a process that match pattern.
func procNumbers(b *testing.B, pid int, pattern, prefix string) (numbers []float64) {
	b.Helper()
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
	for _, path := range paths {
		data, _ := os.ReadFile(path) // a descriptor may have closed
		for line := range strings.Lines(string(data)) {
			if rest, ok := strings.CutPrefix(line, prefix); ok {
				number, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
				numbers = append(numbers, number)
			}
		}
	}
	if len(numbers) == 0 {
		b.Fatalf("no %q in /proc/%d/%s", prefix, pid, pattern)
	}
	return numbers
}

// cpuTime is that of a process, and of the programs that it has run.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	b.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		b.Fatal(err)
	}
	_, afterName, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(afterName)[13:15] { // cutime and cstime, in hundredths of a second
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	for _, nanoseconds := range procNumbers(b, pid, "task/*/schedstat", "") {
		total += time.Duration(nanoseconds)
	}
	return total
}

// BenchmarkIdle watches 100,000 files in 5,000 folders, with 50 roots, for five minutes: long enough to hold a
// search of the whole tree.
func BenchmarkIdle(b *testing.B) {
	const roots = 50
	s := rig.New(b)
	for i := range 100_000 {
		s.Write(fmt.Sprintf("src/%d/%d/file%d.go", i/2000, i/20, i), "")
	}
	for i := range roots {
		s.Write(fmt.Sprintf("infra/%d/main.tf", i), `output "a" { value = "b" }`)
		s.Write(fmt.Sprintf("infra/%d/.terraform/environment", i), "default")
		s.Write(fmt.Sprintf("infra/%d/terraform.tfstate", i), fmt.Sprintf(`{"version": 4, "lineage": "%d", "outputs": {"a": {"value": "b"}}}`, i))
	}
	service := s.Watch()
	if got := len(service.Report().Roots); got != roots {
		b.Fatalf("it found %d roots", got)
	}
	measureIdle(b, service, 5*time.Minute)
}

// BenchmarkIdleWithCredentials watches 100 roots, each with a credential in use, through two rounds of probes.
func BenchmarkIdleWithCredentials(b *testing.B) {
	p := withManyRoots(b, 100)
	service := p.Watch()
	p.awaitProbes()
	measureIdle(b, service, 2*time.Minute)
}

// BenchmarkIdleWithRemoteState has a backend whose state Garden may apply, and nobody at work, for long enough to hold
// a pull.
func BenchmarkIdleWithRemoteState(b *testing.B) {
	rig.OnlyIfLong(b)
	s, server := rig.New(b), newStateServer(b)
	server.setRegistry("one")
	s.Write("project.garden.yml", registryProject+"    autoApply: true\n")
	s.Write("infra/main.tf", server.block()+`output "registry" { value = "one" }`)
	s.Init(rig.Terraform, "infra")
	measureIdle(b, s.Watch(), 31*time.Minute)
	b.ReportMetric(float64(len(s.TerraformCalls())), "terraform-runs")
}

func measureIdle(b *testing.B, service *rig.Service, window time.Duration) {
	b.Helper()
	time.Sleep(10 * time.Second) // the start is not idleness
	var megabytes, percent float64
	for b.Loop() {
		before, start := cpuTime(b, service.PID), time.Now()
		for time.Since(start) < window {
			time.Sleep(5 * time.Second)
			megabytes = max(megabytes, procNumbers(b, service.PID, "status", "VmRSS:")[0]*1024/1e6)
		}
		percent = 100 * float64(cpuTime(b, service.PID)-before) / float64(time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes, "peak-MB")
	b.ReportMetric(procNumbers(b, service.PID, "status", "RssAnon:")[0]*1024/1e6, "private-MB")
	b.ReportMetric(percent, "%core")
	b.ReportMetric(float64(len(procNumbers(b, service.PID, "fdinfo/*", "inotify wd:"))), "watches")
}
