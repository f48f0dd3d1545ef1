package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

// An aliasCase is the settings of one aliased provider, and whose token the real provider gets with them.
type aliasCase struct{ settings, owner string }

// googleAliases returns code with a provider, a token and a kubeconfig user for each case.
func (p *cloudProject) googleAliases(cases map[string]aliasCase) string {
	var code strings.Builder
	for name, c := range cases {
		fmt.Fprintf(&code, "provider \"google\" {\nalias = %[1]q\n%[2]s\n}\n"+
			"data \"google_client_config\" %[1]q { provider = google.%[1]s }\n", name, c.settings)
		code.WriteString(p.render(name, "data.google_client_config."+name+".access_token"))
	}
	return code.String()
}

// wantAliases checks that each case's settings had their effect on the provider, and the same one on unwilt.
func (p *cloudProject) wantAliases(by report.Renewer, cases map[string]aliasCase) report.Report {
	p.t.Helper()
	for name, c := range cases {
		p.wantGranted(name, c.owner)
	}
	return p.wantSameUsers(by, slices.Sorted(maps.Keys(cases))...)
}

func impersonate(expression string) string { return "impersonate_service_account = " + expression }

func quotedAccount(name string) string { return rig.JSON(cloud.ServiceAccount(name)) }

// Each alias is a process of the provider, so `make test` has only these, and `make test-cloud` the rest.
func TestGoogleSettingsGiveTheProvidersUser(t *testing.T) {
	t.Parallel()
	p, account := newGKEProject(t), cloud.ServiceAccount
	p.Write("keys/ci.json", p.Google.Key(account("ci")))
	p.Write("terraform.tfvars", "viewer = "+quotedAccount("viewer")+"\n")
	cases := map[string]aliasCase{
		"key": {`credentials = "keys/ci.json"`, account("ci")},
		"delegated": {impersonate("var.viewer") + "\nimpersonate_service_account_delegates = [" + quotedAccount("middleman") + "]\n" +
			`scopes = ["` + cloud.PlatformScope + `"]`, account("viewer")},
	}
	start := time.Now()
	p.apply("google", p.googleAliases(cases)+`variable "viewer" { default = "nobody" }
data "google_service_account_access_token" "short" {
  provider               = google.key
  target_service_account = `+quotedAccount("deployer")+`
  delegates              = ["projects/-/serviceAccounts/`+account("middleman")+`"]
  scopes                 = ["userinfo-email", "cloud-platform"]
  lifetime               = "600s"
}
`+p.render("short", "data.google_service_account_access_token.short.access_token"))
	wantEnd(t, p.credential(p.Report("status"), "short"), start, 10*time.Minute)

	cases["short"], start = aliasCase{owner: account("deployer")}, time.Now()
	wantEnd(t, p.credential(p.wantAliases(report.ByGoogle, cases), "short"), start, 10*time.Minute)
}

func TestCloudGoogleSettingsInTheProviderBlock(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, account := newGKEProject(t), cloud.ServiceAccount
	p.Write("~/keys/home.json", p.Google.Key(account("home")))
	p.Write("keys/read.json", p.Google.Key(account("read")))
	p.Write("keys/bob.json", p.Google.Login("bob@example.com"))
	p.Write("keys/acting.json", cloud.Impersonating(p.Google.Login(alice), account("acting"), account("middleman")))
	p.Write("terraform.tfvars", "in_tfvars = "+quotedAccount("tfvars")+"\nin_auto = \"overridden\"\n")
	p.Write("team.auto.tfvars.json", `{"in_auto": `+quotedAccount("auto")+"}")
	p.Write("vars/dev.tfvars", "in_var_file = "+quotedAccount("var-file")+"\n")
	p.Env["TF_VAR_in_env"], p.Env["TF_VAR_in_tfvars"] = account("env"), "overridden"
	arguments := "-var in_args=" + account("args") + " -var-file=vars/dev.tfvars"
	p.Env["TF_CLI_ARGS_plan"], p.Env["TF_CLI_ARGS_apply"] = arguments, arguments
	cases := map[string]aliasCase{
		"nothing":     {"", alice},
		"nulls":       {"credentials = null\n" + impersonate("null"), alice},
		"pathexpand":  {`credentials = file(pathexpand("~/keys/home.json"))`, account("home")},
		"inline":      {"credentials = " + rig.JSON(p.Google.Key(account("inline"))), account("inline")},
		"file":        {`credentials = file("${path.module}/keys/read.json")`, account("read")},
		"person":      {`credentials = "keys/bob.json"`, "bob@example.com"},
		"acting":      {`credentials = "keys/acting.json"`, account("acting")},
		"key_scopes":  {`credentials = "keys/read.json"` + "\nscopes = [\"" + cloud.PlatformScope + `"]`, account("read")},
		"key_acting":  {`credentials = "keys/read.json"` + "\n" + impersonate(quotedAccount("viewer")), account("viewer")},
		"token":       {"access_token = " + rig.JSON(p.Google.Token("carol@example.com")) + "\n" + impersonate(quotedAccount("viewer")), account("viewer")},
		"local":       {impersonate("local.account"), account("local")},
		"default":     {impersonate("var.by_default"), account("default")},
		"tfvars":      {impersonate("var.in_tfvars"), account("tfvars")},
		"auto_tfvars": {impersonate("var.in_auto"), account("auto")},
		"tf_var":      {impersonate("var.in_env"), account("env")},
		"cli_var":     {impersonate("var.in_args"), account("args")},
		"cli_file":    {impersonate("var.in_var_file"), account("var-file")},
	}
	var code strings.Builder
	code.WriteString(`locals { account = "${var.name}@shop-dev.iam.gserviceaccount.com" }` + "\nvariable \"name\" { default = \"local\" }\n")
	for _, name := range []string{"by_default", "in_tfvars", "in_auto", "in_env", "in_args", "in_var_file"} {
		fmt.Fprintf(&code, "variable %q { default = %s }\n", name, quotedAccount("default"))
	}
	p.apply("google", code.String()+p.googleAliases(cases))
	p.wantAliases(report.ByGoogle, cases)
}

func TestCloudGoogleSettingsInTheEnvironment(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	account := cloud.ServiceAccount
	const acting = "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT=viewer@shop-dev.iam.gserviceaccount.com"
	// In a variable, HOME stands for that folder, KEY for the content of one.json, and TOKEN for one of Carol's.
	for name, c := range map[string]struct{ variables, settings, owner string }{
		"CLOUDSDK_CONFIG is not the provider's": {"CLOUDSDK_CONFIG=HOME/other", "", alice},
		"a person's file":                       {"GOOGLE_APPLICATION_CREDENTIALS=HOME/other/application_default_credentials.json", "", "bob@example.com"},
		"a key":                                 {"GOOGLE_APPLICATION_CREDENTIALS=HOME/one.json", "", account("one")},
		"a key, by a relative path":             {"GOOGLE_APPLICATION_CREDENTIALS=../home/one.json", "", account("one")},
		"a ~, which only a variable may have":   {"GOOGLE_CREDENTIALS=~/one.json", "", account("one")},
		"a file that impersonates":              {"GOOGLE_APPLICATION_CREDENTIALS=HOME/acting.json", "", account("acting")},
		"GOOGLE_CREDENTIALS comes first":        {"GOOGLE_CREDENTIALS=KEY GOOGLE_CLOUD_KEYFILE_JSON=HOME/two.json", "", account("one")},
		"then GOOGLE_CLOUD_KEYFILE_JSON":        {"GOOGLE_CLOUD_KEYFILE_JSON=HOME/one.json GCLOUD_KEYFILE_JSON=HOME/two.json", "", account("one")},
		"then GCLOUD_KEYFILE_JSON":              {"GCLOUD_KEYFILE_JSON=HOME/one.json GOOGLE_APPLICATION_CREDENTIALS=HOME/two.json", "", account("one")},
		"impersonation":                         {acting, "", account("viewer")},
		"a token, before a key":                 {"GOOGLE_OAUTH_ACCESS_TOKEN=TOKEN GOOGLE_CREDENTIALS=KEY " + acting, "", account("viewer")},
		"the block's key, before a token":       {"GOOGLE_OAUTH_ACCESS_TOKEN=TOKEN", `credentials = "../home/one.json"`, account("one")},
		"the block's account comes first":       {acting, impersonate(quotedAccount("block")), account("block")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newGKEProject(t)
			p.Write("~/one.json", p.Google.Key(account("one")))
			p.Write("~/two.json", p.Google.Key(account("two")))
			p.Write("~/acting.json", cloud.Impersonating(p.Google.Key(account("two")), account("acting")))
			p.Write("~/other/application_default_credentials.json", p.Google.Login("bob@example.com"))
			fill := strings.NewReplacer("=HOME", "="+p.Home, "=KEY", "="+p.Read("~/one.json"), "=TOKEN", "="+p.Google.Token("carol@example.com"))
			for variable := range strings.FieldsSeq(c.variables) {
				p = p.with(fill.Replace(variable))
			}
			p.apply("google", p.googleRoot(c.settings))
			p.wantGranted("gke", c.owner)
			p.wantSameUsers(report.ByGoogle, "gke")
		})
	}
}

// The provider hands such a token back as it is, so a new one has to come from the person.
func TestCloudGoogleTokenThatIsGivenIsHandedOn(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	for variable, settings := range map[string]string{"GOOGLE_OAUTH_ACCESS_TOKEN": "", "TF_VAR_token": "access_token = var.token"} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			p := newGKEProject(t)
			p.Env[variable] = p.Google.Token("carol@example.com")
			p.apply("google", "variable \"token\" { default = null }\n"+p.googleRoot(settings))
			p.Env[variable] = p.Google.Token("carol@example.com")
			p.wantSameUsers(report.ByGoogle, "gke")
			if p.token("gke") != p.Env[variable] {
				t.Error("the token is not the one that was given")
			}
		})
	}
}

func TestCloudGoogleSettingsFromGardensVariables(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, viewer := newGKEProject(t), cloud.ServiceAccount("viewer")
	p.Write("project.garden.yml", providersHead+"- {name: terraform, initRoot: ., variables: {account: "+viewer+"}}\n"+
		"- {name: kubernetes, context: gke, kubeconfig: gke.kubeconfig}\n")
	p.apply("google", "variable \"account\" { default = null }\n"+p.googleRoot(impersonate("var.account")), "-var=account="+viewer)
	p.wantGranted("gke", viewer)
	p.wantSameUsers(report.ByGoogle, "gke")
}

func TestCloudGoogleSettingsThatAreLeftToThePlan(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, account := newGKEProject(t), cloud.ServiceAccount
	p.Write("account.txt", account("read"))
	p.Write("external.json", cloud.ExternalAccount(p.Write("subject.txt", "pipeline")))
	p.Write("own/main.tf", `provider "google" { `+impersonate(quotedAccount("module"))+` }
data "google_client_config" "me" {}
output "token" { value = data.google_client_config.me.access_token }
`)
	cases := map[string]aliasCase{
		"resource":    {impersonate("terraform_data.account.output"), account("made")},
		"data_source": {impersonate("data.local_file.account.content"), account("read")},
		"function":    {impersonate("lower(" + strings.ToUpper(quotedAccount("lower")) + ")"), account("lower")},
		"external":    {`credentials = "external.json"`, "pipeline"},
		"universe":    {`universe_domain = "googleapis.com"`, alice},
	}
	p.apply("google", p.googleAliases(cases)+`resource "terraform_data" "account" { input = `+quotedAccount("made")+` }
data "local_file" "account" { filename = "account.txt" }
module "own" { source = "./own" }
`+p.render("module", "module.own.token"), "-target=terraform_data.account")
	p.root.Apply() // the provider takes a setting that is not known yet for an absent one
	cases["module"] = aliasCase{owner: account("module")}
	p.wantAliases(report.ByTerraform, cases)
	wantHarmlessTerraform(t, p.Sandbox)
}

func TestCloudGoogleMachinesOwnAccountIsLeftToThePlan(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := newCloudProject(t)
	asked := p.ExpectMetadata()
	p.apply("google", p.googleRoot(""))
	p.wantGranted("gke", cloud.ServiceAccount("machine"))
	wantOnlyThePlanToAskForMetadata(t, p, "gke", asked)
}

func wantOnlyThePlanToAskForMetadata(t *testing.T, p *cloudProject, user string, asked func() int) {
	t.Helper()
	p.wantSameUsers(report.ByTerraform, user)
	before := asked()
	p.Script(p.Bin+"/terraform", "exit 1")
	findingThatSays(t, p.wantKept(user), report.CredentialRenewalFailed)
	if asked() != before {
		t.Errorf("unwilt itself asked the metadata server: %v", p.Requests())
	}
}

func TestCloudGoogleSettingsThatAreEasyToMisread(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p, account := newGKEProject(t), cloud.ServiceAccount
		p.Env["TF_VAR_stage"] = `{ name = "dev" }`
		p.Write("terraform.tfvars", "required = null\n")
		p.Write("override.tf", "provider \"google\" {\nalias = \"overridden\"\n"+impersonate(quotedAccount("override"))+"\n}\n"+
			"variable \"overridden\" { default = "+quotedAccount("override")+" }\n")
		p.Write("provider.tf.json", `{"provider": {"google": {"alias": "json", "impersonate_service_account": "${local.accounts.dev}"}}}`)
		p.Write("passed/main.tf", "terraform {\nrequired_providers {\ngoogle = { source = \"hashicorp/google\" }\n}\n}\n"+
			"data \"google_client_config\" \"me\" {}\noutput \"token\" { value = data.google_client_config.me.access_token }\n")
		cases := map[string]aliasCase{
			"overridden":        {impersonate(quotedAccount("first")), account("override")},
			"variable_override": {impersonate("var.overridden"), account("override")},
			"condition":         {impersonate(`var.stage.name == "dev" ? local.accounts.dev : null`), account("dev")},
			"workspace":         {impersonate("local.accounts[terraform.workspace]"), account("default")},
			"not_nullable":      {impersonate("var.required"), account("required")},
			"optional":          {impersonate("var.stage.account"), account("optional")},
		}
		p.Write("main.tf", p.googleAliases(cases)+fmt.Sprintf(`locals { accounts = { dev = %s, default = %s } }
variable "overridden" { default = "first" }
variable "stage" { type = object({ name = string, account = optional(string, %s) }) }
variable "required" {
  default  = %s
  nullable = false
}
data "google_client_config" "json" { provider = google.json }
module "passed" {
  source    = "./passed"
  providers = { google = google.condition }
}
`, quotedAccount("dev"), quotedAccount("default"), quotedAccount("optional"), quotedAccount("required"))+
			p.render("json", "data.google_client_config.json.access_token")+p.render("passed", "module.passed.token"))
		p.Init(tool, ".").Apply()
		cases["json"], cases["passed"] = aliasCase{owner: account("dev")}, aliasCase{owner: account("dev")}
		p.wantAliases(eitherWay, cases)
	})
}
