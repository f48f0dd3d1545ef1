package repair_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

func TestANewerTokenInStateIsCopiedWithNoPlan(t *testing.T) {
	s := scene.New(t)
	newer := s.Token(scene.Fresh)
	s.Apply(newer)
	s.WriteToken(s.Token(scene.Dead))
	s.Fix()
	if s.InFile() != newer || len(s.Runs("terraform")) > 0 {
		t.Errorf("after the runs %v, the file is\n%s", s.Runs("terraform"), s.Read(scene.File))
	}
}

// rebuild has unwilt see dev and ops on one cluster, and then gives state another one, with these tokens for them.
func rebuild(s *scene.Scene, dev, ops string) (old *scene.Cluster) {
	token := s.Token(scene.Fresh)
	rendered := s.Cluster.Kubeconfig(scene.Bearer(token), scene.Bearer(token))
	s.Render(rendered, token)
	s.Write(scene.File, rendered)
	s.Expect("->")
	old, s.Cluster = s.Cluster, scene.NewCluster(s.T)
	s.Render(s.Cluster.Kubeconfig(scene.Bearer(dev), scene.Bearer(ops)), dev)
	return old
}

func TestARebuiltClusterIsFollowedByAllItsUsersAtOnce(t *testing.T) {
	s := scene.New(t)
	dev, ops := s.Token(0), s.Token(0)
	old := rebuild(s, dev, ops)
	ends(t, s.Do(s.Pass(), action.KindCopy), memory.Done, "")
	if want := s.Cluster.Kubeconfig(scene.Bearer(dev), scene.Bearer(ops)); s.Read(scene.File) != want {
		t.Fatalf("the file is\n%s\nwant\n%s", s.Read(scene.File), want)
	}
	s.Fix()
	seen := s.Cluster.Seen()
	if !slices.Equal(seen, []string{dev, ops}) || len(old.Seen()) > 0 {
		t.Errorf("the new cluster was given %q, and the old %q", seen, old.Seen())
	}
}

func TestNoOldCredentialFollowsARebuiltCluster(t *testing.T) {
	type danger struct {
		given  func(*scene.Scene) scene.Pass
		ending memory.Ending
		cause  string
	}
	scene.Table(t, map[string]danger{
		"state has none for a neighbour": {func(s *scene.Scene) scene.Pass {
			rebuild(s, s.Token(0), "")
			return s.Pass()
		}, memory.Failed, "the old one must not be sent to it"},
		"a neighbour has come since the snapshot": {func(s *scene.Scene) scene.Pass {
			rebuild(s, s.Token(0), s.Token(0))
			p := s.Pass()
			s.Edit(scene.File, "users:\n",
				"- {name: new, context: {cluster: c, user: new}}\nusers:\n- {name: new, user: {token: old}}\n")
			return p
		}, memory.Overtaken, ""},
		"the plan gives a colleague's token": {func(s *scene.Scene) scene.Pass {
			s.Terraform.Remote, s.Terraform.Mints = true, scene.Prints(s.TokenOf("you", 0))
			token := s.Token(0)
			rebuild(s, token, token)
			return s.Pass()
		}, memory.OtherUser, "is for you"},
	}, func(t *testing.T, s *scene.Scene, c danger) {
		p := c.given(s)
		before := s.Read(scene.File)
		ends(t, s.Do(p, action.KindCopy), c.ending, c.cause)
		if s.Read(scene.File) != before {
			t.Errorf("the file became\n%s", s.Read(scene.File))
		}
	})
}

func TestAMissingFileIsWrittenAgain(t *testing.T) {
	type origin struct {
		remote     bool
		mints      string
		want, fail string
	}
	scene.Table(t, map[string]origin{
		"as a local state has it":                {want: "in-state"},
		"with your own token, from a shared one": {remote: true, mints: "your-own", want: "your-own"},
		"and not at all without your own":        {remote: true, fail: "its source gave an empty token"},
	}, func(t *testing.T, s *scene.Scene, c origin) {
		s.Terraform.Remote, s.Terraform.Mints = c.remote, scene.Prints(c.mints)
		s.Apply("in-state")
		s.Remove(scene.File)
		outcome := s.Do(s.Expect("kubeconfig.missing/error -> restore"), action.KindRestore)
		if c.fail != "" {
			ends(t, outcome, memory.Failed, c.fail)
			s.Expect("kubeconfig.missing/error ->", "The repair failed: "+c.fail)
		} else if s.Read(scene.File) != s.Cluster.Kubeconfig(scene.Bearer(c.want)) {
			t.Errorf("the file is\n%s", s.Read(scene.File))
		}
	})
}

func TestAFileThatHasComeBackIsNotRestoredOver(t *testing.T) {
	s := scene.New(t)
	s.Apply("in-state")
	s.Remove(scene.File)
	p := s.Pass()
	s.WriteToken("theirs")
	ends(t, s.Do(p, action.KindRestore), memory.Overtaken, "")
	if s.InFile() != "theirs" {
		t.Errorf("the file is\n%s", s.Read(scene.File))
	}
}

func TestTheLiveKubeconfigHasNoCredentialAndIsIgnored(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(0))
	s.Options.Live = true
	s.Expect("-> write-live")
	s.Fix()
	path := kube.LivePath(s.Project.Paths.Project)
	if live := s.Read(path); strings.Contains(live, s.InFile()) || !strings.Contains(live, s.Cluster.URL) {
		t.Errorf("it is\n%s", live)
	}
	if s.Read(".unwilt/.gitignore") != "*\n" || s.Read(".unwilt/.gardenignore") != "*\n" {
		t.Error("its folder is not ignored")
	}

	s.Must(os.RemoveAll(s.Path(".unwilt")))
	s.Write(".unwilt", "in the way")
	s.Fix()
	s.Expect("kubeconfig.stale/warning ->", "The repair failed: cannot write")
}
