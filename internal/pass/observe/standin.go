package observe

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
)

// This file finds what can stand in for a kubeconfig in state that has no file which a client can go by.

// addTwins gives each of Garden's roots a kubeconfig of its own under secrets/, where several roots render one file.
// Each that a state holds and does not write gets one too. None is written before something uses it.
func (s *kubeconfigSearch) addTwins() {
	gardens := snapshot.RootsOf(s.Stacks)
	for _, shared := range slices.Clone(s.Files) {
		for _, rendered := range shared.Rendered {
			if len(shared.Rendered) < 2 || !slices.Contains(gardens, rendered.Root) {
				continue
			}
			shared.Twins = append(shared.Twins, s.twin(rendered, shared.Real))
		}
	}
	for _, from := range unwritten(s.Roots) {
		s.twin(from, from.Rendering.Name)
	}
}

func (s *kubeconfigSearch) twin(from snapshot.Rendered, of string) *snapshot.File {
	path := filepath.Join(s.project.State.Secrets(), "kubeconfig-"+statedir.Name(from.Root.Key()+of)+".yaml")
	resolved := s.realPath(path)
	s.rendered[resolved], s.twins[resolved] = []snapshot.Rendered{from}, true
	twin := s.file(path)
	twin.ReadOnly, twin.Base = nil, filepath.Dir(s.project.State.Secrets())
	s.FilesByPath[path] = twin
	return twin
}

// outdated reports whether a twin differs from state in more than a copy or a renewal can mend, and so is to be
// written anew. Those follow only a token or a certificate, and the cluster that goes with it.
func outdated(twin *snapshot.File) bool {
	has, wanted := twin.Config, twin.Rendered[0].Rendering.Config
	return !maps.Equal(has.Contexts, wanted.Contexts) || !maps.EqualFunc(has.Users, wanted.Users,
		func(a, b *kube.User) bool {
			return a.Who() == b.Who() && (a.Static() && b.Static() || a.PresentsSame(b) && has.SameClusters(wanted))
		})
}

// fromState returns a file that an apply has deleted as state has it, or nil. In a shared state its tokens may be a
// colleague's, so they are left out.
func fromState(f *snapshot.File) *kube.File {
	if len(f.Rendered) != 1 {
		return nil
	}
	from := f.Rendered[0]
	content := from.Rendering.Content.Reveal()
	for name, user := range from.Rendering.Config.Users {
		if from.Personal(name) {
			content = strings.ReplaceAll(content, user.Credential.Token.Reveal(), "")
		}
	}
	config, err := kube.Parse(f.Path, []byte(content))
	if err != nil {
		return nil
	}
	config.ModTime = from.Root.WrittenAt
	return config
}
