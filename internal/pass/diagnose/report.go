package diagnose

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

func (x *exam) report() report.Report {
	r := report.Report{
		Schema: report.Schema, Project: x.Paths.Project, Environment: x.Environment, CheckedAt: x.Time.UTC(),
		Credentials: []report.Credential{},
	}
	if x.Memory.Paused(x.Time) {
		r.Pause = x.Memory.Pause
	}
	r.SetFindings(slices.DeleteFunc(x.findings, x.Config.Silences))
	for _, inUse := range []bool{true, false} {
		for _, e := range x.Entries {
			if e.InUse == inUse {
				r.Credentials = append(r.Credentials, x.describe(e))
			}
			if e.InUse && inUse {
				r.Chains = append(r.Chains, x.credentialChain(e))
			}
		}
	}
	for _, root := range x.Roots {
		if !root.Active && len(x.cachesOf(root)) == 0 {
			continue
		}
		shown := report.Root{
			Dir: x.Paths.Show(root.Dir), Workspace: root.Workspace, Backend: root.Backend, Busy: root.Busy,
			Tool: string(cmp.Or(root.Tool, terraform.Terraform)),
		}
		if !root.Shared() {
			shown.State = x.Paths.Show(root.StateFile(root.Workspace))
		}
		r.Roots = append(r.Roots, shown)
		r.Chains = append(r.Chains, x.outputChains(root)...)
	}
	for _, g := range x.Gardens {
		r.Gardens = append(r.Gardens, report.Garden{PID: g.PID, URL: g.URL})
	}
	return r
}

func (x *exam) describe(e *snapshot.Entry) report.Credential {
	c := report.Credential{
		ID: e.ID, File: e.File.Name, User: e.User.Name, Kind: e.Info.Kind, InUse: e.InUse, Fingerprint: string(e.Fingerprint()),
		ExpiresAt: second(e.Info.ExpiresAt), Expiry: e.Info.Expiry,
		RenewsWith: e.Renewer, NextRenewalAt: second(x.renewals[e]), Source: x.source(e),
		CanLogin: e.User.OIDC != nil && e.Renewal == nil || e.Renewer == report.ByOAuth2 && e.Renewal.OAuth2.Grant() == config.DeviceFlow,
	}
	if e.Info.Ends() || !e.Info.IssuedAt.IsZero() {
		c.IssuedAt = second(e.Info.Born)
	}
	switch {
	case e.User.Plugin != nil || !e.User.Static() && e.User.Provider != "":
		c.Kind = report.Plugin
	case !e.User.Static():
		c.Kind = report.Basic
	}
	for _, context := range e.Contexts {
		c.Identity = cmp.Or(c.Identity, x.answer(context).User)
	}
	if login, ok := x.Memory.Logins[e.ID]; ok {
		c.Login = &login
		x.again(login.ExpiresAt.Add(time.Second))
	}
	return c
}

func second(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// source names where an entry's credentials come from. Of a command it gives only the program, because the
// arguments may be secret.
func (x *exam) source(e *snapshot.Entry) string {
	switch {
	case e.Renewer == report.ByCommand:
		return filepath.Base(e.Renewal.Command[0])
	case e.Renewer == report.ByOAuth2:
		return cmp.Or(e.Renewal.OAuth2.Issuer, e.Renewal.OAuth2.TokenURL)
	case e.Renewer == report.ByGoogle:
		return "Google"
	case e.User.OIDC != nil:
		return e.User.OIDC.Issuer
	case e.User.Plugin != nil:
		return filepath.Base(e.User.Plugin.Command)
	case e.Link == nil || e.Link.Relation == snapshot.Unproven:
		return ""
	case e.Link.Source != nil:
		return e.Link.Source.Address
	default:
		return e.Link.Rendering.Name
	}
}
