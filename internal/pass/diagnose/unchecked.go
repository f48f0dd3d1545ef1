package diagnose

import (
	"slices"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

// This file names what is in use and could not be checked. Any of it keeps the verdict from being ok.

const doctorCommand = "unwilt doctor"

// unreadState notes a state that matters, and that only Terraform can read and has not yet.
func (d *diagnosis) unreadState(pull snapshot.Pull) {
	if r := pull.Root; r.AsOf.IsZero() && r.Failure == nil {
		d.notChecked(r.Where, "This state has not been read, because that takes a run of Terraform.", "unwilt status")
	}
}

// uncheckedRoot notes a root in use that Terraform is at work on, or that has no state yet.
func (d *diagnosis) uncheckedRoot(r *snapshot.Root) {
	lost := func(lost snapshot.LostState) bool { return lost.Root == r }
	switch where := d.Paths.Show(r.Dir); {
	case !r.Active || r.OtherBackend:
	case r.Busy:
		d.notChecked(r.Where, "Terraform is at work here, so what comes from this state is checked when it has finished.", "")
	case r.Uninitialised != "":
		d.notChecked(where, "This root has not been initialised, so the state in its "+r.Uninitialised+
			" backend cannot be read.", d.inRoot(r, "init"))
	case r.HasNoState() && !slices.ContainsFunc(d.LostStates, lost):
		d.notChecked(where, "This root has no state yet. It is checked once it has been applied.", "")
	}
}

// uncheckedCache notes a cache of outputs that is being written, or whose state cannot be told yet.
func (d *diagnosis) uncheckedCache(c *snapshot.Cache) {
	if c.Undecided && !d.Unsettled() {
		d.notChecked(d.Paths.Show(c.Path), "It cannot be told which state Garden's cached outputs come from.", "")
	}
}

func (d *diagnosis) uncheckedFile(f *snapshot.File) {
	byTerraform := slices.ContainsFunc(f.Rendered, func(r snapshot.Rendered) bool { return r.Root.Busy && r.Root.Active })
	if f.InUse && f.InFlux && !byTerraform {
		d.notChecked(f.Name, "This file is being rewritten.", "")
	}
}

// uncheckedProvider notes a kubernetes provider in use for which no context was found.
func (d *diagnosis) uncheckedProvider(p snapshot.ClusterProvider) {
	if !d.Uses(p.Environment) || p.Found {
		return
	}
	reason := "The " + p.Provider + " provider of environment " + p.Environment + " has no context: "
	if p.Waiting || p.NeedsOutputs {
		d.notChecked(p.Where, reason+"that depends on outputs which Terraform has not given yet.", "")
		return
	}
	d.notChecked(p.Where, reason+"no kubeconfig has one for it. Create the cluster, or get its credentials.", "")
}

// uncheckedContext notes a context in use of which only the server can tell whether it works, and has not.
func (d *diagnosis) uncheckedContext(c *snapshot.Context) {
	e := c.Entry
	if !d.isJudged(c) || d.answer(c).Verdict != "" || d.answer(c).PluginFailure != "" {
		return
	}
	switch {
	case e.User.Plugin != nil:
		d.notChecked(e.File.Name, "The exec plugin of user "+e.User.Name+" has not been run.", doctorCommand)
	case !e.User.Static():
		d.notChecked(e.File.Name, "User "+e.User.Name+" has a password, which unwilt does not try.",
			d.kubectl(c.Set, "auth whoami --context "+report.ShellWord(c.Name)))
	case e.Info.Expiry == report.Unknown && !d.verdict(e).Condition.Broken():
		d.notChecked(e.File.Name, "The "+noun(e)+" does not say when it ends, and the server has not been asked.",
			doctorCommand)
	}
}

// nothingToCheck keeps a folder in which nothing was found from looking healthy.
func (d *diagnosis) nothingToCheck() {
	spoils := func(f report.Finding) bool { return f.Severity != report.Info && !d.Config.Silences(f) }
	found := len(d.unchecked) > 0 || slices.ContainsFunc(d.findings, spoils) ||
		slices.ContainsFunc(d.Roots, func(r *snapshot.Root) bool { return r.Active }) ||
		slices.ContainsFunc(d.Contexts, func(c *snapshot.Context) bool { return c.InUse })
	if !found {
		d.notChecked(".", "No Terraform root and no kubeconfig in use was found. Run unwilt in the project's folder, "+
			"run `terraform init` in its roots, or name them in "+config.FileName+".", "")
	}
}
