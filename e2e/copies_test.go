package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// registry is a stand-in for an OCI registry that has no chart. It takes any JWT that has not expired as a password.
type registry struct {
	*httptest.Server
	mu sync.Mutex
	// passwords are those that it has accepted, and refused counts the others; both by user.
	passwords map[string]map[string]bool
	refused   map[string]int
}

func newRegistry(t *testing.T) *registry {
	r := &registry{passwords: map[string]map[string]bool{}, refused: map[string]int{}}
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	user, password, given := request.BasicAuth()
	claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(password+"..", ".")[1])
	if time.Now().Before(time.Unix(gjson.GetBytes(claims, "exp").Int(), 0)) {
		if r.passwords[user] == nil {
			r.passwords[user] = map[string]bool{}
		}
		r.passwords[user][password] = true
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if given {
		r.refused[user]++
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
	w.WriteHeader(http.StatusUnauthorized)
}

// fewest returns the least number of passwords that any of some users has got in with.
func (r *registry) fewest(users []string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	least := len(r.passwords[users[0]])
	for _, user := range users {
		least = min(least, len(r.passwords[user]))
	}
	return least
}

// copiesCode renders a token into a .env and a registry config, and has it as an output and in a trigger.
func copiesCode(client *rig.Client, host string) string {
	return fmt.Sprintf(`data "external" "token" { program = %s }
locals { token = data.external.token.result.token }
resource "local_sensitive_file" "env" {
  filename = ".env"
  content  = "# Rendered by Terraform.\nPASSWORD=${local.token}\n"
}
resource "local_sensitive_file" "registry" {
  filename = "registry.json"
  content  = jsonencode({ auths = { %q = { auth = base64encode("helm:${local.token}") } } })
}
resource "terraform_data" "push" { triggers_replace = [local.token] }
output "password" {
  value     = local.token
  sensitive = true
}
`, rig.JSON(client.MintCommand()), host)
}

func TestFixRenewsEveryRenderedCopyFromOnePlan(t *testing.T) {
	t.Parallel()
	s, client, registry := rig.New(t), rig.NewClient(t), newRegistry(t)
	host := strings.TrimPrefix(registry.URL, "http://")
	s.Write("main.tf", copiesCode(client, host))
	root := s.Init(rig.Terraform, ".")
	client.Issue(rig.Expired)
	root.Apply()
	client.Issue(rig.Token{})
	state := root.State()
	if found := rig.Findings(s.Report("status"), report.CopyExpired); len(found) != 2 {
		t.Fatalf("got %+v", found)
	}
	wantQuiet(t, s.Report("fix"))
	s.Tool(rig.Helm, "show", "chart", "oci://"+host+"/app", "--version", "1", "--plain-http", "--registry-config", "registry.json")
	_, inEnv, _ := strings.Cut(strings.TrimSpace(s.Read(".env")), "=")
	if !registry.passwords["helm"][inEnv] || root.State() != state || len(s.TerraformCalls()) != 2 {
		t.Errorf("helm got in with %d passwords, after %v", registry.fewest([]string{"helm"}), s.TerraformCalls())
	}
}

func TestProgramsWithNoGardenAreNeverRefusedOverManyTokens(t *testing.T) {
	rig.OnlyIfLong(t)
	t.Parallel()
	s, client, registry := rig.New(t), rig.NewClient(t), newRegistry(t)
	host := strings.TrimPrefix(registry.URL, "http://")
	s.Write("main.tf", copiesCode(client, host))
	s.Write("unwilt.yaml", "env: {PASSWORD: password}")
	root := s.Init(rig.Terraform, ".")
	client.Issue(rig.Token{Lifetime: 20 * time.Second})
	root.Apply()
	state, service := root.State(), s.Watch()
	again := func(line string) []string { return []string{"sh", "-c", "while :; do " + line + "; sleep 0.5; done"} }
	logIn := func(user, password string) string {
		return fmt.Sprintf(`%s -s -u "%s:%s" %s`, rig.Need(t, "curl"), user, password, registry.URL)
	}
	for _, args := range [][]string{
		again(logIn("script", "$(unwilt output -raw password)")),
		append([]string{"unwilt", "run", "--restart", "--"}, again(logIn("server", "$PASSWORD"))...),
		again(". ./.env; " + logIn("reader", "$PASSWORD")),
		again(rig.Need(t, rig.Helm) + " show chart oci://" + host + "/app --version 1 --plain-http --registry-config registry.json"),
	} {
		s.Start(args[0], args[1:]...)
	}
	// A token is renewed every 13 s, so the tenth comes after two minutes.
	users := []string{"script", "server", "reader", "helm"}
	for n := range 11 {
		rig.Eventually(t, fmt.Sprint("token ", n), func() bool { return registry.fewest(users) >= n })
	}
	wantTrouble(t, service.Settled(), report.TerraformTokenInTrigger) // about the code; its dead copy stays quiet
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if len(registry.refused) > 0 || root.State() != state {
		t.Errorf("refused: %v; state is unchanged: %t", registry.refused, root.State() == state)
	}
}
