package diagnose

import (
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// renewBesideApply keeps the clients of the live kubeconfig served while Terraform is at work on an entry's file. The
// result goes into a lease, which ends when that apply writes the file.
func (d *diagnosis) renewBesideApply(e *snapshot.Entry, verdict credential.Verdict) {
	needed := verdict.Condition == credential.Due || verdict.Condition.Broken()
	hasClients := d.Live != nil || len(d.Clients) > 0
	if !needed || !hasClients || !e.UnderApply() || e.Renewal.By == "" || e.SpendsFileLogin() {
		return
	}
	if root := e.Renewal.Root; root != nil && (root.Errored || d.ConfigLost || e.Link.Relation != snapshot.Same) {
		return
	}
	a := action.NewRenew(e, verdict)
	f := d.symptom(e, verdict)
	because(a, f)
	d.scheduleRenewal(a)
	if d.lastTry(a).Failure() && verdict.Condition.Broken() {
		d.find(d.aboutRenewal(a, f))
	}
}
