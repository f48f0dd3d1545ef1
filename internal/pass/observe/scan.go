package observe

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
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

// scanner knows what the last search of the project found. The first is made at once, and so is any that is quick.
type scanner struct {
	dir   string
	marks []string
	now   func() time.Time

	found tree
	top   string
	took  time.Duration
	// nextAt is when to search again although nothing calls for it. wanted says that something does.
	nextAt          time.Time
	wanted, running bool
}

// Search is one search of the project. Whoever is given one runs it, and then has the observer take it.
type Search struct {
	scanner *scanner
	found   tree
	took    time.Duration
}

// Run walks the project's folders.
func (s *Search) Run() {
	start := s.scanner.now()
	s.found.walk(s.scanner.dir, 0, s.scanner.marks)
	slices.Sort(s.found.gardenFiles)
	slices.Sort(s.found.roots)
	slices.Sort(s.found.code)
	s.took = s.scanner.now().Sub(start)
}

// current returns the latest result, after a new search if one is wanted and quick.
func (s *scanner) current() tree {
	if top := s.topLevel(); top != s.top {
		s.top, s.wanted = top, true
	}
	if s.wanted && !s.running && s.took < quickScan {
		search := &Search{scanner: s}
		search.Run()
		s.wanted = false
		s.record(search)
	}
	return s.found
}

func (s *scanner) record(search *Search) {
	wait := min(max(search.took*rescanFactor, shortestRescan), longestRescan)
	s.found, s.took, s.nextAt = search.found, search.took, s.now().Round(0).Add(wait)
}

// DueSearch returns the search that is to start now, if any, or else when the next will be due. A pass costs several
// searches, so one is called for only if TakeSearch says so.
func (o *Observer) DueSearch() (due *Search, next time.Time) {
	s := o.scanner
	switch {
	case s.running:
		return nil, time.Time{}
	case !s.wanted && o.project.Now().Before(s.nextAt):
		return nil, s.nextAt
	}
	o.awaitsSearch, s.wanted, s.running = s.wanted, false, true
	return &Search{scanner: s}, time.Time{}
}

// TakeSearch records a search's result, and reports whether that calls for a pass.
func (o *Observer) TakeSearch(search *Search) (news bool) {
	s := o.scanner
	news = o.awaitsSearch || s.wanted || !search.found.equal(s.found)
	o.awaitsSearch, s.running = false, false
	s.record(search)
	return news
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
