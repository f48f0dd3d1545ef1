package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

func BenchmarkGKERenewalAgainstGcloud(b *testing.B) {
	p := onGKE.applied(b)
	p.Google.LoginCLI(alice)
	timeRenewals(b, p, "gke", "gcloud", "config", "config-helper", "--force-auth-refresh", "--format=json")
}

func BenchmarkEKSRenewalAgainstTheAWSCLI(b *testing.B) {
	p := onEKS.applied(b)
	p.AWS.InstallCLI()
	timeRenewals(b, p, "eks", "aws", "eks", "get-token", "--cluster-name", cloud.EKSCluster, "--region", "eu-west-1")
}

// timeRenewals times `fix` with no configuration and no service, for a token that the cluster refuses. Each run waits out
// the API server's memory of the last token, untimed, so that it renews a token that it has itself written.
func timeRenewals(b *testing.B, p *cloudProject, user string, peerCommand ...string) {
	b.Helper()
	renew := func(fix func()) {
		dead := p.token(user)
		p.revoke(dead)
		if fix(); p.token(user) == dead {
			b.Fatal("the token was not renewed")
		}
	}
	p.Run(peerCommand[0], peerCommand[1:]...).OK() // Python compiles what it imports the first time
	var own, peer samples
	for b.Loop() {
		for range 11 {
			renew(func() { own.run(b, p.Command("unwilt", "fix")) })
			peer.run(b, p.Command(peerCommand[0], peerCommand[1:]...))
		}
	}
	compareTimes(b, own, peer)

	renew(func() {
		_, peak := reportAndPeak(b, p.Sandbox, "fix")
		b.ReportMetric(float64(peak<<20)/1e6, "largest-MB")
	})
	renew(func() { b.ReportMetric(peakWithChildren(p.Start("unwilt", "fix")), "together-MB") })
	_, peerPeak := runAndPeak(b, p.Sandbox, peerCommand...)
	b.ReportMetric(float64(peerPeak<<20)/1e6, "peer-MB")
	if ran := p.TerraformCalls(); len(ran) > 0 {
		b.Errorf("Terraform was started: %v", ran)
	}
}

// peakWithChildren samples a program until it ends, and returns the most MB that it and its children held at once.
// Pages that they share count once. It needs Linux's /proc, and is 0 elsewhere.
func peakWithChildren(program *rig.Process) (peak float64) {
	for !program.Ended() {
		peak = max(peak, heldByTree(strconv.Itoa(program.PID)))
	}
	program.Wait().OK()
	return peak
}

var proportionalKiB = regexp.MustCompile(`\nPss: +(\d+) kB`)

// heldByTree counts nothing for a process that ends while it is read.
func heldByTree(pid string) (megabytes float64) {
	rollup, _ := os.ReadFile(filepath.Join("/proc", pid, "smaps_rollup"))
	if match := proportionalKiB.FindSubmatch(rollup); match != nil {
		kib, _ := strconv.ParseFloat(string(match[1]), 64)
		megabytes = kib * 1024 / 1e6
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%s/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			// Until a child has started its own program, it shows its parent's memory and command line.
			if commandLineOf(child) != commandLineOf(pid) {
				megabytes += heldByTree(child)
			}
		}
	}
	return megabytes
}

func commandLineOf(pid string) string {
	line, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline"))
	return string(line)
}

// The peer is the same client's next request, whose token works.
func BenchmarkRevokedTokenAgainstAWorkingOneAtTheGateway(b *testing.B) {
	for _, cluster := range []managedCluster{onGKE, onEKS} {
		b.Run(cluster.user, func(b *testing.B) {
			p := cluster.applied(b)
			service := turnGatewayOn(b, p.Sandbox)
			client := newGatewayClient(b, p.Sandbox)
			client.want(http.StatusOK)
			p.Unwilt("pause").OK() // so that it is the request that finds the token dead, and not a probe
			timed := func(s *samples) {
				start := time.Now()
				client.want(http.StatusOK)
				s.seconds = append(s.seconds, time.Since(start).Seconds())
			}
			var own, peer samples
			for b.Loop() {
				for range 11 {
					p.revoke(p.token(cluster.user))
					timed(&own)
					timed(&peer)
				}
			}
			compareTimes(b, own, peer)
			b.ReportMetric(percentile(own.seconds, 100)*1000, "worst-ms")
			if replays := service.Report().Gateway[0].Replays; int(replays) != len(own.seconds) || len(p.TerraformCalls()) > 0 {
				b.Errorf("%d of %d requests were replayed, with %v; %s", replays, len(own.seconds), p.TerraformCalls(),
					rig.JSON(p.Timeline(report.CredentialRenewed)))
			}
		})
	}
}
