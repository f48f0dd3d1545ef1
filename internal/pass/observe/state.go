package observe

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/terraform"
)

const (
	// stateGrace is how long a state may be empty or cut off before that is believed.
	stateGrace = 3 * time.Second
	// The end of a lock shows in no file for sure, so a busy root is looked at this often.
	busyInterval = 250 * time.Millisecond
	// Looking for an apply among the processes costs more.
	remoteBusyInterval = time.Second
)

func (p *pass) readState(r *snapshot.Root) {
	errored := filepath.Join(r.Dir, terraform.ErroredName)
	p.watch(errored)
	r.Errored = stampOf(errored).exists()
	switch file := r.StateFile(r.Workspace); {
	case r.Err != nil:
		r.Where, r.Unread, r.Failure = p.paths.Show(r.Broken), true, r.Err
	case file != "":
		p.readLocalState(r, file)
	default:
		r.Pulled = true
		if r.Busy = r.Among(p.applying()); r.Busy {
			p.puller.expireBefore(r.Key(), time.Now())
			p.again(p.s.Time.Add(remoteBusyInterval))
		}
	}
	if r.Pulled {
		p.puller.attach(r)
	}
	if r.State != nil {
		r.Tool = r.State.Tool
	}
	r.Tool = cmp.Or(r.Folder.Tool, r.Tool)
	if r.Pulled && !r.Shared() {
		r.Tool = terraform.OpenTofu // only it encrypts
	}
}

func (p *pass) readLocalState(r *snapshot.Root, file string) {
	p.watch(file, terraform.LockInfo(file))
	busy := func(last *reading[*terraform.State]) {
		r.Busy = true
		p.again(p.s.Time.Add(busyInterval))
		if last != nil {
			r.State, r.Pulled = last.good, errors.Is(last.err, terraform.ErrEncrypted)
		}
	}
	if terraform.Locked(file) {
		busy(p.states.peek(file))
		return
	}
	read := p.states.get(file, func() (*terraform.State, []string, error) {
		state, err := terraform.ReadState(file, r.Dir)
		if terraform.Locked(file) {
			return nil, []string{file}, errLocked // an apply began during the read, which may have caught it half done
		}
		return state, []string{file}, err
	})
	if read.stamps[0].exists() {
		r.WrittenAt = read.stamps[0].time()
	}
	r.AsOf = time.Now()
	// An empty file is no state yet, unless its backup shows that there was one.
	empty := errors.Is(read.err, terraform.ErrEmpty)
	truncated := errors.Is(read.err, terraform.ErrTruncated) || empty && stampOf(file+".backup").size > 0
	absent := errors.Is(read.err, fs.ErrNotExist) || empty && !truncated
	switch {
	case read.err == nil:
		r.State = read.value
	case errors.Is(read.err, errLocked):
		read.racy = true
		busy(read)
	case errors.Is(read.err, terraform.ErrEncrypted):
		r.Pulled = true
		p.puller.expireBefore(r.Key(), read.seenAt)
	case (absent || truncated) && !read.settlesAt(p.s.Time, stateGrace).IsZero():
		// Terraform truncates state before writing it, so empty means "not yet", not "no outputs".
		busy(read)
	case truncated && p.s.Time.Before(snapshot.Sooner(r.WrittenAt, read.failingSince).Add(stateGrace)):
		p.s.Undecided = true
		busy(nil)
	case !absent:
		r.Unread, r.Failure = true, read.err
	}
}

var errLocked = errors.New("it is locked")

// readPrevious reads the backup that Terraform keeps of a local state, which shows what the last apply replaced.
func (p *pass) readPrevious(r *snapshot.Root) {
	if r.Previous != nil || !r.Known() || r.Pulled {
		return
	}
	file := r.StateFile(r.Workspace) + ".backup"
	read := p.states.get(file, func() (*terraform.State, []string, error) {
		state, err := terraform.ReadState(file, r.Dir)
		return state, []string{file}, err
	})
	if read.err == nil && read.value.Lineage == r.State.Lineage {
		r.Previous = read.value
	}
}

// readBackups covers for memory where a Garden, or its cache, is older than the state and is seen for the
// first time.
func (p *pass) readBackups() {
	for _, g := range p.s.Gardens {
		if _, known := p.s.Memory.Gardens[g.ID]; known || g.PID == 0 {
			continue
		}
		for _, r := range snapshot.RootsOf(g.Stacks) {
			if r.WrittenAt.After(g.StartedAt) {
				p.readPrevious(r)
			}
		}
	}
	for _, cache := range p.s.Caches {
		for _, c := range cache.Contexts {
			if !p.s.Memory.Caches[cache.Path].Written.Equal(cache.ModTime) && c.Entry != nil && c.Entry.Link != nil &&
				c.Entry.Link.Root.WrittenAt.After(cache.ModTime) {
				p.readPrevious(c.Entry.Link.Root)
			}
		}
	}
}

// pullForGarden asks for the remote states that Garden's cache, a running Garden or its config depend on.
func (p *pass) pullForGarden() {
	for _, c := range p.s.Caches {
		if c.Rootless() {
			continue
		}
		// Another environment's state is read only if no earlier one explains the cache.
		for _, r := range c.Roots() {
			p.pull(r, keepCurrent)
			if c.Equals(r) || r.Unread && r.Failure == nil {
				break
			}
		}
	}
	for _, g := range p.s.Gardens {
		for _, r := range snapshot.RootsOf(g.Stacks) {
			p.pull(r, keepCurrent)
		}
	}
	for _, stack := range p.s.Stacks {
		active := stack.Environment == p.s.Environment
		if !active && !p.wantsLive() {
			continue
		}
		namesCluster := stack.Provider && slices.ContainsFunc(p.garden.Clusters(stack.Environment, nil), needsOutputs)
		for _, r := range stack.Roots {
			if namesCluster {
				r.Feeds = r.Feeds || active
				p.pull(r, once)
			}
		}
	}
	for _, rule := range p.s.Config.Renew {
		for _, r := range p.s.Roots {
			if rule.Output != "" && r.Active {
				p.pull(r, keepCurrentIf(r.State != nil && !r.State.Outputs[rule.Output].Empty()))
			}
		}
	}
}

// pullForKubeconfigs keeps the remote states that feed a credential in use current. To find them, it looks
// once into each whose code mentions a kubeconfig, for as long as something in use is unexplained.
func (p *pass) pullForKubeconfigs() {
	unexplained := p.fallback
	for _, e := range p.s.Entries {
		if e.InUse && e.Link != nil {
			p.pull(e.Link.Root, keepCurrent)
		}
		unexplained = unexplained || e.InUse && e.User.Static() && e.Link == nil && e.Renewer == ""
	}
	for _, f := range p.s.Files {
		if f.Required && f.Missing() && len(f.Rendered) > 0 {
			p.pull(f.Rendered[0].Root, keepCurrent)
		}
		unexplained = unexplained || f.Required && f.Missing()
	}
	for _, r := range p.s.Roots {
		if unexplained && r.Active && (r.Code.MentionsKubeconfig || p.settings(r.Dir, r.Workspace).Root != "") {
			p.pull(r, once)
		}
	}
}

func (p *pass) pull(r *snapshot.Root, how frequency) {
	// Inside one of unwilt's own runs, a pull could call unwilt again, through a backend's exec plugin.
	if !r.Pulled || r.Busy || p.options.Nested {
		return
	}
	r.Feeds = r.Feeds || how == keepCurrent
	request := request{root: r, runner: p.project.Terraform(p.s.Config, nil), after: p.pullAfter}
	if how == keepCurrent && r.Shared() { // an encrypted file says by itself when it has changed
		request.interval = p.s.Config.Pulls()
	}
	next, first := p.puller.want(request, p.s.Time)
	p.again(next)
	p.s.Pending = p.s.Pending || first
}
