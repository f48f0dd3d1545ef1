package observe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
)

// readRoots finds every root and workspace: those that Garden names, those in unwilt.yaml, and those on disk.
func (p *pass) readRoots() {
	for _, env := range p.environments() {
		for _, stack := range p.garden.Stacks(env) {
			p.s.Stacks = append(p.s.Stacks, &snapshot.Stack{Stack: stack, Environment: env})
			if env == p.s.Environment {
				p.report(stack.Findings...)
			}
		}
	}
	if p.garden.File == "" && len(p.s.Caches)+len(p.garden.Findings) > 0 {
		// Garden has run here, and its config cannot be read: assume the least.
		p.s.Stacks = append(p.s.Stacks, &snapshot.Stack{Stack: gardenbridge.Stack{Provider: true, AutoApply: true, DirUnresolved: true}})
	}

	for _, stack := range p.s.Stacks {
		if stack.Dir != "" && !stack.DirUnresolved {
			r := p.root(stack.Dir, stack.Workspace)
			r.Active = r.Active || stack.Environment == p.s.Environment
			stack.Roots = []*snapshot.Root{r}
		}
	}
	for _, setting := range p.s.Config.Terraform {
		p.addConfigured(setting)
	}
	for _, dir := range p.tree.roots {
		if !p.knowsRoot(dir) && !p.holdsStateOnly(dir) {
			p.root(dir, "").Active = true
		}
	}
	// Any local workspace may be the one that rendered a file.
	for _, r := range p.s.Roots {
		for _, workspace := range r.Workspaces {
			if stampOf(r.StateFile(workspace)).exists() {
				p.root(r.Dir, workspace)
			}
		}
	}
	for _, stack := range p.s.Stacks {
		p.widen(stack)
	}
	p.attachStacks()
	for _, r := range p.s.Roots {
		p.takeGardenSettings(r)
		p.readState(r)
		p.readCode(r)
	}
}

// addConfigured adds a root that unwilt.yaml names, and says so if it is not there.
func (p *pass) addConfigured(setting config.Root) {
	dir := p.paths.Abs(setting.Root)
	if !p.knowsRoot(dir) || setting.Workspace != "" {
		r := p.root(dir, setting.Workspace)
		r.Active = r.Active || !slices.Contains(snapshot.RootsOf(p.s.Stacks), r)
	}
	f := report.Finding{Code: report.ProjectUnresolved, Severity: report.Warning, Where: config.FileName, Subject: setting.Root, Fix: "Check the name."}
	switch workspaces := p.folder(dir, setting).Workspaces; {
	case !stampOf(dir).exists():
		f.Message = fmt.Sprintf("terraform names root %s, which does not exist.", setting.Root)
	case setting.Workspace != "" && workspaces != nil && !slices.Contains(workspaces, setting.Workspace):
		f.Severity = report.Info // it may be about to be created
		f.Message = fmt.Sprintf("terraform names workspace %s, which root %s does not have; it has: %s.", setting.Workspace, setting.Root, strings.Join(workspaces, ", "))
	default:
		return
	}
	p.report(f)
}

func (p *pass) knowsRoot(dir string) bool {
	return slices.ContainsFunc(p.s.Roots, func(r *snapshot.Root) bool { return r.Dir == dir })
}

// holdsStateOnly reports whether dir only looks like a root, because another root's backend keeps state there.
func (p *pass) holdsStateOnly(dir string) bool {
	if slices.Contains(p.tree.code, dir) {
		return false
	}
	return slices.ContainsFunc(p.tree.code, func(other string) bool {
		f := p.folder(other, p.settings(other, ""))
		return dir == f.DataDir || slices.ContainsFunc(f.Workspaces, func(w string) bool { return filepath.Dir(f.StateFile(w)) == dir })
	})
}

// widen gives a stack whose root or workspace is unresolved every one on disk that it might mean.
func (p *pass) widen(stack *snapshot.Stack) {
	for _, r := range p.s.Roots {
		dirFits := stack.DirUnresolved && stack.Provider || stack.WorkspaceUnresolved && r.Dir == stack.Dir
		if dirFits && (stack.Workspace == "" || r.Workspace == stack.Workspace) && !slices.Contains(stack.Roots, r) {
			stack.Roots = append(stack.Roots, r)
		}
	}
}

// settings returns what unwilt.yaml says of a workspace of a root, or with workspace "" of any.
func (p *pass) settings(dir, workspace string) config.Root {
	var found config.Root
	for _, setting := range slices.Backward(p.s.Config.Terraform) {
		switch {
		case p.paths.Abs(setting.Root) != dir:
		case setting.Workspace == workspace && workspace != "":
			return setting
		case setting.Workspace == "" || workspace == "":
			found = setting
		default:
			found.Binary = cmp.Or(found.Binary, setting.Binary)
		}
	}
	return found
}

// root returns the record of a workspace, making it if need be. Workspace "" is the configured or selected one.
func (p *pass) root(dir, workspace string) *snapshot.Root {
	setting := p.settings(dir, workspace)
	folder := p.folder(dir, setting)
	workspace = cmp.Or(workspace, setting.Workspace, folder.Selected)
	for _, r := range p.s.Roots {
		if r.Dir == dir && r.Workspace == workspace {
			return r
		}
	}
	r := &snapshot.Root{Root: terraform.Root{Folder: folder, Workspace: workspace, Binary: setting.Binary}, Name: p.paths.Show(dir)}
	if strings.Contains(r.Binary, "/") {
		r.Binary = p.paths.Abs(r.Binary)
	}
	inRoot := report.Paths{Project: dir, Home: p.paths.Home}
	for _, name := range setting.VarFiles {
		r.VarFiles = append(r.VarFiles, p.inRootOrProject(inRoot, name))
	}
	env := p.envFile(dir, setting)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		r.Env = append(r.Env, secret.New(name+"="+env[name].Reveal()))
	}
	if workspace != terraform.DefaultWorkspace {
		r.Name += "@" + workspace
	}
	r.Where = r.Name
	if file := r.StateFile(workspace); file != "" {
		r.Where = p.paths.Show(file)
	}
	p.watch(folder.Inputs...)
	p.watch(folder.WorkspacePattern())
	p.s.Roots = append(p.s.Roots, r)
	return r
}

func (p *pass) inRootOrProject(root report.Paths, name string) string {
	if path := p.paths.Abs(name); !stampOf(root.Abs(name)).exists() && stampOf(path).exists() {
		return path
	}
	return root.Abs(name)
}

func (p *pass) folder(dir string, setting config.Root) *terraform.Folder {
	env := p.envFile(dir, setting)
	getenv := func(name string) string { return cmp.Or(env[name].Reveal(), p.project.Getenv(name)) }
	return p.folders.get(dir+"\x00"+getenv("TF_DATA_DIR")+"\x00"+getenv("TF_WORKSPACE"), func() (*terraform.Folder, []string, error) {
		f := terraform.Inspect(dir, getenv)
		return f, f.Inputs, nil
	}).value
}

func (p *pass) envFile(dir string, setting config.Root) map[string]secret.Value {
	if setting.EnvFile == "" {
		return nil
	}
	path := p.inRootOrProject(report.Paths{Project: dir, Home: p.paths.Home}, setting.EnvFile)
	p.watch(path)
	r := p.envFiles.get(path, func() (map[string]secret.Value, []string, error) {
		text, err := textfile.ReadText(path, textfile.MiB)
		if err != nil {
			return nil, []string{path}, err
		}
		pairs, err := godotenv.Parse(bytes.NewReader(text))
		if err != nil {
			return nil, []string{path}, errors.New("its lines are not all NAME=value") // the library's error quotes them
		}
		env := map[string]secret.Value{}
		for name, value := range pairs {
			env[name] = secret.New(value)
		}
		return env, []string{path}, nil
	})
	if r.err != nil {
		p.unreadable(p.paths.Show(path), r.err.Error(), "Correct it, or the envFile in "+config.FileName+" that names it.")
	}
	return r.good
}

// takeGardenSettings makes Terraform run in r as Garden runs it there.
func (p *pass) takeGardenSettings(r *snapshot.Root) {
	i := slices.IndexFunc(p.s.Stacks, func(s *snapshot.Stack) bool { return s.Dir == r.Dir && slices.Contains(s.Roots, r) })
	var own gardenbridge.Stack
	if i >= 0 {
		own = p.s.Stacks[i].Stack
	}
	r.Binary = cmp.Or(r.Binary, own.Binary)
	r.Garden = terraform.GardenVariables{JSON: own.Variables, Declared: own.HasVariables}
	r.Garden.Shared = slices.ContainsFunc(p.s.Stacks, func(s *snapshot.Stack) bool {
		return s.Dir == r.Dir && (!s.Variables.Equal(own.Variables) || s.HasVariables != own.HasVariables)
	})
}
