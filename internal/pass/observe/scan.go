package observe

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/terraform"
)

// A search of the whole project repeats at this multiple of its own duration, which keeps it under 0.05% of
// a core without a watch on every folder.
const (
	rescanFactor   = 2000
	shortestRescan = 15 * time.Second
	longestRescan  = 10 * time.Minute
	// A search this quick is not worth doing in the background.
	quickScan = 10 * time.Millisecond
	maxDepth  = 32
)

// tree is what a search of the project found.
type tree struct {
	gardenFiles []string
	// roots are initialised; code are all folders with Terraform code.
	roots, code []string
}

func (t tree) equal(other tree) bool { return reflect.DeepEqual(t, other) }

// scanner searches the project: at once the first time, and afterwards without holding up a pass.
type scanner struct {
	dir   string
	marks []string
	wake  func()

	mu       sync.Mutex
	found    tree
	top      string
	took     time.Duration
	due      time.Time
	scanning bool
	timer    *time.Timer
	closed   bool
}

// current returns the latest result, after a new search if one is due and quick.
func (s *scanner) current(now time.Time) tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	top := s.topLevel()
	if !s.scanning && (top != s.top || !now.Before(s.due)) {
		s.top = top
		if s.took < quickScan {
			s.record(s.search())
		} else {
			s.scanning = true
			go func() {
				found, took := s.search()
				s.mu.Lock()
				s.record(found, took)
				s.scanning = false
				s.mu.Unlock()
				s.wake()
			}()
		}
	}
	return s.found
}

// record also sets the time of the next search. The caller holds the mutex.
func (s *scanner) record(found tree, took time.Duration) {
	wait := min(max(took*rescanFactor, shortestRescan), longestRescan)
	// A pass searches by itself only if the timer is late, as after a sleep.
	s.found, s.took, s.due = found, took, time.Now().Add(wait+shortestRescan)
	if s.timer != nil {
		s.timer.Stop()
	}
	s.timer = time.AfterFunc(wait, s.compare)
}

// compare searches between passes, and calls for one only if the result differs. A pass costs several searches.
func (s *scanner) compare() {
	found, took := s.search()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
	case found.equal(s.found):
		s.record(s.found, took)
	default:
		s.due = time.Time{} // and not this result, which may be older than one that a pass has just had
		s.wake()
	}
}

func (s *scanner) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.timer != nil {
		s.timer.Stop()
	}
}

// topLevel lists the entries of the project folder whose coming or going calls for a new search.
func (s *scanner) topLevel() string {
	var names strings.Builder
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() && !skipped(name) || gardenbridge.IsConfigFile(name) || slices.Contains(s.marks, name) {
			names.WriteString(name + "/")
		}
	}
	return names.String()
}

func (s *scanner) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = time.Time{}
}

// last returns the latest result, and whether a search is under way.
func (s *scanner) last() (found tree, scanning bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.found, s.scanning
}

func (s *scanner) search() (tree, time.Duration) {
	start := time.Now()
	var t tree
	t.walk(s.dir, 0, s.marks)
	slices.Sort(t.gardenFiles)
	slices.Sort(t.roots)
	slices.Sort(t.code)
	return t, time.Since(start)
}

func (t *tree) walk(dir string, depth int, marks []string) {
	f, err := os.Open(dir)
	if err != nil {
		return
	}
	entries, _ := f.ReadDir(-1)
	_ = f.Close()
	var root, code bool
	for _, entry := range entries {
		switch name := entry.Name(); {
		case slices.Contains(marks, name):
			root = true
		case entry.IsDir():
			if !skipped(name) && depth < maxDepth {
				t.walk(filepath.Join(dir, name), depth+1, marks)
			}
		case gardenbridge.IsConfigFile(name):
			t.gardenFiles = append(t.gardenFiles, filepath.Join(dir, name))
		case terraform.IsCode(name):
			code = true
		}
	}
	if code {
		t.code = append(t.code, dir)
	}
	// With a data folder outside it, code in the project folder is the only sign of a root.
	if root || code && depth == 0 {
		t.roots = append(t.roots, dir)
	}
}

func skipped(name string) bool {
	return strings.HasPrefix(name, ".") && name != ".terragrunt-cache" && name != ".terragrunt-stack" ||
		name == "node_modules" || name == "vendor" || name == "testdata"
}
