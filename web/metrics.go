package web

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

// repairKind is an event that ends a repair, with its labels.
type repairKind struct {
	event           report.EventType
	repair, outcome string
}

var repairKinds = []repairKind{
	{report.CredentialRenewed, "renew", "success"},
	{report.CopyRenewed, "renew", "success"},
	{report.RenewalDeferred, "renew", "deferred"},
	{report.RenewalFailed, "renew", "failure"},
	{report.CredentialCopied, "copy", "success"},
	{report.KubeconfigRestored, "restore", "success"},
	{report.OutputRefreshed, "refresh-output", "success"},
	{report.OutputRenewed, "renew-output", "success"},
	{report.GardenCorrected, "correct", "success"},
	{report.GardenEvicted, "evict", "success"},
	{report.GardenReloaded, "reload", "success"},
	{report.GardenReloadFailed, "reload", "failure"},
	{report.RepairFailed, "other", "failure"},
}

// metrics builds its answer afresh, so that a service that is never scraped pays nothing.
func (s *server) metrics(w http.ResponseWriter, r *http.Request) {
	var m samples
	m.gauge("build_info", "The running version.", 1, prometheus.Labels{"version": s.Version})
	latest := s.Service.Report()
	m.addReport(latest)
	m.addRoutes(latest.Gateway)
	var totals map[report.EventType]store.Total
	if history := s.Store(); history != nil {
		totals, _ = history.Totals(r.Context()) // A failure shows as unwilt_timeline_up.
	}
	m.gauge("timeline_up", "1 if the timeline can be read.", oneIf(totals != nil), nil)
	if totals != nil {
		m.addTotals(totals)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true}
	promhttp.HandlerFor(registry, options).ServeHTTP(w, r)
}

// samples is a collector of values that are already known.
type samples []prometheus.Metric

func (samples) Describe(chan<- *prometheus.Desc) {}

func (m samples) Collect(out chan<- prometheus.Metric) {
	for _, metric := range m {
		out <- metric
	}
}

func describe(name, help string, labels prometheus.Labels) *prometheus.Desc {
	for key, value := range labels {
		labels[key] = strings.ToValidUTF8(value, "\uFFFD") // A file's name need not be UTF-8, but a label must.
	}
	return prometheus.NewDesc("unwilt_"+name, help, nil, labels)
}

func (m *samples) gauge(name, help string, value float64, labels prometheus.Labels) {
	*m = append(*m, prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value))
}

func (m *samples) counter(name, help string, value uint64, labels prometheus.Labels) {
	metric := prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, float64(value))
	*m = append(*m, metric)
}

func (m *samples) timestamp(name, help string, t time.Time, labels prometheus.Labels) {
	if !t.IsZero() {
		m.gauge(name+"_timestamp_seconds", help, float64(t.Unix()), labels)
	}
}

func (m *samples) addReport(r report.Report) {
	m.gauge("healthy", "1 if there is no error finding.", oneIf(r.Healthy), nil)
	for _, verdict := range []report.Verdict{
		report.VerdictOK, report.VerdictUnchecked, report.VerdictWarning, report.VerdictError,
	} {
		m.gauge("verdict", "1 for the worst that applies.", oneIf(verdict == r.Verdict),
			prometheus.Labels{"verdict": string(verdict)})
	}
	m.gauge("unchecked", "Things in use that could not be checked.", float64(len(r.Unchecked)), nil)
	m.gauge("paused", "1 if repairs are paused or the service only observes.",
		oneIf(r.Pause != nil || r.Observing), nil)
	m.timestamp("last_check", "When the last pass ran.", r.CheckedAt, nil)
	for _, c := range r.Credentials {
		m.timestamp("credential_expiry", "When the credential expires.", c.ExpiresAt, prometheus.Labels{
			"file": c.File, "user": c.User, "kind": string(c.Kind), "expiry": string(c.Expiry),
			"in_use": strconv.FormatBool(c.InUse),
		})
		m.timestamp("credential_next_renewal", "When the credential will be renewed.", c.NextRenewalAt,
			prometheus.Labels{"file": c.File, "user": c.User})
	}
	for _, severity := range []report.Severity{report.Error, report.Warning, report.Info} {
		byCode, all := map[report.Code]float64{}, 0.0
		for _, f := range r.Findings {
			if f.Severity == severity {
				byCode[f.Code]++
				all++
			}
		}
		m.gauge("findings", "Open findings.", all, prometheus.Labels{"severity": string(severity)})
		for code, n := range byCode {
			m.gauge("findings_by_code", "Open findings of one code.", n,
				prometheus.Labels{"severity": string(severity), "code": string(code)})
		}
	}
}

func (m *samples) addRoutes(routes []report.Route) {
	for _, route := range routes {
		labels := prometheus.Labels{"route": route.ID, "context": route.Context}
		m.counter("gateway_requests_total", "Requests that the gateway took.", uint64(route.Requests), labels)
		m.counter("gateway_replays_total", "Requests that it sent again after a 401.", uint64(route.Replays), labels)
		m.timestamp("gateway_last_refusal", "When the cluster last refused a credential.", route.LastRefusalAt, labels)
	}
}

func (m *samples) addTotals(totals map[report.EventType]store.Total) {
	for eventType, total := range totals {
		m.counter("events_total", "Events put on the timeline.", total.Count,
			prometheus.Labels{"type": string(eventType)})
	}
	for _, kind := range repairKinds {
		total, labels := totals[kind.event], prometheus.Labels{"type": kind.repair, "outcome": kind.outcome}
		m.counter("repairs_total", "Repairs that have ended.", total.Count, labels)
		buckets := map[float64]uint64{}
		for bound, n := range total.Within {
			buckets[bound.Seconds()] = n
		}
		about := describe("repair_duration_seconds", "How long repairs took.", labels)
		*m = append(*m, prometheus.MustNewConstHistogram(about, total.Count, total.Duration.Seconds(), buckets))
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
