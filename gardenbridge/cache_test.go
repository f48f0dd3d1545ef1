package gardenbridge

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

func TestCachesDecodeToNodesValuesAndEqualTheirState(t *testing.T) {
	for _, name := range []string{"plain/terraform.cache", "all-types/terraform.cache", "all-types/terraform.node14.cache"} {
		cache, err := ReadCache(filepath.Join("testdata", name))
		must(t, err)
		var node struct {
			Outputs    map[string]json.RawMessage
			ResolvedAt time.Time
		}
		var state struct {
			Outputs map[string]struct{ Value json.RawMessage }
		}
		must(t, json.Unmarshal([]byte(sample(t, filepath.Dir(name)+"/terraform.decoded.json")), &node))
		must(t, json.Unmarshal([]byte(sample(t, filepath.Dir(name)+"/terraform.tfstate")), &state))
		fromNode, fromState := outputs.Set{}, outputs.Set{}
		for output, value := range node.Outputs {
			fromNode.Put(output, value)
		}
		for output, value := range state.Outputs {
			fromState.Put(output, value.Value)
		}
		if differing := append(cache.Outputs.Differences(fromNode), cache.Outputs.Differences(fromState)...); len(differing) > 0 || len(cache.Outputs) == 0 {
			t.Errorf("%s: these differ: %v", name, differing)
		}
		if !cache.ResolvedAt.Equal(node.ResolvedAt) {
			t.Errorf("%s: resolved at %v, want %v", name, cache.ResolvedAt, node.ResolvedAt)
		}
	}
}

func TestCacheFileNames(t *testing.T) {
	dir := files{"kubernetes.json": sample(t, "kubernetes.cache"), "terraform.dev.json": sample(t, "terraform-without-init-root.cache")}.write(t)
	c, err := ReadCache(filepath.Join(dir, "kubernetes.json"))
	must(t, err)
	if c.Provider != "kubernetes" || c.Environment != "" || c.ModTime.IsZero() || len(c.Outputs) != 1 || c.Outputs["app-namespace"].Reveal() != `"demo"` {
		t.Errorf("got %+v", c)
	}
	c, err = ReadCache(filepath.Join(dir, "terraform.dev.json"))
	must(t, err)
	if c.Provider != "terraform" || c.Environment != "dev" || c.Outputs == nil || len(c.Outputs) != 0 {
		t.Errorf("got %+v", c)
	}
}

func TestReadCacheGivesTheCauseWithoutThePath(t *testing.T) {
	dir := files{"empty": "", "json": "{}", "other": "\xff\x0fo{\x00", "half": sample(t, "kubernetes.cache")[:50]}.write(t)
	must(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	for name, cause := range map[string]string{"empty": "empty", "json": "format", "other": "status", "half": "ends early", "fifo": "pipe", "gone": "no such file"} {
		_, err := ReadCache(filepath.Join(dir, name))
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), dir) || errors.Is(err, fs.ErrNotExist) != (name == "gone") {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestEvictRemovesOnlyWhatWasRead(t *testing.T) {
	old := sample(t, "plain/terraform.cache")
	path := filepath.Join(files{"terraform.json": old}.write(t), "terraform.json")
	cache, err := ReadCache(path)
	must(t, err)
	evict := func(wantRemoved, wantThere bool) {
		t.Helper()
		removed, err := cache.Evict()
		if _, statErr := os.Stat(path); err != nil || removed != wantRemoved || (statErr == nil) != wantThere {
			t.Errorf("Evict = %v, %v; then %v", removed, err, statErr)
		}
	}
	must(t, os.WriteFile(path, []byte(strings.Replace(old, "readyT", "readyF", 1)), 0o600))
	evict(false, true)
	must(t, os.WriteFile(path, []byte(old), 0o600))
	evict(true, false)
	evict(false, false)
}

func TestCacheLifetime(t *testing.T) {
	for value, want := range map[string]time.Duration{"": time.Hour, "0": time.Hour, "soon": time.Hour, "90": 90 * time.Second, "-1": 0} {
		if got := CacheLifetime(func(name string) string { return files{"GARDEN_CACHE_TTL": value}[name] }); got != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
}

func TestLastUnauthorized(t *testing.T) {
	expired := sample(t, "error-expired-token.log")
	stamp, written := time.Date(2026, 12, 25, 9, 53, 3, 105e6, time.UTC), time.Unix(1_800_000_000, 0)
	for name, test := range map[string]struct {
		log  string
		want time.Time
	}{
		"the sample":          {expired, stamp},
		"the later of two":    {expired + "\n[2026-12-25T10:53:03.105Z] error: You must be logged in to the server (Unauthorized)", stamp.Add(time.Hour)},
		"no stamp":            {"Request failed with response code 401", written},
		"other 401s":          {"[2026-12-25T09:53:03.401Z] failed at api.js:401:7 with code 4010", time.Time{}},
		"before the tail":     {expired + strings.Repeat("x\n", logTail), time.Time{}},
		"after much else":     {strings.Repeat("x\n", logTail) + expired, stamp},
		"a log that is empty": {"", time.Time{}},
	} {
		project := files{".garden/error.log": test.log}.write(t)
		must(t, os.Chtimes(ErrorLog(project), written, written))
		if got := LastUnauthorized(project); !got.Equal(test.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	project := files{".garden/x": ""}.write(t)
	missing := LastUnauthorized(project)
	must(t, syscall.Mkfifo(ErrorLog(project), 0o600))
	if !missing.IsZero() || !LastUnauthorized(project).IsZero() {
		t.Error("a missing log or a pipe has a 401")
	}
}
