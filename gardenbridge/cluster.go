package gardenbridge

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
	"github.com/unwilt/unwilt/gardenbridge/internal/template"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// Cluster is a kubernetes or local-kubernetes provider.
type Cluster struct {
	Provider, Where string
	// Kubeconfig is absolute; "" if it is not set, so that kubectl's default holds, or unresolved.
	// It is always resolved as if UNWILT_KUBECONFIG were unset.
	Kubeconfig string
	// Context is "" if it is not set or unresolved. Namespace is the one that Garden would use; "" if unresolved.
	Context, Namespace                      string
	KubeconfigUnresolved, ContextUnresolved bool
	// NeedsOutputs says that the kubeconfig or the context depends on providers.terraform.outputs.
	NeedsOutputs bool
	// OffersLive says that the kubeconfig setting reads local.env.UNWILT_KUBECONFIG.
	OffersLive bool
	// LiveKubeconfig is then what it resolves to while that variable names the live kubeconfig; "" if unresolved.
	LiveKubeconfig string
	// KubeconfigExpr is the setting as written; "" if there is none.
	KubeconfigExpr string
	// Proxy is that of a Garden with the variables that the project was loaded with.
	Proxy    Proxy
	Findings []report.Finding

	// ownFolder is what that variable must contain, if the setting passes over the files of other projects.
	ownFolder string
}

// Refuses reports whether the setting keeps to its fallback although UNWILT_KUBECONFIG is offered.
func (c Cluster) Refuses(offered string) bool { return !strings.Contains(offered, c.ownFolder) }

var errNoOutputs = errors.New("is not known until Terraform's state can be read")

// Clusters returns the environment's Kubernetes providers. terraform holds the terraform provider's outputs,
// and is nil if they are unknown.
func (p *Project) Clusters(env string, terraform outputs.Set) []Cluster {
	e := p.environment(env)
	if e == nil {
		return nil
	}
	var clusters []Cluster
	for _, name := range []string{"kubernetes", "local-kubernetes"} {
		if settings := e.providers[name]; settings != nil {
			clusters = append(clusters, e.cluster(name, settings, terraform))
		}
	}
	return clusters
}

func (e *environment) cluster(name string, settings *document.Node, terraform outputs.Set) Cluster {
	c := Cluster{
		Provider:       name,
		Where:          e.where(e.File, settings),
		KubeconfigExpr: settings.Field("kubeconfig").Written(),
		Proxy:          ProxyIn(e.getenv),
	}
	var readOutputs, readLive bool
	scope := e.scope(e.variables, func(path []string) (any, error) {
		readLive = readLive || isLiveKubeconfig(path)
		if !isProviderOutput(path) {
			return e.lookup(path)
		}
		readOutputs = true
		return output(terraform, path[3:])
	})
	text := func(key string) (value string, unresolved bool) {
		value, err := scope.Text(settings.Field(key))
		if err != nil {
			const fix = "The kubeconfigs on disk are used instead. " +
				"To be sure, name the file under `kubeconfigs` in unwilt.yaml."
			subject := key + " of the " + name + " provider"
			c.Findings = append(c.Findings, e.unresolved(e.File, settings.Field(key), subject, err, fix))
		}
		return value, err != nil
	}
	c.Kubeconfig, c.KubeconfigUnresolved = text("kubeconfig")
	if c.Kubeconfig != "" {
		c.Kubeconfig = resolve(e.paths.Project, c.Kubeconfig)
	}
	c.OffersLive = readLive
	if readLive {
		setting, own := settings.Field("kubeconfig"), kube.LivePath(e.paths.Project)
		c.LiveKubeconfig = e.withLiveKubeconfig(setting, own)
		if e.withLiveKubeconfig(setting, kube.LivePath("/another project")) == e.withLiveKubeconfig(setting, "") {
			c.ownFolder = filepath.Dir(own) + "/"
		}
	}
	c.Context, c.ContextUnresolved = text("context")
	c.NeedsOutputs = readOutputs

	namespace := scope.Open(settings.Field("namespace"))
	switch project := e.config.Field("name").Written(); {
	case namespace.IsMapping():
		c.Namespace, _ = scope.Text(namespace.Field("name"))
	case !namespace.IsNull():
		c.Namespace, _ = scope.Text(namespace)
	case project != "" && e.namespace != "":
		c.Namespace = project + "-" + e.namespace
	}
	return c
}

func (e *environment) withLiveKubeconfig(setting *document.Node, offered string) string {
	path, err := e.scope(e.variables, func(path []string) (any, error) {
		if isLiveKubeconfig(path) {
			return offered, nil
		}
		return e.lookup(path)
	}).Text(setting)
	if err != nil || path == "" {
		return ""
	}
	return resolve(e.paths.Project, path)
}

func isLiveKubeconfig(path []string) bool {
	return slices.Equal(path, []string{"local", "env", liveKubeconfigVariable})
}

func output(terraform outputs.Set, path []string) (any, error) {
	if terraform == nil {
		return nil, errNoOutputs
	}
	if len(path) == 0 {
		return nil, errOnlyGarden
	}
	text, found := terraform[path[0]]
	if !found {
		return nil, template.ErrAbsent
	}
	var value any
	if json.Unmarshal([]byte(text.Reveal()), &value) != nil {
		return nil, errOnlyGarden
	}
	return document.At(value, path[1:])
}
