package observe

import (
	"cmp"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

// This file finds a state to go by while an apply runs, for those who cannot wait for its end.

// readBesideApply gives a root the state to go by while an apply runs. What that has saved so far may lack resources,
// so it counts only if it has a new kubeconfig or cluster and has lost none, as in a first apply.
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

// addUnsaved adds the clients' kubeconfigs that a running apply has written and not yet saved in state. OpenTofu saves
// little before the end, and so does Terraform with a remote backend. The code then shows where the token came from.
func (s *stateReader) addUnsaved(d draft, r *snapshot.Root) {
	if awaitsPull := r.Pulled && r.State == nil && r.Failure == nil; !r.Busy || awaitsPull {
		return
	}
	for _, client := range d.Clients {
		for _, path := range client.Files {
			if slices.Contains(snapshot.RenderedFiles([]*snapshot.Root{r}), path) {
				continue
			}
			rendering := s.unsaved.get(r.Key()+path+string(r.Code.Digest), func() (*terraform.Rendering, []string, error) {
				return renderingInCode(d, r, path), []string{path}, nil
			}).value
			if rendering != nil {
				soFar := *cmp.Or(r.State, &terraform.State{})
				soFar.Renderings = append(slices.Clip(soFar.Renderings), rendering)
				r.State, r.Provisional = &soFar, true
			}
		}
	}
}

// renderingInCode returns nil unless the code renders a file with one token, and the file has one user.
func renderingInCode(d draft, r *snapshot.Root, path string) *terraform.Rendering {
	content, err := textfile.ReadText(path, textfile.MiB)
	if err != nil {
		return nil
	}
	config, err := kube.Parse("", content)
	if err != nil || len(config.Users) != 1 {
		return nil
	}
	token, found := tfcheck.TokenIn(checkInput(d.project, r, nil), path)
	user := config.Users[config.UserNames()[0]]
	// There are no arguments from state to compare a plan's with, so only the token itself can show another user.
	if !found || token.Varies && user.Credential.Inspect(credential.Hints{}, d.Time).Subject == "" {
		return nil
	}
	// With no provider named, the source is left to a plan, which alone knows its arguments.
	source := terraform.SavedSource{Address: token.Address, Type: token.Type, Data: true, Path: token.Path}
	return terraform.SavedRendering{
		File: path, Name: token.Resource, Content: string(content),
		Sources: map[string]terraform.SavedSource{user.Name: source},
	}.Load()
}
