package scene

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/system/command"
)

// The scene's kubeconfig, the ID of its usual user and context, and its local state.
const (
	File  = "kc.yaml"
	ID    = File + "#dev"
	State = "terraform.tfstate"
)

// The ages of a token that lives for an hour.
const (
	Fresh = 5 * time.Minute
	Due   = 45 * time.Minute
	Dead  = 90 * time.Minute
	Early = -2 * time.Hour
)

// Token returns a new token of the subject "me" that lives for an hour.
func (s *Scene) Token(age time.Duration) string { return s.TokenOf("me", age) }

// TokenOf is Token for any subject.
func (s *Scene) TokenOf(subject string, age time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	issued := s.now.Add(-age)
	claims := fmt.Sprintf(`{"iss":"test","sub":%q,"jti":"%d","nbf":%d,"exp":%d}`,
		subject, s.serial, issued.Unix(), issued.Add(time.Hour).Unix())
	return "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// Bearer returns the fields of a user who has a token.
func Bearer(token string) string { return fmt.Sprintf("token: %q", token) }

// Kubeconfig returns a file in which each user, given by their fields, has a context of their name on the cluster.
// The first is dev, whose context is the current one, and the second is ops.
func (c *Cluster) Kubeconfig(dev string, ops ...string) string {
	var contexts, users strings.Builder
	for i, fields := range append([]string{dev}, ops...) {
		name := []string{"dev", "ops"}[i]
		fmt.Fprintf(&contexts, "- {name: %s, context: {cluster: c, user: %s}}\n", name, name)
		fmt.Fprintf(&users, "- name: %s\n  user: {%s}\n", name, fields)
	}
	return fmt.Sprintf("apiVersion: v1\nkind: Config\ncurrent-context: dev\nclusters:\n"+
		"- {name: c, cluster: {server: %q, certificate-authority-data: %s}}\ncontexts:\n%susers:\n%s",
		c.URL, base64.StdEncoding.EncodeToString([]byte(c.CA)), &contexts, &users)
}

// WriteUser writes File with one user, given by their fields.
func (s *Scene) WriteUser(fields string) {
	s.T.Helper()
	s.Write(File, s.Cluster.Kubeconfig(fields))
}

// WriteToken writes File with one user, who has a token.
func (s *Scene) WriteToken(token string) {
	s.T.Helper()
	s.WriteUser(Bearer(token))
}

// User returns a user as File has it now.
func (s *Scene) User(name string) *kube.User {
	s.T.Helper()
	f, err := kube.Load(s.Path(File))
	s.Must(err)
	return f.Users[name]
}

// InFile returns the token that dev has in File.
func (s *Scene) InFile() string {
	s.T.Helper()
	return s.User("dev").Credential.Token.Reveal()
}

// RenewWith has unwilt.yaml renew dev with a program called mint.
func (s *Scene) RenewWith(program Program) {
	s.T.Helper()
	s.Programs["mint"] = program
	s.Write("unwilt.yaml", "renew: [{user: dev, command: [mint]}]\n")
}

// Terraform is how the stand-in for Terraform behaves.
type Terraform struct {
	// Source gives the token, in an apply and in a plan; the default is an external data source.
	Source Source
	// Mints plays the source of the token in a plan. Without it, a plan gives a fresh token.
	Mints Program
	// Lineage is that of the states to come.
	Lineage string
	// Remote keeps the states to come in a shared backend, and Down is what a pull from that fails with.
	Remote bool
	Down   string

	state string
}

const stackCode = `data "external" "token" { program = ["mint"] }
resource "local_file" "kubeconfig" {
  filename = "kc.yaml"
  content  = templatefile("kubeconfig.tpl", { token = data.external.token.result.token })
}
`

// Apply is an apply that reads a token from data.external.token and renders it into File.
func (s *Scene) Apply(token string) {
	s.T.Helper()
	s.Render(s.Cluster.Kubeconfig(Bearer(token)), token)
	s.WriteToken(token)
}

// Render writes a state that renders File, and whose data.external.token gave token. It leaves File as it is.
func (s *Scene) Render(kubeconfig, token string) {
	s.T.Helper()
	s.serial++
	source := s.Terraform.source()
	family, _, _ := strings.Cut(source.Type, "_")
	provider := `provider["example.test/hashicorp/` + family + `"]`
	s.keepState(fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": %q, "outputs": {}, "resources": [
		{"mode": "data", "type": %q, "name": "token", "provider": %q, "instances": [{"attributes": %s}]},
		{"mode": "managed", "type": "local_file", "name": "kubeconfig",
		 "instances": [{"attributes": {"filename": %q, "content": %q}}]}]}`,
		s.serial, "lineage"+s.Terraform.Lineage, source.Type, provider, source.with(token), File, kubeconfig))
}

func (s *Scene) keepState(state string) {
	s.T.Helper()
	if s.Terraform.state == "" {
		s.Write("main.tf", stackCode)
		s.Write("~/.garden/tools/terraform/1/terraform", "") // for a machine with none on PATH
	}
	if s.Terraform.state = state; s.Terraform.Remote {
		s.Write("backend.tf", "terraform {\n  backend \"s3\" {}\n}\n")
		s.Write(".terraform/"+State, `{"version": 3, "backend": {"type": "s3", "config": {"bucket": "b"}}}`)
	} else {
		s.Write(State, s.Terraform.state)
	}
}

func (s *Scene) playTerraform(spec command.Spec) (string, error) {
	switch command := spec.Args[1]; {
	case command == "plan" && slices.Contains(spec.Args, "-lock=false"):
		return "", nil
	case command == "state" && s.Terraform.Down != "":
		return Fails(s.Terraform.Down)(spec)
	case command == "state":
		return s.Terraform.state, nil
	case command != "show":
		s.T.Errorf("unwilt ran %q", spec.Args)
	}
	mints := s.Terraform.Mints
	if mints == nil {
		mints = Prints(s.Token(0))
	}
	token, err := mints(spec)
	source := s.Terraform.source()
	return fmt.Sprintf(`{"format_version": "1.2", "prior_state": {"values": {"root_module": {"resources": [
		{"address": "data.%s.token", "mode": "data", "values": %s}]}}}}`, source.Type, source.with(token)), err
}

// Source is a data source, whose attributes are JSON with TOKEN in the token's place.
type Source struct{ Type, Attributes string }

// The clouds' sources.
var (
	GKE = Source{"google_client_config", `{"project": "shop-dev", "access_token": TOKEN}`}
	EKS = Source{"aws_eks_cluster_auth", `{"name": "dev", "region": "eu-north-1", "token": TOKEN}`}
)

func (t Terraform) source() Source {
	return cmp.Or(t.Source, Source{"external", `{"result": {"token": TOKEN}}`})
}

func (s Source) with(token string) string {
	return strings.ReplaceAll(s.Attributes, "TOKEN", strconv.Quote(token))
}

// LogInToGoogle writes an application default login whose tokens come from an issuer.
func (s *Scene) LogInToGoogle(tokenURL string) {
	s.Write("~/.config/gcloud/application_default_credentials.json", fmt.Sprintf(`{"type": "authorized_user",
		"client_id": "c", "client_secret": "made-up-secret", "refresh_token": "made-up-login", "token_uri": %q}`, tokenURL))
}

// SignWith plays the process that signs a token for EKS.
func (s *Scene) SignWith(program Program) { s.Programs[filepath.Base(s.Project.Executable)] = program }
