package e2e

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/seed"
)

// Stand-ins play every program and server here, since the real ones cannot be made to print every secret. Each
// fails with its own name, all the secrets, and echoEnd.
const echoEnd = "and no more"

// plantedProject is a project with a secret in every place that unwilt reads.
type plantedProject struct {
	*leakHunt
	random *rand.Rand
	// whole has the secrets of which a planted word is only the end, by that word.
	whole map[string]string
	// server is the issuer, the cluster, Garden and the webhook's receiver at once.
	server *httptest.Server
	plain  *httptest.Server
	ca     *rig.CA
	client *rig.Client
}

// word plants a secret that no pattern would recognise.
func (g *plantedProject) word(place string) string {
	letters := make([]byte, 12)
	for i := range letters {
		letters[i] = byte('a' + g.random.IntN(26))
	}
	return g.plant(place, string(letters))
}

// quoted is word as a string of JSON, YAML or HCL, after characters that programs escape.
func (g *plantedProject) quoted(place string) string {
	const special = ` '&/+<"\`
	word := g.word(place)
	whole := "x" + string(special[g.random.IntN(len(special))]) + word
	g.whole[word] = whole
	return rig.JSON(whole)
}

// echo returns every secret, in an order and in forms that the seed picks.
func (g *plantedProject) echo() []string {
	forms := []func(string) string{
		func(s string) string { return s }, inBase64, url.QueryEscape,
		func(s string) string { return rig.JSON(s) },
		strings.NewReplacer(`\a`, "\a", `\b`, "\b", `\t`, "\t").Replace, // as the echo of dash does
		func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" },
	}
	var words []string
	for _, word := range slices.Sorted(maps.Keys(g.planted)) {
		whole := cmp.Or(g.whole[word], word)
		words = append(words, whole, forms[g.random.IntN(len(forms))](whole))
	}
	g.random.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
	return words
}

func (g *plantedProject) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	echo, _ := os.ReadFile(g.Path("~/echo"))
	w.Header().Set("Content-Type", "application/json")
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "openid-configuration"):
		fmt.Fprintf(w, `{"issuer": %q, "token_endpoint": "%[1]s/token", "device_authorization_endpoint": "%[1]s/token"}`,
			g.server.URL)
	case path == "/token":
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error": "invalid_scope", "error_description": %s}`, rig.JSON("issuer says "+string(echo)))
	case strings.HasSuffix(path, "/selfsubjectreviews"):
		fmt.Fprintf(w, `{"status": {"userInfo": {"username": %s}}}`, rig.JSON("cluster says "+string(echo)))
	case strings.HasSuffix(path, "reviews"):
		fmt.Fprint(w, "{}")
	case path == "/api":
		fmt.Fprintf(w, `{"errors": [{"message": %s}]}`, rig.JSON("Garden says "+g.Read("~/short-echo")))
	default:
		g.note("a webhook", fmt.Sprint(r.Header, string(body)))
		_, _ = w.Write(echo)
	}
}

func (g *plantedProject) plantInEnvironment() {
	names := []string{"VAULT_TOKEN", "TF_VAR_from_shell", "UNWILT_TOKEN", "INBOUND", "OF_GARDEN", "OF_CLIENT"}
	for _, name := range names {
		g.Env[name] = g.word("the variable " + name)
	}
	g.Env["DATABASE"] = "postgres://app:" + g.word("a URL in a variable") + "@db/app"
	g.Env["OUTBOUND"] = g.word("the variable OUTBOUND")
}

func (g *plantedProject) plantInGarden() {
	g.Write("project.garden.yml", fmt.Sprintf(`kind: Project
name: demo
environments: [{name: dev}, {name: prod}]
providers:
  - name: terraform
    environments: [dev]
    initRoot: infra
    variables: {from_garden: %s, from_varfile: "${var.kept}"}
  - name: terraform
    environments: [prod]
    initRoot: infra
    variables: {api_token: %s}
    backendConfig: {password: %s}
`, g.quoted("a Garden variable"), g.quoted("another environment's variable"), g.quoted("backendConfig")))
	g.Write("garden.env", "kept="+g.word("Garden's varfile")+"\n")
	// The first file is deleted, which calls for a reload. A value that is in no file any more cannot be known.
	g.WriteCache("terraform", rig.Outputs{"stale": "yes"}, time.Now())
	g.WriteCache("kubernetes", rig.Outputs{"token": g.word("Garden's cache")}, time.Now())
	g.WriteCache("terraform.prod", rig.Outputs{
		"marked": g.word("a sensitive output's old value"), "password": g.word("a cache that is too old"),
	}, time.Now().Add(-2*time.Hour))
	g.plant("Garden's process list", g.Garden().Key)
}

func (g *plantedProject) plantInTerraform() {
	var code strings.Builder
	for name := range strings.FieldsSeq("from_shell from_garden from_varfile tfvars auto named rendered") {
		fmt.Fprintf(&code, "variable %q { sensitive = true }\n", name)
	}
	fmt.Fprintf(&code, "variable \"own\" {\n  sensitive = true\n  default = %s\n}\n", g.quoted("a variable's default"))
	g.Write("infra/main.tf", code.String())
	g.Write("infra/terraform.tfvars", "tfvars = "+g.quoted("terraform.tfvars")+"\n")
	g.Write("infra/more.auto.tfvars.json", `{"auto": `+g.quoted("an auto.tfvars.json")+"}")
	g.Write("infra/named.tfvars", "named = "+g.quoted("one of varFiles")+"\n")
	g.Write("infra/garden.tfvars.json", `{"rendered": `+g.quoted("garden.tfvars.json")+"}")
	g.Write("infra/.env", "ANYTHING="+g.word("the envFile")+"\n")

	token := g.plant("a data source's token", g.client.Mint(rig.Expired))
	rendered := g.cluster().Kubeconfig("planned", "token: "+token)
	g.Write("infra/kubeconfig.yaml", rendered)
	state := func(marked string) string {
		text := handState(rig.Outputs{
			"marked": "MARKED", "admin_password": g.word("an output called password"),
			"database": rig.Outputs{"host": "db", "password": g.word("a field of an output")},
			"url":      "postgres://app:" + g.word("a URL in an output") + "@db/app",
			"access":   g.cluster().Kubeconfig("other", "token: "+g.word("a kubeconfig in an output")),
			"session":  g.plant("a token in an output", g.client.Mint(rig.Expired)),
		}, issuerInState(token), fileInState("kubeconfig.yaml", rendered))
		return strings.Replace(text, `"MARKED"`, marked+`,"sensitive":true`, 1)
	}
	g.Write("infra/terraform.tfstate.backup", state(g.quoted("a sensitive output in the backup")))
	g.Write("infra/terraform.tfstate", state(g.quoted("a sensitive output")))

	for _, dir := range []string{"remote", "workspace"} {
		g.Write(dir+"/main.tf", "# kubeconfig\nterraform {\n  backend \"http\" {}\n}\n")
		g.Write(dir+"/.terraform/terraform.tfstate",
			`{"version": 3, "backend": {"type": "http", "config": {"password": `+g.quoted("the backend record")+"}}}")
	}
	for _, dir := range []string{"shown", "unit"} {
		token := g.plant("a data source's token", g.client.Mint(rig.Expired))
		kubeconfig := g.cluster().Kubeconfig(dir, "token: "+token)
		g.Write(dir+"/main.tf", "")
		g.Write(dir+"/kubeconfig.yaml", kubeconfig)
		g.Write(dir+"/terraform.tfstate", handState(rig.Outputs{"minted": token}, issuerInState(token),
			fileInState("kubeconfig.yaml", kubeconfig), fileInState("rendered.env", "A="+token)))
		g.Write(dir+"/rendered.env", "A="+token)
	}
	g.Write("unit/terragrunt.hcl", "")
}

func (g *plantedProject) cluster() *rig.Cluster { return &rig.Cluster{Server: g.server.URL, CA: g.ca} }

func (g *plantedProject) plantInKubeconfigs() (files []string) {
	expired := func() string { return g.plant("a kubeconfig's token", g.client.Mint(rig.Expired)) }
	for _, user := range [][2]string{
		{"command", "token: " + expired()}, {"client", "token: " + expired()}, {"google", "token: " + expired()},
		{"device", "token: " + g.client.Mint(rig.Expired)},
		{"opaque", "token: " + g.word("an opaque token")},
		{"file", "tokenFile: " + g.Write("~/token", g.word("a tokenFile"))},
		{"basic", "username: me\npassword: " + g.quoted("a kubeconfig's password")},
		{"oidc", fmt.Sprintf("auth-provider: {name: oidc, config: {idp-issuer-url: %q, idp-certificate-authority: %q, "+
			"client-id: c, client-secret: %s, id-token: %s, refresh-token: %s}}", g.server.URL, g.Path("ca.pem"),
			g.quoted("an oidc user's client secret"), expired(), g.word("a refresh token"))},
		{"plugin", fmt.Sprintf("exec: {apiVersion: %s, interactiveMode: Never, command: %s, args: [--client-secret, %s], "+
			"env: [{name: ANY, value: %s}]}", execV1, g.Bin+"/plugin", g.quoted("a plugin's argument"), g.quoted("its env"))},
	} {
		files = append(files, g.Write("~/.kube/"+user[0], g.cluster().Kubeconfig(user[0], user[1])))
	}
	key := g.ca.ClientCert(rig.Token{})
	g.plant("a client key", strings.Split(key.Key, "\n")[2])
	g.Write(homeKubeconfig, strings.Replace(g.cluster().Kubeconfig("unused", key.User()), "server: https://",
		"proxy-url: http://me:"+g.word("a proxy's password")+"@127.0.0.1:1\n      server: https://me:"+
			g.word("a server's password")+"@", 1))
	return append(files, "infra/kubeconfig.yaml", "shown/kubeconfig.yaml", "unit/kubeconfig.yaml")
}

// plantSavedLogin makes a device login with the stand-in issuer, whose refresh token is then only under secrets/.
func (g *plantedProject) plantSavedLogin() (rule string) {
	rule = fmt.Sprintf("  - {user: device, file: ~/.kube/device, oauth2: {issuer: %q, caFile: %q, clientID: %s}}\n",
		g.client.Issuer, g.client.CAFile, g.client.ID)
	g.Write("~/elsewhere/unwilt.yaml", "renew:\n"+rule)
	login := g.In("~/elsewhere").Start("unwilt", "login", "device")
	g.client.Approve()
	login.Wait().OK()
	g.plant("the token of a login", g.TokenIn("~/.kube/device", "device"))
	// The issuer's refresh token looks random, so a pattern would hide it. A word takes its place.
	for path, content := range g.Files(g.StateHome) {
		if token := unspentIn(g.client, content); token != "" {
			g.Edit(path, token, g.word("a saved login"))
		}
	}
	return rule
}

func (g *plantedProject) plantInConfig(files []string, loginRule string) {
	g.Write("google.json", fmt.Sprintf(
		`{"type": "authorized_user", "client_id": "c", "client_secret": %s, "refresh_token": %s, "token_uri": "%s/token"}`,
		g.quoted("Google's client secret"), g.quoted("Google's refresh token"), g.plain.URL))
	g.Write("unwilt.yaml", fmt.Sprintf(`kubeconfigs: %s
terraform:
  - {root: infra, envFile: .env, varFiles: [named.tfvars]}
  - {root: remote}
  - {root: workspace, workspace: blue}
garden: {url: %[2]q, keyEnv: OF_GARDEN}
hooks: {secretEnv: INBOUND}
env: {MINTED: "shown#minted"}
webhooks: [{url: "%[2]s/hook/%s?id=%s", secretEnv: OUTBOUND}]
renew:
  - {user: command, command: [renewer, --token, %s, --api-key=%s]}
  - {output: session, command: [refresher]}
  - {user: client, oauth2: {issuer: %q, caFile: ca.pem, clientID: c, clientSecretEnv: OF_CLIENT}}
  - {user: google, google: {credentialsFile: google.json}}
%s`, rig.JSON(files), g.plain.URL, g.word("a webhook's path"), g.word("a webhook's query"),
		g.quoted("a command's argument"), g.word("a command's flag"), g.server.URL, loginRule))
}

func (g *plantedProject) writePrograms() {
	const fail = `{ printf 'Error: %s says %s' "$name" "${CALLER_TOKEN:+$CALLER_TOKEN of a caller }"; cat ~/echo; } >&2; exit 1`
	for _, name := range []string{"renewer", "refresher", "plugin", "terragrunt"} {
		g.Script(filepath.Join(g.Bin, name), "name="+name+"\n"+fail)
	}
	// One root's plan succeeds, so that its `show` can fail.
	g.Script(filepath.Join(g.Bin, "terraform"), `echo "$*" >>~/command-lines
case $PWD:$1 in */shown:plan) exit 0 ;; esac
name=$1
`+fail)
	echo := g.echo()
	g.Write("~/echo", strings.Join(echo, " ")+" "+echoEnd)
	// Garden's answer is cut to 300 characters before the filter sees it.
	short := slices.DeleteFunc(echo, func(word string) bool { return len(word) > 24 })
	g.Write("~/short-echo", strings.Join(short[:10], " "))
}

// asCaller returns a shell with variables that the service lacks. They are planted after the echo is written, so a
// program can print them only when it runs for that shell.
func (h *leakHunt) asCaller(names ...string) *rig.Sandbox {
	caller := h.With()
	for _, name := range names {
		caller.Env[name] = h.password("a caller's " + name)
	}
	return caller
}

// wantOnNoDisk looks under secrets/ too, and in the project and the home.
func (h *leakHunt) wantOnNoDisk(caller *rig.Sandbox) {
	h.t.Helper()
	for path, content := range h.Files(h.Root) {
		for name, value := range caller.Env {
			if value != h.Env[name] && (strings.Contains(content, value) || strings.Contains(content, inBase64(value))) {
				h.t.Errorf("a caller's %s is in %s", name, path)
			}
		}
	}
}

func TestSecretsFromEveryPlaceAreHiddenWhenEveryProgramEchoesThem(t *testing.T) {
	t.Parallel()
	g := &plantedProject{leakHunt: newLeakHunt(t), ca: rig.NewCA(), client: rig.NewClient(t)}
	g.random, g.whole = rand.New(rand.NewPCG(seed.Value(t), 0)), map[string]string{}
	g.server, g.plain = httptest.NewUnstartedServer(g), httptest.NewServer(g)
	g.server.TLS = &tls.Config{Certificates: g.ca.ServerCert().TLS()}
	g.server.StartTLS()
	t.Cleanup(g.server.Close)
	t.Cleanup(g.plain.Close)
	g.Write("ca.pem", g.ca.PEM)
	files := g.plantInKubeconfigs()
	loginRule := g.plantSavedLogin()
	g.plantInEnvironment()
	g.plantInGarden()
	g.plantInTerraform()
	g.plantInConfig(files, loginRule)
	g.writePrograms()

	service := g.Up()
	caller := g.asCaller("CALLER_TOKEN", "CALLER_PLAIN", "AWS_PROFILE")
	for _, line := range []string{"kubeconfig", "credential --context command", "credential --context plugin", "fix"} {
		caller.Unwilt(strings.Fields(line)...)
	}
	g.runCommands()
	for _, line := range []string{"doctor --plan", "credential --context command", "login oidc"} {
		g.note("unwilt "+line, g.Unwilt(strings.Fields(line)...).Output())
	}
	// They hand a secret over on standard output, and only there.
	for _, line := range []string{
		"output -raw session --root infra", "output -json --root infra", "output --root remote", "output -raw minted --root shown",
		"output -raw database --root infra", "output absent", "env", "run -- true", "run --restart -- true",
	} {
		failed := g.Unwilt(strings.Fields(line)...)
		if g.note("unwilt "+line, failed.Output()); failed.Code == 0 || failed.Stdout != "" {
			t.Errorf("unwilt %s gave a value, and so no error to search", line)
		}
	}
	g.note("unwilt explain", g.Stdin("Error: Unauthorized "+g.Read("~/echo")).Unwilt("explain").Output())
	rig.Eventually(t, "a webhook", func() bool { return g.heard("a webhook", "renewer says") })
	g.Unwilt("pause").OK()
	g.browse(service)
	g.Unwilt("down").OK()
	g.note("Terraform's command lines", g.Read("~/command-lines"))
	g.search()
	g.wantOnNoDisk(caller)
	if !g.heard("unwilt timeline --json", "of a caller") {
		t.Error("no program ran with a caller's variables, so their absence proves nothing")
	}

	said := strings.Join(slices.Collect(maps.Values(g.said)), "")
	const speakers = "plan show state workspace terragrunt renewer refresher plugin issuer cluster Garden"
	for who := range strings.FieldsSeq(speakers) {
		if !strings.Contains(said, who+" says ") {
			t.Errorf("nothing that %s said came through, so it proves nothing", who)
		}
	}
	whole := func(e report.Event) bool {
		return strings.HasPrefix(e.Output, "Error: renewer says") && strings.HasSuffix(e.Output, echoEnd)
	}
	if !slices.ContainsFunc(g.Timeline(report.RenewalFailed), whole) {
		t.Error("the echo was cut, so some secrets were not put to the filter")
	}
	t.Logf("%d secrets were planted", len(g.planted))
}

// The AWS CLI is real here, and quotes the name of a profile that it cannot find. Only the caller may be shown that.
func TestSecretsInACallersVariablesAreNotKeptByTheGateway(t *testing.T) {
	t.Parallel()
	h := newLeakHunt(t)
	h.AWSProfiles("default")
	h.Write(homeKubeconfig, rig.SharedCluster(t).Kubeconfig("eks", rig.EKSUser))
	service := turnGatewayOn(t, h.Sandbox)
	caller := h.asCaller("CALLER_TOKEN", "CALLER_PLAIN", "AWS_ROLE_SESSION_NAME", "CLOUDSDK_CORE_ACCOUNT")
	live := writeLiveKubeconfig(caller)
	wantKubectlUser(t, caller, live, "aws-default")
	caller.Env["AWS_PROFILE"] = h.password("a caller's AWS_PROFILE")
	kubectlWhoAmI(caller, writeLiveKubeconfig(caller)).Exits(1).Says("could not be found")

	service.Settled()
	h.browse(service)
	h.runCommands()
	h.wantOnNoDisk(caller)
	h.Unwilt("down").OK()
	h.search()
	h.wantOnNoDisk(caller)
}

var refreshTokenPattern = regexp.MustCompile(`refresh-[A-Z2-7]{26}`)

// unspentIn returns a refresh token in text that can still be used, or "".
func unspentIn(client *rig.Client, text string) string {
	for _, token := range refreshTokenPattern.FindAllString(text, -1) {
		if client.Unspent(token) {
			return token
		}
	}
	return ""
}
