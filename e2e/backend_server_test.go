package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/fakegarden"
)

// stateServer is the far end of Terraform's http backend.
type stateServer struct {
	url string

	mu       sync.Mutex
	state    string
	down     bool
	requests map[string]int
}

func newStateServer(t testing.TB) *stateServer {
	b := &stateServer{requests: map[string]int{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *stateServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests[r.Method]++
	switch {
	case b.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.Method == http.MethodPost:
		b.state = string(body)
	case r.Method == http.MethodGet && b.state == "":
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		_, _ = io.WriteString(w, b.state)
	}
}

func (b *stateServer) block() string {
	return fmt.Sprintf("terraform {\n  backend \"http\" {\n    address = %[1]q\n    lock_address = %[1]q\n    unlock_address = %[1]q\n    retry_max = 0\n  }\n}\n", b.url)
}

func (b *stateServer) current() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

func (b *stateServer) counts() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.requests)
}

func (b *stateServer) setDown(down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.down = down
}

// setRegistry is a colleague's apply.
func (b *stateServer) setRegistry(value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.state = registryState(value)
}

const stateOnlyPassword = "kept-in-state-alone-7f3a9c"

// registryState returns a state with the one output "registry".
func registryState(value string) string {
	return fmt.Sprintf(`{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "5b1d7c52-0a57-4a0e-9d0c-3f6f1c1f7a10",
"outputs": {"registry": {"value": %q, "type": "string"}},
"resources": [{"mode": "managed", "type": "terraform_data", "name": "db", "provider": "provider[\"terraform.io/builtin/terraform\"]",
"instances": [{"schema_version": 0, "attributes": {"input": {"value": %q, "type": "string"}}}]}]}`, value, stateOnlyPassword)
}

const registryProject = `apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}]
providers:
  - name: terraform
    initRoot: infra
    version: null
`

func cacheRegistry(s *rig.Sandbox, value string) {
	s.WriteCache("terraform", rig.Outputs{"registry": value}, time.Now())
}

// remoteRegistry lays out a Garden project whose state is in an http backend, and whose cache agrees with it.
func remoteRegistry(t *testing.T) (*rig.Sandbox, *stateServer) {
	t.Helper()
	s, server := rig.New(t), newStateServer(t)
	server.setRegistry("one")
	s.Write("project.garden.yml", registryProject)
	s.Write("infra/main.tf", server.block())
	s.Init(rig.Terraform, "infra")
	cacheRegistry(s, "one")
	return s, server
}

func awaitEviction(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	rig.Eventually(t, "the eviction", func() bool { return !s.Exists(rig.TerraformCache) })
}

// awaitCorrection waits until Garden's cache, which a test has made stale, has been corrected.
func awaitCorrection(s *rig.Sandbox) { s.WaitForEvents(report.GardenCorrected, 1) }

// awaitAgreement waits until the service has read the state and found the cache to be as it is.
func awaitAgreement(t *testing.T, service *rig.Service, value string) {
	t.Helper()
	rig.Eventually(t, "state and cache to show "+value, func() bool {
		r, agreeing := service.Report(), 0
		for _, chain := range r.Chains {
			for _, c := range chain.Copies {
				if c.Status == report.Fresh && strings.Contains(c.Value, value) && (c.Place == report.InState || c.Place == report.InCache) {
					agreeing++
				}
			}
		}
		return agreeing == 2 && len(r.Findings) == 0
	})
}

func wantNowhereOnDisk(t *testing.T, s *rig.Sandbox, text string) {
	t.Helper()
	for _, dir := range []string{s.Root, s.Temp} {
		for path, content := range s.Files(dir) {
			if strings.Contains(content, text) {
				t.Errorf("%s holds a part of the state", path)
			}
		}
	}
}

func kubernetesBackend(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("terraform {\n  backend \"kubernetes\" {\n    secret_suffix = \"%sx\"\n    config_path = %q\n  }\n}\n",
		strings.ToLower(rand.Text()), rig.SharedCluster(t).AdminKubeconfig)
}

const encryptedState = `terraform {
  encryption {
    key_provider "pbkdf2" "team" {
      passphrase    = "a passphrase for this test"
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "team" { keys = key_provider.pbkdf2.team }
    state { method = method.aes_gcm.team }
    plan { method = method.aes_gcm.team }
  }
}
`

// cachePulled writes Garden's cache for a root whose state is no plain file.
func cachePulled(t *testing.T, s *rig.Sandbox, root *rig.Root) {
	t.Helper()
	outputs, err := fakegarden.StateOutputs([]byte(root.Run("state", "pull").OK().Stdout))
	if err != nil {
		t.Fatal(err)
	}
	s.WriteCache("terraform", outputs, time.Now())
}
