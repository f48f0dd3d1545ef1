package observe

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

func (p *pass) livePath() string { return kube.LivePath(p.paths.Project) }

// usesLive reports whether anything uses the live kubeconfig. Other projects get no extra folder.
func (p *pass) usesLive() bool {
	live := p.livePath()
	named := func(c gardenbridge.Cluster) bool { return c.Kubeconfig == live || c.OffersLive }
	return p.options.Live || stampOf(live).exists() ||
		p.realPath(p.paths.Abs(p.project.Getenv(kube.LiveVariable))) == live ||
		slices.ContainsFunc(filepath.SplitList(p.project.Getenv("KUBECONFIG")), func(path string) bool { return p.paths.Abs(path) == live }) ||
		p.garden.File != "" && slices.ContainsFunc(p.garden.Clusters(p.s.Environment, nil), named)
}

// planLive works out the live kubeconfig: the contexts of every environment, and those in use.
func (p *pass) planLive() {
	p.watch(p.livePath())
	if !p.wantsLive() {
		return
	}
	// Whoever calls the plugin must find the same state and locks, whatever their own environment.
	live := kube.Live{Command: p.project.Executable, Env: map[string]string{}}
	if p.project.Getenv(statedir.Variable) != "" {
		live.Env[statedir.Variable] = p.project.State.Path
	}
	if xdg := p.project.Getenv(statedir.XDGVariable); xdg != "" {
		live.Env[statedir.XDGVariable] = xdg
	}

	byName := map[string][]*snapshot.Context{}
	for _, c := range p.s.Contexts {
		if c.InUse || len(c.Providers) > 0 {
			byName[c.Name] = append(byName[c.Name], c)
		}
		if c.InUse && live.Current == "" {
			live.Current = c.Name
		}
	}
	result := &snapshot.Live{Path: p.livePath(), Exists: stampOf(p.livePath()).exists()}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if err := p.addLive(&live, byName[name]); err != nil {
			result.Omitted = append(result.Omitted, fmt.Sprintf("Context %s is left out of the live kubeconfig: %s.", name, err))
		} else {
			result.Contexts++
		}
	}
	var err error
	if result.Content, err = live.Bytes(); err != nil {
		return // it encodes what was decoded from a kubeconfig
	}
	onDisk, _ := textfile.Read(result.Path, int64(len(result.Content)))
	result.Current = bytes.Equal(onDisk, result.Content)
	p.s.Live = result
}

// addLive adds the contexts of one name. If they are different clusters, either choice would send one
// environment's deploys to the other's cluster.
func (p *pass) addLive(live *kube.Live, namesakes []*snapshot.Context) error {
	c := namesakes[0]
	for _, other := range namesakes[1:] {
		if c.Cluster != nil && other.Cluster != nil && c.Cluster.Identity != other.Cluster.Identity {
			return fmt.Errorf("%s and %s use that name for different clusters; rename one", p.paths.Show(c.File), p.paths.Show(other.File))
		}
	}
	args := []string{"credential", "--project", p.paths.Project, "--context", c.Name, "--kubeconfig", strings.Join(c.Set, string(filepath.ListSeparator))}
	if c.Cluster != nil {
		args = append(args, "--cluster", c.Cluster.Identity.String())
	}
	if i := slices.IndexFunc(p.environments(), func(env string) bool { return c.Providers[env].Provider != "" }); i >= 0 {
		args = append(args, "--env", p.environments()[i])
	}
	return live.Add(c.Target, args)
}
