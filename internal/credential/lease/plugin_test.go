package lease_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	pluginUser = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: plugin}"
	answerLife = 15 * time.Minute
)

// pluginClient is a client whose user has a plugin. That is a stand-in, which gives answer-1, answer-2 and so on.
type pluginClient struct {
	*client
	runs int
	// loginFiles stands for the plugin's inputs.
	loginFiles secret.Fingerprint
	// repeats has it give answer-1 every time, rewrites has each run change its login's files, and loggedOut has it fail.
	repeats, rewrites, loggedOut bool
}

func newPluginClient(s *scene.Scene) *pluginClient {
	s.WriteUser(pluginUser)
	p := &pluginClient{client: newClient(s)}
	p.plugins = &lease.Plugins{
		Run: p.run, Inputs: func([]string, *kube.Plugin) secret.Fingerprint { return p.loginFiles },
		Reports: func(environ []string) bool { return len(environ) == 0 },
	}
	return p
}

func (p *pluginClient) run(
	context.Context, []string, *kube.Plugin, *kube.Cluster,
) (credential.Credential, memory.PluginRun, error) {
	p.runs++
	if p.loggedOut {
		run := memory.PluginRun{Login: login.Advice{Command: "cloud login"}}
		return credential.Credential{}, run, errors.New("the session has ended")
	}
	if p.rewrites {
		p.loginFiles += "+"
	}
	token := fmt.Sprint("answer-", p.runs)
	if p.repeats {
		token = "answer-1"
	}
	return credential.Credential{Token: secret.New(token)}, memory.PluginRun{ExpiresAt: p.Now().Add(answerLife)}, nil
}

func (p *pluginClient) refused(used lease.Lease) lease.Lease {
	p.T.Helper()
	next, err := p.source().Refused(p.T.Context(), p.request, used)
	p.Must(err)
	return next
}

func TestWhenAPluginIsRunAgain(t *testing.T) {
	type change struct {
		given func(*pluginClient)
		want  string
	}
	scene.Table(t, map[string]change{
		"not while its answer lasts":    {func(p *pluginClient) { p.Wait(answerLife - time.Minute) }, "answer-1"},
		"in its answer's last seconds":  {func(p *pluginClient) { p.Wait(answerLife - time.Second) }, "answer-2"},
		"when its login's files change": {func(p *pluginClient) { p.loginFiles = "another account" }, "answer-2"},
		"for another shell":             {func(p *pluginClient) { p.environ = []string{"AWS_PROFILE=viewer"} }, "answer-2"},
		"not for the first shell after that": {func(p *pluginClient) {
			p.rewrites, p.environ = false, []string{"AWS_PROFILE=viewer"}
			p.token()
			p.environ = []string{}
		}, "answer-1"},
		"when it is for another cluster": {func(p *pluginClient) {
			p.Cluster = scene.NewCluster(p.T)
			p.WriteUser(pluginUser)
		}, "answer-2"},
	}, func(t *testing.T, s *scene.Scene, c change) {
		p := newPluginClient(s)
		p.rewrites = true
		p.token()
		c.given(p)
		if got := p.token(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	})
}

func TestARefusedAnswerCostsOneRun(t *testing.T) {
	p := newPluginClient(scene.New(t))
	used, err := p.get(t.Context())
	p.Must(err)
	p.Cluster.Reject("answer-1")
	for request := range 3 {
		if next := p.refused(used); next.Credential.Token.Reveal() != "answer-2" || next.Warning != nil {
			t.Errorf("request %d: %d runs, and the warning %v", request, p.runs, next.Warning)
		}
	}
}

func TestAPluginThatRepeatsARefusedAnswerIsNamed(t *testing.T) {
	p := newPluginClient(scene.New(t))
	p.repeats = true
	used, err := p.get(t.Context())
	p.Must(err)
	p.Cluster.Reject("answer-1")
	p.Fails(p.refused(used).Warning, "the server rejects what the exec plugin of user dev gives")
}

func TestAPluginWhoseAnswersAreAllRefusedIsRunLessAndLessOften(t *testing.T) {
	p := newPluginClient(scene.New(t))
	for run := range 9 {
		p.Cluster.Reject(fmt.Sprint("answer-", run+1))
	}
	for range 40 { // at 0, 5, 15 and 35 s
		used, err := p.get(t.Context())
		p.Must(err)
		p.Fails(p.refused(used).Warning, "the server rejects")
		p.Wait(time.Second)
	}
	if p.runs != 4 {
		t.Errorf("40 requests in 40 s cost %d runs", p.runs)
	}
	p.loginFiles = "a new login"
	if got := p.token(); got != "answer-5" {
		t.Errorf("after a login the client gets %s", got)
	}
}

func TestAnotherShellsFailureIsNotTheProjects(t *testing.T) {
	p := newPluginClient(scene.New(t))
	p.loggedOut, p.environ = true, []string{"AWS_PROFILE=viewer"}
	_, err := p.get(t.Context())
	p.Fails(err, "cloud login")
	if recorded := p.Memory().Probes; len(recorded) > 0 {
		t.Errorf("memory has %+v", recorded)
	}
}

func TestAPluginIsNotRunForAClientThatDidNotKnowOfIt(t *testing.T) {
	p := newPluginClient(scene.New(t))
	p.environ = nil
	if _, err := p.get(t.Context()); !errors.Is(err, lease.ErrAskAgain) || p.runs > 0 {
		t.Errorf("got %v after %d runs", err, p.runs)
	}
}

func TestACarriedCredentialGoesOnlyToItsOwnCluster(t *testing.T) {
	p := newPluginClient(scene.New(t))
	_, target, err := p.source().Resolve(p.request)
	p.Must(err)
	carried := lease.Carried{
		Source: p.source(), Credential: credential.Credential{Token: secret.New("own")}, Cluster: target.Cluster.Identity.String(),
	}
	used, err := carried.Get(t.Context(), p.request)
	p.Must(err)
	if again, err := carried.Refused(t.Context(), p.request, used); err != nil || again.Credential.Token.Reveal() != "own" || p.runs > 0 {
		t.Errorf("after a 401: %v, and %d runs", err, p.runs)
	}
	p.Cluster = scene.NewCluster(t)
	p.WriteUser(pluginUser)
	if _, err := carried.Get(t.Context(), p.request); !errors.Is(err, lease.ErrAskAgain) {
		t.Errorf("for another cluster: %v", err)
	}
}

func TestWhatAClientsOwnRunOfAPluginCostsTheServer(t *testing.T) {
	p := newPluginClient(scene.New(t))
	_, target, err := p.source().Resolve(p.request)
	p.Must(err)
	note := func() int {
		before := len(p.Cluster.Seen())
		p.source().NotePlugin(t.Context(), target, credential.Credential{Token: secret.New("own")}, memory.PluginRun{Config: "c"})
		return len(p.Cluster.Seen()) - before
	}
	first, second := note(), note()
	p.Wait(2 * time.Minute)
	if later := note(); first == 0 || second > 0 || later == 0 || !p.Memory().Probes[scene.ID].Authenticated() {
		t.Errorf("the server got %d, %d and %d requests", first, second, later)
	}
}

func TestAPluginThatNeedsALoginNamesItsCommand(t *testing.T) {
	p := newPluginClient(scene.New(t))
	p.loggedOut = true
	_, err := p.get(t.Context())
	p.Fails(err, "the session has ended")
	p.Fails(err, "cloud login")
	if recorded := p.Memory().Probes[scene.ID]; !recorded.Plugin.NeedsLogin() {
		t.Errorf("the report would not show it: %+v", recorded)
	}
}
