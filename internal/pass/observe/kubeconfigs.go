package observe

import (
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// merged is the files of one KUBECONFIG.
type merged []*snapshot.File

func (m merged) set() kube.Set {
	var set kube.Set
	for _, f := range m {
		if f.Config != nil {
			set = append(set, f.Config)
		}
	}
	return set
}

func (p *pass) readKubeconfigs() {
	p.decideUse()
	for _, e := range p.s.Entries {
		slices.SortStableFunc(e.Contexts, func(a, b *snapshot.Context) int { return first(a.InUse) - first(b.InUse) })
		p.link(e)
		p.describe(e)
	}
	for _, f := range p.s.Files {
		if f.InUse {
			p.watch(kube.LockPath(f.Path))
			f.LockedSince = kube.LockedSince(f.Path)
			f.Mounted = f.Config != nil && p.mounted(f)
		}
	}
	p.attachContexts()
}

// first orders what is true before what is false.
func first(b bool) int {
	if b {
		return 0
	}
	return 1
}

func (p *pass) mounted(f *snapshot.File) bool {
	return p.mounts.get(f.Path, func() (bool, []string, error) { return kube.Mounted(f.Path), []string{f.Path}, nil }).value
}

// open reads the files of one KUBECONFIG.
func (p *pass) open(paths ...string) merged {
	var files merged
	for _, path := range paths {
		if f := p.file(path); !slices.Contains(files, f) {
			files = append(files, f)
		}
	}
	return files
}

// file returns the record of a kubeconfig, making it if need be. A file is one record, whatever its names.
func (p *pass) file(path string) *snapshot.File {
	resolved := p.realPath(path)
	if i := slices.IndexFunc(p.s.Files, func(f *snapshot.File) bool { return f.Real == resolved }); i >= 0 {
		return p.s.Files[i]
	}
	f := &snapshot.File{Path: path, Real: resolved, Name: p.paths.Show(path)}
	p.s.Files = append(p.s.Files, f)
	read := p.kubeconfigs.get(path, func() (*kube.File, []string, error) {
		config, err := kube.Load(path)
		if err != nil {
			return nil, []string{path}, err
		}
		return config, append([]string{path}, config.References...), nil
	})
	p.watch(read.inputs...)
	f.Config, f.Err = read.value, read.err

	for _, active := range []bool{true, false} {
		for _, r := range p.s.Roots {
			if r.Active == active {
				p.noteRenderings(f, r)
			}
		}
	}
	if until := read.settlesAt(p.s.Time, writeGrace); !until.IsZero() {
		f.Held = true
		p.again(until)
	}
	if f.Held && f.Err != nil && read.hasGood {
		f.Config, f.Err = read.good, nil
	}
	if f.Config != nil {
		for _, name := range f.Config.UserNames() {
			p.s.Entries = append(p.s.Entries, &snapshot.Entry{ID: f.Name + "#" + name, File: f, User: f.Config.Users[name]})
		}
	}
	return f
}

func (p *pass) realPath(path string) string {
	if p.realPaths[path] == "" {
		p.realPaths[path] = kube.RealPath(path)
	}
	return p.realPaths[path]
}

func (p *pass) noteRenderings(f *snapshot.File, r *snapshot.Root) {
	if r.State == nil {
		// A first apply, or one that was under way before unwilt started, may be about to write it.
		f.Held = f.Held || r.Busy && (errors.Is(f.Err, fs.ErrNotExist) || strings.HasPrefix(f.Path, r.Dir+"/"))
		return
	}
	for _, rendering := range r.State.Renderings {
		if rendering.File != "" && p.realPath(rendering.File) == f.Real {
			f.Rendered = append(f.Rendered, snapshot.Rendered{Root: r, Rendering: rendering})
			f.Held = f.Held || r.Busy
		}
	}
}

// context returns the record of a context of some merged files, or nil if they do not define it.
func (p *pass) context(files merged, name string) *snapshot.Context {
	target, ok := files.set().Resolve(name)
	if !ok {
		return nil
	}
	id := p.paths.Show(target.File) + "#" + name
	if c := p.contexts[id]; c != nil {
		return c
	}
	c := &snapshot.Context{Target: target, ID: id}
	for _, f := range files {
		c.Set = append(c.Set, f.Path)
	}
	if i := slices.IndexFunc(p.s.Entries, func(e *snapshot.Entry) bool { return e.User == target.User }); i >= 0 {
		c.Entry = p.s.Entries[i]
		c.Entry.Contexts = append(c.Entry.Contexts, c)
	}
	p.contexts[id] = c
	p.s.Contexts = append(p.s.Contexts, c)
	return c
}

// defaultFiles returns what kubectl would read, less the live kubeconfig, which is only a view of the others.
func (p *pass) defaultFiles() []string {
	var paths []string
	for _, path := range filepath.SplitList(p.project.Getenv("KUBECONFIG")) {
		if path != "" && p.realPath(p.paths.Abs(path)) != p.livePath() {
			paths = append(paths, p.paths.Abs(path))
		}
	}
	if len(paths) == 0 && p.paths.Home != "" {
		paths = []string{filepath.Join(p.paths.Home, ".kube", "config")}
	}
	return paths
}

// renderedFiles returns the kubeconfigs that the states of some roots write.
func renderedFiles(roots []*snapshot.Root) []string {
	var paths []string
	for _, r := range roots {
		if r.State == nil {
			continue
		}
		for _, rendering := range r.State.Renderings {
			if rendering.File != "" && !slices.Contains(paths, rendering.File) {
				paths = append(paths, rendering.File)
			}
		}
	}
	return paths
}

// inspect dates a credential found in a file that was written at the given time, if that is known.
func (p *pass) inspect(c credential.Credential, written, expiresAt time.Time) credential.Info {
	seen := p.s.Memory.Sight(c.Fingerprint(), p.s.Time)
	return c.Inspect(seen.Hints(written, expiresAt), p.s.Time)
}

// describe fills in what an entry's credential is, and what renews it.
func (p *pass) describe(e *snapshot.Entry) {
	u := e.User
	var written, expiresAt time.Time
	if u.Inline() {
		written = e.File.Config.ModTime
	}
	if l := e.Link; l != nil && l.User.Credential.Equal(u.Credential) {
		written = snapshot.Sooner(written, l.Root.WrittenAt)
		if l.Source != nil {
			expiresAt = l.Source.ExpiresAt
		}
	}
	e.Info = p.inspect(u.Credential, written, expiresAt)
	if u.OIDC != nil && !u.OIDC.RefreshToken.Empty() {
		e.RefreshToken = vault.Open(p.project.State, vault.Key(u.OIDC.Issuer, u.OIDC.ClientID)).Latest(u.OIDC.RefreshToken)
	}
	if u.Plugin != nil && e.InUse {
		_, err := exec.LookPath(u.Plugin.Command)
		e.PluginMissing = err != nil
	}
	e.Renewer = renewerOf(e)
}
