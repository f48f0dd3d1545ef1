package lease_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// client asks for dev's lease. Its repairs end with each of causes in turn, and after those they write Renewed.
type client struct {
	*scene.Scene
	request lease.Request
	causes  []error
	renewed string
	repairs int
	plugins *lease.Plugins
	environ []string
}

func newClient(s *scene.Scene) *client {
	return &client{
		Scene: s, request: lease.Request{Files: []string{s.Path(scene.File)}, Context: "dev"}, renewed: s.Token(0),
		environ: []string{},
	}
}

func (c *client) get(ctx context.Context) (lease.Lease, error) { return c.source().Get(ctx, c.request) }

func (c *client) source() lease.Source {
	return lease.Source{
		Project: c.Project, Memory: c.Memory, Record: func(answered action.Answered) { c.Record(answered) },
		Repair: func(context.Context, lease.Request) (lease.Renewed, error) {
			c.repairs++
			if c.repairs <= len(c.causes) {
				return lease.Renewed{}, c.causes[c.repairs-1]
			}
			c.WriteToken(c.renewed)
			return lease.Renewed{}, nil
		},
		Plugins: c.plugins, Environ: c.environ,
	}
}

func (c *client) token() string {
	c.T.Helper()
	l, err := c.get(c.T.Context())
	c.Must(err)
	if left := l.Until.Sub(c.Now()); left <= 0 || left > time.Minute {
		c.T.Errorf("the lease is for %s", left)
	}
	return l.Credential.Token.Reveal()
}

var errIssuer = errors.New("the issuer is down")

func TestWhatAClientIsGiven(t *testing.T) {
	type situation struct {
		age             time.Duration
		opaque          bool
		given           func(*client)
		renewed         bool
		repairs, probes int
	}
	reject := func(c *client) { c.Cluster.Reject(c.InFile()) }
	scene.Table(t, map[string]situation{
		"a good token costs only a read":        {age: scene.Fresh},
		"so does one that is due":               {age: scene.Due},
		"one in its last seconds is renewed":    {age: time.Hour - 5*time.Second, renewed: true, repairs: 1},
		"an expired one is renewed":             {age: scene.Dead, renewed: true, repairs: 1, probes: 1},
		"an undatable one is checked":           {opaque: true, probes: 1},
		"and is renewed if it is rejected":      {opaque: true, given: reject, renewed: true, repairs: 1, probes: 1},
		"a silent server is no reason to renew": {opaque: true, given: func(c *client) { c.Cluster.Close() }},
		"a clock that is ahead expires nothing": {
			age: scene.Dead, given: func(c *client) { c.Cluster.SetSkew(-80 * time.Minute) }, probes: 1,
		},
		"the last seconds are served if the renewal fails": {
			age: time.Hour - time.Second, given: func(c *client) { c.causes = []error{errIssuer} }, repairs: 1,
		},
		"an apply is waited for": {
			age: scene.Dead, given: func(c *client) { c.causes = []error{lease.ErrBusy} },
			renewed: true, repairs: 2, probes: 1,
		},
		"a missing file is repaired": {given: func(c *client) { c.Remove(scene.File) }, renewed: true, repairs: 1},
		"one missing file of several is usual": {
			given: func(c *client) { c.request.Files = append([]string{c.Path("absent")}, c.request.Files...) },
		},
		"a renewal's own call neither waits nor renews": {
			age: scene.Dead, given: func(c *client) { c.Setenv(command.NestedVariable, "1") },
		},
	}, func(t *testing.T, s *scene.Scene, c situation) {
		want := s.Token(c.age)
		if c.opaque {
			want = "opaque"
		}
		s.WriteToken(want)
		client := newClient(s)
		if c.given != nil {
			c.given(client)
		}
		if c.renewed {
			want = client.renewed
		}
		got := client.token()
		if probes := len(s.Cluster.Seen()); got != want || client.repairs != c.repairs || probes != c.probes {
			t.Errorf("the right token: %t, after %d repairs and %d probes", got == want, client.repairs, probes)
		}
	})
}

func TestAClientIsRefused(t *testing.T) {
	type refusal struct {
		given func(*client)
		cause error
		says  string
	}
	expired := func(c *client) { c.WriteToken(c.Token(scene.Dead)) }
	scene.Table(t, map[string]refusal{
		"an expired token, with the cause":  {expired, errIssuer, errIssuer.Error()},
		"or with the fact if there is none": {expired, nil, "has expired"},
		"a malformed token":                 {func(c *client) { c.WriteToken("two words") }, nil, "no usable token"},
		"an unknown context":                {func(c *client) { c.request.Context = "x" }, nil, "no complete context x"},
		"a broken file":                     {func(c *client) { c.Write(scene.File, "{") }, nil, "cannot read kc.yaml"},
		"the credential of another cluster than it knows": {func(c *client) {
			c.request.Cluster = c.Pass().Entry(scene.ID).Cluster().Identity.String()
			c.Cluster = scene.NewCluster(c.T)
			c.WriteToken(c.Token(0))
		}, nil, "another server or CA"},
	}, func(t *testing.T, s *scene.Scene, c refusal) {
		s.WriteToken(s.Token(0))
		client := newClient(s)
		client.causes = []error{c.cause}
		c.given(client)
		l, err := client.get(t.Context())
		s.Fails(err, c.says)
		if !l.Credential.Empty() {
			t.Errorf("it was given %+v", l)
		}
	})
}

func TestARejectedTokenWithNoBetterOneIsServedWithTheCause(t *testing.T) {
	s := scene.New(t)
	s.WriteToken("opaque")
	s.Cluster.Reject("opaque")
	c := newClient(s)
	c.causes = []error{errIssuer}
	l, err := c.get(t.Context())
	if err != nil || l.Credential.Token.Reveal() != "opaque" || !errors.Is(l.Warning, errIssuer) {
		t.Errorf("got %+v and %v", l, err)
	}
}

func TestAfterA401(t *testing.T) {
	type situation struct {
		given   func(c *client, used string)
		renewed bool
		repairs int
	}
	scene.Table(t, map[string]situation{
		"from something behind the cluster, the lease stays": {given: func(*client, string) {}},
		"a revoked token is renewed, whatever its date": {
			given: func(c *client, used string) { c.Cluster.Reject(used) }, renewed: true, repairs: 1,
		},
		"one that has been replaced meanwhile costs no renewal": {
			given: func(c *client, used string) {
				c.Cluster.Reject(used)
				c.WriteToken(c.renewed)
			}, renewed: true,
		},
	}, func(t *testing.T, s *scene.Scene, c situation) {
		want := s.Token(scene.Fresh)
		s.WriteToken(want)
		client := newClient(s)
		used, err := client.get(t.Context())
		s.Must(err)
		c.given(client, want)
		if c.renewed {
			want = client.renewed
		}
		next, err := client.source().Refused(t.Context(), client.request, used)
		s.Must(err)
		if got := next.Credential.Token.Reveal(); got != want || next.Warning != nil || client.repairs != c.repairs {
			t.Errorf("the right token: %t, after %d repairs, with the warning %v", got == want, client.repairs, next.Warning)
		}
	})
}

func TestTheServerIsNotAskedOnEveryCall(t *testing.T) {
	s := scene.New(t)
	s.WriteToken("opaque")
	c := newClient(s)
	for i, want := range []int{1, 1, 2} {
		c.token()
		if got := len(s.Cluster.Seen()); got != want {
			t.Errorf("after %d minutes: %d probes, want %d", i, got, want)
		}
		s.Wait(time.Minute)
	}
}

func TestALeaseEndsBeforeItsToken(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(time.Hour - 30*time.Second))
	l, err := newClient(s).get(t.Context())
	if left := l.Until.Sub(s.Now()); err != nil || left != 20*time.Second {
		t.Errorf("it is for %s (%v)", left, err)
	}
}

func TestAPluginIsHandedOnAndNotRun(t *testing.T) {
	s := scene.New(t)
	s.WriteUser(pluginUser)
	c := newClient(s)
	if l, err := c.get(t.Context()); err != nil || l.Plugin == nil || c.repairs > 0 {
		t.Errorf("got %+v and %v, after %d repairs", l, err, c.repairs)
	}
}

func TestASavedLeaseStandsInForTheFile(t *testing.T) {
	type change struct {
		given func(*scene.Scene)
		holds bool
	}
	scene.Table(t, map[string]change{
		"while that is as it was":     {func(*scene.Scene) {}, true},
		"until it gets another token": {func(s *scene.Scene) { s.WriteToken(s.Token(scene.Fresh)) }, false},
		"until it gets another cluster": {func(s *scene.Scene) {
			s.Cluster = scene.NewCluster(s.T)
			s.WriteToken(s.InFile())
		}, false},
	}, func(t *testing.T, s *scene.Scene, c change) {
		s.WriteToken(s.Token(scene.Due))
		e, kept := s.Pass().Entry(scene.ID), s.Token(0)
		saved := vault.Lease{
			Credential: credential.Credential{Token: secret.New(kept)}, Cluster: e.Cluster().Identity, At: s.Now(),
		}
		s.Must(vault.SaveLease(vault.LeasePath(s.Project.State, e.Key()), saved, e.User.Credential))
		c.given(s)
		if holds := newClient(s).token() == kept; holds != c.holds {
			t.Errorf("the saved lease is served: %t", holds)
		}
	})
}
