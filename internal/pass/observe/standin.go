package observe

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/terraform"
)

// This file finds what can stand in for a rendered kubeconfig that a client cannot go by.

// addTwins gives each of Garden's roots a kubeconfig of its own under secrets/, where several roots render one file.
func (s *kubeconfigSearch) addTwins() {
	gardens := snapshot.RootsOf(s.Stacks)
	for _, shared := range slices.Clone(s.Files) {
		for _, rendered := range shared.Rendered {
			if len(shared.Rendered) < 2 || !slices.Contains(gardens, rendered.Root) {
				continue
			}
			name := "kubeconfig-" + statedir.Name(rendered.Root.Key()+shared.Real) + ".yaml"
			path := filepath.Join(s.project.State.Secrets(), name)
			s.rendered[kube.RealPath(path)] = []snapshot.Rendered{rendered}
			twin := s.file(path)
			twin.IsTwin, twin.ReadOnly, twin.Base = true, nil, filepath.Dir(s.project.State.Secrets())
			s.FilesByPath[path], shared.Twins = twin, append(shared.Twins, twin)
		}
	}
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

// readBesideApply gives a root the state to go by while an apply runs. What that has saved so far may lack resources,
// so it counts only if it adds a kubeconfig and has lost none, as in a first apply.
func (s *stateReader) readBesideApply(r *snapshot.Root, file string) {
	read := func(path string) *terraform.State {
		return s.besideApply.file(path, func(path string) (*terraform.State, error) {
			return terraform.ReadState(path, r.Dir)
		}).good
	}
	saved := stampOf(file).modified > stampOf(terraform.LockInfo(file)).modified
	if r.State == nil {
		began := file
		if saved {
			began += ".backup"
		}
		r.State, r.Provisional = read(began), true
	}
	if !saved {
		return
	}
	if soFar := read(file); soFar != nil && (r.State == nil || soFar.AddsTo(r.State)) {
		r.State, r.Provisional = soFar, true
	}
}
