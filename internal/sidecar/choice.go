package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/copies"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// choice is the outputs that a request comes to in one snapshot.
type choice struct {
	s      *snapshot.Snapshot
	typed  []outputs.Typed
	tokens []*snapshot.OutputCopy
	// pulled says that it rests on a remote state, and overdue that this is older than the service keeps them.
	pulled, overdue bool
}

func choose(s *snapshot.Snapshot, request OutputRequest) (choice, error) {
	c := choice{s: s}
	if !request.Env {
		return c.with(request)
	}
	if i := slices.IndexFunc(s.Faults, isOfConfig); i >= 0 {
		return c, fmt.Errorf("%s: %s", s.Faults[i].Where, s.Faults[i].Cause)
	}
	variables, refs := s.EnvOutputs()
	for i, ref := range refs {
		var err error
		if c, err = c.with(OutputRequest{Env: true, Ref: ref}); err != nil {
			return c, fmt.Errorf("%s, under env in %s: %w", variables[i], config.FileName, err)
		}
		c.typed[i].Name = variables[i]
	}
	return c, nil
}

func isOfConfig(f snapshot.Fault) bool { return f.Kind == snapshot.ConfigUnreadable }

// with returns the choice with the outputs of one root added.
func (c choice) with(request OutputRequest) (choice, error) {
	roots := c.s.RootsFor(request.Ref)
	if request.StateFile != "" {
		roots = slices.DeleteFunc(slices.Clone(c.s.Roots), func(r *snapshot.Root) bool {
			return r.StateFile(r.Workspace) != request.StateFile
		})
	}
	for _, r := range roots {
		c.pulled = c.pulled || r.Pulled
		c.overdue = c.overdue || r.Pulled && c.s.Time.Sub(r.AsOf) > c.s.Config.Pulls()
		if err := whyUnread(r); err != nil {
			return c, err
		}
	}
	r, err := oneRoot(roots, request)
	if err != nil || r.State == nil {
		return c, err
	}
	names := request.Ref.NamesIn(r)
	typed := copies.Live(c.s, r, names)
	if request.Masked {
		names = slices.DeleteFunc(names, func(name string) bool { return r.State.Sensitive[name] })
		for i := range typed {
			if typed[i].Sensitive {
				typed[i].Value = ""
			}
		}
	}
	c.typed, c.tokens = append(c.typed, typed...), append(c.tokens, copies.TokensIn(c.s, r, names)...)
	return c, nil
}

// whyUnread says why a root's state cannot be gone by. During an apply, that from before can.
func whyUnread(r *snapshot.Root) error {
	switch {
	case r.Failure != nil:
		return fmt.Errorf("the state of %s cannot be read: %w", r.Title(), r.Failure)
	case r.Uninitialised != "":
		return fmt.Errorf("%s has a %s backend that `terraform init` has not set up", r.Title(), r.Uninitialised)
	case r.RolledBackFrom != 0:
		return fmt.Errorf("the state of %s has been rolled back; `unwilt status` says what to do", r.Title())
	case r.Busy && r.State == nil, !r.Busy && r.Unread:
		return fmt.Errorf("the state of %s is being written; try again when Terraform has finished", r.Title())
	default:
		return nil
	}
}

// oneRoot returns the only root that is meant, or that has the output.
func oneRoot(roots []*snapshot.Root, request OutputRequest) (*snapshot.Root, error) {
	ref := request.Ref
	having := slices.DeleteFunc(slices.Clone(roots), func(r *snapshot.Root) bool { return len(ref.NamesIn(r)) == 0 })
	choose := "choose one with --root"
	if request.Env {
		choose = "name one as ROOT#" + ref.Name
	}
	switch {
	case len(having) == 1:
		return having[0], nil
	case len(having) > 1 && ref.Name == "":
		return nil, fmt.Errorf("%s have outputs; %s", rootNames(having), choose)
	case len(having) > 1:
		return nil, fmt.Errorf("%s have an output %q; %s", rootNames(having), ref.Name, choose)
	case len(roots) == 0 && request.StateFile != "":
		return nil, fmt.Errorf("%s is the state of no root in this project", request.StateFile)
	case len(roots) == 0 && ref.Root != "" && !ref.Here:
		return nil, fmt.Errorf("this project has no Terraform root %s", ref.Root)
	case len(roots) == 0:
		return nil, errors.New("this project has no Terraform root that has been initialised")
	case ref.Name != "":
		return nil, fmt.Errorf("there is no output %q in %s", ref.Name, rootNames(roots))
	default:
		return roots[0], nil
	}
}

func rootNames(roots []*snapshot.Root) string {
	names := make([]string, len(roots))
	for i, r := range roots {
		names[i] = r.Title()
	}
	return words.List(names)
}

// due returns the tokens that need renewing.
func (c choice) due() []*snapshot.OutputCopy {
	return slices.DeleteFunc(slices.Clone(c.tokens), func(t *snapshot.OutputCopy) bool {
		condition := c.s.Verdict(&t.Copy).Condition
		return condition != credential.Due && !condition.Broken()
	})
}

// deadToken returns the error for a token that no longer works, with the finding that says why it was not renewed.
func (c choice) deadToken(r report.Report) error {
	for _, t := range c.tokens {
		if !c.s.Verdict(&t.Copy).Condition.Broken() {
			continue
		}
		for _, f := range slices.Backward(r.Findings) { // that of Garden's copy, if there is one, comes first
			if f.Where == t.Root.Where && slices.Contains(t.InState.Outputs, f.Subject) {
				return errors.New(strings.TrimSpace(f.Message + " " + f.Fix))
			}
		}
		return fmt.Errorf("the token in %s no longer works, and could not be renewed; `unwilt status` may say why", t.Name)
	}
	return nil
}
