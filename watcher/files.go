package watcher

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// coarsestTime is the step of the coarsest file times (FAT). Within one step, a folder can change again and
// keep its stamp.
const coarsestTime = 2 * time.Second

// identity tells a file or folder from another of the same name.
type identity struct{ device, inode uint64 }

// stamp is what polling compares. It is zero for a file that is not there.
type stamp struct {
	identity
	kind         uint32
	size         int64
	mtime, ctime int64
}

func stampOf(stat func(string, *unix.Stat_t) error, path string) stamp {
	var s unix.Stat_t
	if stat(path, &s) != nil {
		return stamp{}
	}
	//nolint:unconvert // the widths of these fields differ between systems
	return stamp{identity{uint64(s.Dev), s.Ino}, uint32(s.Mode) & unix.S_IFMT, s.Size, s.Mtim.Nano(), s.Ctim.Nano()}
}

// entry is the stamp of a name and, for a symbolic link, of its target.
type entry struct{ own, target stamp }

func entryOf(path string) entry {
	e := entry{own: stampOf(unix.Lstat, path).ignoringContents()}
	if e.own.kind == unix.S_IFLNK {
		e.target = stampOf(unix.Stat, path).ignoringContents()
	}
	return e
}

// ignoringContents drops a folder's times, which move with files that nobody asked about.
func (s stamp) ignoringContents() stamp {
	if s.kind == unix.S_IFDIR {
		return stamp{identity: s.identity, kind: s.kind}
	}
	return s
}

func isGlob(element string) bool { return strings.ContainsAny(element, `*?[\`) }

func matches(elements []string, name string) bool {
	return slices.ContainsFunc(elements, func(element string) bool {
		if element == name || !isGlob(element) {
			return element == name
		}
		matched, _ := filepath.Match(element, name) // a malformed glob is only a literal name
		return matched
	})
}

// folder holds the patterns of one folder and what the last scan saw of them.
type folder struct {
	elements []string
	stamp    stamp
	since    time.Time        // when stamp was first seen
	listed   bool             // entries has every match for as long as stamp stays
	entries  map[string]entry // by path
}

// fileSet is the watched folders, by path.
type fileSet struct{ folders map[string]*folder }

// replace keeps what is known of files that stay watched, so that a change to one of them is still noticed.
func (s *fileSet) replace(patterns []string) {
	folders := map[string]*folder{}
	for _, pattern := range patterns {
		dir := filepath.Dir(pattern)
		if folders[dir] == nil {
			folders[dir] = &folder{}
		}
		folders[dir].elements = append(folders[dir].elements, filepath.Base(pattern))
	}
	for dir, f := range folders {
		if old := s.folders[dir]; old != nil {
			f.entries = old.entries
			maps.DeleteFunc(f.entries, func(path string, _ entry) bool {
				return !matches(f.elements, filepath.Base(path))
			})
		}
	}
	s.folders = folders
}

// scan reports whether a file changed since the last scan, and whether a folder came, went or was replaced.
// Unless afresh is set, a folder whose stamp has not moved is not listed again.
func (s *fileSet) scan(afresh bool) (changed, moved bool) {
	now := time.Now()
	for dir, f := range s.folders {
		if current := stampOf(unix.Stat, dir); current != f.stamp || f.since.IsZero() {
			moved = moved || current.identity != f.stamp.identity
			f.stamp, f.since, f.listed = current, now, false
		}
		if f.listed && !afresh {
			changed = f.restat() || changed
			continue
		}
		entries := f.list(dir)
		changed = changed || !maps.Equal(entries, f.entries)
		f.entries, f.listed = entries, now.Sub(f.since) > coarsestTime
	}
	return changed, moved
}

func (f *folder) restat() (changed bool) {
	for path, old := range f.entries {
		if e := entryOf(path); e != old {
			f.entries[path], f.listed, changed = e, false, true
		}
	}
	maps.DeleteFunc(f.entries, func(_ string, e entry) bool { return e == entry{} })
	return changed
}

func (f *folder) list(dir string) map[string]entry {
	if f.stamp.kind != unix.S_IFDIR {
		return nil
	}
	names := f.elements
	if slices.ContainsFunc(f.elements, isGlob) {
		// O_DIRECTORY, so that a pipe put in the folder's place cannot block.
		if d, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			all, _ := d.Readdirnames(-1) // what could be read is all there is to watch
			_ = d.Close()
			names = slices.DeleteFunc(all, func(name string) bool { return !matches(f.elements, name) })
		}
	}
	entries := map[string]entry{}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if e := entryOf(path); e != (entry{}) {
			entries[path] = e
		}
	}
	return entries
}
