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
	"github.com/unwilt/unwilt/internal/system/words"
)

// anchor makes an element's id from any text, so that a live update knows the element again.
func anchor(kind, key string) string {
	hash := fnv.New64a()
	hash.Write([]byte(key))
	return kind + "-" + strconv.FormatUint(hash.Sum64(), 36)
}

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
	for _, kind := range repairKinds {
		if kind.event == e.Type && kind.outcome == "success" {
			return good
		}
	}
	if e.Type == report.FindingResolved {
		return good
	}
	return note
}

func placeName(p report.Place) string {
	return cmp.Or(map[report.Place]string{
		report.InState: "Terraform state", report.InFile: "Kubeconfig", report.InCache: "Garden's cache",
		report.InProcess: "Running Garden", report.AtServer: "API server",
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

// elide drops the middle of a long name, since generated names differ at their ends.
func elide(name string) string {
	const head, tail = 8, 14
	return words.ClipAfter(name, head+1+tail, head)
}
