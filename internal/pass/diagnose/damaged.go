package diagnose

import (
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

const writeAgain = "Terraform renders it, so unwilt can write it again."

// damagedFile finds a kubeconfig that parses and has lost a part, as when a write or a paste was cut short. Files are
// checked before contexts, so its findings replace the same ones of theirs, which cannot advise a command.
func (d *diagnosis) damagedFile(f *snapshot.File) {
	if f.Err != nil {
		return
	}
	for _, c := range d.Contexts {
		if !c.InUse || !slices.Contains(c.Set, f) || slices.ContainsFunc(c.Set, (*snapshot.File).Troubled) {
			continue
		}
		fault := d.contextFault(c)
		if fault == nil {
			fault = d.damagedCA(c.Cluster)
		}
		switch {
		case fault == nil || fault.Where != f.Name:
		case soundInState(f, c) && d.canRestore(f):
			d.find(fault.Advise(writeAgain, setAside(f, ".broken")))
		default:
			d.find(*fault)
		}
	}
}

// damagedCA returns nil for a cluster whose CA loads, or that has none.
func (d *diagnosis) damagedCA(c *kube.Cluster) *report.Finding {
	flaw := c.CAFlaw()
	if flaw == "" {
		return nil
	}
	f := report.KubeconfigUnreadable.Finding(d.Paths.Show(c.File), c.Name,
		"The CA of cluster "+c.Name+" "+flaw+", so no client can connect.")
	return new(f.Advise("Copy it again in full, or get a new kubeconfig.", ""))
}

// soundInState reports whether writing a file again from state would make a context whole.
func soundInState(f *snapshot.File, c *snapshot.Context) bool {
	if !f.Renders(c.Name) {
		return false
	}
	t, _ := kube.Set{f.Rendered[0].Rendering.Config}.Resolve(c.Name)
	if t.User == nil || t.Cluster == nil || t.Cluster.URL() == nil || t.Cluster.CAFlaw() != "" {
		return false
	}
	// A CA that state does not hold is in another file, which would stay as it is.
	return len(t.Cluster.CA) > 0 || c.Cluster == nil || len(c.Cluster.Broken) == 0 && c.Cluster.CAFlaw() == ""
}
