package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/unwilt/unwilt/internal/rig"
)

// Each benchmark runs unwilt and its peer in turns, and reports the ratio of their medians. docs/performance.md
// has the targets.

// samples are the runs of one command.
type samples struct{ seconds []float64 }

// run times a command from its start to its exit.
func (s *samples) run(b *testing.B, cmds ...*exec.Cmd) {
	b.Helper()
	start := time.Now()
	for _, cmd := range cmds {
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if err := cmd.Run(); err != nil {
			b.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
	}
	s.seconds = append(s.seconds, time.Since(start).Seconds())
}

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*p+99)/100-1]
}

func (s *samples) time() float64 { return percentile(s.seconds, 50) }

func compareTimes(b *testing.B, own, peer samples) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(own.time()*1000, "ms")
	b.ReportMetric(peer.time()*1000, "peer-ms")
	b.ReportMetric(own.time()/peer.time(), "time/peer")
}

func BenchmarkStartAgainstKubectl(b *testing.B) {
	s := rig.New(b)
	stack := s.GKEAuth(rig.Stack{})
	s.Watch()
	kubeconfig, kubectl := s.Path(stack.Kubeconfig), rig.Need(b, rig.Kubectl)
	for _, args := range [][]string{{"credential", "--context", "dev", "--kubeconfig", kubeconfig}, {"status"}} {
		b.Run(args[0], func(b *testing.B) {
			var own, peer samples
			for b.Loop() {
				for range 100 {
					own.run(b, s.Command("unwilt", args...))
					peer.run(b, s.Command(kubectl, "--kubeconfig", kubeconfig, "config", "current-context"))
				}
			}
			compareTimes(b, own, peer)
		})
	}
}

// writeLargeState writes a state of 2.5 kB a resource, whose rendered kubeconfig and token source come last. It
// streams, because a child's peak memory starts from its parent's.
func writeLargeState(b *testing.B, s *rig.Sandbox, resources int) {
	b.Helper()
	const token = "ya29.a-token-for-the-benchmark"
	kubeconfig := "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n" +
		"users: [{name: u, user: {token: " + token + "}}]\n"
	s.Write("kubeconfig.yaml", kubeconfig)
	f, err := os.Create(s.Path("terraform.tfstate"))
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	w := bufio.NewWriter(f)
	resource := func(mode, kind, name, attributes string) string {
		return fmt.Sprintf("    {\n      \"mode\": %q,\n      \"type\": %q,\n      \"name\": %q,\n"+
			"      \"provider\": \"provider[\\\"terraform.io/builtin/terraform\\\"]\",\n      \"instances\": [\n        {\n"+
			"          \"schema_version\": 0,\n          \"attributes\": {\n%s\n          }\n        }\n      ]\n    }", mode, kind, name, attributes)
	}
	fmt.Fprint(w, `{"version": 4, "terraform_version": "1.15.5", "serial": 1, "lineage": "l", "outputs": {"a": {"value": "b", "type": "string"}}, "resources": [`)
	for i := range resources {
		var attributes strings.Builder
		for j := range 36 {
			fmt.Fprintf(&attributes, "            \"attribute_%02d\": \"projects/demo/things/%08d\",\n", j, i)
		}
		fmt.Fprintln(w, resource("managed", "thing", fmt.Sprint("r", i), attributes.String()+`            "tags": {"team": "a"}`)+",")
	}
	fmt.Fprintln(w, resource("data", "google_client_config", "me", `"access_token": "`+token+`"`)+",")
	fmt.Fprintln(w, resource("managed", "local_file", "kubeconfig", `"filename": "kubeconfig.yaml", "content": `+rig.JSON(kubeconfig))+"]}")
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkLargeStateAgainstTerraformOutput(b *testing.B) {
	large, small := rig.New(b), rig.New(b)
	writeLargeState(b, large, 20_000)
	writeLargeState(b, small, 2_000)
	if got := large.Report("status").Credentials; len(got) != 1 || got[0].Source != "data.google_client_config.me" {
		b.Fatalf("the token's source was not found: %+v", got)
	}
	var own, tenth, peer samples
	for b.Loop() {
		for range 7 {
			own.run(b, large.Command("unwilt", "status"))
			tenth.run(b, small.Command("unwilt", "status"))
			peer.run(b, large.Command(rig.Need(b, rig.Terraform), "output", "-json"))
		}
	}
	info, err := os.Stat(large.Path("terraform.tfstate"))
	if err != nil {
		b.Fatal(err)
	}
	compareTimes(b, own, peer)
	b.ReportMetric(float64(info.Size())/1e6, "state-MB")
	_, ownPeak := reportAndPeak(b, large, "status")
	outputs, peerPeak := runAndPeak(b, large, rig.Need(b, rig.Terraform), "output", "-json")
	outputs.OK()
	b.ReportMetric(float64(ownPeak<<20)/1e6, "MB")
	b.ReportMetric(float64(peerPeak<<20)/1e6, "peer-MB")
	b.ReportMetric(float64(ownPeak)/float64(peerPeak), "memory/peer")
	b.ReportMetric(own.time()/tenth.time(), "time/tenth")
}

func BenchmarkEvictionAgainstGardensHour(b *testing.B) {
	b.Run("events", func(b *testing.B) { timeEvictions(b, 100) })
	b.Run("poll", func(b *testing.B) { timeEvictions(b, 20, "--poll") })
}

func timeEvictions(b *testing.B, count int, flags ...string) {
	b.Helper()
	s := rig.New(b)
	s.Write("project.garden.yml", "kind: Project\nname: demo\nenvironments: [{name: dev}]\nproviders: [{name: terraform, initRoot: .}]\n")
	apply := func(n int) {
		s.Write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "lineage": "l", "outputs": {"n": {"value": "%d"}}}`, n))
	}
	apply(0)
	cache := s.WriteCache("terraform", rig.Outputs{"n": "0"}, time.Now())
	s.Garden()
	s.Watch(flags...)
	files, err := fsnotify.NewWatcher()
	if err != nil {
		b.Fatal(err)
	}
	defer files.Close()
	if err := files.Add(s.Path(".garden/cache/provider-statuses")); err != nil {
		b.Fatal(err)
	}
	var delays []float64
	for b.Loop() {
		for range count {
			time.Sleep(200 * time.Millisecond) // so that the service is at rest, as it is before a real apply
			start := time.Now()
			apply(len(delays) + 1)
			for s.Exists(cache) {
				select {
				case <-files.Events:
				case <-time.After(rig.Patience):
					b.Fatal("the cache was not evicted")
				}
			}
			delays = append(delays, time.Since(start).Seconds())
			s.WriteCache("terraform", rig.Outputs{"n": fmt.Sprint(len(delays))}, time.Now())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(delays, 50)*1000, "median-ms")
	b.ReportMetric(percentile(delays, 95)*1000, "p95-ms")
	b.ReportMetric(percentile(delays, 95)/3600, "p95/peer")
}

func BenchmarkRenewalAgainstPlanAndShow(b *testing.B) {
	s := rig.New(b)
	stack := s.GKEAuth(rig.Stack{Token: rig.Expired})
	expired, terraform := s.Read(stack.Kubeconfig), rig.Need(b, rig.Terraform)
	s.Write("unwilt.yaml", "terraform: [{root: ., binary: "+terraform+"}]\n") // the real one, without the rig's logging wrapper
	plan := s.Temp + "/plan"
	for _, args := range [][]string{{"credential", "--context", "dev", "--kubeconfig", s.Path(stack.Kubeconfig)}, {"fix"}} {
		b.Run(args[0], func(b *testing.B) {
			var own, peer samples
			for b.Loop() {
				for range 21 {
					s.Write(stack.Kubeconfig, expired)
					own.run(b, s.Command("unwilt", args...))
					if s.Read(stack.Kubeconfig) == expired {
						b.Fatal("the token was not renewed")
					}
					peer.run(b,
						s.Command(terraform, "plan", "-refresh-only", "-target=module.gke_auth.data.external.token", "-lock=false", "-out="+plan),
						s.Command(terraform, "show", "-json", plan))
				}
			}
			compareTimes(b, own, peer)
		})
	}
}
