package diagnose

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

var noon = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

// jwt returns a token that lives for an hour, issued some minutes before noon.
func jwt(subject string, minutesAgo int) string {
	issued := noon.Add(-time.Duration(minutesAgo) * time.Minute)
	claims := fmt.Sprintf(`{"sub":%q,"nbf":%d,"exp":%d}`, subject, issued.Unix(), issued.Add(time.Hour).Unix())
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// world is a snapshot at noon with one entry in use, which Terraform renders and renews.
type world struct {
	*snapshot.Snapshot
	entry *snapshot.Entry
	root  *snapshot.Root
}

func newWorld(t *testing.T, inFile, inState string) world {
	t.Helper()
	parse := func(token string) (*kube.File, credential.Info) {
		f, err := kube.Parse("/p/kc", fmt.Appendf(nil, `{apiVersion: v1, users: [{name: dev, user: {token: %q}}],
			clusters: [{name: c, cluster: {server: "https://c.example.test"}}], contexts: [{name: dev, context: {cluster: c, user: dev}}]}`, token))
		if err != nil {
			t.Fatal(err)
		}
		return f, f.Users["dev"].Credential.Inspect(credential.Hints{Appeared: noon.Add(-time.Minute)}, noon)
	}
	own, ownInfo := parse(inFile)
	theirs, theirInfo := parse(inState)
	source := &terraform.Source{Address: "data.external.token", Data: true}
	root := &snapshot.Root{
		Root:   terraform.Root{Folder: &terraform.Folder{Dir: "/p", Backend: terraform.LocalBackend}},
		Active: true, State: &terraform.State{}, WrittenAt: noon.Add(-time.Minute),
	}
	file := &snapshot.File{Path: "/p/kc", Name: "kc", Config: own, InUse: true}
	entry := &snapshot.Entry{Copy: snapshot.Copy{ID: "kc#dev", Info: ownInfo, ContextIDs: []string{"kc#dev"}}, File: file, User: own.Users["dev"], InUse: true}
	entry.Credential = entry.User.Credential
	entry.Link = &snapshot.Link{
		Rendered: snapshot.Rendered{Root: root, Rendering: &terraform.Rendering{Config: theirs, Sources: map[string]*terraform.Source{"dev": source}}},
		User:     theirs.Users["dev"], Cluster: theirs.Clusters["c"], Source: source, Info: theirInfo,
	}
	target, _ := kube.Set{own}.Resolve("dev")
	entry.Contexts = []*snapshot.Context{{Target: target, ID: "kc#dev", InUse: true, Entry: entry}}
	entry.Token = &snapshot.Token{Root: root, Source: source}
	entry.Token.Renewal = renew.For(entry.Token)
	return world{&snapshot.Snapshot{
		Time: noon, Paths: report.Paths{Project: "/p"}, Memory: memory.New(),
		Roots: []*snapshot.Root{root}, Files: []*snapshot.File{file}, Entries: []*snapshot.Entry{entry}, Contexts: entry.Contexts,
	}, entry, root}
}

func (w world) answered(answer kube.Answer) {
	w.Memory.Probes["kc#dev"] = memory.Probe{Answer: answer, At: noon, Fingerprint: w.entry.Fingerprint(), Cluster: w.entry.Cluster().Identity}
	if answer.Verdict == kube.Rejected {
		w.Memory.Sightings[w.entry.Fingerprint()] = memory.Sighting{RejectedAt: noon}
	}
}

// outcome words the findings and the repairs: "credential.expired/error -> renew".
func outcome(r Result) string {
	var findings, repairs []string
	for _, f := range r.Report.Findings {
		findings = append(findings, string(f.Code)+"/"+string(f.Severity))
	}
	for _, a := range r.Actions {
		if spec := a.About(); !spec.OnlyAsks {
			repairs = append(repairs, string(spec.Kind))
		}
	}
	return strings.TrimSpace(strings.Join(findings, " ") + " -> " + strings.Join(repairs, " "))
}

func TestWhatIsDoneAboutACredential(t *testing.T) {
	fresh, aging, dead := jwt("me", 5), jwt("me", 45), jwt("me", 90)
	for name, c := range map[string]struct {
		inFile, inState string
		given           func(world)
		want            string
	}{
		"a fresh token is left alone, though state's is dead": {fresh, dead, nil, "->"},
		"at two thirds it is renewed":                         {aging, aging, nil, "credential.expiring/warning -> renew"},
		"an expired one is renewed":                           {dead, dead, nil, "credential.expired/error -> renew"},
		"a newer one in state is copied, not renewed":         {dead, fresh, nil, "kubeconfig.stale/error -> copy"},
		"a newer one that has expired too is not":             {dead, jwt("me", 70), nil, "credential.expired/error -> renew"},
		"an undatable one never replaces a working one":       {fresh, "opaque", nil, "->"},
		"nor does an empty one":                               {fresh, "", nil, "->"},
		"an empty file entry is filled from state":            {"", fresh, nil, "kubeconfig.stale/error -> copy"},
		"another identity is reported, not written":           {fresh, jwt("ci", 1), nil, "credential.other-identity/warning ->"},
		"one that starts in two hours is not renewed":         {jwt("me", -120), dead, nil, "clock.skew/warning ->"},
		"a token in shared state is never copied": {
			dead, fresh, func(w world) { w.root.Backend = "s3" }, "credential.expired/error -> renew",
		},
		"a rejected one is renewed whatever its expiry": {
			fresh, fresh, func(w world) { w.answered(kube.Answer{Verdict: kube.Rejected}) }, "credential.rejected/error -> renew",
		},
		"no renewal mends a lack of permissions": {
			fresh, fresh, func(w world) { w.answered(kube.Answer{Verdict: kube.Forbidden}) }, "credential.forbidden/error ->",
		},
		"a clock that runs ahead of the server's expires nothing": {
			dead, dead, func(w world) { w.answered(kube.Answer{Verdict: kube.Accepted, Skew: -80 * time.Minute}) }, "clock.skew/warning ->",
		},
		"nothing is judged during an apply": {dead, fresh, func(w world) { w.root.Busy = true }, "->"},
		"nothing comes through an errored root": {
			dead, fresh, func(w world) { w.root.Errored = true }, "state.errored/error credential.expired/error ->",
		},
		"one that is not in use is left alone": {
			dead, fresh, func(w world) { w.entry.InUse, w.Contexts[0].InUse = false, false }, "->",
		},
		"an old lock holds the renewal": {
			dead, dead, func(w world) { w.entry.File.LockedSince = noon.Add(-time.Hour) }, "credential.expired/error kubeconfig.locked/warning ->",
		},
	} {
		w := newWorld(t, c.inFile, c.inState)
		if c.given != nil {
			c.given(w)
		}
		if got := outcome(Run(w.Snapshot, Ask{})); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func renewal(r Result) (*action.Spec, bool) {
	for _, a := range r.Actions {
		if spec := a.About(); spec.Kind == action.KindRenew {
			return spec, true
		}
	}
	return nil, false
}

// fail records a try that has just failed, after a minute.
func (w world) fail(spec *action.Spec) {
	outcome := action.Outcome{StartedAt: w.Time.Add(-time.Minute), Ending: memory.Failed, Cause: "the issuer is down"}
	learn.Outcome(w.Memory, spec, outcome, w.Time)
}

func TestAttemptsStayBoundedAndNeverStop(t *testing.T) {
	w := newWorld(t, jwt("me", 90), jwt("me", 90))
	var attempts []time.Duration
	for w.Time.Before(noon.Add(time.Hour)) {
		result := Run(w.Snapshot, Ask{Background: true})
		if a, due := renewal(result); due {
			attempts = append(attempts, w.Time.Sub(noon))
			w.fail(a)
			continue
		}
		if got := outcome(result); got != "credential.renewal-failed/error ->" || !result.Next.After(w.Time) {
			t.Fatalf("while backing off: %q, with the next pass at %s", got, result.Next)
		}
		w.Time = result.Next
	}
	inTwoMinutes := slices.IndexFunc(attempts, func(at time.Duration) bool { return at > 2*time.Minute })
	if last := attempts[len(attempts)-1]; inTwoMinutes < 6 || inTwoMinutes > 8 || len(attempts) > 24 || last < 55*time.Minute {
		t.Errorf("attempts at %v", attempts)
	}
}

func TestABackoffEndsEarly(t *testing.T) {
	for name, c := range map[string]struct {
		change func(world)
		ask    Ask
		want   bool
	}{
		"not by itself":                            {func(world) {}, Ask{}, false},
		"when the code changes":                    {func(w world) { w.entry.Token.Renewal.Inputs = "#edited" }, Ask{}, true},
		"when the user asks":                       {func(world) {}, Ask{Anew: true}, true},
		"when the clock is set back":               {func(w world) { w.Time = noon.Add(-10 * time.Minute) }, Ask{}, true},
		"not once they have had their try":         {func(world) {}, Ask{Anew: true, Tried: map[string]bool{}}, false},
		"not for a client that asks just after it": {func(world) {}, Ask{ForClient: true}, false},
	} {
		w := newWorld(t, jwt("me", 90), jwt("me", 90))
		a, _ := renewal(Run(w.Snapshot, Ask{}))
		w.fail(a)
		c.change(w)
		if c.ask.Tried != nil {
			c.ask.Tried[a.Key()] = true
		}
		if _, due := renewal(Run(w.Snapshot, c.ask)); due != c.want {
			t.Errorf("%s: due is %t", name, due)
		}
	}
}

func TestTheLiveSnippetKeepsTheOldSettingAsItsFallback(t *testing.T) {
	s := &snapshot.Snapshot{}
	s.Paths = report.Paths{Project: "/project", Home: "/home/me"}
	for want, provider := range map[string]gardenbridge.Cluster{
		`.kubeconfig', $else: "infra/${var.file}"}`:     {KubeconfigExpr: "infra/${var.file}", Kubeconfig: "/project/infra/a"},
		`.kubeconfig', $else: "infra/a"}`:               {Kubeconfig: "/project/infra/a"},
		`.kubeconfig', $else: "${local.env.HOME}/own"}`: {Kubeconfig: "/home/me/own"},
		`.kubeconfig'}`: {}, // so that Garden goes by KUBECONFIG
	} {
		got := LiveSnippet(s, provider, "dev")
		if !strings.Contains(got, want+"\n") || !strings.Contains(got, "unwilt kubeconfig --keep-clusters") {
			t.Errorf("%+v gave %s", provider, got)
		}
	}
}
