package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

// In the files named cloud_*, Terraform, its providers, the clouds' CLIs, Vault and the API server are real. Google Cloud
// and AWS are stand-ins; see internal/rig/cloud.

const alice = "alice@example.com"

// eitherWay is for settings by which unwilt may mint or plan.
const eitherWay report.Renewer = ""

// In a provider block these change nothing, but unwilt does not mint by them, so it has to plan.
const (
	plannedGoogleSetting = `scopes = concat(["` + cloud.PlatformScope + `"], ["` + cloud.EmailScope + `"])`
	plannedAWSSetting    = `allowed_account_ids = ["` + cloud.DevAccount + `", "` + cloud.ProdAccount + `"]`
)

// bothWays runs a test for a provider block that unwilt mints by itself, and for one with a setting that makes it plan.
func bothWays(t *testing.T, plannedSetting string, test func(t *testing.T, setting string)) {
	t.Helper()
	for name, setting := range map[string]string{"directly": "", "by the plan": plannedSetting} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, setting)
		})
	}
}

// cloudProject is a project whose root, in its own folder, renders one kubeconfig for each of its users.
type cloudProject struct {
	*rig.Sandbox
	*cloud.Cloud
	t    testing.TB
	root *rig.Root
}

func newCloudProject(t testing.TB) *cloudProject {
	t.Helper()
	s := rig.New(t)
	return &cloudProject{Sandbox: s, Cloud: cloud.New(t, s), t: t}
}

// with returns the project as a shell with further variables sees it.
func (p *cloudProject) with(variables ...string) *cloudProject {
	view := *p
	view.Sandbox = p.With(variables...)
	return &view
}

// in returns the project for a subtest, in which a failure ends only that.
func (p *cloudProject) in(t *testing.T) *cloudProject {
	view := *p
	view.Sandbox, view.t = p.For(t), t
	return &view
}

func kubeconfigOf(user string) string { return user + ".kubeconfig" }

// render returns code that writes a user's kubeconfig, with the token that an expression gives.
func (p *cloudProject) render(user, token string) string {
	return fmt.Sprintf("resource \"local_sensitive_file\" %q {\n  filename = %q\n  content = <<-EOT\n%sEOT\n}\n",
		user, kubeconfigOf(user), p.Cluster.Kubeconfig(user, "token: ${"+token+"}"))
}

// apply writes main.tf, and applies it with a cloud's provider.
func (p *cloudProject) apply(provider, code string, flags ...string) {
	p.t.Helper()
	p.Write("main.tf", code)
	p.root = p.Link(".", provider, "local")
	p.root.Apply(flags...)
}

func (p *cloudProject) token(user string) string {
	p.t.Helper()
	return p.TokenIn(kubeconfigOf(user), user)
}

func (p *cloudProject) credential(r report.Report, user string) report.Credential {
	p.t.Helper()
	i := slices.IndexFunc(r.Credentials, func(c report.Credential) bool { return c.User == user })
	if i < 0 {
		p.t.Fatalf("no user %s in %s", user, rig.JSON(r))
	}
	return r.Credentials[i]
}

// wantSameUsers revokes the tokens of some users, and runs fix. Each must get a token by that renewer, which was asked
// for just as the old one was, and which the cluster takes for the same user. Since the cluster refuses the old tokens
// meanwhile, unwilt cannot have chosen by asking who they are.
func (p *cloudProject) wantSameUsers(by report.Renewer, users ...string) report.Report {
	p.t.Helper()
	old, restore, calls := map[string]string{}, []func(){}, len(p.TerraformCalls())
	for _, user := range users {
		old[user] = p.token(user)
		restore = append(restore, p.revoke(old[user]))
	}
	r := p.Report("fix")
	for _, undo := range restore {
		undo()
	}
	for _, user := range users {
		token := p.token(user)
		if token == old[user] {
			p.t.Errorf("%s was not renewed: %s\nrepairs: %s", user, rig.JSON(r.Findings), rig.JSON(r.Repairs))
			continue
		}
		if got, want := p.Grant(p.t, token), p.Grant(p.t, old[user]); !reflect.DeepEqual(got, want) {
			p.t.Errorf("%s was renewed as %s, and the provider had %s", user, rig.JSON(got), rig.JSON(want))
		}
		if got, want := p.whoIs(token), p.whoIs(old[user]); got != want || got == "" {
			p.t.Errorf("the cluster takes %s for %q, and took it for %q", user, got, want)
		}
		if by != eitherWay {
			p.wantRenewer(r, user, by)
		}
	}
	if ran := p.TerraformCalls()[calls:]; by != eitherWay && (by == report.ByTerraform) != (len(ran) > 0) {
		p.t.Errorf("in a renewal with %s, Terraform's runs were %v", by, ran)
	}
	return r
}

func (p *cloudProject) wantRenewer(r report.Report, user string, by report.Renewer) {
	p.t.Helper()
	got := p.credential(r, user)
	says := func(e report.Event) bool {
		return e.Subject == got.ID && strings.Contains(e.Message, " with "+string(by))
	}
	if !slices.ContainsFunc(r.Repairs, says) {
		p.t.Errorf("%s was not renewed with %s: %s", user, by, rig.JSON(r.Repairs))
	}
	if got.RenewsWith != by {
		p.t.Errorf("%s renews with %q, not %q", user, got.RenewsWith, by)
	}
}

// fixWhenDue runs fix once a token is due, which a rule brings forward while the token still works. Which is the start of
// that rule, such as "user: gke".
func (p *cloudProject) fixWhenDue(which string) report.Report {
	p.t.Helper()
	p.Write("unwilt.yaml", "renew: [{"+which+", every: 1s}]\n")
	defer p.Remove("unwilt.yaml")
	time.Sleep(time.Second) // its age is what makes the token due
	return p.Report("fix")
}

// wantRenewed wants a working token, which is due, to be replaced with another one of that Google account or AWS ARN.
func (p *cloudProject) wantRenewed(user, owner string) {
	p.t.Helper()
	old := p.token(user)
	r := p.fixWhenDue("user: " + user)
	if token := p.token(user); token == old || p.whoIs(token) == "" {
		p.t.Fatalf("%s has no new token that works: %s\nrepairs: %s", user, rig.JSON(r.Findings), rig.JSON(r.Repairs))
	}
	p.wantGranted(user, owner)
}

// wantKept wants a working token, which is due, to stay, and returns the report that says why.
func (p *cloudProject) wantKept(user string) report.Report {
	p.t.Helper()
	before := p.Read(kubeconfigOf(user))
	r := p.fixWhenDue("user: " + user)
	if p.Read(kubeconfigOf(user)) != before {
		p.t.Fatalf("a working token was replaced: %s", rig.JSON(r.Repairs))
	}
	return r
}

// revoke also waits out the API server's memory of a token that it has lately accepted.
func (p *cloudProject) revoke(token string) (restore func()) {
	p.t.Helper()
	restore = p.Revoke(token)
	rig.Eventually(p.t, "the revocation", func() bool { return p.Cluster.WhoIs(p.t, token) == "" })
	return restore
}

// whoIs returns a token's user at the cluster, without a session's name that the AWS SDK has made up from the time.
func (p *cloudProject) whoIs(token string) string {
	p.t.Helper()
	user, _, _ := strings.Cut(p.Cluster.WhoIs(p.t, token), "/aws-go-sdk-")
	return user
}

// wantGranted checks whose the token in a user's kubeconfig is, without the cluster seeing it.
func (p *cloudProject) wantGranted(user, want string) {
	p.t.Helper()
	if got := p.Grant(p.t, p.token(user)).User; got != want {
		p.t.Errorf("the token of %s is that of %s, not %s", user, got, want)
	}
}

// wantEnd checks that a credential ends a lifetime after some moment between start and now.
func wantEnd(t testing.TB, c report.Credential, start time.Time, lifetime time.Duration) {
	t.Helper()
	const rounding = 2 * time.Second
	if c.ExpiresAt.Before(start.Add(lifetime-rounding)) || c.ExpiresAt.After(time.Now().Add(lifetime+rounding)) {
		t.Errorf("%s ends in %s, and should live for %s", c.User, time.Until(c.ExpiresAt), lifetime)
	}
}

// wantLoginAdvised wants an ended login as the only error, with the command that mends it.
func wantLoginAdvised(t *testing.T, r report.Report, command string) {
	t.Helper()
	errors := slices.DeleteFunc(slices.Clone(r.Findings), func(f report.Finding) bool { return f.Severity != report.Error })
	if len(errors) != 1 || errors[0].Code != report.CredentialLoginNeeded || !strings.HasPrefix(errors[0].Run, command) {
		t.Errorf("want one error, whose command is %s; got %s", command, rig.JSON(r.Findings))
	}
	for _, f := range r.Findings {
		if advice := f.Fix + f.Snippet; strings.Contains(advice, "renew:") || strings.Contains(advice, "rule") {
			t.Errorf("a rule is advised: %+v", f)
		}
	}
}
