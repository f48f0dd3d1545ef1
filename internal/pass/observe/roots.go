package observe

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// rootReader finds every root and workspace: those that Garden names, those in unwilt.yaml, and those on disk.
type rootReader struct {
	folders  memo[*terraform.Folder]
	envFiles memo[map[string]secret.Value]
}

// rootSearch is one use of a rootReader.
type rootSearch struct {
	draft
	*rootReader
	settings rootSettings
	byDir    map[string][]*snapshot.Root
}

func (r *rootReader) find(d draft) {
	defer r.folders.sweep()
	defer r.envFiles.sweep()
	search := rootSearch{draft: d, rootReader: r, settings: settingsByRoot(d), byDir: map[string][]*snapshot.Root{}}
	readStacks(d)
	for _, stack := range d.Stacks {
		search.addNamedBy(stack)
	}
	gardens := map[*snapshot.Root]bool{}
	for _, root := range d.Roots {
		gardens[root] = true
	}
	for _, setting := range d.Config.Terraform {
		search.addConfigured(setting, gardens)
	}
	search.addFoundOnDisk()
	for _, stack := range d.Stacks {
		search.widen(stack)
	}
	takeGardenSettings(d)
}

func readStacks(d draft) {
	for _, env := range d.Environments() {
		for _, stack := range d.Project.Stacks(env) {
			d.Stacks = append(d.Stacks, &snapshot.Stack{Stack: stack, Environment: env})
			if d.Uses(env) {
				d.Findings = append(d.Findings, stack.Findings...)
			}
		}
	}
	if d.Project.File == "" && len(d.Caches)+len(d.Project.Findings) > 0 {
		// Garden has run here, and its config cannot be read: assume the least.
		unknown := gardenbridge.Stack{Provider: true, AutoApply: true, DirUnresolved: true}
		d.Stacks = append(d.Stacks, &snapshot.Stack{Stack: unknown})
	}
}

// addNamedBy adds a stack's root. Garden initialises a folder anew for each environment's backend, so the root
// counts only for the one whose backend it has.
func (s rootSearch) addNamedBy(stack *snapshot.Stack) {
	if stack.Dir == "" || stack.DirUnresolved {
		return
	}
	r := s.root(stack.Dir, stack.Workspace)
	active := s.Uses(stack.Environment)
	if len(stack.BackendConfig) > 0 {
		r.BackendID = r.Folder.BackendID()
	}
	if r.HasBackend(stack.BackendConfig) {
		r.Active = r.Active || active
		stack.Roots = []*snapshot.Root{r}
	} else if active {
		r.OtherBackend = true
		s.fault(snapshot.OtherBackend, s.Paths.Show(r.Dir), stack.Environment, "")
	}
}

// addConfigured adds a root that unwilt.yaml names, and says so if it is not there.
func (s rootSearch) addConfigured(setting config.Root, gardens map[*snapshot.Root]bool) {
	dir := s.Paths.Abs(setting.Root)
	if s.byDir[dir] == nil || setting.Workspace != "" {
		r := s.root(dir, setting.Workspace)
		r.Active = r.Active || !gardens[r]
	}
	workspaces := s.folder(s.draft, dir, setting).Workspaces
	switch {
	case !exists(dir):
		s.fault(snapshot.RootAbsent, config.FileName, setting.Root, "")
	case setting.Workspace != "" && workspaces != nil && !slices.Contains(workspaces, setting.Workspace):
		s.fault(snapshot.WorkspaceAbsent, config.FileName, setting.Root,
			"workspace "+setting.Workspace+", which it does not have; it has: "+strings.Join(workspaces, ", "))
	}
}

func (s rootSearch) addFoundOnDisk() {
	var stateFolders map[string]bool
	for _, dir := range s.tree.roots {
		if s.byDir[dir] != nil {
			continue
		}
		if _, hasCode := slices.BinarySearch(s.tree.code, dir); !hasCode {
			if stateFolders == nil {
				stateFolders = s.stateFolders()
			}
			if stateFolders[dir] {
				continue
			}
		}
		s.root(dir, "").Active = true
	}
	// Any local workspace may be the one that rendered a file.
	for _, r := range s.Roots {
		for _, workspace := range r.Workspaces {
			if workspace != r.Workspace && exists(r.StateFile(workspace)) {
				s.root(r.Dir, workspace).OtherBackend = r.OtherBackend
			}
		}
	}
}

// stateFolders returns the folders that only look like roots, because a root's backend keeps state there.
func (s rootSearch) stateFolders() map[string]bool {
	folders := map[string]bool{}
	for _, dir := range s.tree.code {
		f := s.folder(s.draft, dir, s.settings.of(dir, ""))
		folders[f.DataDir] = true
		for _, workspace := range f.Workspaces {
			folders[filepath.Dir(f.StateFile(workspace))] = true
		}
	}
	return folders
}

// widen gives a stack whose root or workspace is unresolved every one on disk that it might mean.
func (s rootSearch) widen(stack *snapshot.Stack) {
	var candidates []*snapshot.Root
	switch {
	case stack.DirUnresolved && stack.Provider:
		candidates = s.Roots
	case stack.WorkspaceUnresolved && len(stack.Roots) > 0:
		candidates = s.byDir[stack.Dir]
	}
	named := slices.Clone(stack.Roots)
	for _, r := range candidates {
		if (stack.Workspace == "" || r.Workspace == stack.Workspace) && !slices.Contains(named, r) {
			stack.Roots = append(stack.Roots, r)
		}
	}
}

// root returns the record of a workspace, making it if need be. Workspace "" is the configured or selected one.
func (s rootSearch) root(dir, workspace string) *snapshot.Root {
	setting := s.settings.of(dir, workspace)
	folder := s.folder(s.draft, dir, setting)
	workspace = cmp.Or(workspace, setting.Workspace, folder.Selected)
	for _, r := range s.byDir[dir] {
		if r.Workspace == workspace {
			return r
		}
	}
	r := &snapshot.Root{
		Root: terraform.Root{Folder: folder, Workspace: workspace, Binary: setting.Binary},
		Name: s.Paths.Show(dir), Configured: setting.Root != "",
	}
	if strings.Contains(r.Binary, "/") {
		r.Binary = s.Paths.Abs(r.Binary)
	}
	for _, name := range setting.VarFiles {
		r.VarFiles = append(r.VarFiles, inRootOrProject(s.Paths, dir, name))
	}
	env := s.envFile(s.draft, dir, setting)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		r.Env = append(r.Env, secret.New(name+"="+env[name].Reveal()))
	}
	if workspace != terraform.DefaultWorkspace {
		r.Name += "@" + workspace
	}
	r.Where = r.Name
	if file := r.StateFile(workspace); file != "" {
		r.Where = s.Paths.Show(file)
	}
	s.watch(folder.Inputs...)
	s.watch(folder.WorkspacePattern())
	s.Roots = append(s.Roots, r)
	s.byDir[dir] = append(s.byDir[dir], r)
	return r
}

func inRootOrProject(paths report.Paths, root, name string) string {
	inRoot := report.Paths{Project: root, Home: paths.Home}.Abs(name)
	if !exists(inRoot) && exists(paths.Abs(name)) {
		return paths.Abs(name)
	}
	return inRoot
}

func (r *rootReader) folder(d draft, dir string, setting config.Root) *terraform.Folder {
	env := r.envFile(d, dir, setting)
	getenv := func(name string) string { return cmp.Or(env[name].Reveal(), d.project.Getenv(name)) }
	key := dir + "\x00" + getenv("TF_DATA_DIR") + "\x00" + getenv("TF_WORKSPACE")
	return r.folders.get(key, func() (*terraform.Folder, []string, error) {
		f := terraform.Inspect(dir, getenv)
		return f, f.Inputs, nil
	}).value
}

// takeGardenSettings makes Terraform run in each root as Garden runs it there.
func takeGardenSettings(d draft) {
	byDir := map[string][]*snapshot.Stack{}
	for _, stack := range d.Stacks {
		byDir[stack.Dir] = append(byDir[stack.Dir], stack)
	}
	for _, stack := range d.Stacks {
		stack.GardenVariables = gardenVariables(stack.Stack, byDir[stack.Dir])
	}
	for _, r := range d.Roots {
		stacks := byDir[r.Dir]
		i := slices.IndexFunc(stacks, func(stack *snapshot.Stack) bool { return slices.Contains(stack.Roots, r) })
		if i < 0 {
			r.Garden = gardenVariables(gardenbridge.Stack{}, stacks)
			continue
		}
		r.Garden = stacks[i].GardenVariables
		r.Binary = cmp.Or(r.Binary, stacks[i].Binary)
		if r.Binary == "" && stacks[i].Version != "" {
			if path, downloaded := gardenbridge.TerraformBinary(d.Paths.Home, stacks[i].Version); downloaded {
				r.Binary = path
			}
		}
	}
}

func gardenVariables(own gardenbridge.Stack, inSameFolder []*snapshot.Stack) terraform.GardenVariables {
	shared := slices.ContainsFunc(inSameFolder, func(other *snapshot.Stack) bool {
		return !other.Variables.Equal(own.Variables) || other.HasVariables != own.HasVariables
	})
	return terraform.GardenVariables{
		JSON: own.Variables, Declared: own.HasVariables, Shared: shared, Unresolved: own.VariablesUnknown,
		Exact: own.Dir != "" && !own.HasVariables,
	}
}
