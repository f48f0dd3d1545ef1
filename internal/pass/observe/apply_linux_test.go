package observe_test

import (
	"cmp"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/terraform"
)

// beginApply locks the state as Terraform does, an hour ago. A lock on an open file shows even to its own process.
func beginApply(s *scene.Scene) {
	f, err := os.OpenFile(s.Path(scene.State), os.O_RDWR|os.O_CREATE, 0o600)
	s.Must(err)
	s.T.Cleanup(func() { _ = f.Close() })
	s.Must(unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	s.Write(scene.State+".backup", s.Read(scene.State))
	s.Write(terraform.LockInfo(scene.State), "")
	s.Wait(time.Hour)
}

func TestAClientGetsATokenWhileAnApplyRuns(t *testing.T) {
	const empty = `{"version": 4, "serial": 1, "lineage": "lineage"}`
	dead := func(s *scene.Scene) { s.Apply(s.Token(scene.Dead)) }
	scene.Table(t, map[string]func(*scene.Scene){
		"the first": func(s *scene.Scene) { beginApply(s); dead(s) },
		"the first, with a remote backend": func(s *scene.Scene) {
			s.Terraform.Remote, s.Project.Applying = true, func() []string { return []string{s.Path(".")} }
			dead(s)
		},
		"the first, which has saved nothing": func(s *scene.Scene) { beginApply(s); dead(s); s.Write(scene.State, "") },
		"the first, which has saved little to a remote backend": func(s *scene.Scene) {
			s.Terraform.Remote, s.Project.Applying = true, func() []string { return []string{s.Path(".")} }
			dead(s)
			s.Render("", "")
		},
		"one after a first that failed": func(s *scene.Scene) { s.Write(scene.State, empty); beginApply(s); dead(s) },
		"one that rebuilds the cluster": func(s *scene.Scene) {
			dead(s)
			beginApply(s)
			s.Cluster = scene.NewCluster(s.T)
			dead(s)
		},
		"one whose state lacks the file for now": func(s *scene.Scene) { dead(s); beginApply(s); s.Write(scene.State, empty) },
		"one that has read a token, and not yet rendered it": func(s *scene.Scene) {
			dead(s)
			beginApply(s)
			s.Render(s.Read(scene.File), s.Token(0))
		},
	}, func(t *testing.T, s *scene.Scene, given func(*scene.Scene)) {
		given(s)
		before := s.Read(scene.File)
		s.Options.Clients = []snapshot.Client{{Files: []string{s.Path(scene.File)}, Context: "dev"}}
		s.Fix()
		if p := s.Pass(); !p.Roots[0].Busy || !p.Entry(scene.ID).Leased || s.Read(scene.File) != before {
			t.Errorf("busy: %t, leased: %t; %s", p.Roots[0].Busy, p.Entry(scene.ID).Leased, p.Text())
		}
	})
}

func TestWithNoStateASourceIsNotGuessed(t *testing.T) {
	type doubt struct{ token, old, replacement string }
	scene.Table(t, map[string]doubt{
		"of several instances":              {"", "program", "count = 2\nprogram"},
		"beside another":                    {"", `{ token =`, "{ a = data.external.token.result.id_token, token ="},
		"for another file":                  {"", `"kc.yaml"`, `"other.yaml"`},
		"that a -var may give another user": {"ya29.opaque", `["mint"]`, `["mint", var.role]`},
	}, func(t *testing.T, s *scene.Scene, c doubt) {
		beginApply(s)
		s.Apply(cmp.Or(c.token, s.Token(scene.Dead)))
		s.Write(scene.State, "")
		s.Edit("main.tf", `["mint"] }`, "[\"mint\"]\n}")
		s.Edit("main.tf", "{ program", "{\nprogram")
		s.Edit("main.tf", c.old, c.replacement)
		s.Options.Clients = []snapshot.Client{{Files: []string{s.Path(scene.File)}, Context: "dev"}}
		if p := s.Expect("->"); p.Entry(scene.ID).Link != nil {
			t.Errorf("it is taken to come from %s", p.Entry(scene.ID).Link.Source.Address)
		}
	})
}
