// Package observe reads a project into a snapshot, and decides nothing. It rereads only what changed, and never
// waits for a program: remote state is pulled in the background and appears in a later snapshot.
package observe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/terraform"
)

// writeGrace is how long a file that was good may be missing or broken before that is believed.
const writeGrace = time.Second

// Options are fixed for an observer's life.
type Options struct {
	Checks CodeChecks
	// Live asks for the live kubeconfig even if the project shows no sign of using it.
	Live bool
	// Client has one more context read, for a client that asks for its credential.
	Client *snapshot.Client
	// MoreClients and BlockedPorts tell of the gateway. They may be nil.
	MoreClients  func() []snapshot.Client
	BlockedPorts func() map[string]snapshot.Blockage
	// AsGarden leaves out what unwilt.yaml says about roots, since Garden's Terraform gets none of it.
	AsGarden bool
	// Offline starts no program.
	Offline bool
	// Wake is called when background work has something new to show.
	Wake func()
}

// Observer reads one project, again and again. It is safe for concurrent use.
type Observer struct {
	project *project.Project
	options Options
	scanner *scanner
	puller  *puller

	mu           sync.Mutex
	config       configReader
	garden       gardenReader
	environments environmentReader
	roots        rootReader
	states       stateReader
	code         codeReader
	kubeconfigs  kubeconfigReader
	live         liveReader
	checker      checker
	logins       loginReader
}

// New returns an observer. Its background work ends with ctx; Close waits for that.
func New(ctx context.Context, p *project.Project, options Options) *Observer {
	return &Observer{
		project: p, options: options,
		scanner: &scanner{dir: p.Paths.Project, marks: terraform.Marks(p.Getenv), wake: options.Wake},
		puller:  &puller{ctx: ctx, wake: options.Wake, now: p.Now, pulls: map[string]*pull{}},
	}
}

// draft is a snapshot that is being filled in, with what its readers share.
type draft struct {
	*snapshot.Snapshot
	project *project.Project
	tree    tree
}

func (d draft) watch(patterns ...string) { d.Watch = append(d.Watch, patterns...) }

func (d draft) fault(kind snapshot.FaultKind, where, subject, cause string) {
	d.Faults = append(d.Faults, snapshot.Fault{Kind: kind, Where: where, Subject: subject, Cause: cause})
}

// Read reads the project. It fails only if the environment asked for does not exist.
func (o *Observer) Read() (*snapshot.Snapshot, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := &snapshot.Snapshot{
		Time: o.project.Now(), Paths: o.project.Paths, Clients: o.clients(), Offline: o.options.Offline,
	}
	d := draft{Snapshot: s, project: o.project, tree: o.scanner.current(s.Time)}

	o.config.read(d)
	if o.options.AsGarden {
		d.Config.Terraform = nil
	}
	if err := o.garden.readProject(d); err != nil {
		return nil, err
	}
	running := o.garden.listProcesses(d)
	o.environments.read(d, running)
	// Garden writes its cache after state, so in this order the state is never the older of the two.
	o.garden.readCaches(d)
	o.roots.find(d)
	o.code.read(d)
	o.states.read(d, o.puller)
	addGardens(d, running)
	readClusterProviders(d)
	o.live.read(d, o.options.Live)
	if s.Gateway != nil && o.options.BlockedPorts != nil {
		s.Gateway.Blocked = o.options.BlockedPorts()
	}
	o.kubeconfigs.read(d)
	s.Filter = newFilter(s, o.project)
	return s, nil
}

func (o *Observer) clients() []snapshot.Client {
	var clients []snapshot.Client
	if o.options.Client != nil {
		clients = append(clients, *o.options.Client)
	}
	if o.options.MoreClients != nil {
		clients = append(clients, o.options.MoreClients()...)
	}
	return clients
}

// Follow does the reading that depends on how a snapshot is linked: it starts the pulls that are wanted, and runs
// the checks of code.
func (o *Observer) Follow(s *snapshot.Snapshot) {
	o.mu.Lock()
	defer o.mu.Unlock()
	found, _ := o.scanner.last()
	d := draft{Snapshot: s, project: o.project, tree: found}
	o.logins.read(d, o.puller)
	o.puller.follow(d)
	findLostStates(d)
	findMissingLogins(d)
	o.checker.run(d, o.options.Checks, o.looseRoot)
	slices.Sort(s.Watch)
	s.Watch = slices.Compact(s.Watch)
}

// looseRoot reads a folder with code that nothing uses as a root.
func (o *Observer) looseRoot(d draft, dir string) *snapshot.Root {
	folder := o.roots.folder(d, dir, settingsByRoot(d).of(dir, ""))
	r := &snapshot.Root{Root: terraform.Root{Folder: folder, Workspace: folder.Selected}}
	o.code.readRoot(d, r, false)
	return r
}

// Reread pulls a root's state now, for a repair that must not go by an old one. A local state needs no such call.
func (o *Observer) Reread(ctx context.Context, s *snapshot.Snapshot, r *snapshot.Root) error {
	if r == nil || !r.Pulled {
		return nil
	}
	return o.puller.fetch(ctx, o.project.Terraform(s.Config, s.Filter), r.Root)
}

// Unchanged pulls a root's state now, and reports whether it is known to be still the snapshot's. It does not ask
// about a local state, whose change shows in the next snapshot.
func (o *Observer) Unchanged(ctx context.Context, s *snapshot.Snapshot, r *snapshot.Root) bool {
	if !r.Pulled {
		return true
	}
	if err := o.Reread(ctx, s, r); err != nil {
		return false // the next snapshot shows the failure
	}
	now := *r
	o.puller.attach(&now)
	return now.Version() == r.Version()
}

// Distrust makes the next observation search the project again and pull every remote state that matters.
func (o *Observer) Distrust() {
	o.scanner.expire()
	o.puller.expire()
}

// Working reports whether background work is under way.
func (o *Observer) Working() bool {
	_, scanning := o.scanner.last()
	return o.puller.working() || scanning
}

// Close waits for the programs that the observer started, once its context has ended.
func (o *Observer) Close() {
	o.scanner.close()
	o.puller.running.Wait()
}
