package diagnose

import (
	"fmt"
	"net"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

const (
	probeInterval = time.Minute
	// A Garden that logs 401s in a stream must not turn into a stream of probes.
	shortestProbeGap = 2 * time.Second

	setClock = "Set the clock. A Docker or WSL machine often drifts after sleep; restarting it helps."
)

// answer returns the server's recent answer to c's present credential, or zero.
func (d *diagnosis) answer(c *snapshot.Context) memory.Probe {
	if c.Entry == nil || c.Cluster == nil {
		return memory.Probe{}
	}
	if c.User.Plugin != nil {
		return d.pluginAnswer(c)
	}
	last := d.Memory.Probes[c.ID]
	if !last.Recent(d.Time) || last.Fingerprint != c.Entry.Fingerprint() || last.Cluster != c.Cluster.Identity {
		return memory.Probe{}
	}
	return last
}

// isJudged reports whether a context is in use, and has no fault that makes its credential beside the point.
func (d *diagnosis) isJudged(c *snapshot.Context) bool {
	e := c.Entry
	return c.InUse && e != nil && !e.InFlux() && !c.Unwanted && c.Namesake() == nil &&
		d.contextFault(c) == nil && d.userFault(e) == nil && !c.Cluster.Plain()
}

// canProbe reports whether a context in use has something to present to its server.
func (d *diagnosis) canProbe(c *snapshot.Context) bool {
	if !d.isJudged(c) {
		return false
	}
	e := c.Entry
	if e.User.Plugin != nil {
		return d.runsPlugin(c)
	}
	return !e.Credential.Empty() && e.Credential.Flaw() == ""
}

// probe asks the server about a context in use: once a minute, for each new credential, when Garden has logged a
// 401, and when the gateway has lost the server or found it again.
func (d *diagnosis) probe(c *snapshot.Context) {
	if !d.canProbe(c) {
		return
	}
	if c.User.Plugin != nil {
		d.checkPlugin(c)
		return
	}
	last := d.answer(c)
	due := last.At.IsZero() || d.probesAgain(c) || d.reached(last.At.Add(probeInterval))
	if d.isNews(d.UnauthorizedAt, last) || d.isNews(c.ReachChangedAt, last) {
		due = due || d.reached(last.At.Add(shortestProbeGap))
	}
	if due {
		d.act(action.NewProbe(c))
	}
}

// isNews reports whether something has happened since a probe.
func (d *diagnosis) isNews(t time.Time, last memory.Probe) bool {
	return t.After(last.At) && !t.After(d.Time)
}

// probesAgain reports whether the request still lacks an answer of its own from a context's server.
func (d *diagnosis) probesAgain(c *snapshot.Context) bool {
	return d.ask.Anew && !d.ask.Tried[action.Key(action.KindProbe, c.ID)]
}

// serverTrouble reports what a probe found that no renewal can mend.
func (d *diagnosis) serverTrouble(c *snapshot.Context) {
	last := d.answer(c)
	if last.At.IsZero() || !d.isJudged(c) {
		return
	}
	if last.Skew != 0 {
		direction := "ahead of"
		if last.Skew < 0 {
			direction = "behind"
		}
		f := aboutUser(report.ClockSkew, c.Entry, fmt.Sprintf(
			"The clock of %s is %s %s this machine's, so the two disagree on when tokens expire.",
			c.Cluster.Identity.Server, report.Span(last.Skew), direction))
		d.find(f.Advise(setClock, ""))
	}
	if link := c.Entry.Link; link != nil && link.Relation != snapshot.Same && !last.Authenticated() {
		return // kubeconfig.stale is the cause
	}
	d.refusedUser(c, last)
	d.unreachableServer(c, last)
}

func (d *diagnosis) refusedUser(c *snapshot.Context, last memory.Probe) {
	name := c.User.Name
	switch {
	case last.PluginFailure != "":
		d.failedPlugin(c, last)
	case c.User.Plugin != nil && last.Refused():
		f := aboutUser(report.CredentialRejected, c.Entry, "The server rejects what the exec plugin of user "+name+" gives.")
		d.find(f.Advise("Check the account and the cluster name that the plugin uses.", ""))
	case last.Verdict == kube.Forbidden:
		f := aboutUser(report.CredentialForbidden, c.Entry,
			fmt.Sprintf("The server knows user %s as %q, and allows it nothing. No renewal changes that.", name, last.User))
		d.find(f.Advise("Use a credential that has a role, or have an admin bind one to this identity. "+
			"Never bind one to system:anonymous.", ""))
	}
}

func (d *diagnosis) unreachableServer(c *snapshot.Context, last memory.Probe) {
	server := c.Cluster.Identity.Server
	find := func(code report.Code, message, advice string) {
		f := code.Finding(d.Paths.Show(c.Cluster.File), c.Cluster.Name, message)
		d.find(f.WithSeverity(report.Error).Advise(advice, ""))
	}
	switch last.Verdict {
	case kube.WrongCA:
		find(report.ClusterCAMismatch, fmt.Sprintf("The certificate of %s is not signed by the CA of cluster %s. "+
			"The cluster may have been rebuilt.", server, c.Cluster.Name),
			"Get a new kubeconfig from whatever created the cluster.")
	case kube.WrongName:
		find(report.ClusterUnreachable, fmt.Sprintf("The certificate of %s is for another name: %s.", server, last.Detail),
			"Set tls-server-name in the cluster's entry to a name that the certificate has.")
	case kube.OutOfDate:
		find(report.ClockSkew,
			fmt.Sprintf("The certificate of %s is not valid at this machine's time: %s.", server, last.Detail),
			setClock+" If the clock is right, the server's certificate needs renewing.")
	case kube.Refused, kube.Unreachable:
		advice := "Check that the cluster is up, and your network or VPN."
		if last.Verdict == kube.Refused && isLocal(c.Cluster.URL().Hostname()) {
			advice = "Check that the cluster is up. Inside a container, this address is the container itself: " +
				"use host.docker.internal in server, and add tls-server-name: localhost."
		}
		find(report.ClusterUnreachable, fmt.Sprintf("%s cannot be reached: %s.", server, last.Detail), advice)
	default:
	}
}

func isLocal(host string) bool {
	return host == "localhost" || host == "0.0.0.0" || net.ParseIP(host).IsLoopback()
}
