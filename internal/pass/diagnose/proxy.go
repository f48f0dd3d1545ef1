package diagnose

import (
	"fmt"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// proxiedGateway finds a Garden that hands its requests for the gateway to a proxy: each that runs, or else the one
// that this shell would start.
func (d *diagnosis) proxiedGateway() {
	running := false
	for _, g := range d.Gardens {
		if d.proxies(g.Proxy, g.Live) {
			running = true
			f := report.GatewayProxied.Finding(g.URL, "", proxiedMessage(gardenName(g), g.Proxy))
			d.find(f.Advise("Exempt that address in its shell, and restart it.", exemptLoopback(g.Proxy)))
		}
	}
	for _, p := range d.ClusterProviders {
		if !running && d.Uses(p.Environment) && p.Reads != snapshot.ReadsNoLive && d.proxies(p.Proxy, p.Contexts) {
			message := proxiedMessage("A Garden that is started from the same shell as unwilt", p.Proxy)
			d.find(report.GatewayProxied.Finding(p.Where, "", message).Advise("", exemptLoopback(p.Proxy)))
			return
		}
	}
}

func (d *diagnosis) proxies(proxy gardenbridge.Proxy, contexts []*snapshot.Context) bool {
	return slices.ContainsFunc(contexts, func(c *snapshot.Context) bool {
		return d.Routed(c) && proxy.Takes(d.Gateway.Routes[c.ID].Port)
	})
}

func proxiedMessage(garden string, proxy gardenbridge.Proxy) string {
	return fmt.Sprintf("%s sends its requests for the gateway, at %s, to the proxy in %s.",
		garden, gardenbridge.Loopback, proxy.Variable)
}

func exemptLoopback(proxy gardenbridge.Proxy) string {
	if proxy.Exceptions == "" {
		return "export NO_PROXY=" + gardenbridge.Loopback
	}
	return fmt.Sprintf(`export %[1]s="$%[1]s,%s"`, proxy.Exceptions, gardenbridge.Loopback)
}
