package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/unwilt/unwilt/internal/rig"
)

// gatewayBench is one context with a token, reached directly, through the gateway and through `kubectl proxy`.
type gatewayBench struct {
	s                        *rig.Sandbox
	service                  *rig.Service
	direct, gateway, proxied gatewayClient
}

func newGatewayBench(b *testing.B) gatewayBench {
	b.Helper()
	g := gatewayBench{s: rig.New(b)}
	static := g.s.Write(homeKubeconfig, rig.SharedCluster(b).Kubeconfig("dev", "token: "+rig.NewClient(b).Mint(rig.Token{})))
	g.s.Write("unwilt.yaml", "gateway: true\n")
	writeLiveKubeconfig(g.s)
	g.service, g.gateway = g.s.Watch(), newGatewayClient(b, g.s)
	config, err := clientcmd.BuildConfigFromFlags("", static)
	if err != nil {
		b.Fatal(err)
	}
	g.direct = clientFor(b, config)
	proxy := g.s.Start(rig.Need(b, rig.Kubectl), "proxy", "--port=0")
	proxy.WaitFor("\n")
	g.proxied = gatewayClient{
		tb: b, config: &rest.Config{Host: "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(proxy.Stdout())},
		http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	return g
}

// get times a request until its last byte, and returns the size of the answer.
func (s *samples) get(b *testing.B, c gatewayClient, path string) int64 {
	start := time.Now()
	response, err := c.http.Get(c.config.Host + path)
	if err != nil {
		b.Error(err)
		return 0
	}
	defer response.Body.Close()
	size, err := io.Copy(io.Discard, response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		b.Errorf("%s: %s, %v", path, response.Status, err)
	}
	s.seconds = append(s.seconds, time.Since(start).Seconds())
	return size
}

// megabytes reads a figure of the service's, such as VmRSS.
func (g gatewayBench) megabytes(b *testing.B, field string) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.service.PID))
	if err != nil {
		b.Fatal(err)
	}
	kilobytes, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kilobytes * 1024 / 1e6
}

// The AWS CLI is real, and signs with made-up keys, which takes no network. Its token is swapped for one that the
// test cluster accepts.
func BenchmarkGatewayKubectl(b *testing.B) {
	s, cluster, token := rig.New(b), rig.SharedCluster(b), rig.NewClient(b).Mint(rig.Token{})
	s = s.With("AWS_ACCESS_KEY_ID=made-up", "AWS_SECRET_ACCESS_KEY=made-up-too", "AWS_REGION=eu-west-1",
		"AWS_EC2_METADATA_DISABLED=true")
	// The wrapper has the CLI's name and arguments, because only a known plugin's answer is shared.
	plugin := s.Script("~/wrapper/aws", fmt.Sprintf(`answer=$(%s "$@") || exit
printf '%%s\n' "$answer" | sed 's/k8s-aws-v1\.[^"]*/%s/'`, rig.Need(b, "aws"), token))
	eks := s.Write(homeKubeconfig, cluster.Kubeconfig("dev",
		"exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: "+plugin+", args: [eks, get-token, --cluster-name, demo]}"))
	static := s.Write("~/static", cluster.Kubeconfig("dev", "token: "+token))
	turnGatewayOn(b, s)
	kubectl := rig.Need(b, rig.Kubectl)
	var own, withPlugin, withToken samples
	for b.Loop() {
		for i := range 60 {
			own.run(b, s.Command(kubectl, "--kubeconfig", s.Path(liveKubeconfig), "get", "ns"))
			withToken.run(b, s.Command(kubectl, "--kubeconfig", static, "get", "ns"))
			if i%4 == 0 {
				withPlugin.run(b, s.Command(kubectl, "--kubeconfig", eks, "get", "ns"))
			}
		}
	}
	compareTimes(b, own, withToken)
	b.ReportMetric(withPlugin.time()*1000, "aws-ms")
	b.ReportMetric(own.time()/withPlugin.time(), "time/aws")
}

func BenchmarkGatewaySmallGetAgainstKubectlProxy(b *testing.B) {
	g := newGatewayBench(b)
	var own, peer samples
	for b.Loop() {
		for range 2000 {
			own.get(b, g.gateway, defaultNamespacePath)
			peer.get(b, g.proxied, defaultNamespacePath)
		}
	}
	compareTimes(b, own, peer)
}

// Each of 32 clients has a connection of its own, and speaks HTTP/1.1, which is all that `kubectl proxy` does.
func BenchmarkGatewayThroughputAgainstKubectlProxy(b *testing.B) {
	const connections, each = 32, 20
	g := newGatewayBench(b)
	trust, err := rest.TLSConfigFor(g.gateway.config)
	if err != nil {
		b.Fatal(err)
	}
	gateway := g.gateway
	gateway.http = &http.Client{Transport: transport.NewBearerAuthRoundTripper(gateway.config.BearerToken,
		&http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 2 * connections})}
	burst := func(times *samples, c gatewayClient) {
		var clients sync.WaitGroup
		start := time.Now()
		for range connections {
			clients.Go(func() {
				for range each {
					new(samples).get(b, c, defaultNamespacePath)
				}
			})
		}
		clients.Wait()
		times.seconds = append(times.seconds, time.Since(start).Seconds())
	}
	var own, peer samples
	for b.Loop() {
		for range 61 {
			burst(&own, gateway)
			burst(&peer, g.proxied)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(connections*each/own.time(), "requests/s")
	b.ReportMetric(peer.time()/own.time(), "rate/peer")
}

func BenchmarkGatewayLargeListAgainstDirect(b *testing.B) {
	g := newGatewayBench(b)
	namespace := fmt.Sprint("large-", time.Now().UnixNano())
	list := "/api/v1/namespaces/" + namespace + "/configmaps"
	g.direct.send(http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, namespace))
	for range 200 {
		var data strings.Builder
		for data.Len() < 100_000 {
			data.WriteString(rand.Text())
		}
		g.direct.send(http.MethodPost, list, `{"metadata": {"generateName": "a"}, "data": {"a": "`+data.String()+`"}}`)
	}
	g.gateway.want(http.StatusOK)
	before := g.megabytes(b, "VmRSS")
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", g.service.PID), []byte("5"), 0); err != nil { // resets the peak
		b.Fatal(err)
	}
	var own, peer samples
	var size int64
	for b.Loop() {
		for range 31 {
			size = own.get(b, g.gateway, list)
			peer.get(b, g.direct, list)
		}
	}
	compareTimes(b, own, peer)
	b.ReportMetric(float64(size)/1e6, "list-MB")
	b.ReportMetric(g.megabytes(b, "VmHWM")-before, "added-MB")
}

func BenchmarkGatewayOpenWatches(b *testing.B) {
	g := newGatewayBench(b)
	g.gateway.want(http.StatusOK)
	before := g.megabytes(b, "VmRSS")
	for b.Loop() {
		for range 1000 {
			watch, err := g.gateway.http.Get(g.gateway.config.Host + "/api/v1/namespaces?watch=true&resourceVersion=0")
			if err != nil || watch.StatusCode != http.StatusOK {
				b.Fatal(watch, err)
			}
			b.Cleanup(func() { _ = watch.Body.Close() })
			if _, err := watch.Body.Read(make([]byte, 100)); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((g.megabytes(b, "VmRSS")-before)/float64(b.N), "added-MB/1000")
}
