package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

var garbage = bytes.Repeat([]byte("not a database. "), 1000)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	s := openNew(t)
	must(t, s.Append(t.Context(), fullEvent))
	for _, suffix := range []string{"", "-wal", "-shm", ".lock"} {
		info, err := os.Stat(s.path + suffix)
		must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %s", info.Name(), info.Mode())
		}
	}
}

func TestACorruptFileIsSetAside(t *testing.T) {
	path := filepath.Join(t.TempDir(), "timeline.db")
	must(t, os.WriteFile(path, garbage, 0o600))
	s := openAt(t, path)
	must(t, s.Append(t.Context(), fullEvent))
	if !bytes.Equal(readFile(t, s.SetAside()), garbage) || len(ids(t, s, Query{})) != 1 {
		t.Error("the old file was not kept, or the new one does not work")
	}
}

func TestDamageAfterOpening(t *testing.T) {
	for name, c := range map[string]struct {
		damage   func(path string, whole []byte) error
		setAside bool
	}{
		"overwritten in the middle": {func(path string, whole []byte) error {
			copy(whole[len(whole)/2:], bytes.Repeat(garbage, 10))
			return os.WriteFile(path, whole, 0o600)
		}, true},
		"cut short":               {func(path string, whole []byte) error { return os.Truncate(path, int64(len(whole)/2)) }, true},
		"deleted with its folder": {func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			first := openNew(t)
			must(t, first.Append(t.Context(), slices.Repeat([]report.Event{fullEvent}, 2000)...))
			must(t, first.Close())
			whole := readFile(t, first.path)
			finder, bystander := openAt(t, first.path), openAt(t, first.path)
			must(t, c.damage(first.path, whole))

			var readers sync.WaitGroup
			for range 4 {
				readers.Go(func() {
					if events, err := finder.Events(t.Context(), Query{}); err != nil || len(events) != 0 {
						t.Errorf("read %d events, %v", len(events), err)
					}
				})
			}
			readers.Wait()
			must(t, finder.Append(t.Context(), fullEvent))
			must(t, bystander.Append(t.Context(), fullEvent))
			if got := ids(t, openAt(t, first.path), Query{AfterID: 2000}); len(got) != 2 {
				t.Errorf("after the old ids come %v, not the two new events", got)
			}
			if _, err := os.Stat(finder.SetAside()); (err == nil) != c.setAside || bystander.SetAside() != "" {
				t.Errorf("set aside as %q and %q", finder.SetAside(), bystander.SetAside())
			}
		})
	}
}

func TestAFileCutToNothingStartsAgain(t *testing.T) {
	first := openNew(t)
	must(t, first.Close())
	s := openAt(t, first.path)
	must(t, os.Truncate(s.path, 0))
	must(t, s.Append(t.Context(), fullEvent))
	must(t, s.Close())
	if got := ids(t, openAt(t, s.path), Query{}); len(got) != 1 {
		t.Errorf("events %v", got)
	}
}

func TestANewerStoreIsLeftAlone(t *testing.T) {
	s := openNew(t)
	_, err := s.db.Exec("PRAGMA user_version = 999")
	must(t, err)
	if err := s.Append(t.Context(), fullEvent); err == nil || !strings.Contains(err.Error(), "newer unwilt") {
		t.Errorf("a store that was already open gave %v", err)
	}
	must(t, s.Close())
	before := readFile(t, s.path)
	if _, err := Open(s.path); err == nil || !strings.Contains(err.Error(), "newer unwilt") || !strings.Contains(err.Error(), s.path) {
		t.Errorf("Open gave %v", err)
	}
	if !bytes.Equal(before, readFile(t, s.path)) {
		t.Error("the file changed")
	}
}

func TestWhatIsNoFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	must(t, os.Symlink("loop", filepath.Join(dir, "loop")))
	must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	for _, name := range []string{"fifo", "loop", "folder", "fifo/below"} {
		path := filepath.Join(dir, name)
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFullDiskLosesNothingOld(t *testing.T) {
	s := openNew(t)
	s.db.SetMaxOpenConns(1)
	must(t, s.Append(t.Context(), fullEvent))
	// SQLite's own limit stands in for the disk's: both give SQLITE_FULL.
	_, err := s.db.Exec("PRAGMA max_page_count = 1")
	must(t, err)
	if err := s.Append(t.Context(), fullEvent, report.Event{Output: string(garbage)}); err == nil || !strings.Contains(err.Error(), "full") {
		t.Errorf("got %v", err)
	}
	_, err = s.db.Exec("PRAGMA max_page_count = 1000")
	must(t, err)
	must(t, s.Append(t.Context(), fullEvent))
	if got := ids(t, s, Query{}); len(got) != 2 || s.SetAside() != "" {
		t.Errorf("events %v, set aside %q", got, s.SetAside())
	}
}

var (
	writeTo = flag.String("write-to", "", "act as a writer process on this store")
	writes  = flag.Int("writes", 0, "how many pairs of events the writer appends")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *writeTo == "" {
		os.Exit(m.Run())
	}
	if err := writePairs(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// writePairs prints a line for each pair that it has stored.
func writePairs() error {
	s, err := Open(*writeTo)
	if err != nil {
		return err
	}
	for range *writes {
		if err := s.Append(context.Background(), report.Event{}, report.Event{}); err != nil {
			return err
		}
		fmt.Println()
	}
	return s.Close()
}

func writer(t *testing.T, path string, pairs int) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-write-to", path, "-writes", fmt.Sprint(pairs))
	cmd.Stderr = os.Stderr
	return cmd
}

func TestTwentyProcessesRaceToOpen(t *testing.T) {
	for name, content := range map[string][]byte{"no file": nil, "a corrupt file": garbage} {
		path := filepath.Join(t.TempDir(), "timeline.db")
		if content != nil {
			must(t, os.WriteFile(path, content, 0o600))
		}
		var running sync.WaitGroup
		for range 20 {
			running.Go(func() {
				if err := writer(t, path, 5).Run(); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
		running.Wait()
		aside, err := filepath.Glob(path + ".corrupt-*")
		must(t, err)
		if got := len(ids(t, openAt(t, path), Query{})); got != 200 || len(aside) != min(len(content), 1) {
			t.Errorf("%s: %d events, set aside %v", name, got, aside)
		}
	}
}

func TestAKilledWriterLosesNothingThatItStored(t *testing.T) {
	path, stored := filepath.Join(t.TempDir(), "timeline.db"), 0
	for round := range 15 {
		cmd := writer(t, path, 1<<30)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		lines := bufio.NewScanner(out)
		for n := 0; n < round*7 && lines.Scan(); n++ {
			stored += 2
		}
		must(t, lines.Err())
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // It was killed.

		s := openAt(t, path)
		var verdict string
		must(t, s.db.QueryRow("PRAGMA integrity_check").Scan(&verdict))
		got := len(ids(t, s, Query{}))
		if got < stored || got%2 != 0 || verdict != "ok" || s.SetAside() != "" {
			t.Fatalf("round %d: %d of %d events, %s, set aside %q", round, got, stored, verdict, s.SetAside())
		}
		stored = got
		must(t, s.Close())
	}
}

var keep = flag.Bool("keep", false, "add a store of the present schema to testdata, unless there is one")

// Each schema leaves a file in testdata, which is never rewritten.
func TestStoresOfEveryVersionOpenWhole(t *testing.T) {
	lives := []report.Life{life("#aaa", 0, 10), life("#bbb", 15, 90)}
	name := func(version int) string { return fmt.Sprintf("testdata/schema-%d.db", version) }
	latest := len(migrationNames())
	if _, err := os.Stat(name(latest)); *keep && errors.Is(err, fs.ErrNotExist) {
		s := openNew(t)
		must(t, s.Append(t.Context(), fullEvent))
		must(t, s.PutLives(t.Context(), lives...))
		must(t, s.PutCursor(t.Context(), "reader", Cursor{Failure: "delivery"}))
		_, err := s.Claim(t.Context(), "msg_1", noon, minute(15))
		must(t, errors.Join(err, s.Close(), os.WriteFile(name(latest), readFile(t, s.path), 0o644)))
	}
	for version := 1; version <= latest; version++ {
		path := filepath.Join(t.TempDir(), "timeline.db")
		must(t, os.WriteFile(path, readFile(t, name(version)), 0o600))
		s := openAt(t, path)
		events, err1 := s.Events(t.Context(), Query{})
		lane, err2 := s.Lives(t.Context(), "k#dev", Window{minute(0), minute(60), 10})
		cursor, err3 := s.Cursor(t.Context(), "reader")
		unseen, err4 := s.Claim(t.Context(), "msg_1", noon, minute(15))
		totals, err5 := s.Totals(t.Context())
		must(t, errors.Join(err1, err2, err3, err4, err5, s.Append(t.Context(), fullEvent)))
		if !reflect.DeepEqual(events, []report.Event{fullEvent}) || !reflect.DeepEqual(lane, Lane{2, lives}) ||
			cursor != (Cursor{Failure: "delivery"}) || unseen || totals[fullEvent.Type].Duration != 320*time.Millisecond {
			t.Errorf("%s: %v, %v, %v, %v, %v", name(version), events, lane, cursor, unseen, totals[fullEvent.Type])
		}
	}
}
