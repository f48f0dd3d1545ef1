package rig

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Cluster is a real kube-apiserver, with etcd, that trusts the stand-in issuer. It has no nodes.
type Cluster struct {
	Server string
	// CA signed its certificate, and signs the client certificates that it accepts.
	CA     *CA
	CAFile string
	// AdminKubeconfig is the path of a kubeconfig with every right.
	AdminKubeconfig string

	client  *http.Client
	servers *serverGroup
}

// SharedCluster returns the cluster that all tests share, starting it on first use.
func SharedCluster(t testing.TB) *Cluster {
	t.Helper()
	return running(t, sharedCluster)
}

// SecondCluster is [SharedCluster] for tests that need another, with its own port and authority.
func SecondCluster(t testing.TB) *Cluster {
	t.Helper()
	return running(t, secondCluster)
}

// OtherIssuer is one more issuer for a cluster to trust. Its users are known by their email and groups claims.
type OtherIssuer struct{ URL, CA, Audience string }

// NewCluster starts a cluster of the test's own, with another port and another authority than any other.
func NewCluster(t testing.TB, others ...OtherIssuer) *Cluster {
	t.Helper()
	cluster := running(t, func() (*Cluster, error) { return startClusterSomehow(others) })
	t.Cleanup(func() { cluster.servers.abandon() })
	return cluster
}

var sharedCluster, secondCluster = startedOnce(), startedOnce()

func startedOnce() func() (*Cluster, error) {
	return sync.OnceValues(func() (*Cluster, error) { return startClusterSomehow(nil) })
}

func running(t testing.TB, start func() (*Cluster, error)) *Cluster {
	t.Helper()
	Need(t, Etcd)
	Need(t, KubeAPIServer)
	cluster, err := start()
	check(t, err)
	return cluster
}

func startClusterSomehow(others []OtherIssuer) (cluster *Cluster, err error) {
	// Another process may take a port between its choice and its use.
	for range 3 {
		if cluster, err = startCluster(others); err == nil {
			break
		}
	}
	return cluster, err
}

// WhoIs returns the user that the server takes a token for, or "" if it rejects the token.
func (c *Cluster) WhoIs(t testing.TB, token string) string {
	t.Helper()
	var review struct {
		Status struct{ UserInfo struct{ Username string } }
	}
	code, err := c.post(token, "authentication.k8s.io/v1", "SelfSubjectReview", object{}, &review)
	check(t, err)
	if code != http.StatusCreated && code != http.StatusUnauthorized {
		t.Fatalf("the API server answered a SelfSubjectReview with %d", code)
	}
	return review.Status.UserInfo.Username
}

// Kubeconfig returns a kubeconfig for this cluster whose one cluster, user and context are all called name.
// User is the user's fields as a YAML flow mapping or lines, such as "token: abc".
func (c *Cluster) Kubeconfig(name, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: %[1]s
clusters:
  - name: %[1]s
    cluster:
      server: %[2]s
      certificate-authority-data: %[3]s
contexts:
  - name: %[1]s
    context:
      cluster: %[1]s
      user: %[1]s
users:
  - name: %[1]s
    user:
      %[4]s
`, name, c.Server, encode64(c.CA.PEM), strings.ReplaceAll(strings.TrimSpace(user), "\n", "\n      "))
}

// User returns the fields of a kubeconfig user who has this certificate.
func (p KeyPair) User() string {
	return "client-certificate-data: " + encode64(p.Cert) + "\nclient-key-data: " + encode64(p.Key)
}

// OIDCUser returns the fields of a kubeconfig user with `auth-provider: oidc` at this client.
func (c *Client) OIDCUser(idToken, refreshToken string) string {
	return fmt.Sprintf("auth-provider:\n  name: oidc\n  config:\n"+
		"    idp-issuer-url: %s\n    idp-certificate-authority: %s\n"+
		"    client-id: %s\n    id-token: %s\n    refresh-token: %s", c.Issuer, c.CAFile, c.ID, idToken, refreshToken)
}

func encode64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// post creates an object, and decodes the answer into created if that worked.
func (c *Cluster) post(token, apiVersion, kind string, body object, created any) (int, error) {
	body["apiVersion"], body["kind"] = apiVersion, kind
	url := c.Server + "/apis/" + apiVersion + "/" + strings.ToLower(kind) + "s"
	request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(must(json.Marshal(body)))))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := c.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusCreated {
		err = json.NewDecoder(response.Body).Decode(created)
	}
	return response.StatusCode, err
}

func trusting(issuer OtherIssuer, nameClaim string) object {
	return object{
		"issuer": object{"url": issuer.URL, "certificateAuthority": issuer.CA, "audiences": []string{issuer.Audience}},
		"claimMappings": object{
			"username": object{"claim": nameClaim, "prefix": ""}, "groups": object{"claim": "groups", "prefix": ""},
		},
	}
}

func startCluster(others []OtherIssuer) (*Cluster, error) {
	issuer, err := sharedIssuer()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(run.dir, "cluster")
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Server: "https://127.0.0.1:" + ports[0], CA: NewCA(),
		CAFile: filepath.Join(dir, "ca.pem"), AdminKubeconfig: filepath.Join(dir, "admin.yaml"),
	}
	c.client = c.CA.HTTPClient()
	issuers := []object{trusting(OtherIssuer{issuer.url, issuer.ca.PEM, clusterAudience}, "sub")}
	for _, other := range others {
		issuers = append(issuers, trusting(other, "email"))
	}
	serving, bootstrap := c.CA.ServerCert(), issuer.mint("", Token{Opaque: "bootstrap-"})
	for name, content := range map[string]string{
		"ca.pem": c.CA.PEM, "server.pem": serving.Cert, "server.key": serving.Key,
		"admin.yaml":  c.Kubeconfig("admin", c.CA.ClientCert(Token{Subject: "admin", Lifetime: 24 * time.Hour}).User()),
		"tokens.csv":  bootstrap + ",bootstrap,bootstrap,system:masters\n",
		"review.yaml": (&Cluster{Server: issuer.url + "/review", CA: issuer.ca}).Kubeconfig("issuer", "{}"),
		"authentication.json": string(must(json.Marshal(object{
			"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration",
			"jwt": issuers,
		}))),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}

	etcd, peer := "http://127.0.0.1:"+ports[1], "http://127.0.0.1:"+ports[2]
	servers := &serverGroup{dir: dir}
	c.servers = servers
	servers.start(Etcd, "--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	servers.start(KubeAPIServer, "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port="+ports[0], "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file=server.pem", "--tls-private-key-file=server.key", "--client-ca-file=ca.pem",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=server.pem",
		"--service-account-signing-key-file=server.key", "--authorization-mode=RBAC", "--token-auth-file=tokens.csv",
		"--authentication-config=authentication.json", "--authentication-token-webhook-config-file=review.yaml",
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0s")

	probe := issuer.mint("", Token{})
	ready := poll(func() bool { return servers.failed.Load() || c.grantAdmins(bootstrap) && c.isAdmin(probe) })
	if !ready || servers.failed.Load() {
		return nil, fmt.Errorf("the API server did not start:\n%s", servers.abandon())
	}
	return c, nil
}

func (c *Cluster) grantAdmins(token string) bool {
	const rbac = "rbac.authorization.k8s.io"
	code, _ := c.post(token, rbac+"/v1", "ClusterRoleBinding", object{
		"metadata": object{"name": adminGroup},
		"roleRef":  object{"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
		"subjects": []object{{"apiGroup": rbac, "kind": "Group", "name": adminGroup}},
	}, &struct{}{})
	if code != http.StatusCreated && code != http.StatusConflict {
		return false
	}
	// This is open to all only once the default roles exist.
	response, err := c.client.Get(c.Server + "/readyz")
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (c *Cluster) isAdmin(token string) bool {
	var review struct{ Status struct{ Allowed bool } }
	_, err := c.post(token, "authorization.k8s.io/v1", "SelfSubjectAccessReview",
		object{"spec": object{"resourceAttributes": object{"verb": "delete", "resource": "namespaces"}}}, &review)
	return err == nil && review.Status.Allowed
}

// serverGroup is the processes of one cluster. The janitor ends them.
type serverGroup struct {
	dir       string
	log       capture
	processes []*os.Process
	failed    atomic.Bool
}

func (g *serverGroup) start(tool Tool, args ...string) {
	path, _ := tool.find()
	cmd := leashed(exec.Command(path, args...))
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = g.dir, []string{"HOME=" + g.dir, "GOGC=400"}, &g.log, &g.log
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(&g.log, err)
		g.failed.Store(true)
		return
	}
	g.processes = append(g.processes, cmd.Process)
	go func() {
		fmt.Fprintln(&g.log, tool, "ended:", cmd.Wait())
		g.failed.Store(true)
	}()
}

// abandon kills the processes and returns the end of their log.
func (g *serverGroup) abandon() string {
	log := g.log.String()
	for _, process := range g.processes {
		_ = process.Kill() // it may have ended already
	}
	return log[max(0, len(log)-4000):]
}

func freePorts(count int) ([]string, error) {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
