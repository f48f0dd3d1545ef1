package snapshot

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// OutputRef names outputs, as a command or unwilt.yaml does.
type OutputRef struct {
	// Root is a folder, perhaps with "@WORKSPACE"; empty for the roots in use. Name is empty for all outputs.
	Root string `json:"root,omitempty"`
	Name string `json:"name,omitempty"`
	// Here says that Root is only the caller's folder. If that is a root, it is read as Terraform would there.
	Here bool `json:"here,omitempty"`
}

// ParseOutputRef reads NAME or ROOT#NAME.
func ParseOutputRef(text string) OutputRef {
	i := strings.LastIndexByte(text, '#')
	return OutputRef{Root: text[:max(i, 0)], Name: text[i+1:]}
}

// NamesIn returns the outputs of a root's state that are meant.
func (ref OutputRef) NamesIn(r *Root) []string {
	switch {
	case r.State == nil:
		return nil
	case ref.Name == "":
		return r.State.Outputs.Names()
	case r.State.Outputs[ref.Name].Empty():
		return nil
	default:
		return []string{ref.Name}
	}
}

// RootsFor returns the roots that may be meant.
func (s *Snapshot) RootsFor(ref OutputRef) []*Root {
	where := func(wanted func(*Root) bool) []*Root {
		return slices.DeleteFunc(slices.Clone(s.Roots), func(r *Root) bool { return !wanted(r) })
	}
	active := func(r *Root) bool { return r.Active }
	if ref.Root == "" {
		return where(active)
	}
	dir, workspace := s.Paths.Abs(ref.Root), ""
	if name, named, found := strings.Cut(path.Base(ref.Root), "@"); found && !ref.Here {
		dir, workspace = s.Paths.Abs(path.Join(path.Dir(ref.Root), name)), named
	}
	selected := func(r *Root) bool { return r.Workspace == r.Selected }
	ofEnvironment := func(r *Root) bool {
		return slices.ContainsFunc(s.Stacks, func(stack *Stack) bool {
			return stack.Environment == s.Environment && slices.Contains(stack.Roots, r)
		})
	}
	choices := []func(*Root) bool{ofEnvironment, active, selected}
	switch {
	case workspace != "":
		choices = []func(*Root) bool{func(r *Root) bool { return r.Workspace == workspace }}
	case ref.Here:
		choices = slices.Insert(choices, 0, selected)
	}
	for _, choice := range choices {
		if roots := where(func(r *Root) bool { return r.Dir == dir && choice(r) }); len(roots) > 0 {
			return roots
		}
	}
	if ref.Here {
		return where(active)
	}
	return nil
}

// EnvOutputs returns the variables under env in unwilt.yaml, in order, and the output of each.
func (s *Snapshot) EnvOutputs() (variables []string, refs []OutputRef) {
	variables = slices.Sorted(maps.Keys(s.Config.Env))
	for _, variable := range variables {
		refs = append(refs, ParseOutputRef(s.Config.Env[variable]))
	}
	return variables, refs
}

// HandedOutputs returns the outputs whose tokens are kept alive for other programs than Garden.
func (s *Snapshot) HandedOutputs() []OutputRef {
	_, refs := s.EnvOutputs()
	for _, rule := range s.Config.Renew {
		if rule.Output != "" {
			refs = append(refs, OutputRef{Name: rule.Output})
		}
	}
	return append(refs, s.WantedOutputs...)
}
