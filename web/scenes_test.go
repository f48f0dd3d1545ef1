package web

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

// scene is a made-up project at one moment, with its history.
type scene struct {
	report report.Report
	events []report.Event
	lives  []report.Life
}

const (
	devID     = "infra/kubeconfig.yaml#dev"
	cacheFile = ".garden/cache/provider-statuses/terraform.json"
)

func (c *scene) serve(t testing.TB) (site, *standIn, *store.Store) {
	t.Helper()
	s := newStore(t)
	slices.SortStableFunc(c.events, func(a, b report.Event) int { return a.Time.Compare(b.Time) })
	must(t, s.Append(t.Context(), c.events...))
	must(t, s.PutLives(t.Context(), c.lives...))
	service := newStandIn(c.report)
	return serve(t, service, s), service, s
}

func fingerprint(n int) string { return fmt.Sprintf("#%012x", uint64(n+1)*0x9e3779b97f4a7c15>>16) }

// addCredential adds one that was renewed at two thirds of each of its lives, last at the given age.
func (c *scene) addCredential(file, user string, lifetime, age time.Duration, lives int) *report.Credential {
	id, issued := file+"#"+user, c.report.CheckedAt.Add(-age)
	for i := lives - 1; i >= 0; i-- {
		from, n := issued.Add(-time.Duration(i)*(lifetime*2/3)), len(c.lives)
		c.lives = append(c.lives, report.Life{Subject: id, Fingerprint: fingerprint(n), From: from, Until: from.Add(lifetime), Expiry: report.Exact})
		c.events = append(c.events, report.Event{
			Time: from, Type: report.CredentialRenewed, Subject: id, Message: "Renewed the token for user " + user + " in " + file + ".",
			Cause: "Two thirds of its life had passed.", Before: fingerprint(n - 1), After: fingerprint(n), DurationMS: int64(290 + n*37%140),
		})
	}
	current := fingerprint(len(c.lives) - 1)
	c.report.Chains = append(c.report.Chains, report.Chain{Kind: report.CredentialChain, Subject: id, Name: user, Copies: []report.Copy{
		{Place: report.InState, Status: report.Idle, Note: "older, and read by nobody"},
		{Place: report.InFile, Where: file, Status: report.Fresh, Value: current},
		{Place: report.InProcess, Status: report.Fresh, Note: "asks unwilt for each token"},
		{Place: report.AtServer, Status: report.Fresh, Note: "accepted as " + user + "@example.com"},
	}})
	c.report.Credentials = append(c.report.Credentials, report.Credential{
		ID: id, File: file, User: user, Kind: report.JWT, InUse: true, Fingerprint: current, Identity: user + "@example.com",
		IssuedAt: issued, ExpiresAt: issued.Add(lifetime), Expiry: report.Exact, NextRenewalAt: issued.Add(lifetime * 2 / 3),
		RenewsWith: report.ByTerraform, Source: "module.auth.data.external.token",
	})
	return &c.report.Credentials[len(c.report.Credentials)-1]
}

func (c *scene) addOutput(name, value string) []report.Copy {
	copies := []report.Copy{
		{Place: report.InState, Where: "infra/terraform.tfstate", Status: report.Fresh, Value: value},
		{Place: report.InCache, Where: cacheFile, Status: report.Fresh, Value: value},
		{Place: report.InProcess, Status: report.Fresh, Note: "reloaded since the last change"},
	}
	c.report.Chains = append(c.report.Chains, report.Chain{Kind: report.OutputChain, Subject: "infra#" + name, Name: name, Copies: copies})
	return copies
}

func emptyScene() *scene {
	return &scene{report: report.Report{Schema: report.Schema, Healthy: true, Project: "/home/dev/shop", CheckedAt: time.Now()}}
}

func healthyScene() *scene {
	c := emptyScene()
	c.report.Environment, c.report.Dashboard = "dev", "http://127.0.0.1:7373"
	c.report.Roots = []report.Root{{Dir: "infra", Workspace: "default", Backend: "local", State: "infra/terraform.tfstate", Tool: "terraform"}}
	c.report.Gardens = []report.Garden{{PID: 4120, URL: "http://localhost:9777"}}
	c.addCredential("infra/kubeconfig.yaml", "dev", 15*time.Minute, 3*time.Minute, 9)
	sso := c.addCredential("~/.kube/config", "sso", 40*time.Minute, 19*time.Minute, 4)
	sso.RenewsWith, sso.Source, sso.CanLogin = report.ByOAuth2, "https://id.example.com", true
	c.report.Chains[1].Copies = c.report.Chains[1].Copies[1:]
	c.report.Credentials = append(c.report.Credentials, report.Credential{
		ID: "~/.kube/config#old", File: "~/.kube/config", User: "old", Kind: report.Certificate, Expiry: report.Exact,
		ExpiresAt: c.report.CheckedAt.Add(-90 * day),
	})
	c.addOutput("repository_url", "registry.example.com/shop-v2")
	c.addOutput("db_password", fingerprint(900))
	at := c.report.CheckedAt.Add(-26 * time.Minute)
	c.events = append(c.events,
		report.Event{Time: at, Type: report.OutputChanged, Subject: "infra#repository_url", Message: "Output repository_url changed.",
			Before: "registry.example.com/shop", After: "registry.example.com/shop-v2"},
		report.Event{Time: at, Type: report.GardenEvicted, Subject: cacheFile, Message: "Removed Garden's cached outputs.", DurationMS: 1},
		report.Event{Time: at, Type: report.GardenReloaded, Subject: "http://localhost:9777", Message: "Reloaded the running Garden.", DurationMS: 48},
	)
	return c
}

func failingScene() *scene {
	c := healthyScene()
	now := c.report.CheckedAt
	ci := c.addCredential("infra/eks.yaml", "deployer", 15*time.Minute, 27*time.Minute, 4)
	ci.Kind, ci.Expiry, ci.NextRenewalAt, ci.Identity = report.EKS, report.Exact, now.Add(95*time.Second), ""
	copies := c.report.Chains[len(c.report.Chains)-1].Copies
	copies[1].Status, copies[1].Note = report.Stale, "expired"
	copies[2].Status, copies[2].Note = report.Unchecked, ""
	copies[3].Status, copies[3].Note = report.Stale, "rejected with 401"
	c.report.Credentials[1].Login = &report.Login{Code: "WDJB-MJHT", URL: "https://id.example.com/device", ExpiresAt: now.Add(9 * time.Minute)}
	c.report.Credentials[1].Expiry = report.Estimated
	for i := range c.lives {
		if c.lives[i].Subject == c.report.Credentials[1].ID {
			c.lives[i].Expiry = report.Estimated
		}
	}
	c.report.Pause = &report.Pause{Until: now.Add(12 * time.Minute)}
	c.report.Roots[0].Busy = true
	output := c.addOutput("ingress_host", "shop.dev.example.com")
	output[1].Status, output[1].Value = report.Stale, "old.dev.example.com"
	c.report.SetFindings([]report.Finding{
		{Code: report.CredentialRenewalFailed, Severity: report.Error, Where: "infra/eks.yaml", Subject: "deployer",
			Message: "The token for user deployer expired 12 min ago, and renewing it failed.",
			Fix:     "The cloud login has run out. Run: aws sso login", Run: "aws sso login"},
		{Code: report.GardenCacheStale, Severity: report.Error, Automatic: true, Where: cacheFile,
			Message: "Garden's cached ingress_host differs from Terraform state.", Fix: "Run: unwilt fix", Run: "unwilt fix"},
		{Code: report.GardenProviderMissing, Severity: report.Warning, Where: "project.garden.yml:12",
			Message: "A terraform action has no terraform provider.", Fix: "Add the provider to the project.", Snippet: "providers:\n  - name: terraform"},
	})
	for _, ago := range []int{17, 14, 9, 2} {
		c.events = append(c.events, report.Event{
			Time: now.Add(-time.Duration(ago) * time.Minute), Type: report.RenewalFailed, Subject: ci.ID, Severity: report.Error, Code: report.CredentialExpired,
			Message: "Could not renew the token for user deployer.", Cause: "It had expired.", DurationMS: 1240,
			Output: "Error: No valid credential sources found\n\n  with provider[\"aws\"],\n  on main.tf line 3",
		})
	}
	return c
}

func crowdedScene() *scene {
	c := emptyScene()
	for i := range 50 {
		c.addCredential(fmt.Sprintf("clusters/region-%d/kubeconfig.yaml", i%7), fmt.Sprintf("gke_shop-platform_europe-west1_team-%02d", i),
			time.Duration(1+i%5*7)*time.Minute, time.Duration(5+i%4*9)*time.Second, 100/(1+i%5*7)+2)
		c.addOutput(fmt.Sprintf("service_%02d_url", i), fmt.Sprintf("https://service-%02d.internal.example.com/a/rather/long/path/to/an/endpoint", i))
	}
	c.report.SetFindings([]report.Finding{{Code: report.CredentialExpiring, Severity: report.Warning, Where: c.report.Credentials[41].File,
		Subject: c.report.Credentials[41].User, Message: "The token expires in 8 min.", Fix: "Run: unwilt fix", Run: "unwilt fix"}})
	return c
}
