package cloud

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"

	"github.com/unwilt/unwilt/internal/rig"
)

// onPath puts a program first on the sandbox's PATH.
func (c *Cloud) onPath(program string) {
	c.t.Helper()
	link := filepath.Join(c.s.Bin, filepath.Base(program))
	if err := os.Symlink(program, link); err != nil && !os.IsExist(err) {
		c.t.Fatal(err)
	}
}

// InstallCLI puts the real AWS CLI on the sandbox's PATH.
func (a *AWS) InstallCLI() {
	a.c.t.Helper()
	a.c.onPath(rig.Need(a.c.t, rig.AWS))
}

// LoginCLI puts the real gcloud on the sandbox's PATH, and logs a person in with it.
func (g *Google) LoginCLI(email string) {
	t, s := g.c.t, g.c.s
	t.Helper()
	g.c.onPath(rig.NeedCloud(t, "gcloud"))
	s.Env["CLOUDSDK_PYTHON"] = rig.NeedCloud(t, "python3")
	// Whatever its settings, a login asks the metadata server, unless gcloud remembers that there is none.
	s.Write("~/.config/gcloud/gce", "False")
	s.Stdin(email+"\n").Run("gcloud", "auth", "login", "--no-launch-browser").OK()
}

// Vault is a real Vault in dev mode. Its kubernetes engine has the role "deployer", which makes a new service account
// in the namespace "default" for each token.
type Vault struct {
	// root is the sandbox with Vault's root token.
	root *rig.Sandbox
}

// StartVault starts a Vault on loopback, points the sandbox at it, and logs in.
func (c *Cloud) StartVault() *Vault {
	c.t.Helper()
	c.onPath(rig.NeedCloud(c.t, "vault"))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		c.t.Fatal(err)
	}
	address, rootToken := listener.Addr().String(), rand.Text()
	listener.Close()
	// One of Vault's database drivers would otherwise start a session bus.
	c.s.Env["VAULT_ADDR"], c.s.Env["DBUS_SESSION_BUS_ADDRESS"] = "http://"+address, "disabled:"
	// Vault would also listen on the next port, which may be another test's.
	config := c.s.Write(filepath.Join(c.s.Root, "vault.hcl"), "disable_clustering = true\n")
	c.s.Start("vault", "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+address,
		"-dev-root-token-id="+rootToken, "-config="+config).WaitFor("Development mode should NOT be used")

	v := &Vault{root: c.s.With("VAULT_TOKEN=" + rootToken)}
	v.root.Run("vault", "secrets", "enable", "kubernetes").OK()
	v.root.Run("vault", "write", "kubernetes/config", "kubernetes_host="+c.Cluster.Server, "disable_local_ca_jwt=true",
		"kubernetes_ca_cert=@"+c.Cluster.CAFile, "service_account_jwt="+rig.NewClient(c.t).Mint(rig.Token{})).OK()
	v.root.Run("vault", "write", "kubernetes/roles/deployer", "allowed_kubernetes_namespaces=default",
		"kubernetes_role_type=ClusterRole", "kubernetes_role_name=cluster-admin", "token_default_ttl=1h").OK()
	v.Login()
	return v
}

const vaultTokenFile = "~/.vault-token"

// Login leaves a new token where `vault login` does.
func (v *Vault) Login() {
	v.root.Write(vaultTokenFile, v.root.Run("vault", "token", "create", "-ttl=8h", "-field=token").OK().Stdout)
}

// EndLogin revokes that token, and so every lease that it led to.
func (v *Vault) EndLogin() { v.root.Run("vault", "token", "revoke", v.root.Read(vaultTokenFile)).OK() }
