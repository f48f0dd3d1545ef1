package observe_test

import (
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
