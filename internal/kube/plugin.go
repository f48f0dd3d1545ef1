package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// The versions of the exec plugin protocol that clients still speak, and the variable that names one.
const (
	execV1       = "client.authentication.k8s.io/v1"
	ExecV1beta1  = "client.authentication.k8s.io/v1beta1"
	ExecVariable = "KUBERNETES_EXEC_INFO"
	// execExtension names the extension of a cluster that clients pass to a plugin.
	execExtension = "client.authentication.k8s.io/exec"
)

// Plugin is an exec credential plugin.
type Plugin struct {
	// Command is absolute, or a name to look for on PATH.
	Command    string
	APIVersion string
	config     *api.ExecConfig
}

func newPlugin(config *api.ExecConfig, dir string) *Plugin {
	p := &Plugin{Command: config.Command, APIVersion: config.APIVersion, config: config}
	if strings.Contains(p.Command, "/") && !filepath.IsAbs(p.Command) {
		p.Command = filepath.Join(dir, p.Command)
	}
	return p
}

// Obsolete reports whether current clients refuse the plugin's protocol version.
func (p *Plugin) Obsolete() bool { return p.APIVersion != execV1 && p.APIVersion != ExecV1beta1 }

// Args returns the plugin's command line, which may hold secrets.
func (p *Plugin) Args() []string { return append([]string{p.Command}, p.config.Args...) }

// Env returns the variables that the entry sets, which may hold secrets.
func (p *Plugin) Env() []string {
	var env []string
	for _, v := range p.config.Env {
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}

// Request returns the variable by which client-go tells the plugin of its cluster, and whether it may prompt.
func (p *Plugin) Request(c *Cluster, interactive bool) string {
	var cluster *clientauth.Cluster
	if c != nil {
		cluster = &clientauth.Cluster{
			Server: c.Server, TLSServerName: c.entry.TLSServerName, CertificateAuthorityData: c.CA,
			InsecureSkipTLSVerify: c.entry.InsecureSkipTLSVerify, ProxyURL: c.entry.ProxyURL,
			DisableCompression: c.entry.DisableCompression,
			Config:             runtime.RawExtension{Object: c.entry.Extensions[execExtension]},
		}
	}
	return p.request(cluster, interactive)
}

func (p *Plugin) request(cluster *clientauth.Cluster, interactive bool) string {
	request := clientauth.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: p.APIVersion, Kind: "ExecCredential"}}
	request.Spec.Interactive = interactive
	if p.config.ProvideClusterInfo {
		request.Spec.Cluster = cluster
	}
	data, _ := json.Marshal(request) // plain data
	return ExecVariable + "=" + string(data)
}

// Call is what a client says in ExecVariable. Garden's says nothing.
type Call struct {
	// Version is the protocol's.
	Version string
	// Original is what the client's cluster stands for. It is nil if the client does not say, or if that cluster is
	// Foreign: not a live kubeconfig's.
	Original *Original
	Foreign  bool
	// Early is how long before its end the client takes an answer for expired.
	Early time.Duration

	said bool
	spec clientauth.ExecCredentialSpec
}

// ParseCall reads the value of ExecVariable.
func ParseCall(info string) (Call, error) {
	var request clientauth.ExecCredential
	if info != "" && json.Unmarshal([]byte(info), &request) != nil {
		return Call{}, errors.New(ExecVariable + " is not JSON")
	}
	call := Call{Version: cmp.Or(request.APIVersion, execV1), said: info != "", spec: request.Spec}
	if call.Version != execV1 && call.Version != ExecV1beta1 {
		return Call{}, errors.New("the exec apiVersion must be " + execV1 + " or " + ExecV1beta1)
	}
	// Only Python's client writes its JSON with spaces. Some of its versions pass a cluster without its extension.
	isPython := strings.HasPrefix(info, `{"apiVersion": "`)
	if isPython {
		call.Early = 5 * time.Minute
	}
	if cluster := request.Spec.Cluster; cluster != nil {
		var original Original
		if json.Unmarshal(cluster.Config.Raw, &original) == nil && len(original.Files) > 0 {
			cluster.Config = runtime.RawExtension{}
			if original.Server == cluster.Server { // not after --server
				call.Original = &original
			}
		}
		call.Foreign = call.Original == nil && !isPython
	}
	return call, nil
}

// EnvFor returns the variables that the client would have given a plugin for a cluster. That is nil for one of which
// only the client knows.
func (c Call) EnvFor(p *Plugin, cluster *Cluster) []string {
	switch {
	case !c.said:
		return p.Env()
	case cluster == nil:
		return append(p.Env(), p.request(c.spec.Cluster, c.spec.Interactive))
	default:
		return append(p.Env(), p.Request(cluster, c.spec.Interactive))
	}
}

// EncodeExecCredential returns a plugin's answer, with no expiry if until is zero.
func EncodeExecCredential(version string, c credential.Credential, until time.Time) ([]byte, error) {
	status := clientauth.ExecCredentialStatus{
		Token: c.Token.Reveal(), ClientCertificateData: c.Certificate.Reveal(), ClientKeyData: c.Key.Reveal(),
	}
	if !until.IsZero() {
		status.ExpirationTimestamp = &metav1.Time{Time: until}
	}
	kind := metav1.TypeMeta{APIVersion: version, Kind: "ExecCredential"}
	return json.Marshal(clientauth.ExecCredential{TypeMeta: kind, Status: &status})
}

// DecodeExecCredential reads a plugin's answer. The time is zero if it gives none.
func DecodeExecCredential(data []byte) (credential.Credential, time.Time, error) {
	var answer clientauth.ExecCredential
	if json.Unmarshal(data, &answer) != nil || answer.Status == nil {
		return credential.Credential{}, time.Time{}, errors.New("it is not an ExecCredential with a status")
	}
	s := answer.Status
	if (s.ClientCertificateData == "") != (s.ClientKeyData == "") {
		return credential.Credential{}, time.Time{}, errors.New("it has only one of a certificate and its key")
	}
	var until time.Time
	if s.ExpirationTimestamp != nil {
		until = s.ExpirationTimestamp.Time
	}
	return credential.Credential{
		Token: secret.New(s.Token), Certificate: secret.New(s.ClientCertificateData), Key: secret.New(s.ClientKeyData),
	}, until, nil
}
