package diagnose

import (
	"fmt"
	"net"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	probeInterval = time.Minute
	// A Garden that logs 401s in a stream must not turn into a stream of probes.
	shortestProbeGap = 2 * time.Second
	// An answer older than this says nothing of the present.
	answerLife = 5 * time.Minute
)

// answer returns the server's recent answer to c's present credential, or zero.
func (x *exam) answer(c *snapshot.Context) memory.Probe {
	last := x.Memory.Probes[c.ID]
	if c.Entry == nil || c.Cluster == nil || last.Fingerprint != c.Entry.Fingerprint() || last.Cluster != c.Cluster.Identity ||
		x.Time.Sub(last.At).Abs() > answerLife || c.User.Plugin != nil && (!x.ask.RunPlugins || last.At.Before(x.ask.Since)) {
		return memory.Probe{}
	}
	return last
}

// skew returns how far c's server was last seen to be ahead of this machine, or 0 if not by much.
func (x *exam) skew(c *snapshot.Context) time.Duration {
	if last := x.Memory.Probes[c.ID]; x.Time.Sub(last.At).Abs() <= answerLife {
		return last.Skew
	}
	return 0
}

// probe asks the server about a context in use: once a minute, for each new credential, and when Garden has
// logged a 401.
func (x *exam) probe(c *snapshot.Context) {
	e := c.Entry
	if !c.InUse || e == nil || e.Held() || x.contextFault(c) != nil || x.userFault(e) != nil || c.Cluster.Plain() {
		return
	}
	if e.User.Plugin != nil && !x.ask.RunPlugins || e.User.Plugin == nil && (e.User.Credential.Empty() || e.User.Credential.Flaw() != "") {
		return
	}
	last := x.answer(c)
	due := last.At.IsZero() || last.At.Before(x.ask.Since) || x.reached(last.At.Add(probeInterval))
	if x.UnauthorizedAt.After(last.At) && !x.UnauthorizedAt.After(x.Time) {
		due = due || x.reached(last.At.Add(shortestProbeGap))
	}
	if due {
		x.act(Action{Kind: Probe, Subject: c.ID, Context: c, For: e.Fingerprint(), Inputs: secret.Digest(c.Cluster.Identity.String())})
	}
}

// serverTrouble reports what a probe found that no renewal can mend.
func (x *exam) serverTrouble(c *snapshot.Context) {
	last := x.answer(c)
	if !c.InUse || last.At.IsZero() || c.Entry.Held() {
		return
	}
	if skew := x.skew(c); skew != 0 {
		direction := "ahead of"
		if skew < 0 {
			direction = "behind"
		}
		x.find(report.Finding{
			Code: report.ClockSkew, Severity: report.Warning, Where: c.Entry.File.Name, Subject: c.User.Name,
			Message: fmt.Sprintf("The clock of %s is %s %s this machine's, so the two disagree on when tokens expire.", c.Cluster.Identity.Server, report.Span(skew), direction),
			Fix:     setClock,
		})
	}
	if link := c.Entry.Link; link != nil && link.Relation != snapshot.Same && !last.Authenticated() {
		return // kubeconfig.stale is the cause
	}
	if f := x.verdictFinding(c, last); f.Code != "" {
		x.find(f)
	}
}

const setClock = "Set the clock. A Docker or WSL machine often drifts after sleep; restarting it helps."

func (x *exam) verdictFinding(c *snapshot.Context, last memory.Probe) report.Finding {
	server := c.Cluster.Identity.Server
	f := report.Finding{Code: report.ClusterUnreachable, Severity: report.Error, Where: x.Paths.Show(c.Cluster.File), Subject: c.Cluster.Name}
	user := report.Finding{Severity: report.Error, Where: c.Entry.File.Name, Subject: c.User.Name}
	switch {
	case last.PluginFailure != "":
		user.Code = report.CredentialRenewalFailed
		user.Message = fmt.Sprintf("The exec plugin of user %s gives no credential: %s.", c.User.Name, last.PluginFailure)
		user.Fix = "It may need a login. Run it in a terminal to see. Run: kubectl auth whoami --context " + report.ShellWord(c.Name)
		return user
	case c.User.Plugin != nil && last.Unknown():
		user.Code = report.CredentialRejected
		user.Message = fmt.Sprintf("The server rejects what the exec plugin of user %s gives.", c.User.Name)
		user.Fix = "Check the account and the cluster name that the plugin uses."
		return user
	case last.Verdict == kube.Forbidden:
		user.Code = report.CredentialForbidden
		user.Message = fmt.Sprintf("The server knows user %s as %q, and allows it nothing. No renewal changes that.", c.User.Name, last.User)
		user.Fix = "Use a credential that has a role, or have an admin bind one to this identity. Never bind one to system:anonymous."
		return user
	case last.Verdict == kube.WrongCA:
		f.Code = report.ClusterCAMismatch
		f.Message = fmt.Sprintf("The certificate of %s is not signed by the CA of cluster %s. The cluster may have been rebuilt.", server, c.Cluster.Name)
		f.Fix = "Get a new kubeconfig from whatever created the cluster."
	case last.Verdict == kube.WrongName:
		f.Message = fmt.Sprintf("The certificate of %s is for another name: %s.", server, last.Detail)
		f.Fix = "Set tls-server-name in the cluster's entry to a name that the certificate has."
	case last.Verdict == kube.OutOfDate:
		f.Code = report.ClockSkew
		f.Message = fmt.Sprintf("The certificate of %s is not valid at this machine's time: %s.", server, last.Detail)
		f.Fix = setClock + " If the clock is right, the server's certificate needs renewing."
	case last.Verdict == kube.Refused || last.Verdict == kube.Unreachable:
		f.Message = fmt.Sprintf("%s cannot be reached: %s.", server, last.Detail)
		f.Fix = "Check that the cluster is up, and your network or VPN."
		if host := c.Cluster.URL().Hostname(); last.Verdict == kube.Refused && (host == "localhost" || host == "0.0.0.0" || net.ParseIP(host).IsLoopback()) {
			f.Fix = "Check that the cluster is up. Inside a container, this address is the container itself: use host.docker.internal in server, and add tls-server-name: localhost."
		}
	default:
		return report.Finding{}
	}
	return f
}
