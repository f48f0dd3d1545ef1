package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// grownProject is a healthy project that is large in one respect. Its states are generated, and its credentials are
// for the real API server.
type grownProject struct {
	*rig.Sandbox
	b *testing.B
	// credentials is how many are in use.
	credentials int
}

func newGrownProject(b *testing.B, credentials int) grownProject {
	b.Helper()
	p := grownProject{rig.New(b), b, credentials}
	p.Env["UNWILT_STATE_DIR"] = filepath.Join(p.StateHome, "own")
	return p
}

func (p grownProject) writeRoot(dir string, outputs rig.Outputs, resources ...string) {
	p.Write(dir+"/main.tf", `output "a" { value = "b" }`)
	p.Write(dir+"/.terraform/environment", "default")
	p.Write(dir+"/terraform.tfstate", handState(outputs, resources...))
}

// withManyRoots gives each root a rendered kubeconfig with a token of its own.
func withManyRoots(b *testing.B, count int) grownProject {
	b.Helper()
	p, client, cluster := newGrownProject(b, count), rig.NewClient(b), rig.SharedCluster(b)
	for i := range count {
		dir, token := fmt.Sprint("infra/", i), client.Mint(rig.Token{})
		kubeconfig := cluster.Kubeconfig(fmt.Sprint("c", i), "token: "+token)
		p.Write(dir+"/kubeconfig.yaml", kubeconfig)
		p.writeRoot(dir, rig.Outputs{"a": "b"}, issuerInState(token), fileInState("kubeconfig.yaml", kubeconfig))
	}
	return p
}

// withManyOutputs has them in one root, and in Garden's cache of it.
func withManyOutputs(b *testing.B, count int) grownProject {
	b.Helper()
	p, outputs := newGrownProject(b, 0), rig.Outputs{}
	for i := range count {
		outputs[fmt.Sprint("service_", i)] = fmt.Sprintf("https://service-%d.example.test/api", i)
	}
	writeGardenConfig(p.Sandbox, "initRoot: infra/0")
	p.writeRoot("infra/0", outputs)
	p.WriteCache("terraform", outputs, time.Now())
	return p
}

// withManyContexts has them in one rendered kubeconfig, each with a cluster and a user of its own.
func withManyContexts(b *testing.B, count int) grownProject {
	b.Helper()
	p, client, cluster := newGrownProject(b, count), rig.NewClient(b), rig.SharedCluster(b)
	var clusters, contexts, users strings.Builder
	for i := range count {
		fmt.Fprintf(&clusters, "- {name: c%d, cluster: {server: %q, certificate-authority: %q}}\n",
			i, cluster.Server, cluster.CAFile)
		fmt.Fprintf(&contexts, "- {name: c%d, context: {cluster: c%[1]d, user: c%[1]d}}\n", i)
		fmt.Fprintf(&users, "- {name: c%d, user: {token: %s}}\n", i, client.Mint(rig.Token{}))
	}
	kubeconfig := fmt.Sprintf("current-context: c0\nclusters:\n%scontexts:\n%susers:\n%s", &clusters, &contexts, &users)
	p.Write("infra/0/kubeconfig.yaml", kubeconfig)
	p.writeRoot("infra/0", rig.Outputs{"a": "b"}, fileInState("kubeconfig.yaml", kubeconfig))
	return p
}

func cpuSeconds(cmd *exec.Cmd) float64 {
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

// statusCost returns the CPU time of `status` in a project that unwilt has not seen.
func (p grownProject) statusCost() float64 {
	cmd := p.Command("unwilt", "status")
	rig.Launch(p.b, cmd).Wait().OK()
	return cpuSeconds(cmd)
}

// awaitReport lets the service settle before each look, since a stream of requests would add to its cost.
func (p grownProject) awaitReport(what string, wanted func(report.Report) bool) {
	p.b.Helper()
	rig.Eventually(p.b, what, func() bool { return wanted(p.Report("status", "--wait")) })
}

func (p grownProject) awaitProbes() {
	p.b.Helper()
	p.awaitReport("the server to accept every credential", func(r report.Report) bool {
		accepted := slices.DeleteFunc(r.Credentials, func(c report.Credential) bool { return c.Identity == "" })
		return len(accepted) == p.credentials
	})
}

// serviceCost returns the CPU time of a service that starts, probes every credential, sees five edits and stops.
func (p grownProject) serviceCost() float64 {
	defer p.Remove(p.Env["UNWILT_STATE_DIR"])
	cmd := p.Command("unwilt", "watch", "--listen", "127.0.0.1:0")
	service := rig.Launch(p.b, cmd)
	service.WaitForURL()
	p.awaitProbes()
	for i := range 5 {
		p.Write("infra/0/main.tf", fmt.Sprintf("output \"a\" { value = \"b\" }\n# %s\n", time.Now()))
		rig.Eventually(p.b, "the edit to be seen", func() bool {
			return strings.Count(service.Output(), "main.tf changed") > i
		})
	}
	service.Stop().OK()
	return cpuSeconds(cmd)
}

// BenchmarkGrowth compares the CPU time for a project with that for a tenth of it.
func BenchmarkGrowth(b *testing.B) {
	for _, shape := range []struct {
		name  string
		size  int
		build func(*testing.B, int) grownProject
	}{{"roots", 1000, withManyRoots}, {"outputs", 10_000, withManyOutputs}, {"contexts", 1000, withManyContexts}} {
		for _, work := range []struct {
			name string
			runs int
			cost func(grownProject) float64
		}{{"status", 7, grownProject.statusCost}, {"service", 3, grownProject.serviceCost}} {
			b.Run(shape.name+"/"+work.name, func(b *testing.B) {
				large, small := shape.build(b, shape.size), shape.build(b, shape.size/10)
				var own, tenth []float64
				for b.Loop() {
					for range work.runs {
						own, tenth = append(own, work.cost(large)), append(tenth, work.cost(small))
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(percentile(own, 50)*1000, "cpu-ms")
				b.ReportMetric(percentile(tenth, 50)*1000, "tenth-cpu-ms")
				b.ReportMetric(percentile(own, 50)/percentile(tenth, 50), "cpu/tenth")
			})
		}
	}
}

// BenchmarkGrowthOfRenewals has every root's token expire, and a service renew them. A script stands in for
// Terraform, whose own time would hide unwilt's.
func BenchmarkGrowthOfRenewals(b *testing.B) {
	cost := func(roots int) float64 {
		p := newGrownProject(b, roots)
		writeExpiredRoots(b, p.Sandbox, roots)
		p.Write("~/go", "")
		return p.serviceCost()
	}
	for b.Loop() {
		own, tenth := cost(200), cost(20)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(own*1000, "cpu-ms")
		b.ReportMetric(own/tenth, "cpu/tenth")
	}
}

// BenchmarkOneLargeOutput measures `fix` on an output just under the limit, which is read, and on one of 24 MB.
func BenchmarkOneLargeOutput(b *testing.B) {
	for _, megabytes := range []int{16, 24} {
		for _, kind := range []string{"string", "list"} {
			b.Run(fmt.Sprintf("%dMB/%s", megabytes, kind), func(b *testing.B) {
				s := rig.New(b)
				s.Write("project.garden.yml", registryProject)
				writeOneOutput(b, s, megabytes, kind == "list")
				var peak int
				for b.Loop() {
					var got report.Report
					got, peak = reportAndPeak(b, s, "fix")
					if refused := len(rig.Findings(got, report.StateUnreadable)) > 0; refused != (megabytes > 16) {
						b.Fatalf("refused: %t, with %+v", refused, got.Findings)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(peak<<20)/1e6, "MB")
			})
		}
	}
}
