package watcher

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxLinks = 40 // as the kernel

// events turns file events into activity. Only the Watcher's loop calls follow and working.
type events struct {
	log      *slog.Logger
	activity chan struct{}
	matched  atomic.Bool // a watched file was written, created or removed
	lost     atomic.Bool // events were dropped, so no watch can be trusted
	routes   atomic.Pointer[routes]

	notifier *fsnotify.Watcher // nil without events
	add      func(dir string) error
	pumping  sync.WaitGroup
	watched  map[string]identity
	failing  bool
}

func newEvents(log *slog.Logger) *events {
	e := &events{log: log, activity: make(chan struct{}, 1), watched: map[string]identity{}}
	e.routes.Store(&routes{})
	return e
}

func (e *events) start() {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		e.log.Warn("file events are not available; polling every second", "error", err)
		return
	}
	e.notifier, e.add = notifier, notifier.Add
	// Not in the loop: fsnotify can hold its lock while it sends, and Add takes that lock.
	e.pumping.Go(e.pump)
}

func (e *events) close() error {
	if e.notifier == nil {
		return nil
	}
	defer e.pumping.Wait()
	return e.notifier.Close()
}

func (e *events) working() bool { return e.notifier != nil && !e.failing }

func (e *events) pump() {
	for {
		select {
		case event, open := <-e.notifier.Events:
			if !open {
				return
			}
			e.sort(event)
		case err, open := <-e.notifier.Errors:
			if !open {
				return
			}
			e.drop(err)
		}
	}
}

func (e *events) drop(err error) {
	e.log.Debug("file events were lost", "error", err)
	e.lost.Store(true)
	poke(e.activity)
}

func (e *events) sort(event fsnotify.Event) {
	routes := *e.routes.Load()
	path := filepath.Clean(event.Name)
	parent, name := routes[filepath.Dir(path)], filepath.Base(path)
	_, watched := routes[path]
	switch {
	case matches(parent.elements, name):
		// Two writes can leave the same stamp, so the event counts by itself. Indexers touch attributes
		// all day; for those the scan decides.
		if event.Op != fsnotify.Chmod {
			e.matched.Store(true)
		}
	case !watched && !slices.Contains(parent.steps, name):
		return
	}
	poke(e.activity)
}

// follow moves the watches to the folders that files now need, and reports whether to look again.
func (e *events) follow(files *fileSet) (again bool) {
	if e.notifier == nil {
		return false
	}
	wanted := routesTo(files)
	e.routes.Store(&wanted)
	lost, alive := e.lost.Swap(false), map[string]bool{}
	for _, dir := range e.notifier.WatchList() {
		alive[dir] = true
	}
	for dir, id := range e.watched {
		if _, ok := wanted[dir]; !ok || lost || !alive[dir] || stampOf(unix.Stat, dir).identity != id {
			_ = e.notifier.Remove(dir) // fails if the watch went with its folder
			delete(e.watched, dir)
		}
	}
	var failure error
	for dir := range wanted {
		if _, ok := e.watched[dir]; ok {
			continue
		}
		id := stampOf(unix.Stat, dir).identity
		switch err := e.add(dir); {
		case err == nil:
			e.watched[dir], again = id, true
		case errors.Is(err, fs.ErrNotExist) && stampOf(unix.Stat, dir).identity != id, id == identity{}:
			again = true // it went a moment ago
		default:
			failure = &fs.PathError{Op: "watch", Path: dir, Err: err}
		}
	}
	if failure != nil && !e.failing {
		e.log.Warn("file events failed; polling every second", "error", failure)
	}
	e.failing = failure != nil
	return again
}

// routes says what matters in each folder to watch. Its keys are free of symbolic links, because a folder
// that is watched under two names reports under only one.
type routes map[string]route

type route struct {
	elements []string // patterns
	steps    []string // names on the way to a folder or a link's target
}

// router works routes out.
type router struct {
	routes routes
	links  textfile.Resolver
}

func routesTo(files *fileSet) routes {
	r := router{routes{}, textfile.Resolver{}}
	for dir, f := range files.folders {
		r.add(dir, f.elements, maxLinks)
		for path, e := range f.entries {
			if e.own.kind == unix.S_IFLNK {
				r.addTarget(path)
			}
		}
	}
	return r.routes
}

// add routes elements through dir, or through its nearest ancestor while it does not exist.
func (r router) add(dir string, elements []string, links int) {
	if resolved, ok := r.realFolder(dir); ok {
		known := r.routes[resolved]
		r.routes[resolved] = route{slices.Concat(known.elements, elements), known.steps}
		return
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if resolved, ok := r.realFolder(filepath.Dir(dir)); ok {
			known := r.routes[resolved]
			r.routes[resolved] = route{known.elements, append(known.steps, filepath.Base(dir))}
			if target, ok := r.linkTarget(dir); ok && links > 0 {
				r.add(target, nil, links-1)
			}
			return
		}
	}
}

// addTarget routes every hop of a symbolic link, even one that dangles.
func (r router) addTarget(path string) {
	for range maxLinks {
		target, ok := r.linkTarget(path)
		if !ok {
			return
		}
		r.add(filepath.Dir(target), []string{filepath.Base(target)}, 0)
		path = target
	}
}

func (r router) linkTarget(path string) (string, bool) {
	target, err := os.Readlink(path)
	if err != nil || filepath.IsAbs(target) {
		return filepath.Clean(target), err == nil
	}
	dir, ok := r.realFolder(filepath.Dir(path))
	return filepath.Join(dir, target), ok
}

func (r router) realFolder(dir string) (string, bool) {
	resolved, err := r.links.Resolve(dir)
	return resolved, err == nil && stampOf(unix.Stat, resolved).kind == unix.S_IFDIR
}
