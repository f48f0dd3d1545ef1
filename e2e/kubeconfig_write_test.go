package e2e

import (
	"crypto/tls"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

func TestKubeconfigIsWrittenBackInTheFormThatItHad(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t)
	plain := cluster.Kubeconfig("dev", "token: TOKEN")
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	for name, c := range map[string]struct {
		text     string
		encoding textfile.Encoding
	}{
		"CRLF":                  {text: crlf},
		"a UTF-8 BOM":           {crlf, textfile.UTF8BOM},
		"UTF-16":                {"# Malmö 🌱\r\n" + crlf, textfile.UTF16LE},
		"big-endian UTF-16":     {plain, textfile.UTF16BE},
		"no last newline":       {text: strings.TrimSpace(plain)},
		"comments and quotes":   {text: "---\n# mine\n\n" + strings.Replace(plain, "TOKEN", "'TOKEN'   # from Terraform", 1) + "...\n"},
		"a folded token":        {text: strings.Replace(plain, "TOKEN", ">-\n        TOKEN", 1)},
		"flow style, non-ASCII": {text: strings.Replace(plain, "  - name: dev\n    user:\n      token: TOKEN", "  - {name: 東京, user: {token: x}}\n  - {name: dev, x-note: ö🌱, user: {token: TOKEN}}", 1)},
		"anchors": {text: strings.NewReplacer("current-context: dev", "current-context: &name dev", "name: dev", "name: *name",
			"    cluster:\n", "    cluster: &main\n", "contexts:\n", "  - {name: twin, cluster: {<<: *main}}\ncontexts:\n").Replace(plain)},
		"JSON": {text: fmt.Sprintf("{\n\t\"apiVersion\": \"v1\", \"kind\": \"Config\", \"current-context\": \"dev\",\n"+
			"\t\"users\": [{\"name\":\"dev\",\"user\":{\"token\":\"TOKEN\"}}],\n"+
			"\t\"clusters\": [{\"name\": \"dev\", \"cluster\": {\"server\": %q, \"certificate-authority-data\": %q}}],\n"+
			"\t\"contexts\": [{\"name\": \"dev\", \"context\": {\"cluster\": \"dev\", \"user\": \"dev\"}}]\n}", cluster.Server, inBase64(cluster.CA.PEM))},
		"a namespace of the user's": {text: strings.Replace(plain, "      user: dev\n", "      user: dev\n      namespace: mine\n", 1)},
		"a host alias":              {text: strings.Replace(plain, "127.0.0.1", "localhost", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newExportedProject(t)
			with := func(token string) string { return encodedAs(t, c.encoding, strings.Replace(c.text, "TOKEN", token, 1)) }
			p.Write(homeKubeconfig, with(p.old))
			wantTrouble(t, p.Report("fix"))
			if got := p.Read(homeKubeconfig); got != with(p.fresh) {
				t.Errorf("more than the token changed:\n%q", got)
			}
			wantIdleFix(t, p.Sandbox)
			p.Kubectl("get", "namespaces").OK()
		})
	}
}

func TestKubeconfigLockOfSomeoneElseIsReportedAndKept(t *testing.T) {
	t.Parallel()
	p := newExportedProject(t)
	p.Write(homeKubeconfig+".lock", "")
	backdate(t, p.Sandbox, time.Hour, homeKubeconfig+".lock")
	before := p.Files("~")
	locked := wantTrouble(t, p.Report("fix"), report.KubeconfigStale, report.KubeconfigLocked)[1]
	wantFilesKept(t, before, p.Files("~"))
	p.Watch()
	p.Sh(locked.Command()).OK()
	rig.Eventually(t, "the copy", func() bool { return p.Read(homeKubeconfig) == p.with(p.fresh) })
}

func TestKubeconfigKeepsItsSymlinkModeAndOwner(t *testing.T) {
	t.Parallel()
	for _, mode := range []fs.FileMode{0o600, 0o664, 0o400} {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			p := newExportedProject(t)
			target, uid, gid := p.Write("~/dotfiles/kube", p.with(p.old)), os.Getuid(), os.Getgid()
			if uid == 0 {
				uid, gid = 1234, 4321
			}
			p.Sh(fmt.Sprintf("cd && ln -sf ../dotfiles/kube .kube/config && chown %d:%d dotfiles/kube && chmod %o dotfiles/kube", uid, gid, mode)).OK()
			before := p.Files("~")
			wantTrouble(t, p.Report("fix"))
			wantFilesKept(t, before, p.Files("~"), target)
			if link, err := os.Readlink(p.Path(homeKubeconfig)); link != "../dotfiles/kube" || p.Read(target) != p.with(p.fresh) {
				t.Errorf("the link is %q (%v), or its target has no new token", link, err)
			}
			info, err := os.Stat(target)
			if err != nil {
				t.Fatal(err)
			}
			if owner := info.Sys().(*syscall.Stat_t); info.Mode() != mode || int(owner.Uid) != uid || int(owner.Gid) != gid {
				t.Errorf("now %v of %d:%d", info.Mode(), owner.Uid, owner.Gid)
			}
		})
	}
}

func TestKubeconfigThatIsMountedByItselfIsWrittenInPlace(t *testing.T) {
	t.Parallel()
	p := newExportedProject(t)
	host := p.Write("~/host-config", p.with(p.old))
	p.Write(homeKubeconfig, "")
	const mounted = `unshare --user --map-root-user --mount sh -c 'mount --bind ~/host-config ~/.kube/config && exec %s'`
	if tried := p.Sh(fmt.Sprintf(mounted, "true")); tried.Code != 0 {
		t.Skipf("this machine allows no bind mount in a namespace of the test's own: %s", tried.Stderr)
	}
	rig.Binary(t)
	r := p.Sh(fmt.Sprintf(mounted, "unwilt fix --json")).OK().Report()
	if p.Read(host) != p.with(p.fresh) {
		t.Error("the host's file has no new token")
	}
	advice := rig.Findings(r, report.KubeconfigPinnedMount)
	if len(advice) != 1 {
		t.Fatalf("findings: %+v", r.Findings)
	}
	wantWording(t, advice[0], "folder")
}

func TestKubeconfigKeepsItsTokenUnlessStateHasABetterOne(t *testing.T) {
	t.Parallel()
	client := rig.NewClient(t)
	for name, c := range map[string]struct {
		inState string
		codes   []report.Code
	}{
		"an older one":     {inState: client.Mint(rig.Token{Age: 20 * time.Minute})},
		"an empty one":     {inState: `""`},
		"an undatable one": {inState: client.Mint(rig.Token{Opaque: "x"})},
		"someone else's":   {client.Mint(rig.Token{Subject: "colleague"}), []report.Code{report.CredentialOtherIdentity}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newExportedProject(t)
			own := p.with(p.client.Mint(rig.Token{Age: 10 * time.Minute}))
			p.Write(homeKubeconfig, own)
			p.Write("terraform.tfstate", handState(rig.Outputs{"kubeconfig": p.with(c.inState)}))
			wantTrouble(t, p.Report("fix"), c.codes...)
			if p.Read(homeKubeconfig) != own {
				t.Error("the working token was replaced")
			}
		})
	}
}

func TestKubeconfigThatSomeoneWritesDuringARenewalKeepsTheirWrite(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	release := p.client.Hold()
	fix := p.Start("unwilt", "fix")
	rig.Eventually(t, "the renewal", func() bool { return p.client.Counts().Mints > 0 })
	theirs := p.client.Mint(rig.Token{})
	p.Kubectl("config", "set-credentials", "dev", "--token", theirs).OK()
	release()
	fix.Wait().OK()
	if p.TokenIn(homeKubeconfig, "dev") != theirs {
		t.Error("their token was overwritten")
	}
}

func TestKubeconfigNewTokenIsProbedAlsoWhileTheOldOnesProbeIsSlow(t *testing.T) {
	t.Parallel()
	p, copied := newExportedProject(t), make(chan struct{})
	// A stand-in for a slow server that rejects everyone.
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-copied:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	server.TLS = &tls.Config{Certificates: p.cluster.CA.ServerCert().TLS()}
	server.StartTLS()
	t.Cleanup(server.Close)
	for _, file := range []string{homeKubeconfig, "terraform.tfstate"} {
		p.Edit(file, p.cluster.Server, server.URL)
	}
	fix := p.Start("unwilt", "fix", "--json")
	p.WaitForEvents(report.CredentialCopied, 1)
	close(copied)
	wantTrouble(t, fix.Wait().Report(), report.CredentialRejected)
}

func TestKubeconfigAnchorNeverCarriesANewTokenToAnotherCluster(t *testing.T) {
	t.Parallel()
	for name, users := range map[string]string{
		"the token has the anchor": "- {name: dev, user: {token: &t TOKEN}}\n- {name: prod, user: {token: *t}}\n",
		"the token is an alias":    "- {name: prod, user: {token: &t TOKEN}}\n- {name: dev, user: {token: *t}}\n",
		"the user has the anchor":  "- {name: dev, user: &u {token: TOKEN}}\n- {name: prod, user: *u}\n",
		"the user is an alias":     "- {name: prod, user: &u {token: TOKEN}}\n- {name: dev, user: *u}\n",
		"the user merges another":  "- {name: prod, user: &u {token: TOKEN}}\n- name: dev\n  user:\n    <<: *u\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newExportedProject(t)
			head, _, _ := strings.Cut(p.with(p.old), "users:\n")
			head = strings.Replace(head, "contexts:\n", fmt.Sprintf("  - {name: prod, cluster: {server: %q}}\n", refusingServer(t))+
				"contexts:\n  - {name: prod, context: {cluster: prod, user: prod}}\n", 1)
			p.Write(homeKubeconfig, head+"users:\n"+strings.Replace(users, "TOKEN", p.old, 1))
			r := p.Report("fix")
			if p.TokenIn(homeKubeconfig, "prod") != p.old {
				t.Error("another user's token changed")
			}
			if p.TokenIn(homeKubeconfig, "dev") != p.fresh {
				wantWording(t, wantTrouble(t, r, report.KubeconfigStale)[0], "anchor")
			}
		})
	}
}
