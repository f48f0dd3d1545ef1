package kube

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Request returns the variable by which a client tells the plugin that it cannot prompt.
func (p *Plugin) Request(c *Cluster) string {
	request := clientauth.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: p.APIVersion, Kind: "ExecCredential"}}
	if p.config.ProvideClusterInfo && c != nil {
		request.Spec.Cluster = &clientauth.Cluster{
			Server: c.Server, TLSServerName: c.entry.TLSServerName, CertificateAuthorityData: c.CA,
		}
	}
	data, _ := json.Marshal(request) // plain data
	return ExecVariable + "=" + string(data)
}

// holdsSecret reports whether copying the entry would copy a secret.
func (p *Plugin) holdsSecret() bool {
	return len(secret.FromEnviron(p.Env())) > 0 || len(secretsOfArgs(p.config.Args)) > 0 ||
		slices.ContainsFunc(p.config.Env, func(v api.ExecEnvVar) bool {
			return secret.Why(v.Name, secret.New(v.Value)) != "" && !strings.HasPrefix(v.Value, "/")
		})
}

// RequestedVersion returns the protocol version that a client asks for in ExecVariable. Garden's client sets
// none, and accepts any.
func RequestedVersion(info string) (string, error) {
	var request metav1.TypeMeta
	if info != "" && json.Unmarshal([]byte(info), &request) != nil {
		return "", errors.New(ExecVariable + " is not JSON")
	}
	switch request.APIVersion {
	case "", execV1:
		return execV1, nil
	case ExecV1beta1:
		return ExecV1beta1, nil
	default:
		return "", errors.New("the exec apiVersion must be " + execV1 + " or " + ExecV1beta1)
	}
}

// EncodeExecCredential returns a plugin's answer.
func EncodeExecCredential(version string, c credential.Credential, until time.Time) ([]byte, error) {
	return json.Marshal(clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "ExecCredential"},
		Status: &clientauth.ExecCredentialStatus{
			ExpirationTimestamp:   &metav1.Time{Time: until},
			Token:                 c.Token.Reveal(),
			ClientCertificateData: c.Certificate.Reveal(),
			ClientKeyData:         c.Key.Reveal(),
		},
	})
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
