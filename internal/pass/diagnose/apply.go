package diagnose

import (
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// renewBesideApply keeps the clients of the live kubeconfig served while Terraform is at work on an entry's file. The
// result goes into a lease, which ends when that apply writes the file.
func (d *diagnosis) renewBesideApply(e *snapshot.Entry, verdict credential.Verdict) {
	needed := verdict.Condition == credential.Due || verdict.Condition.Broken()
	hasClients := d.Live != nil || len(d.Clients) > 0
	if !needed || !hasClients || !e.UnderApply() || e.Token.Renewal.By == "" || e.SpendsFileLogin() {
		return
	}
	if d.sourceObstacle(e.Token) != "" || e.Token.Root != nil && e.Link.Relation != snapshot.Same {
		return
	}
	f := d.symptom(e, verdict)
	a := d.newRenewal(&e.Copy, e, f)
	d.scheduleRenewal(a)
	if d.lastTry(a).Failure() && verdict.Condition.Broken() {
		d.find(d.aboutRenewal(a, f))
	}
}
