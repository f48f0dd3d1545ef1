package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// apiFront is a proxy, with a CA of its own, in front of the real API server. It stands in for another cluster,
// and for a server whose clock is off or that has changed its mind about a token.
type apiFront struct {
	*rig.Cluster

	mu      sync.Mutex
	skew    time.Duration
	swaps   map[string]string
	reviews map[string][]time.Time
}

func newAPIFront(t *testing.T, cluster *rig.Cluster) *apiFront {
	t.Helper()
	target, err := url.Parse(cluster.Server)
	if err != nil {
		t.Fatal(err)
	}
	f := &apiFront{swaps: map[string]string{}, reviews: map[string][]time.Time{}}
	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: cluster.CA.HTTPClient().Transport, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			f.mu.Lock()
			defer f.mu.Unlock()
			token := strings.TrimPrefix(r.In.Header.Get("Authorization"), "Bearer ")
			if strings.HasSuffix(r.In.URL.Path, "/selfsubjectreviews") {
				f.reviews[token] = append(f.reviews[token], time.Now())
			}
			if other, swapped := f.swaps[token]; swapped {
				r.Out.Header.Set("Authorization", other)
			}
		},
		ModifyResponse: func(r *http.Response) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			r.Header.Set("Date", time.Now().Add(f.skew).UTC().Format(http.TimeFormat))
			return nil
		},
	})
	ca := rig.NewCA()
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: ca.ServerCert().TLS()}, quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	f.Cluster = &rig.Cluster{Server: server.URL, CA: ca}
	return f
}

// swap passes token on as another Authorization header.
func (f *apiFront) swap(token, header string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.swaps[token] = header
}

func (f *apiFront) setSkew(skew time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.skew = skew
}

// reviewsOf returns when the server was asked whose token this is.
func (f *apiFront) reviewsOf(token string) []time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reviews[token]
}

// wantJust ends the test unless the report's only finding is the one described, with texts in its message or fix.
func wantJust(t *testing.T, r report.Report, code report.Code, severity report.Severity, texts ...string) report.Finding {
	t.Helper()
	if len(r.Findings) != 1 || r.Findings[0].Code != code {
		t.Fatalf("want only %s, got %+v", code, r.Findings)
	}
	f := r.Findings[0]
	t.Logf("%s: %s %s\n%s", f.Where, f.Message, f.Fix, f.Snippet)
	if f.Severity != severity {
		t.Errorf("%s is of severity %s, not %s", code, f.Severity, severity)
	}
	for _, text := range texts {
		if !strings.Contains(f.Message+" "+f.Fix, text) {
			t.Errorf("%s does not say %q", code, text)
		}
	}
	return f
}

func wantQuiet(t *testing.T, r report.Report) {
	t.Helper()
	if len(r.Findings) > 0 {
		t.Errorf("want no finding, got %+v", r.Findings)
	}
}

func TestProbeSaysWhoTheServerTakesUsFor(t *testing.T) {
	t.Parallel()
	s, client, front := rig.New(t), rig.NewClient(t), newAPIFront(t, rig.SharedCluster(t))
	token := client.Mint(rig.Token{Subject: "alice"})
	s.Write(homeKubeconfig, front.Kubeconfig("dev", client.OIDCUser(token, client.RefreshToken())))
	if s.Report("status"); len(front.reviewsOf(token)) > 0 {
		t.Error("status probed")
	}
	for i, command := range []string{"fix", "doctor"} {
		r := s.Report(command)
		wantQuiet(t, r)
		if r.Credentials[0].Identity != "alice" || len(front.reviewsOf(token)) != i+1 {
			t.Errorf("after %s and %d probes: %+v", command, len(front.reviewsOf(token)), r.Credentials)
		}
	}
	if counts := client.Counts(); counts.Requests > 0 {
		t.Errorf("a probe went to the issuer: %+v", counts)
	}
}

func TestProbeVerdicts(t *testing.T) {
	t.Parallel()
	token := func(p commandProject, spec rig.Token) string { return "token: " + p.client.Mint(spec) }
	for name, row := range map[string]struct {
		kubeconfig func(p commandProject) string
		code       report.Code
		says       string
		// renews is whether a renewal mends it. The others must not cause one.
		renews bool
	}{
		"a forged token is rejected": {
			func(p commandProject) string { return p.cluster.Kubeconfig("dev", token(p, rig.Token{Forged: true})) },
			report.CredentialRejected, "rejects the token", true,
		},
		"an undatable token is rejected": {
			func(p commandProject) string { return p.cluster.Kubeconfig("dev", "token: sha256~revoked-long-ago") },
			report.CredentialRejected, "rejects the token", true,
		},
		"a certificate from another authority is rejected": {
			func(p commandProject) string {
				return p.cluster.Kubeconfig("dev", rig.NewCA().ClientCert(rig.Token{}).User())
			},
			report.CredentialRejected, "rejects the certificate", false,
		},
		"a token that never arrives is anonymous": {
			func(p commandProject) string {
				front, lost := newAPIFront(p.t, p.cluster), p.client.Mint(rig.Token{})
				front.swap(lost, "")
				return front.Kubeconfig("dev", "token: "+lost)
			},
			report.CredentialRejected, "anonymous", true,
		},
		"an empty token is anonymous": {
			func(p commandProject) string { return p.cluster.Kubeconfig("dev", `token: ""`) },
			report.CredentialMissing, "anonymous", true,
		},
		"a user with no role is forbidden": {
			func(p commandProject) string {
				return p.cluster.Kubeconfig("dev", p.cluster.CA.ClientCert(rig.Token{Subject: "client", NoRights: true}).User())
			},
			report.CredentialForbidden, `"client"`, false,
		},
		"a rebuilt cluster has another CA": {
			func(p commandProject) string {
				return (&rig.Cluster{Server: p.cluster.Server, CA: rig.NewCA()}).Kubeconfig("dev", token(p, rig.Token{}))
			},
			report.ClusterCAMismatch, "rebuilt", false,
		},
		"a closed loopback port hints at the host alias": {
			func(p commandProject) string {
				closed := httptest.NewTLSServer(nil)
				closed.Close()
				return (&rig.Cluster{Server: closed.URL, CA: rig.NewCA()}).Kubeconfig("dev", token(p, rig.Token{}))
			},
			report.ClusterUnreachable, "tls-server-name", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Token{})
			p.Write(homeKubeconfig, row.kubeconfig(p))
			finding := wantJust(t, p.Report("doctor"), row.code, report.Error, row.says)
			if strings.Contains(finding.Fix, "insecure") {
				t.Error("it advises skipping TLS checks")
			}
			if row.renews {
				wantQuiet(t, p.Report("fix"))
				wantKubectlUser(t, p.Sandbox, homeKubeconfig, rig.DefaultSubject)
			} else if row.code != report.CredentialRejected {
				wantJust(t, p.Report("fix"), row.code, report.Error)
				if mints := p.client.Counts().Mints; mints > 0 {
					t.Errorf("it was renewed %d times", mints)
				}
			}
		})
	}
}

func TestSilentClusterBlocksNothingElse(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it accepts, and never says a word
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { silent.Close() })
	far := &rig.Cluster{Server: "https://" + silent.Addr().String(), CA: rig.NewCA()}
	dead := p.client.Mint(rig.Expired)
	p.Write("far.yaml", far.Kubeconfig("far", "token: "+dead))
	p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"  - {user: far, command: "+rig.JSON(p.client.TokenCommand())+"}\nkubeconfigs: [far.yaml, ~/.kube/config]\n")

	r := p.Report("fix")
	wantJust(t, r, report.ClusterUnreachable, report.Error, silent.Addr().String(), "no answer")
	wantKubectlUser(t, p.Sandbox, homeKubeconfig, rig.DefaultSubject)
	if p.TokenIn("far.yaml", "far") == dead {
		t.Error("the silent cluster's own token was not renewed")
	}
}

func TestServerWhoseClockIsFarOffCausesNoRenewalLoop(t *testing.T) {
	t.Parallel()
	for direction, skew := range map[string]time.Duration{"ahead of": 3 * time.Hour, "behind": -3 * time.Hour} {
		t.Run(direction+" ours", func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Token{})
			front := newAPIFront(t, p.cluster)
			front.setSkew(skew)
			token := p.client.Mint(rig.Token{Age: -skew}) // new by the server's clock
			front.swap(token, "Bearer "+p.client.Mint(rig.Token{}))
			p.client.Repeat(token)
			p.Write(homeKubeconfig, front.Kubeconfig("dev", "token: "+token))

			p.Report("fix") // it cannot know of the skew before its first probe
			before := p.client.Counts().Mints
			wantJust(t, p.Report("fix"), report.ClockSkew, report.Warning, "clock")
			service := p.Watch()
			wantKubectlUser(t, p.Sandbox, writeLiveKubeconfig(p.Sandbox), rig.DefaultSubject)
			p.seePasses(service)
			if after := p.client.Counts().Mints; before > 1 || after != before {
				t.Errorf("%d renewals, then %d", before, after)
			}
		})
	}
}

func TestGardensUnauthorizedBringsTheProbeForward(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	front, token := newAPIFront(t, p.cluster), p.client.Mint(rig.Token{})
	p.Write(homeKubeconfig, front.Kubeconfig("dev", "token: "+token))
	p.Write("project.garden.yml", providersHead+homeProvider)
	service := p.Watch()
	rig.Eventually(t, "the first probe", func() bool { return service.Report().Credentials[0].Identity != "" })

	front.swap(token, "Bearer revoked")
	p.Write(".garden/error.log", fmt.Sprintf("\n[%s] \n\nUnable to connect to Kubernetes cluster. Got error: Request failed with response code 401\n",
		time.Now().UTC().Format("2006-01-02T15:04:05.000Z")))
	p.waitForRenewalOf(token)
	if probes := front.reviewsOf(token); len(probes) != 2 || probes[1].Sub(probes[0]) > 58*time.Second {
		t.Errorf("want a second probe before the one that each minute brings; they came at %v", probes)
	}
	rig.Eventually(t, "a probe of the new token", func() bool { return len(front.reviewsOf(p.TokenIn(homeKubeconfig, "dev"))) > 0 })
}

// seePasses has the service make a few more passes, in which a renewal loop would show.
func (p commandProject) seePasses(service *rig.Service) {
	p.t.Helper()
	for range 3 {
		now := time.Now()
		p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"# again\n")
		rig.Eventually(p.t, "another pass", func() bool { return service.Report().CheckedAt.After(now) })
	}
}
