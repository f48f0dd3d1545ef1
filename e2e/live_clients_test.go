package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// longClient returns the outcome of each request that a running client has made: a status code, or an error.
type longClient func() []string

// startClientGo runs client-go inside `kubectl proxy`, which loads its kubeconfig once and passes each status on.
func startClientGo(t *testing.T, s *rig.Sandbox, kubeconfig string) longClient {
	t.Helper()
	proxy := s.Start(rig.Need(t, rig.Kubectl), "proxy", "--port=0", "--kubeconfig", kubeconfig)
	proxy.WaitFor("\n")
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(proxy.Stdout())
	if address == "" {
		t.Fatalf("kubectl proxy gave no address: %s", proxy.Output())
	}
	ask := func() string {
		response, err := http.Get("http://" + address + "/api/v1/namespaces/default")
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		return strconv.Itoa(response.StatusCode)
	}
	var mu sync.Mutex
	var outcomes []string
	go func() {
		for t.Context().Err() == nil {
			outcome := ask()
			mu.Lock()
			outcomes = append(outcomes, outcome)
			mu.Unlock()
			time.Sleep(500 * time.Millisecond)
		}
	}()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return outcomes
	}
}

func startClientNode(t *testing.T, s *rig.Sandbox, kubeconfig string) longClient {
	t.Helper()
	node := s.Start("node", filepath.Join(rig.Checkout(), "e2e/testdata/auth/client.mjs"), rig.ClientNode(t), kubeconfig)
	return func() (outcomes []string) {
		for line := range strings.Lines(node.Stdout()) {
			outcomes = append(outcomes, strings.TrimSpace(line))
		}
		return outcomes
	}
}

func TestLongLivedClientsSeeNo401OnTheLiveKubeconfig(t *testing.T) {
	rig.OnlyIfLong(t)
	t.Parallel()
	const lifetime, lifetimes = 20 * time.Second, 5
	short := rig.Token{Lifetime: lifetime}
	served, alone := rig.New(t), rig.New(t)
	stacks := map[string]*rig.GKEAuth{
		"with the service":    served.GKEAuth(rig.Stack{NoAutoApply: true, Token: short}),
		"without the service": alone.GKEAuth(rig.Stack{NoAutoApply: true, Token: short}),
	}
	for _, stack := range stacks {
		stack.Client.Issue(short)
	}
	served.Watch()

	live, static := map[string]longClient{}, map[string]longClient{}
	for name, start := range map[string]func(*testing.T, *rig.Sandbox, string) longClient{"client-go": startClientGo, "client-node": startClientNode} {
		live[name+" with the service"] = start(t, served.In("~"), writeLiveKubeconfig(served))
		live[name+" without the service"] = start(t, alone.In("~"), writeLiveKubeconfig(alone))
		static[name] = start(t, served.In("~"), served.Path("kubeconfig.yaml"))
	}
	waitForAnswers := func() {
		for name, client := range live {
			before := len(client())
			rig.Eventually(t, "an answer to "+name, func() bool { return len(client()) > before })
		}
	}
	waitForAnswers()
	time.Sleep(lifetimes * lifetime) // tokens age in real time at a real server
	waitForAnswers()

	tally := func(client longClient) map[string]int {
		counts := map[string]int{}
		for _, outcome := range client() {
			counts[outcome]++
		}
		return counts
	}
	for name, client := range live {
		counts := tally(client)
		t.Logf("live, %s: %v", name, counts)
		if len(counts) != 1 || counts["200"] == 0 {
			t.Errorf("%s got %v on the live kubeconfig", name, counts)
		}
	}
	for name, client := range static {
		counts := tally(client)
		t.Logf("static, %s: %v", name, counts)
		if counts["401"] == 0 {
			t.Errorf("%s got %v on the static file, so this test shows nothing", name, counts)
		}
	}
	for name, stack := range stacks {
		renewals := stack.Client.Counts().Mints - 1
		t.Logf("%s: %d renewals", name, renewals)
		if renewals < lifetimes-1 || renewals > 4*lifetimes {
			t.Errorf("%s there were %d renewals in %d lifetimes", name, renewals, lifetimes)
		}
	}
	for _, s := range []*rig.Sandbox{served, alone} {
		if failed := s.Timeline(report.RenewalFailed, report.RepairFailed); len(failed) > 0 {
			t.Errorf("repairs failed: %+v", failed)
		}
	}
}

func TestClientNodeUsesACertificateFromTheLiveKubeconfig(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), rig.SharedCluster(t)
	s.Write(homeKubeconfig, cluster.Kubeconfig("dev", cluster.CA.ClientCert(rig.Token{}).User()))
	client := startClientNode(t, s, writeLiveKubeconfig(s))
	rig.Eventually(t, "two answers", func() bool { return len(client()) >= 2 })
	if got := fmt.Sprint(client()[:2]); got != "[200 200]" {
		t.Errorf("the answers are %s", got)
	}
}
