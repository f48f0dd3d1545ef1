package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// leakHunt plants secrets in a sandbox, gathers all that unwilt says or keeps, and searches that.
type leakHunt struct {
	*rig.Sandbox
	t *testing.T
	// planted gives each secret's description.
	planted map[string]string

	mu sync.Mutex
	// said is text by where it was seen.
	said map[string]string
}

func newLeakHunt(t *testing.T) *leakHunt {
	t.Helper()
	return &leakHunt{Sandbox: rig.New(t), t: t, planted: map[string]string{}, said: map[string]string{}}
}

// password returns a new secret that no pattern would recognise: a short word in lower case.
func (h *leakHunt) password(what string) string {
	return h.plant(what, strings.Map(func(r rune) rune { return 'a' + r%26 }, rand.Text()[:14]))
}

func (h *leakHunt) plant(what, value string) string {
	h.planted[value] = what
	return value
}

func (h *leakHunt) note(where, text string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.said[where] += text + "\n"
}

func (h *leakHunt) heard(where, text string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Contains(h.said[where], text)
}

// runCommands runs every command that prints anything of the project, but for credential, whose job is to print a token.
func (h *leakHunt) runCommands() {
	h.t.Helper()
	for _, line := range []string{
		"status", "status --json", "status --short", "fix --dry-run", "fix --dry-run --json", "fix", "fix --json", "doctor", "doctor --json",
		"timeline", "timeline --json", "logs", "init", "kubeconfig",
	} {
		h.note("unwilt "+line, h.Unwilt(strings.Fields(line)...).Output())
	}
}

func (h *leakHunt) browse(service *rig.Service) {
	h.t.Helper()
	paths := []string{"/", "/api/v1/status", "/api/v1/events", "/metrics"}
	for _, e := range h.Timeline() {
		paths = append(paths, fmt.Sprint("/api/v1/events/", e.ID))
	}
	for _, path := range paths {
		code, body := service.Get(path)
		if code != http.StatusOK {
			h.t.Errorf("GET %s: %d", path, code)
		}
		h.note("GET "+path, body)
	}
	h.noteFiles(func(path string) bool { return isInSecrets(path) || isOfRunningPlan(path) })
}

// isInSecrets says whether a file is in the one place among unwilt's own where a secret may stay.
func isInSecrets(path string) bool { return filepath.Base(filepath.Dir(path)) == "secrets" }

// isOfRunningPlan says whether a file is in a plan's private folder, which holds secrets until the plan has been read.
func isOfRunningPlan(path string) bool { return strings.Contains(path, "/plans/run-") }

func (h *leakHunt) noteFiles(mayHoldSecrets func(path string) bool) {
	for _, dir := range []string{h.StateHome, h.Temp, ".unwilt"} {
		if !h.Exists(dir) {
			continue
		}
		for path, content := range h.Files(dir) {
			if !mayHoldSecrets(path) {
				h.note(path, content)
			}
		}
	}
}

// search looks for each secret, whole and by its end, which is all that a cut-off line would have of a signature.
// The service has stopped by then, so no plan's folder may be left.
func (h *leakHunt) search() {
	h.t.Helper()
	h.noteFiles(isInSecrets)
	h.note("Terraform's command lines", fmt.Sprint(h.TerraformCalls()))
	h.mu.Lock()
	defer h.mu.Unlock()
	for value, what := range h.planted {
		var places []string
		excerpt := ""
		for where, text := range h.said {
			for _, needle := range []string{value[max(0, len(value)-24):], inBase64(value)} {
				if i := strings.Index(text, needle); i >= 0 {
					places, excerpt = append(places, where), text[max(0, i-160):i+len(needle)]
				}
			}
		}
		if len(places) > 0 {
			h.t.Errorf("%s is in %d places, such as %s: %q", what, len(places), places[len(places)-1], excerpt)
		}
	}
}

func TestSecretsReachNothingThatUnwiltSaysOrKeeps(t *testing.T) {
	t.Parallel()
	h := newLeakHunt(t)
	stack := h.GKEAuth(rig.Stack{Unapplied: true})
	h.Edit("project.garden.yml", "autoApply: true", "variables: {api_token: "+h.password("a Garden variable")+"}")
	h.Write("secret.auto.tfvars", "db = \""+h.password("a sensitive variable")+"\"\n")
	h.Write(".env", "CLOUD_SECRET="+h.password("a value in the envFile")+"\n")
	h.Write("outputs.tf", `variable "db" { sensitive = true }
variable "api_token" { default = "" }
variable "values" { type = map(string) }
output "marked" {
  value     = { nested = [var.values.marked] }
  sensitive = true
}
output "admin_password" { value = var.values.named }
output "registry" { value = var.values.token }
output "database" { value = { host = "db", password = var.values.field } }
output "url" { value = "postgres://app:${var.values.url}@db/app" }
output "pem" { value = var.values.key }
output "cluster_access" { value = module.gke_auth.kubeconfig_raw }
`)
	keyLine := func(what string, pair rig.KeyPair) rig.KeyPair {
		h.plant(what, strings.Split(pair.Key, "\n")[2])
		h.plant(what+" in base64", inBase64(pair.Key)[:120])
		return pair
	}
	apply := func() {
		stack.SetVar("values", map[string]string{
			"marked": h.password("a sensitive output"), "named": h.password("an unmarked output called password"),
			"field": h.password("a password in an unmarked object"), "url": h.password("a password in an unmarked URL"),
			"token": stack.Client.Mint(rig.Token{Opaque: "ya29."}), "key": keyLine("a key in an unmarked output", stack.Cluster.CA.ClientCert(rig.Token{})).Key,
		})
		stack.Client.Issue(rig.Expired)
		stack.Apply()
		stack.Client.Issue(rig.Token{})
	}
	apply()
	stack.Cache()
	h.Write(homeKubeconfig, stack.Cluster.Kubeconfig("cert", keyLine("a client key", stack.Cluster.CA.ClientCert(rig.Token{})).User())+
		"  - {name: basic, user: {username: me, password: "+h.password("a kubeconfig's password")+"}}\n")

	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		h.note("a webhook", fmt.Sprint(r.Header, string(body)))
	}))
	defer receiver.Close()
	h.Env["HOOK_SECRET"] = "whsec_" + h.plant("the webhook's key", inBase64(rand.Text()[:24]))
	h.Write("unwilt.yaml", fmt.Sprintf("contexts: [cert]\nterraform: [{root: ., envFile: .env}]\nwebhooks: [{url: %q, secretEnv: HOOK_SECRET}]\n",
		receiver.URL+"/hook/"+h.password("the path of a webhook")))
	garden := h.Garden()
	h.plant("Garden's key", garden.Key)

	// The plan fails, and its provider prints all that it was given.
	var given []string
	for value, what := range h.planted {
		if strings.Contains(what, "variable") || strings.Contains(what, "envFile") || what == "a sensitive output" {
			given = append(given, value)
		}
	}
	stack.Client.FailMint("cannot use " + strings.Join(given, " or ") + " or " + stack.CurrentToken())
	service := h.Up()
	h.WaitForEvents(report.RenewalFailed, 1)
	h.runCommands()
	h.browse(service)

	stack.Client.FailMint("")
	h.Unwilt("fix")
	h.WaitForEvents(report.CredentialRenewed, 1)
	h.Unwilt("pause").OK()
	apply()
	service.WaitForFinding(report.GardenCacheStale)
	h.browse(service)
	h.note("unwilt doctor --plan", h.Unwilt("doctor", "--plan").Output())
	h.note("unwilt explain", h.Stdin("Error: Unauthorized: Bearer "+stack.CurrentToken()).Unwilt("explain").Output())
	h.runCommands()
	garden.WaitForReloads(1)
	rig.Eventually(t, "the webhook", func() bool { return h.heard("a webhook", string(report.GardenEvicted)) })
	h.browse(service)
	h.Unwilt("down").OK()

	for _, token := range stack.Client.Secrets() {
		h.plant("a token", token)
	}
	h.search()
	for _, where := range []string{"unwilt status --json", "GET /"} {
		if !h.heard(where, "demo/apps") {
			t.Errorf("%s does not even show a harmless output", where)
		}
	}
	for path := range h.Files(h.StateHome) {
		if info, err := os.Stat(path); err != nil || info.Mode()&fs.FileMode(0o077) != 0 {
			t.Errorf("others may read %s (%v)", path, err)
		}
	}
}

func TestSecretsThatAFailingCommandPrintsAreHidden(t *testing.T) {
	t.Parallel()
	h, client, cluster := newLeakHunt(t), rig.NewClient(t), rig.SharedCluster(t)
	old := client.Mint(rig.Expired)
	h.Write(homeKubeconfig, cluster.Kubeconfig("dev", "token: "+h.plant("the old token", old)))
	h.Env["VAULT_TOKEN"] = h.password("a token in the environment")
	script := h.Script("renew.sh", fmt.Sprintf("echo %s\nexec >&2\necho \"vault is sealed: $VAULT_TOKEN $*\"\necho %s %s\necho 'POST /login?password=%s'\nexit 1",
		h.password("what it printed on stdout"), old, h.plant("a token never seen before", client.Mint(rig.Token{})), h.password("a password in a URL")))
	h.Write("unwilt.yaml", "renew: [{user: dev, command: "+rig.JSON([]string{script, "--client-secret=" + h.password("an argument")})+"}]\n")
	service := h.Up()
	h.WaitForEvents(report.RenewalFailed, 1)
	h.runCommands()
	h.browse(service)
	h.Unwilt("down").OK()
	h.search()
	if !h.heard("unwilt timeline", "vault is sealed") {
		t.Error("the cause was hidden too")
	}
}

func TestSecretsInBrokenFilesAreNotQuoted(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t)
	user := func(fields string) string { return cluster.Kubeconfig("dev", fields) }
	for file, contents := range map[string][]string{
		homeKubeconfig: {
			"SECRET", user("token: [SECRET]"), user("token: *SECRET"), user("token: \"SECRET"), user("token: !!int SECRET"), user("client-key-data: SECRET!"),
			user("token: SECRET") + "  - {name: dev, user: {token: SECRET}}\n", user("token: x\nSECRET: 1\nSECRET: 2"), user("token: 'SECRET '"),
			strings.Replace(user("token: x"), "https://", "https//me:SECRET@", 1),
			strings.Replace(user("token: x"), cluster.Server, strings.Replace(refusingServer(t), "//", "//me:SECRET@", 1), 1),
		},
		"terraform.tfstate":            {"SECRET", `{"version": "SECRET"}`, `{"version": 4, "outputs": {"a": SECRET}}`},
		".terraform/terraform.tfstate": {`{"backend": {"config": {"password": SECRET}}}`},
		"main.tf":                      {"locals { password = \"SECRET }\n", "locals {\n password = \"a\" SECRET\n}\n"},
		"terraform.tfvars":             {"password = \"SECRET\n", "SECRET\n"},
		"terraform.tfvars.json":        {`{"password": SECRET}`},
		".env":                         {"PASSWORD=\"SECRET\n", "SECRET!\n"},
		"unwilt.yaml": {
			"hooks: SECRET\n", "hooks: {secret: SECRET}\n", "hooks: {secretEnv: whsec_SECRET==}\n", "pullInterval: SECRET\n",
			"webhooks: [{url: \"ftp://me:SECRET@127.0.0.1/SECRET\"}]\n", "renew: [{user: dev, command: login --password SECRET}]\n",
		},
		"project.garden.yml":           {"kind: Project\nvariables: {password: \"SECRET\n", "kind: Project\nvariables: {password: *SECRET}\n"},
		rig.TerraformCache:             {"\xff\x0fo\"\x07outputs\"\x40SECRET"},
		"~/.garden/global-config.json": {`{"activeProcesses": {"1": {"serverAuthKey": SECRET}}}`},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			h := newLeakHunt(t)
			writeGardenConfig(h.Sandbox, "initRoot: .\n  - {name: kubernetes, context: dev}")
			h.Write(homeKubeconfig, user("token: "+rig.NewClient(t).Mint(rig.Token{})))
			h.Write("unwilt.yaml", "terraform: [{root: ., envFile: .env}]\n")
			h.Write(".env", "")
			for _, content := range contents {
				around := content[max(0, strings.Index(content, "SECRET")-30):]
				h.Write(file, strings.ReplaceAll(content, "SECRET", h.password(fmt.Sprintf("the secret of %.60q", around))))
				backdate(t, h.Sandbox, time.Minute, file)
				fix := h.Unwilt("fix", "--json")
				if len(fix.Report().Findings) == 0 {
					t.Errorf("no finding for %q", content)
				}
				h.note("unwilt fix", fix.Output())
				h.note("unwilt doctor", h.Unwilt("doctor").Output())
			}
			h.search()
		})
	}
}
