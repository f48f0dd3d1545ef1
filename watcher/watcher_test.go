package watcher

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

type step func(t *testing.T, dir string)

func writes(name, text string) step {
	return func(t *testing.T, dir string) { write(t, filepath.Join(dir, name), text) }
}

func removes(name string) step {
	return func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, name))) }
}

func renames(from, to string) step {
	return func(t *testing.T, dir string) { must(t, os.Rename(filepath.Join(dir, from), filepath.Join(dir, to))) }
}

func links(name, target string) step {
	return func(t *testing.T, dir string) { must(t, os.Symlink(target, filepath.Join(dir, name))) }
}

func all(steps ...step) step {
	return func(t *testing.T, dir string) {
		for _, s := range steps {
			s(t, dir)
		}
	}
}

const status = ".garden/cache/statuses/terraform.json"

// Each of the changes must be noticed, one after the other.
var scenarios = map[string]struct {
	pattern string
	before  step
	changes []step
}{
	"a write in place":   {"f", writes("f", "1"), []step{writes("f", "22"), writes("f", "333")}},
	"delete and create":  {"f", writes("f", "1"), []step{removes("f"), writes("f", "1")}},
	"a rename over it":   {"f", all(writes("f", "1"), writes("g", "2")), []step{renames("g", "f")}},
	"a glob":             {"*.tf", all(), []step{writes("a.tf", "1"), writes("b.tf", "1"), removes("a.tf")}},
	"glob-like names":    {"[a]/[b].tf", all(), []step{writes("[a]/[b].tf", "1")}},
	"a malformed glob":   {"[b", all(), []step{writes("[b", "1")}},
	"a folder's arrival": {"a/b/c/f", all(), []step{writes("a/b/c/f", "1"), writes("a/b/c/f", "22")}},
	"a new workspace":    {"spaces/*", all(), []step{writes("spaces/dev/state", "1"), removes("spaces/dev")}},
	"rm -rf and re-creation": {".garden/cache/statuses/*.json", writes(status, "1"), []step{
		removes(".garden"), writes(status, "1"), all(removes(".garden"), writes(status, "22")), writes(status, "333"),
	}},
	"a folder swapped for another": {"a/f", all(writes("a/f", "1"), writes("b/f", "22")), []step{
		all(renames("a", "old"), renames("b", "a")), writes("a/f", "333"),
	}},
	"a link's target": {"f", all(writes("x/t", "1"), writes("y/t", "1"), links("f", "x/t")), []step{
		writes("x/t", "22"), all(removes("f"), links("f", "y/t")), writes("y/t", "333"),
	}},
	"a link that dangles":    {"f", links("f", "x/t"), []step{writes("x/t", "1")}},
	"a link loop, mended":    {"f", all(links("f", "g"), links("g", "f")), []step{all(removes("g"), writes("g", "1"))}},
	"a linked folder":        {"l/f", all(writes("x/f", "1"), links("l", "x")), []step{writes("x/f", "22")}},
	"a linked folder, later": {"l/f", all(writes("x/other", ""), links("l", "x/y")), []step{writes("x/y/f", "1")}},
}

// drain returns the signals of the next d of a synctest bubble's time.
func drain(w *Watcher, d time.Duration) (signals []Signal) {
	for end := time.After(d); ; {
		select {
		case s := <-w.Signals():
			signals = append(signals, s)
		case <-end:
			return signals
		}
	}
}

func expect(t *testing.T, w *Watcher, within time.Duration, want ...Signal) {
	t.Helper()
	if got := drain(w, within); !slices.Equal(got, want) {
		t.Fatalf("signals = %v, want %v", got, want)
	}
}

func TestPollingSignalsEachChangeOnce(t *testing.T) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				scenario.before(t, dir)
				w := New(Options{Poll: true})
				defer w.Close()
				w.Watch([]string{filepath.Join(dir, scenario.pattern)})
				expect(t, w, 500*time.Millisecond, FilesSettled)
				for _, change := range scenario.changes {
					change(t, dir)
					expect(t, w, time.Second, FilesSettled)
				}
				expect(t, w, 2*time.Minute)
			})
		})
	}
}

func listening(t *testing.T) *events {
	e := newEvents(slog.New(slog.DiscardHandler))
	if e.start(); e.notifier == nil {
		t.Skip("this machine gives no file events")
	}
	t.Cleanup(func() { must(t, e.close()) })
	return e
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// The test takes the loop's place, so that polling cannot stand in for a missing event.
func TestEventsAloneNoticeEachChange(t *testing.T) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			scenario.before(t, dir)
			w := Watcher{events: listening(t)}
			var files fileSet
			files.replace([]string{filepath.Join(dir, scenario.pattern)})
			w.review(&files)
			for _, change := range scenario.changes {
				change(t, dir)
				for receive(t, w.events.activity); !w.review(&files); {
					receive(t, w.events.activity)
				}
				if changed, _ := files.scan(false); changed {
					t.Error("the next poll would signal the change again")
				}
				if watching := w.events.notifier.WatchList(); len(watching) != len(*w.events.routes.Load()) {
					t.Errorf("watching %v for %v", watching, *w.events.routes.Load())
				}
			}
		})
	}
}

func TestARealEventEndsInASignal(t *testing.T) {
	file := filepath.Join(t.TempDir(), "f")
	w := New(Options{})
	w.Watch([]string{file})
	receive(t, w.Signals())
	write(t, file, "1")
	if s := receive(t, w.Signals()); s != FilesSettled {
		t.Errorf("signal = %v", s)
	}
	must(t, w.Close())
	must(t, w.Close())
	w.Watch(nil)
}

func TestOnlyMatchingEventsCount(t *testing.T) {
	for _, test := range []struct {
		event           fsnotify.Event
		active, matched bool
	}{
		{fsnotify.Event{Name: "/p/main.tf", Op: fsnotify.Write}, true, true},
		{fsnotify.Event{Name: "/p/main.tf", Op: fsnotify.Chmod}, true, false},
		{fsnotify.Event{Name: "/p/.garden", Op: fsnotify.Create}, true, false},
		{fsnotify.Event{Name: "/p", Op: fsnotify.Remove}, true, false},
		{fsnotify.Event{Name: "/p/main.tf.swp", Op: fsnotify.Write}, false, false},
		{fsnotify.Event{Name: "/q/main.tf", Op: fsnotify.Write}, false, false},
	} {
		e := newEvents(nil)
		e.routes.Store(&routes{"/p": {elements: []string{"*.tf"}, steps: []string{".garden"}}})
		e.sort(test.event)
		if active := len(e.activity) > 0; active != test.active || e.matched.Load() != test.matched {
			t.Errorf("%v: active %v, matched %v", test.event, active, e.matched.Load())
		}
	}
}

func TestAFailingWatchFallsBackToPollingAndRecovers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "f")
	w := Watcher{events: listening(t)}
	w.events.add = func(string) error { return syscall.ENOSPC } // stands in for a kernel out of watches
	var files fileSet
	files.replace([]string{file})
	if w.review(&files); w.events.working() {
		t.Fatal("events count as working")
	}
	w.events.add = w.events.notifier.Add
	if w.review(&files); !w.events.working() {
		t.Fatal("events did not recover")
	}
	write(t, file, "1")
	receive(t, w.events.activity)
}

func TestAnOverflowRenewsEveryWatch(t *testing.T) {
	w := Watcher{events: listening(t)}
	var files fileSet
	files.replace([]string{filepath.Join(t.TempDir(), "f")})
	w.review(&files)
	added := 0
	w.events.add = func(dir string) error { added++; return w.events.notifier.Add(dir) }
	w.events.notifier.Errors <- fsnotify.ErrEventOverflow // stands in for a full kernel queue
	receive(t, w.events.activity)
	if w.review(&files); added != 1 {
		t.Errorf("%d watches were renewed, want 1", added)
	}
}

func TestOnlyNewPatternsSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
		write(t, b, "1")
		w := New(Options{Poll: true})
		defer w.Close()
		w.Watch([]string{a})
		expect(t, w, time.Minute, FilesSettled)
		w.Watch([]string{b, a})
		expect(t, w, time.Minute, FilesSettled)
		w.Watch([]string{a, b, a})
		expect(t, w, time.Minute)
		w.Watch([]string{a})
		write(t, b, "22")
		expect(t, w, time.Minute)

		w.Watch([]string{a, b})
		expect(t, w, 500*time.Millisecond, FilesSettled)
		write(t, a, "changed just before the set shrinks")
		w.Watch([]string{a})
		expect(t, w, time.Minute, FilesSettled)
	})
}

func TestAFolderAtRestStillShowsWritesButNotItsOtherFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		all(writes("a.tf", "1"), writes("sub.tf/x", "1"))(t, dir)
		w := New(Options{Poll: true})
		defer w.Close()
		w.Watch([]string{filepath.Join(dir, "*.tf")})
		expect(t, w, 10500*time.Millisecond, FilesSettled)
		writes("a.tf", "22")(t, dir)
		expect(t, w, time.Second, FilesSettled)
		all(writes("notes", "1"), writes("sub.tf/y", "1"))(t, dir)
		expect(t, w, 2*time.Minute)
	})
}

func TestBurstsSettleAndSignalsCoalesce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := New(Options{Poll: true})
		defer w.Close()
		event := func() { w.events.matched.Store(true); poke(w.events.activity) }
		event()
		expect(t, w, quietTime-time.Millisecond)
		expect(t, w, 2*time.Millisecond, FilesSettled)

		for range 7 {
			event()
			expect(t, w, 20*time.Millisecond)
		}
		event()
		expect(t, w, 11*time.Millisecond, FilesSettled)

		for range 5 {
			event()
			time.Sleep(time.Second)
		}
		expect(t, w, time.Minute, FilesSettled)
	})
}

func TestASetClockSignals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var offset atomic.Int64
		w := start(newEvents(nil), func() time.Time { return time.Now().Add(time.Duration(offset.Load())) })
		defer w.Close()
		expect(t, w, 1500*time.Millisecond)
		for _, jump := range []time.Duration{8 * time.Hour, -time.Minute} {
			offset.Add(int64(jump))
			expect(t, w, time.Second, ClockJumped)
		}
		offset.Add(int64(100 * time.Millisecond))
		expect(t, w, time.Minute)
	})
}

func TestALateTickIsAJump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clock{wall: time.Now, lastWall: time.Now(), last: time.Now()}
		for gap, want := range map[time.Duration]bool{2 * time.Second: false, time.Minute: true} {
			if time.Sleep(gap); c.jumped() != want {
				t.Errorf("after %v, jumped = %v", gap, !want)
			}
		}
	})
}

func fiftyRoots(b *testing.B) (patterns []string) {
	for i := range 50 {
		dir := filepath.Join(b.TempDir(), fmt.Sprint("root", i))
		for _, name := range []string{"main.tf", "variables.tf", "outputs.tf", "terraform.tfstate", "kubeconfig", "README.md"} {
			write(b, filepath.Join(dir, name), name)
		}
		for _, element := range []string{"*.tf", "*.tofu", "*.tf.json", "*.tfvars", "terraform.tfstate", "errored.tfstate", "kubeconfig", "garden.yml"} {
			patterns = append(patterns, filepath.Join(dir, element))
		}
	}
	return patterns
}

// BenchmarkPoll measures one poll of 50 folders and 400 patterns at rest.
func BenchmarkPoll(b *testing.B) {
	var files fileSet
	files.replace(fiftyRoots(b))
	files.scan(true)
	for _, f := range files.folders {
		f.since = f.since.Add(-time.Minute)
	}
	for b.Loop() {
		files.scan(false)
	}
}

func BenchmarkWatchTheSameSet(b *testing.B) {
	patterns := fiftyRoots(b)
	w := New(Options{Poll: true})
	defer w.Close()
	for b.Loop() {
		w.Watch(patterns)
	}
}
