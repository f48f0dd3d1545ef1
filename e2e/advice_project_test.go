package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// The kubeconfig that Garden names and the root have names that a command must quote.
const (
	advisedFile  = "~/kube configs/it's dev.yaml"
	advisedRoot  = "my infra"
	advisedState = advisedRoot + "/terraform.tfstate"
)

// advisee is a project whose Garden names advisedFile, while kubectl by itself reads another file.
type advisee struct {
	*rig.Sandbox
	t       *testing.T
	client  *rig.Client
	cluster *rig.Cluster
	// flags go with each look at the project.
	flags []string
	// spare is the token of a user that no finding is about.
	spare string
	// running is a Garden stand-in, if the case has one.
	running *rig.Garden
}

func newAdvisee(t *testing.T) *advisee {
	t.Helper()
	p := &advisee{Sandbox: rig.New(t), t: t, client: rig.NewClient(t), cluster: rig.SharedCluster(t)}
	p.spare = p.token(rig.Token{})
	p.writeGarden()
	p.setUser("token: " + p.token(rig.Token{}))
	// Earlier advice may have left these.
	for _, path := range []string{homeKubeconfig, advisedFile + ".old", advisedFile + ".broken"} {
		p.Write(path, p.cluster.Kubeconfig("bystander", "token: "+p.token(rig.Token{})))
	}
	return p
}

func (p *advisee) token(spec rig.Token) string { return p.client.Mint(spec) }

// writeGarden writes Garden's config. With settings, it has a terraform provider.
func (p *advisee) writeGarden(terraform ...string) {
	config := "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}, {name: prod}]\n" +
		"providers:\n- name: kubernetes\n  context: dev\n  kubeconfig: ${local.env.HOME}" + advisedFile[1:] + "\n"
	if len(terraform) > 0 {
		config += "- {name: terraform, initRoot: " + advisedRoot + ", " + strings.Join(terraform, ", ") + "}\n"
	}
	p.Write("project.garden.yml", config)
}

func (p *advisee) setUser(fields string) {
	p.Write(advisedFile, p.cluster.Kubeconfig("dev", fields)+"  - {name: spare, user: {token: "+p.spare+"}}\n")
}

// renewable gives the user such a token, and a command that renews it.
func (p *advisee) renewable(spec rig.Token) {
	p.setUser("token: " + p.token(spec))
	p.Write("unwilt.yaml", "renew: [{user: dev, command: "+rig.JSON(p.client.TokenCommand())+"}]\n")
}

func (p *advisee) fresh(cluster *rig.Cluster) string {
	return cluster.Kubeconfig("dev", "token: "+p.token(rig.Token{}))
}

// otherCluster returns the shared cluster under another address and CA.
func (p *advisee) otherCluster() string {
	return newAPIFront(p.t, p.cluster).Kubeconfig("dev", "token: "+p.token(rig.Token{}))
}

// rendered writes a state that renders advisedFile, and leaves that file as it is.
func (p *advisee) rendered(kubeconfig string) {
	p.writeGarden("version: null")
	p.Write(advisedState, handState(rig.Outputs{}, fileInState(p.Path(advisedFile), kubeconfig)))
}

// apply has real Terraform apply some code.
func (p *advisee) apply(code string, flags ...string) *rig.Root {
	p.writeGarden("version: null")
	p.Write(advisedRoot+"/main.tf", code)
	root := p.Init(rig.Terraform, advisedRoot)
	root.Apply(flags...)
	return root
}

// output applies a root whose output kubeconfig is this expression, with KUBECONFIG for a good one, which it returns.
func (p *advisee) output(expression string) string {
	good := p.fresh(p.cluster)
	p.apply(`output "kubeconfig" { value = ` + strings.Replace(expression, "KUBECONFIG", rig.JSON(good), 1) + " }\n")
	return good
}

// minting is code whose data.external.token gives a token, and which renders it into advisedFile.
func (p *advisee) minting(token string) string {
	template := strings.Replace(rig.JSON(p.cluster.Kubeconfig("dev", "token: TOKEN")), "TOKEN", "${"+token+"}", 1)
	return fmt.Sprintf("data \"external\" \"token\" { program = %s }\nresource \"local_file\" \"kubeconfig\" {\n"+
		"  filename = %q\n  content = %s\n}\n", rig.JSON(p.client.MintCommand()), p.Path(advisedFile), template)
}

// cached writes a state, and Garden's cache of it from ten minutes ago.
func (p *advisee) cached() {
	p.writeGarden("version: null")
	p.Write(advisedState, handState(rig.Outputs{"url": "one"}))
	p.WriteCache("terraform", rig.Outputs{"url": "one"}, time.Now().Add(-10*time.Minute))
}

// deployed has the Garden stand-in apply a database, whose engine replaces it, under autoApply.
func (p *advisee) deployed() *rig.Root {
	root := p.apply("variable \"engine\" { default = 15 }\n" +
		"resource \"terraform_data\" \"db\" { triggers_replace = [var.engine] }\noutput \"engine\" { value = var.engine }\n")
	p.writeGarden("version: null", "autoApply: true")
	p.GardenProject().WriteCache("", root.Outputs(), time.Now())
	p.Unwilt("fix").OK()
	return root
}

// dueOutput has Garden use an output that holds an expired token.
func (p *advisee) dueOutput(code string) {
	root := p.apply(code)
	p.GardenProject("token").WriteCache("", root.Outputs(), time.Now())
}

// standInTool installs a stand-in for a cloud's tool. It must get these arguments, and writes a working user into the
// file that they or KUBECONFIG name.
func (p *advisee) standInTool(name, arguments, file string) {
	broken := p.Read(advisedFile)
	fresh := strings.Replace(broken, "auth-provider", "token: "+p.token(rig.Token{})+"\n      unused", 1)
	p.Script(p.Bin+"/"+name, fmt.Sprintf(`case "$*" in %q*) cat %q > %s;; *) exit 1;; esac`,
		arguments, p.Write(p.Temp+"/converted", fresh), file))
}

func (p *advisee) backdate(path string) {
	then := time.Now().Add(-time.Minute)
	verdictMust(p.t, os.Chtimes(p.Path(path), then, then))
}

// workingTokens returns those in the files of the project and the home folder that the cluster accepts.
func (p *advisee) workingTokens() []string {
	var text strings.Builder
	for _, dir := range []string{p.Project, p.Home} {
		for _, content := range p.Files(dir) {
			text.WriteString(content)
		}
	}
	var tokens []string
	for _, token := range p.client.Secrets() {
		if strings.Contains(text.String(), token) && (p.client.Unspent(token) || p.cluster.WhoIs(p.t, token) != "") {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// renderedDead applies a root that writes an expired token into a file.
func (p *advisee) renderedDead() {
	p.client.Issue(rig.Expired)
	p.apply(`data "external" "token" { program = ` + rig.JSON(p.client.MintCommand()) + ` }
resource "local_file" "token" {
  filename = "token"
  content  = data.external.token.result.token
}`)
	p.client.Issue(rig.Token{})
}
