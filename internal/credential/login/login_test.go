package login

import (
	"cmp"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestALoginThatRanOutIsToldFromOtherFailures(t *testing.T) {
	for text, want := range map[string]string{
		`oauth2: "invalid_grant" "reauth related error (invalid_rapt)"`:                                 Google.Command,
		"ERROR: Reauthentication failed.":                                                               "gcloud auth login",
		"Error when retrieving token: Token has expired and refresh failed":                             "aws sso login",
		"AADSTS700082: the refresh token has expired":                                                   "az login",
		"Unable to authenticate you":                                                                    "doctl auth init",
		`Run the following command to generate a token: tofu login app.example.test`:                    "tofu login app.example.test",
		`Run "terraform login" to log in`:                                                               "terraform login",
		"failed to lookup token, err=Error making API request.\n\n* permission denied\n* invalid token": "vault login",
		"Code: 403. Errors:\n\n* permission denied":                                                     "",
		`auth: "invalid_grant" "Bad Request"`:                                                           Google.Command,
		"Your session has expired":                                                                      "unwilt fix",
		"dial tcp: connection refused":                                                                  "",
		"Error: No value for required variable":                                                         "",
	} {
		advice, ended := Recognise(text)
		matches := regexp.MustCompile(Pattern()).MatchString(strings.ToLower(text))
		if advice.Command != want || ended != (want != "") || matches != ended {
			t.Errorf("%s: got %q, and the pattern says %t; want %q", text, advice.Command, matches, want)
		}
	}
}

// home is a person's files, by their path below the home folder.
type home map[string]string

func (h home) caller(t *testing.T, line string, env ...string) Caller {
	t.Helper()
	dir := t.TempDir()
	for name, content := range h {
		write(t, filepath.Join(dir, name), content)
	}
	return Caller{Args: strings.Fields(line), Env: env, Paths: report.Paths{Project: t.TempDir(), Home: dir}}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

const (
	awsConfig = `[default]
region = eu-west-1
s3 =
  max_queue_size = 10
[profile dev] ; the usual one
sso_session = corp
[profile admin]
source_profile = dev
[profile "old one"]
sso_start_url = https://corp.example/start#/
[profile mfa]
source_profile = dev
mfa_serial = arn
[profile vault]
source_profile = helper
[profile loop]
source_profile = loop
[profile console]
login_session = arn
`
	gcloudConfig = ".config/gcloud/configurations/config_default"
	azureToken   = "kubelogin get-token --server-id x "
)

var awsHome = home{".aws/config": awsConfig, ".aws/credentials": "[helper]\nCredential_Process = aws-vault\n"}

func awsSession(name string) string {
	return fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(name)))
}

func TestEachProgramsLoginAndWhetherItMayPrompt(t *testing.T) {
	const eks, silent, prompts = "aws --region r eks get-token", true, false
	for _, c := range []struct {
		line, env string
		files     home
		command   string
		silent    bool
	}{
		{eks + " --profile dev", "", awsHome, "aws sso login --profile dev", silent},
		{eks + " --profile=admin", "AWS_PROFILE=mfa", awsHome, "aws sso login --profile dev", silent},
		{eks, "AWS_PROFILE=old one", awsHome, "aws sso login --profile 'old one'", silent},
		{eks, "AWS_PROFILE=$(x)", nil, "aws sso login --profile '$(x)'", silent},
		{eks, "AWS_PROFILE=mfa", awsHome, "aws sso login --profile dev", prompts},
		{eks, "AWS_PROFILE=vault", awsHome, "aws sso login --profile helper", prompts},
		{eks, "AWS_PROFILE=loop", awsHome, "aws sso login --profile loop", silent},
		{eks, "AWS_PROFILE=console", awsHome, "aws login --profile console", silent},
		{eks, "AWS_CONFIG_FILE=/no/such", nil, "AWS_CONFIG_FILE=/no/such aws sso login", silent},
		{eks, "AWS_CLI_AUTO_PROMPT=on", nil, "aws sso login", prompts},
		{eks, "", home{".aws/config": "[default\n"}, "aws sso login", prompts},
		{eks, "AWS_PROFILE=dev", home{".aws/config": "[DEFAULT]\ncredential_process = x\n" + awsConfig}, "aws sso login --profile dev", prompts},
		{eks, "AWS_PROFILE=mfa", home{".aws/config": strings.ReplaceAll(awsConfig, "\n", "\r\n")}, "aws sso login --profile dev", prompts},
		{eks, "AWS_PROFILE=mfa", home{".aws/config": strings.ReplaceAll(awsConfig, "\n", "\r")}, "aws sso login --profile dev", prompts},
		{"aws sso login", "", nil, "aws sso login", prompts},
		{"/usr/bin/aws-iam-authenticator token -i c", "AWS_PROFILE=dev", awsHome, "aws sso login --profile dev", silent},
		{"aws-vault exec dev -- aws eks get-token", "", nil, "", prompts},
		{"gke-gcloud-auth-plugin", "", nil, "gcloud auth login", silent},
		{"gke-gcloud-auth-plugin", "", home{gcloudConfig: "[core]\naccount = me@x.test"}, "gcloud auth login me@x.test", silent},
		{"gke-gcloud-auth-plugin --account=a@p.iam.gserviceaccount.com", "", nil, "gcloud auth login", silent},
		{"gke-gcloud-auth-plugin --use_application_default_credentials", "", nil, Google.Command, silent},
		{"doctl kubernetes cluster kubeconfig exec-credential --context=shop id", "", nil, "doctl auth init --context shop", silent},
		{azureToken + "--login azurecli --tenant-id t1", "", nil, "az login --tenant t1", silent},
		{azureToken + "-l spn", "", nil, "", silent},
		{azureToken + "-l azurecli", "AAD_LOGIN_METHOD=interactive", nil, "", prompts},
		{azureToken + "--login devicecode", "", nil, "", prompts},
		{azureToken, "", nil, "", prompts},
		{"kubelogin get-token --oidc-issuer-url=https://id.test -l spn", "", nil, "", prompts},
		{"tsh kube credentials --proxy=tp.test:443", "", nil, "tsh login --proxy=tp.test:443", prompts},
		{"oci ce cluster generate-token --profile p --region r", "", nil, "oci session authenticate --profile-name p --region r", prompts},
	} {
		if got := c.files.caller(t, c.line, c.env).Session(); got.Advice.Command != c.command || got.Silent != c.silent {
			t.Errorf("%s %s: got %q and silent %t, want %q and %t", c.env, c.line, got.Advice.Command, got.Silent, c.command, c.silent)
		}
	}
}

func TestOnlyTheSessionsOwnEndIsKnownAndItsFileIsWatched(t *testing.T) {
	end := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	dated := fmt.Sprintf(`{"expiresAt": %q`, end.Format(time.RFC3339))
	jwt := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, end.Unix())) + ".c2ln"
	certificate := rig.NewCA().ClientCert(rig.Token{}).Cert
	oci, tsh := home{".oci/config": "[DEFAULT]\nsecurity_token_file = ~/.oci/t"}, home{".tsh/tp.test.yaml": "user: me"}
	for sentence, c := range map[string]struct {
		line, env     string
		files         home
		file, content string
		known         bool
	}{
		"SSO with no refresh token": {"aws --profile admin", "", awsHome, awsSession("corp"), dated + "}", true},
		"an older SSO profile": {
			"aws", "AWS_PROFILE=old one", awsHome, awsSession("https://corp.example/start#/"),
			strings.Replace(dated, "Z", "UTC", 1) + "}", true,
		},
		"SSO with a refresh token": {"aws --profile dev", "", awsHome, awsSession("corp"), dated + `, "refreshToken": "r"}`, false},
		"a damaged session":        {"aws --profile dev", "", awsHome, awsSession("corp"), `{"expiresAt": 5`, false},
		"Teleport":                 {"tsh --proxy tp.test:443", "", tsh, ".tsh/keys/tp.test/me.crt", certificate, true},
		"an older Teleport":        {"tsh --proxy tp.test", "", tsh, ".tsh/keys/tp.test/me-x509.pem", certificate, true},
		"an OCI session":           {"oci --auth security_token", "", oci, ".oci/t", jwt + "\n", true},
		"OCI with an API key":      {"oci", "", oci, ".oci/t", jwt, false},
		"gcloud":                   {"gke-gcloud-auth-plugin", "", nil, ".config/gcloud/credentials.db", dated + "}", false},
		"Azure":                    {azureToken + "-l azurecli", "", nil, ".azure/msal_token_cache.json", dated + "}", false},
		"an OIDC plugin's token":   {"kubectl oidc-login --oidc-issuer-url=u", "", nil, ".kube/cache/oidc-login/1", jwt, false},
	} {
		caller := c.files.caller(t, c.line, c.env)
		before := Stamp(caller.Session().Files)
		write(t, filepath.Join(caller.Paths.Home, c.file), c.content)
		got := caller.Session()
		if near := got.EndsAt.Sub(end).Abs() < time.Minute; near != c.known || got.EndsAt.IsZero() == c.known {
			t.Errorf("%s: it ends at %v", sentence, got.EndsAt)
		}
		after := Stamp(got.Files)
		write(t, filepath.Join(caller.Paths.Home, c.file), c.content)
		if after == before || Stamp(got.Files) != after {
			t.Errorf("%s: the stamp of %v does not follow the content of %s", sentence, got.Files, c.file)
		}
	}
}

func TestTheCallerDecidesWhichLoginVagueWordsMean(t *testing.T) {
	const reauth = `invalid_grant: reauth related error (invalid_rapt)`
	impersonated := home{".config/gcloud/application_default_credentials.json": `{"service_account_impersonation_url":
		"https://iam.test/v1/projects/-/serviceAccounts/ci@p.test:generateAccessToken"}`}
	for _, c := range []struct {
		line       string
		files      home
		text, want string
	}{
		{"gke-gcloud-auth-plugin", nil, reauth, "gcloud auth login"},
		{"", nil, reauth + "\nPlease run:\n $ gcloud auth login", "gcloud auth login"},
		{"", nil, reauth, Google.Command},
		{"", impersonated, reauth, Google.Command + " --impersonate-service-account=ci@p.test"},
		{"tsh --proxy=tp.test", nil, "ERROR: Not logged in.", "tsh login --proxy=tp.test"},
		{"", nil, "ERROR: ssh: cert has expired", "tsh login"},
		{"", nil, "ERROR: This CLI session has expired, so it cannot", "oci session authenticate --profile-name DEFAULT"},
		{"aws --profile dev", awsHome, "Error loading SSO Token: Token for corp does not exist", "aws sso login --profile dev"},
		{"aws --profile dev", awsHome, "Could not connect to the endpoint URL", ""},
	} {
		if got, _ := c.files.caller(t, c.line).Recognise(c.text); got.Command != c.want {
			t.Errorf("%s says %q: got %q, want %q", c.line, c.text, got.Command, c.want)
		}
	}
}

func TestTheWordsAboutALoginAreNotCutOff(t *testing.T) {
	output := "an error before\n" + strings.Repeat("wrapped: ", 40) + "Reauthentication failed. cannot prompt\nRun gcloud auth login"
	if got := Quote(output, 100); got != "Reauthentication failed. cannot prompt" {
		t.Errorf("got %q", got)
	}
}
