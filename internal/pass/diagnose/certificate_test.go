package diagnose_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

const day = 24 * time.Hour

// certified returns a kubeconfig whose user has a year's certificate with some days left.
func certified(c *scene.Cluster, left int) string {
	pair := rig.NewCA().ClientCert(rig.Token{Lifetime: 365 * day, Age: time.Duration(365-left) * day})
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return c.Kubeconfig("client-certificate-data: " + encode(pair.Cert) + ", client-key-data: " + encode(pair.Key))
}

func daysLeft(left int) func(*scene.Scene) {
	return func(s *scene.Scene) { s.Write(scene.File, certified(s.Cluster, left)) }
}

// fetchedBy is an apply that renders the file as it is, from an attribute of a resource or a data source.
func fetchedBy(mode, kind string) func(*scene.Scene) {
	return func(s *scene.Scene) {
		s.Write("main.tf", `resource "local_file" "kubeconfig" {}`)
		s.Write(scene.State, fmt.Sprintf(`{"version": 4, "lineage": "l", "resources": [
			{"mode": %q, "type": %q, "name": "kubeconfig", "instances": [{"attributes": {"result": %[3]q}}]},
			{"mode": "managed", "type": "local_file", "name": "kubeconfig",
			 "instances": [{"attributes": {"filename": "kc.yaml", "content": %[3]q}}]}]}`, mode, kind, s.Read(scene.File)))
	}
}

func TestACertificateNearItsEnd(t *testing.T) {
	const soon = "credential.expiring/warning ->"
	table(t, map[string]row{
		"40 days are no news": {daysLeft(40), "->", ""},
		"20 days are":         {daysLeft(20), soon, "your-command-that-prints-a-kubeconfig"},
		"the command gives the same one": {then(daysLeft(20), func(s *scene.Scene) {
			s.RenewWith(scene.Prints(s.Read(scene.File)))
			s.Fix()
		}), soon, "Have the cluster issue a new certificate"},
	})
}

func TestACommandMayPrintAKubeconfig(t *testing.T) {
	type printed struct {
		text    func(s *scene.Scene, fresh string) string
		refusal string
	}
	renamed := strings.NewReplacer("name: dev", "name: default", "user: dev", "user: default").Replace
	scene.Table(t, map[string]printed{
		"as it is": {func(_ *scene.Scene, fresh string) string { return fresh }, ""},
		"with the server's own names and address": {func(s *scene.Scene, fresh string) string {
			return strings.ReplaceAll(renamed(fresh), s.Cluster.URL, "https://127.0.0.1:6443")
		}, ""},
		"for another cluster": {func(s *scene.Scene, _ string) string {
			return certified(scene.NewCluster(s.T), 365)
		}, "no user for this cluster"},
		"with two strangers": {func(s *scene.Scene, _ string) string {
			return renamed(s.Cluster.Kubeconfig("token: a", "token: b"))
		}, "several users"},
		"with paths on the server": {func(s *scene.Scene, _ string) string {
			return s.Cluster.Kubeconfig("client-certificate: /etc/a.crt, client-key: /etc/a.key")
		}, "no token or certificate inside it"},
		"cut off": {func(_ *scene.Scene, fresh string) string { return fresh[:len(fresh)-9] }, "cannot be read"},
	}, func(t *testing.T, s *scene.Scene, c printed) {
		daysLeft(20)(s)
		fresh, want := certified(s.Cluster, 365), s.Read(scene.File)
		s.RenewWith(scene.Prints(c.text(s, fresh)))
		s.Fix()
		if c.refusal == "" {
			want = fresh
			s.Expect("->")
		} else {
			s.Expect("credential.renewal-failed/warning ->", c.refusal)
		}
		if unquote := strings.NewReplacer(`"`, "").Replace; unquote(s.Read(scene.File)) != unquote(want) {
			t.Errorf("the file is\n%s", s.Read(scene.File))
		}
	})
}

func TestAKubeconfigThatWasFetchedOnce(t *testing.T) {
	const dead, once = "credential.expired/error ->", "ssh_resource.kubeconfig got it once"
	overSSH := fetchedBy("managed", "ssh_resource")
	table(t, map[string]row{
		"no apply is advised":      {then(daysLeft(-1), overSSH), dead, once},
		"nor for a token":          {then(aged(scene.Dead), overSSH), dead, once},
		"nor for a provisioner's":  {then(daysLeft(-1), fetchedBy("data", "local_file")), dead, "nothing that an apply would"},
		"a data source fetches it": {then(daysLeft(-1), fetchedBy("data", "remote_file")), dead, "terraform apply"},
		"repaired by hand":         {then(daysLeft(-1), overSSH, daysLeft(365)), "copy.expired/warning ->", "writes the old one back"},
		"state's is still good":    {then(daysLeft(90), overSSH, daysLeft(365)), "->", ""},
		"the advised rule also mends an apply": {then(daysLeft(-1), overSSH, func(s *scene.Scene) {
			old := s.Read(scene.File)
			s.RenewWith(scene.Prints(certified(s.Cluster, 365)))
			s.Fix()
			s.Wait(time.Hour)
			s.Write(scene.File, old)
			s.Fix()
		}), "copy.expired/info ->", "renews it again"},
	})
}

func TestATildeInARenderedFilesName(t *testing.T) {
	named := func(name string) func(*scene.Scene) {
		return then(applied(scene.Fresh), func(s *scene.Scene) {
			s.Edit(scene.State, `"kc.yaml"`, `"`+name+`"`)
			s.Write("./"+name, s.Read(scene.File))
		})
	}
	const misplaced = "kubeconfig.misplaced/warning ->"
	table(t, map[string]row{
		"makes a folder":                 {named("~/.kube/dev"), misplaced, `pathexpand("~/.kube/dev")`},
		"is not sent over kubectl's own": {named("~/.kube/config"), misplaced, `.yaml")`},
		"is not shown as the one at home": {then(named("~/.kube/dev"), written("./~/.kube/dev", "users: [")),
			"kubeconfig.unreadable/error kubeconfig.misplaced/warning ->", "./~/.kube/dev: "},
		"is harmless inside a name": {named("~dev/config"), "->", ""},
	})
}
