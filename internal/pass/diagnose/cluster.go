package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// wrongCluster finds a context that leads to another cluster than the one in its environment's state.
func (d *diagnosis) wrongCluster(c *snapshot.Context) {
	file := d.FilesByPath[c.File]
	if len(c.Misdirected) == 0 || file.InFlux {
		return
	}
	wrong := c.Misdirected[0]
	meant, whose := wrong.Meant, "environment "+wrong.Environment
	if wrong.Environment == "" {
		whose = meant.Root.Title()
	}
	actual := c.Cluster.Identity.Server
	if c.Origin != nil {
		actual += ", the cluster of " + c.Origin.Title()
	} else if actual == meant.Cluster.Identity.Server {
		actual += " with another CA"
	}
	f := report.KubeconfigWrongCluster.Finding(file.Name, c.Name, fmt.Sprintf(
		"Context %s leads to %s. The cluster of %s is %s, as %s shows.",
		c.Name, actual, whose, meant.Cluster.Identity.Server, meant.Root.Where))
	if meant.Rendering.File == "" {
		d.find(f.Advise("Export that environment's kubeconfig, under a name of its own.", d.export(meant.Rendered)))
		return
	}
	words, command := "If the one in state is right,", setAside(file, ".old")
	if len(file.Rendered) > 1 {
		words = "Several states write this file, and the last apply wins. Give each its own file name, or use the " +
			"live kubeconfig of each environment (`unwilt init`). For now,"
	}
	if wrong.Environment != "" && len(d.Environments()) > 1 {
		command += " --env " + report.ShellWord(wrong.Environment)
	}
	d.find(f.Advise(words, command))
}

// unwanted reports whether an entry is in use only through contexts that lead to the wrong cluster. That may be
// production, so nothing is minted for it and nothing is sent there.
func unwanted(e *snapshot.Entry) bool {
	inUse := slices.DeleteFunc(slices.Clone(e.Contexts), func(c *snapshot.Context) bool { return !c.InUse })
	return len(inUse) > 0 && !slices.ContainsFunc(inUse, func(c *snapshot.Context) bool {
		return !c.Unwanted && c.Namesake() == nil
	})
}

// namesakeUser finds a context that gets another cluster's user, because an earlier file has one of the same name.
func (d *diagnosis) namesakeUser(c *snapshot.Context) {
	own := c.Namesake()
	if own == nil || !c.InUse {
		return
	}
	first, second := c.Entry.File.Name, d.FilesByPath[own.File].Name
	f := aboutUser(report.KubeconfigShadowed, c.Entry, fmt.Sprintf("Both %s and %s have a user %s, for different "+
		"clusters. The first hides the second, so context %s presents the other cluster's credential.",
		first, second, own.Name, c.Name))
	d.find(f.Advise("Rename the user in "+second+", under `users` and in its context. Keep both: each is the "+
		"credential of its own cluster.", ""))
}

// refusedByGarden finds what kubectl passes over and Garden's client does not, in a file that Garden reads.
func (d *diagnosis) refusedByGarden(f *snapshot.File) {
	if !f.ReadByGarden || f.Config == nil || f.InFlux {
		return
	}
	const refuses = ", so Garden refuses the whole file."
	files := []*snapshot.File{f}
	for _, name := range slices.Sorted(maps.Keys(f.Config.Clusters)) {
		if cluster := f.Config.Clusters[name]; cluster.Server == "" && !d.usesCluster(cluster) {
			finding := report.KubeconfigBadServer.Finding(f.Name, name, "Cluster "+name+" has no server"+refuses)
			d.find(finding.Advise("Give it one, or remove it.", d.kubectl(files, "config delete-cluster "+report.ShellWord(name))))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Config.Contexts)) {
		if f.Config.Contexts[name].Cluster == "" {
			finding := report.KubeconfigDangling.Finding(f.Name, name, "Context "+name+" names no cluster"+refuses)
			d.find(finding.Advise("Give it one, or remove it.", d.kubectl(files, "config delete-context "+report.ShellWord(name))))
		}
	}
}

func (d *diagnosis) usesCluster(cluster *kube.Cluster) bool {
	return slices.ContainsFunc(d.Contexts, func(c *snapshot.Context) bool { return c.InUse && c.Cluster == cluster })
}

// tokenFileForGarden finds a user with only a tokenFile, which Garden's client ignores.
func (d *diagnosis) tokenFileForGarden(c *snapshot.Context) {
	if c.Entry == nil || !c.Entry.File.ReadByGarden || !c.User.OnlyTokenFile() || c.Entry.InFlux() {
		return
	}
	for _, env := range d.InUse {
		if provider, used := c.Providers[env]; used {
			f := aboutUser(report.CredentialMissing, c.Entry, "User "+c.User.Name+" has its token in a tokenFile, "+
				"which kubectl reads and Garden ignores, so Garden's requests would be anonymous.")
			f.Snippet = d.snippetFor(provider, env, c)
			d.find(f.Advise("Give Garden the live kubeconfig: set "+kube.LiveVariable+" to the path that "+
				"`unwilt kubeconfig` prints, and give the provider this config.", ""))
			return
		}
	}
}
