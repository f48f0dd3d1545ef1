package observe

import (
	"os"
	"path/filepath"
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
}

// current returns the latest result and the time of the next search.
func (s *scanner) current(now time.Time) (tree, time.Time) {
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
	if s.scanning {
		return s.found, time.Time{}
	}
	return s.found, s.due
}

func (s *scanner) record(found tree, took time.Duration) {
	s.found, s.took = found, took
	s.due = time.Now().Add(min(max(took*rescanFactor, shortestRescan), longestRescan))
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
