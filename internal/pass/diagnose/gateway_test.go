package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

func routeOf(s *scene.Scene) (cluster kube.Identity, port int) {
	for _, route := range s.Pass().Gateway.Routes {
		return route.Cluster, route.Port
	}
	return kube.Identity{}, 0
}

func TestWhichMovesTheGatewayFollows(t *testing.T) {
	applied := func(s *scene.Scene) { s.Apply(s.Token(scene.Fresh)) }
	named := func(context, server string) func(*scene.Scene) {
		return func(s *scene.Scene) {
			text := s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Fresh)))
			text = strings.NewReplacer("{name: dev, context", "{name: "+context+", context",
				"current-context: dev", "current-context: "+context).Replace(text)
			if server != "" {
				text = strings.Replace(text, s.Cluster.URL, server, 1)
			}
			s.Write(scene.File, text)
		}
	}
	type move struct {
		before, after func(*scene.Scene)
		followed      bool
	}
	scene.Table(t, map[string]move{
		"a cluster that is rebuilt in its lineage": {applied, applied, true},
		"not another lineage's": {applied, func(s *scene.Scene) {
			s.Terraform.Lineage = "other"
			applied(s)
		}, false},
		"a kind cluster that is made again": {named("kind-dev", ""), named("kind-dev", ""), true},
		"a k3d one too":                     {named("k3d-dev", ""), named("k3d-dev", ""), true},
		"not a remote one under that name":  {named("kind-dev", ""), named("kind-dev", "https://prod.invalid"), false},
		"not a context of any other name":   {named("dev", ""), named("dev", ""), false},
	}, func(t *testing.T, s *scene.Scene, c move) {
		s.Write("unwilt.yaml", "gateway: true\n")
		c.before(s)
		s.Fix()
		old, port := routeOf(s)
		s.Cluster = scene.NewCluster(t)
		c.after(s)
		if !c.followed {
			s.Expect("gateway.move-refused/error ->", "unwilt kubeconfig")
		}
		moved := slices.ContainsFunc(s.Fix(), func(e report.Event) bool { return e.Type == report.GatewayMoved })
		now, samePort := routeOf(s)
		if moved != c.followed || (now != old) != c.followed || port != samePort || (len(s.Cluster.Seen()) > 0) != c.followed {
			t.Fatalf("moved: %t, from %s to %s; the new server saw %d requests", moved, old, now, len(s.Cluster.Seen()))
		}
		if !c.followed {
			accept := func(cluster kube.Identity) diagnose.Ask {
				return diagnose.Ask{AcceptMoves: map[string]kube.Identity{scene.File + "#" + s.Pass().Contexts[0].Name: cluster}}
			}
			if shown := s.Look(accept(kube.Identity{Server: "https://shown.invalid"})); len(shown.Result.Actions) > 0 {
				t.Errorf("a yes to another cluster than it has now gives %v", shown.Result.Actions)
			}
			s.Do(s.Look(accept(s.Pass().Contexts[0].Cluster.Identity)), action.KindRoute)
			s.Expect("->")
		}
	})
}

func TestARouteChangesItsPortOnlyOnceItHasWaitedForIt(t *testing.T) {
	s := scene.New(t)
	s.Write("unwilt.yaml", "gateway: true\n")
	s.WriteToken(s.Token(scene.Fresh))
	s.Expect("-> route")
	s.Fix()
	_, port := routeOf(s)
	s.Options.Gateway = &scene.Gateway{Now: s.Now, Taken: map[int]bool{port: true}}
	s.Pass()
	s.Expect("gateway.unavailable/error ->", "address already in use")
	s.Wait(3 * time.Second)
	s.Do(s.Expect("gateway.unavailable/error -> route"), action.KindRoute)
	s.Expect("-> write-live") // the gateway follows the table only after this pass, so it still tells of the old port
	if _, now := routeOf(s); now == port {
		t.Error("the port is the same")
	}
}

func TestARouteOutlivesItsContextForAMonth(t *testing.T) {
	s := scene.New(t)
	s.Write("unwilt.yaml", "gateway: true\n")
	s.WriteToken(s.Token(scene.Fresh))
	s.Fix()
	s.Remove(scene.File)
	for _, kept := range []bool{true, false} {
		s.Wait(20 * 24 * time.Hour)
		s.Fix()
		if _, port := routeOf(s); (port != 0) != kept {
			t.Errorf("at %s the route has port %d", s.Now(), port)
		}
	}
}

func TestAClusterThatTheGatewayHasLostIsProbedAtOnce(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Fresh))
	s.Probe(diagnose.Ask{})
	s.Wait(5 * time.Second)
	client := snapshot.Client{Files: []string{s.Path(scene.File)}, Context: "dev"}
	for _, lost := range []bool{false, true} {
		if lost {
			client.ReachChangedAt = s.Now()
		}
		s.Options.Clients = []snapshot.Client{client}
		probes := slices.ContainsFunc(s.Pass().Result.Actions, func(a action.Action) bool { return a.About().Kind == action.KindProbe })
		if probes != lost {
			t.Errorf("lost: %t; probed: %t", lost, probes)
		}
	}
}
