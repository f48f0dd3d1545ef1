package diagnose

import (
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// This file finds what kubectl passes over and Garden's Kubernetes client does not.

const gardenRefuses = ", so Garden refuses the whole file."

// refusedByGarden finds the incomplete entries of a file that Garden reads. Those in use have findings of their own,
// which do not advise removing them.
func (d *diagnosis) refusedByGarden(f *snapshot.File) {
	if !f.ReadByGarden || f.Config == nil || f.InFlux {
		return
	}
	remove := func(finding report.Finding, subcommand string) {
		command := d.kubectl([]*snapshot.File{f}, "config "+subcommand+" "+report.ShellWord(finding.Subject))
		d.find(finding.Advise("Give it one, or remove it.", command))
	}
	for _, name := range slices.Sorted(maps.Keys(f.Config.Clusters)) {
		cluster := f.Config.Clusters[name]
		uses := func(c *snapshot.Context) bool { return c.InUse && c.Cluster == cluster }
		if cluster.Server == "" && !slices.ContainsFunc(d.Contexts, uses) {
			remove(report.KubeconfigBadServer.Finding(f.Name, name, "Cluster "+name+" has no server"+gardenRefuses),
				"delete-cluster")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Config.Contexts)) {
		uses := func(c *snapshot.Context) bool { return c.InUse && c.File == f.Path && c.Name == name }
		if f.Config.Contexts[name].Cluster == "" && !slices.ContainsFunc(d.Contexts, uses) {
			remove(report.KubeconfigDangling.Finding(f.Name, name, "Context "+name+" names no cluster"+gardenRefuses),
				"delete-context")
		}
	}
	if list := listWithNamelessEntry(f.Config); list != "" {
		finding := report.KubeconfigUnreadable.Finding(f.Name, list, "One of its "+list+" has no name"+gardenRefuses)
		d.find(finding.Advise("Give it one, or remove it.", ""))
	}
}

func listWithNamelessEntry(config *kube.File) string {
	switch _, context := config.Contexts[""]; {
	case config.Clusters[""] != nil:
		return "clusters"
	case config.Users[""] != nil:
		return "users"
	case context:
		return "contexts"
	default:
		return ""
	}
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
			d.find(d.adviseLive(f, provider, env))
			return
		}
	}
}
