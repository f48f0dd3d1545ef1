package gardenbridge

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	v8 "github.com/unwilt/unwilt/gardenbridge/internal/v8"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

func newStatus(value string) Status {
	s := Status{Outputs: outputs.Set{}, ConfigHash: "abc", ResolvedAt: time.UnixMilli(1_800_000_000_123)}
	s.Outputs.Put("value", []byte(value))
	return s
}

// cachedProject returns the cache of a new project whose file holds content.
func cachedProject(t *testing.T, content string) *Cache {
	t.Helper()
	dir := files{CachePath("", "terraform"): content}.write(t)
	cache, err := ReadCache(CachePath(dir, "terraform"))
	must(t, err)
	return cache
}

// wantOnly checks that path holds s, and that nothing lies beside it.
func wantOnly(t *testing.T, path string, s Status) {
	t.Helper()
	got, err := ReadCache(path)
	must(t, err)
	differing := got.Outputs.Differences(s.Outputs)
	if len(differing) > 0 || got.ConfigHash != s.ConfigHash || !got.ResolvedAt.Equal(s.ResolvedAt) || !got.Writable {
		t.Errorf("got %+v; these outputs differ: %v", got, differing)
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info
}

func TestOnlyTheShapeThatGardenWritesIsWritable(t *testing.T) {
	type fields = map[string]any
	const absent = "absent"
	for name, test := range map[string]struct {
		change fields
		want   bool
	}{
		"as Garden writes it":   {nil, true},
		"a null inside a value": {fields{"outputs": fields{"a": []any{nil}}}, true},
		"a further field":       {fields{"detail": fields{}}, false},
		"one field for another": {fields{"cached": absent, "disableCache": true}, false},
		"not ready":             {fields{"ready": false}, false},
		"no outputs":            {fields{"outputs": nil}, false},
		"no hash":               {fields{"configHash": absent}, false},
		"a hash of a new type":  {fields{"configHash": 1.0}, false},
		"a null output":         {fields{"outputs": fields{"a": nil}}, false},
		"a date in an output":   {fields{"outputs": fields{"a": []any{fields{"b": time.Unix(1, 0)}}}}, false},
	} {
		file := fields{"ready": true, "outputs": fields{}, "cached": true, "resolvedAt": time.Unix(1, 0), "configHash": "a"}
		maps.Copy(file, test.change)
		maps.DeleteFunc(file, func(_ string, value any) bool { return value == absent })
		data, err := v8.Encode(file)
		must(t, err)
		cache := cachedProject(t, string(data))
		err = cache.Correct(newStatus("1"))
		after, _ := os.ReadFile(cache.Path)
		if cache.Writable != test.want || (err == nil) != test.want || (string(after) != string(data)) != test.want {
			t.Errorf("%s: Writable = %v, Correct = %v", name, cache.Writable, err)
		}
	}
}

func TestCorrectWritesGardensFilesBackWithoutLoss(t *testing.T) {
	for _, name := range []string{"plain/terraform.cache", "all-types/terraform.cache", "all-types/terraform.node14.cache"} {
		cache := cachedProject(t, sample(t, name))
		status := Status{cache.Outputs, cache.ConfigHash, cache.ResolvedAt}
		must(t, cache.Correct(status))
		wantOnly(t, cache.Path, status)
		if data, _ := os.ReadFile(cache.Path); data[1] != 13 || len(cache.ConfigHash) != 64 {
			t.Errorf("%s: version %d, which Node 14 cannot read, or the hash %q", name, data[1], cache.ConfigHash)
		}
	}
}

func TestCorrectYieldsToAnotherWriter(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(path string) error
		left      int
	}{
		"rewritten":          {func(path string) error { return os.WriteFile(path, []byte("theirs"), 0o600) }, 1},
		"deleted":            {os.Remove, 0},
		"its folder deleted": {func(path string) error { return os.RemoveAll(filepath.Dir(path)) }, 0},
	} {
		cache := cachedProject(t, sample(t, "plain/terraform.cache"))
		must(t, test.meanwhile(cache.Path))
		err := cache.Correct(newStatus("1"))
		entries, _ := os.ReadDir(filepath.Dir(cache.Path))
		data, _ := os.ReadFile(cache.Path)
		if !errors.Is(err, ErrOvertaken) || len(entries) != test.left || test.left == 1 && string(data) != "theirs" {
			t.Errorf("%s: error = %v, leaving %v", name, err, entries)
		}
	}
}

func TestCorrectNeverWidensTheMode(t *testing.T) {
	for before, want := range map[fs.FileMode]fs.FileMode{0o664: 0o600, 0o600: 0o600, 0o440: 0o400} {
		cache := cachedProject(t, sample(t, "plain/terraform.cache"))
		must(t, os.Chmod(cache.Path, before))
		must(t, cache.Correct(newStatus("1")))
		if got := stat(t, cache.Path).Mode(); got != want {
			t.Errorf("%v became %v", before, got)
		}
	}
}

func TestCorrectKeepsALink(t *testing.T) {
	target := cachedProject(t, sample(t, "plain/terraform.cache")).Path
	link := filepath.Join(t.TempDir(), "terraform.json")
	must(t, os.Symlink(target, link))
	cache, err := ReadCache(link)
	must(t, err)
	must(t, cache.Correct(newStatus("1")))
	wantOnly(t, target, newStatus("1"))
}

func TestAReaderNeverMissesTheCacheDuringACorrection(t *testing.T) {
	path := cachedProject(t, sample(t, "plain/terraform.cache")).Path
	done := make(chan struct{})
	var reader sync.WaitGroup
	defer reader.Wait()
	defer close(done)
	reader.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			if _, err := ReadCache(path); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for range 30 {
		cache, err := ReadCache(path)
		must(t, err)
		must(t, cache.Correct(newStatus(`"`+strings.Repeat("x", 1<<16)+`"`)))
	}
}

func TestRootLeavesTheCacheToItsUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	project, user := t.TempDir(), owner{1234, 5678}
	must(t, os.Chown(project, user.uid, user.gid))
	path := CachePath(project, "terraform")
	must(t, CreateCache(path, newStatus("1")))
	cache, err := ReadCache(path)
	must(t, err)
	must(t, cache.Correct(newStatus("2")))
	for ; path != project; path = filepath.Dir(path) {
		if got := ownerOf(stat(t, path)); got != user {
			t.Errorf("%s belongs to %v", filepath.Base(path), got)
		}
	}
}

func TestCreateCacheWritesOnlyAMissingFile(t *testing.T) {
	for name, link := range map[string]func(string, string) error{
		"with hard links": os.Link,
		"without":         func(string, string) error { return &os.LinkError{Err: syscall.EPERM} },
	} {
		path := CachePath(t.TempDir(), "terraform")
		must(t, createCache(path, newStatus("1"), link))
		if err := createCache(path, newStatus("2"), link); !errors.Is(err, ErrOvertaken) {
			t.Errorf("%s: error = %v", name, err)
		}
		wantOnly(t, path, newStatus("1"))
		if mode := stat(t, path).Mode(); mode != 0o600 {
			t.Errorf("%s: mode = %v", name, mode)
		}
	}
}

func TestCreateCacheDoesNotBringADeletedProjectBack(t *testing.T) {
	project := filepath.Join(t.TempDir(), "gone")
	err := CreateCache(CachePath(project, "terraform"), newStatus("1"))
	if _, statErr := os.Stat(project); !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), project) || statErr == nil {
		t.Errorf("error = %v; then %v", err, statErr)
	}
}

func TestEncodeRefusesWhatCouldNotBeReadBack(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Status)
		cause  string
	}{
		"no hash":      {func(s *Status) { s.ConfigHash = "" }, "config hash"},
		"no time":      {func(s *Status) { s.ResolvedAt = time.Time{} }, "a time"},
		"not JSON":     {func(s *Status) { s.Outputs["a"] = secret.New("hunter2") }, "output a is not JSON"},
		"a vast value": {func(s *Status) { s.ConfigHash = strings.Repeat("x", maxCacheSize) }, "limit"},
	} {
		status := newStatus("1")
		test.change(&status)
		if _, err := status.Encode(); err == nil || !strings.Contains(err.Error(), test.cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

// unsafeNumbers says for each output whether Garden 0.14.20 ignored a cache that held it.
var unsafeNumbers = map[string]bool{
	`9007199254740993`: true,
	`{"a":[1e21]}`:     true,
	`{"443":1e21}`:     false,
	`[9007199254740991,1e-300,0.1234567890123456]`: false,
}

func TestEncodeRefusesNumbersThatGardenWould(t *testing.T) {
	for value, want := range unsafeNumbers {
		if _, err := newStatus(value).Encode(); errors.Is(err, ErrUnsafeNumber) != want || (err != nil) != want {
			t.Errorf("%s: error = %v", value, err)
		}
	}
}

func TestGardenUsesAWrittenCache(t *testing.T) {
	needGarden(t)
	const value = `{"443":[0.5,-7,null,true,[],{}],"text":"日本語 🌱"}`
	project := files{
		"garden.yml": header + "providers: [{name: terraform, initRoot: infra, autoApply: true, version: null}]\n" +
			"outputs: [{name: value, value: '${jsonEncode(providers.terraform.outputs.value)}'}]",
		"infra/main.tf": "any run of Terraform fails",
	}
	dir, err := filepath.EvalSymlinks(project.write(t))
	must(t, err)
	status := newStatus(value)
	status.ConfigHash = project.loadFrom(t, dir).Stacks("dev")[0].ConfigHashes[0]
	status.ResolvedAt = time.Now()
	must(t, CreateCache(CachePath(dir, "terraform"), status))
	var answer struct{ Result struct{ Value string } }
	must(t, json.Unmarshal([]byte(runGarden(t, dir, "get", "outputs", "--output", "json")), &answer))
	if answer.Result.Value != value {
		t.Errorf("got %s", answer.Result.Value)
	}
}
