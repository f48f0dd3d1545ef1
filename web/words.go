package web

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// anchor makes an element's id from any text, so that a live update knows the element again.
func anchor(kind, key string) string {
	hash := fnv.New64a()
	hash.Write([]byte(key))
	return kind + "-" + strconv.FormatUint(hash.Sum64(), 36)
}

func findingAnchor(f report.Finding) string { return anchor("finding", f.Key()+f.Where) }

func severityTone(s report.Severity) tone {
	return cmp.Or(map[report.Severity]tone{report.Error: bad, report.Warning: warning}[s], note)
}

func copyTone(s report.CopyStatus) tone {
	return cmp.Or(map[report.CopyStatus]tone{report.Fresh: good, report.Stale: bad, report.Idle: idle}[s], unsure)
}

func eventTone(e report.Event) tone {
	if e.Severity != report.Info {
		return severityTone(e.Severity)
	}
	if isRepair(e) || e.Type == report.FindingResolved {
		return good
	}
	return note
}

func placeName(p report.Place) string {
	return cmp.Or(map[report.Place]string{
		report.InState: "Terraform state", report.InFile: "Kubeconfig", report.InCache: "Garden's cache",
		report.InProcess: "Running Garden", report.AtServer: "API server",
		report.InOutput: "Output", report.InRendered: "Rendered file", report.InResource: "Resource",
	}[p], string(p))
}

func kindName(k report.Kind) string {
	return cmp.Or(map[report.Kind]string{
		report.JWT: "JWT", report.EKS: "EKS token", report.Google: "Google token",
		report.DigitalOcean: "DigitalOcean token",
		report.OpenShift:    "OpenShift token", report.Opaque: "Token", report.Certificate: "Certificate",
		report.Plugin: "Exec plugin", report.Basic: "Password", report.None: "No credential",
	}[k], string(k))
}

func rootOf(c report.Chain) string { return strings.TrimSuffix(c.Subject, "#"+c.Name) }

// share is how much of a credential's life is left, from 0 to 1.
func share(c report.Credential, now time.Time) string {
	return fmt.Sprintf("%.3f", min(max(c.ExpiresAt.Sub(now).Seconds()/c.ExpiresAt.Sub(c.IssuedAt).Seconds(), 0), 1))
}

func took(ms int64) string {
	if ms < 1000 {
		return fmt.Sprintf("%d ms", ms)
	}
	return fmt.Sprintf("%.1f s", float64(ms)/1000)
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// isWebLink keeps an issuer from putting a script behind the login link.
func isWebLink(link string) bool {
	u, err := url.Parse(link)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http")
}

// hostOf leaves out the rest of a Garden's address, where its key can be.
func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Host
	}
	return ""
}

func expiryLabel(c report.Credential, now time.Time) string {
	if c.ExpiresAt.After(now) {
		return "Expires"
	}
	return "Expired"
}

// lasted words a length of time to two units, since report.Span rounds too much for an outage.
func lasted(d time.Duration) string {
	switch s := int(d.Round(time.Second).Seconds()); {
	case d <= 0:
		return "0 s"
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d.Milliseconds(), 1))
	case s < 60:
		return fmt.Sprintf("%d s", s)
	case s < 3600:
		return fmt.Sprintf("%d min %02d s", s/60, s%60)
	case s < 48*3600:
		return fmt.Sprintf("%d h %02d min", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%d days %d h", s/86400, s/3600%24)
	}
}

// namesItself reports whether a chain may have several copies in such a place, so that each must say where it is.
func namesItself(p report.Place) bool {
	return p == report.InOutput || p == report.InRendered || p == report.InResource
}
