package rig

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig/fakegarden"
)

// Outputs are Terraform outputs by name.
type Outputs = fakegarden.Outputs

// TerraformCache is the path, in a project, of the terraform provider's status file.
const TerraformCache = ".garden/cache/provider-statuses/terraform.json"

// WriteCache writes a provider's status file in Garden's format, and returns its absolute path. For the name
// that Garden 0.12 used, give the provider as "terraform.ENVIRONMENT". Its hash belongs to no config, so Garden
// would not use it; [GardenProject.WriteCache] writes one that it would.
func (s *Sandbox) WriteCache(provider string, outputs Outputs, resolvedAt time.Time) string {
	s.t.Helper()
	s.nextFileTime()
	check(s.t, fakegarden.WriteCache(s.Project, provider, outputs, resolvedAt))
	path := fakegarden.CacheFile(s.Project, provider)
	backdate(s.t, path, resolvedAt)
	return path
}

// nextFileTime returns once the file system's clock has ticked. Garden runs Terraform before it writes its file, so
// that is never of the same time as the code or the state from before.
func (s *Sandbox) nextFileTime() {
	s.t.Helper()
	now := func() time.Time {
		info, err := os.Stat(s.Write(filepath.Join(s.Root, "clock"), "tick"))
		check(s.t, err)
		return info.ModTime()
	}
	start := now()
	poll(func() bool { return now().After(start) })
}

// backdate gives a status file the time at which Garden would have written it.
func backdate(t testing.TB, path string, resolvedAt time.Time) {
	t.Helper()
	if time.Since(resolvedAt).Abs() > time.Second {
		check(t, os.Chtimes(path, resolvedAt, resolvedAt))
	}
}

// Garden stands in for `garden dev`: a real process, with a working folder, an entry in
// ~/.garden/global-config.json and the reload API. It stays listed after Stop, as a dead Garden does.
//
// It is for tests of the reload call itself, and is never the real Garden. One that deploys is a [RunningGarden].
type Garden struct {
	*Process
	URL, Key string

	s       *Sandbox
	control string
}

// Reload is one reload command that came with the right key.
type Reload struct {
	Time time.Time
	// CacheExisted says whether [TerraformCache] was in Garden's working folder at that moment.
	CacheExisted bool
}

// Garden starts a stand-in in the project. One for another project is s.In(dir).Garden().
func (s *Sandbox) Garden() *Garden {
	s.t.Helper()
	g := &Garden{Key: rand.Text(), s: s}
	g.control = filepath.Dir(s.Write(filepath.Join(s.Root, "garden-"+rand.Text(), "reloads"), ""))
	program := filepath.Join(run.dir, "garden")
	g.Process = s.With("STAND_IN_KEY="+g.Key, "STAND_IN_CONTROL="+g.control).Start(program, "dev")
	g.URL = strings.Replace(g.WaitForURL(), "127.0.0.1", "localhost", 1)
	s.ListGarden(g.PID, g.URL, g.Key)
	return g
}

// ListGarden adds or replaces an entry in Garden's process list, for tests of entries that mislead.
func (s *Sandbox) ListGarden(pid int, url, key string) {
	s.t.Helper()
	check(s.t, fakegarden.List(s.Home, pid, url, key))
}

// Reloads returns the reloads so far. Each is recorded before it is answered.
func (g *Garden) Reloads() []Reload {
	g.t.Helper()
	var reloads []Reload
	for line := range strings.Lines(g.s.Read(filepath.Join(g.control, "reloads"))) {
		var reload Reload
		check(g.t, json.Unmarshal([]byte(line), &reload))
		reloads = append(reloads, reload)
	}
	return reloads
}

// WaitForReloads waits until there have been at least count reloads, and returns them.
func (g *Garden) WaitForReloads(count int) []Reload {
	g.t.Helper()
	Eventually(g.t, fmt.Sprintf("reload number %d", count), func() bool { return len(g.Reloads()) >= count })
	return g.Reloads()
}

// Hang makes it record reloads but answer none until resume is called.
func (g *Garden) Hang() (resume func()) {
	g.t.Helper()
	flag := g.s.Write(filepath.Join(g.control, "hang"), "")
	return func() { os.Remove(flag) }
}

// playGarden is the stand-in's own process.
func playGarden() error {
	if len(os.Args) > 1 && os.Args[1] != "dev" {
		return fakegarden.Run(os.Args[1], os.Args[2:])
	}
	control := os.Getenv("STAND_IN_CONTROL")
	log, err := os.OpenFile(filepath.Join(control, "reloads"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("Garden stand-in at http://%s\n", listener.Addr())
	return http.Serve(listener, fakegarden.API(os.Getenv("STAND_IN_KEY"), func(r *http.Request) {
		reload := Reload{Time: time.Now(), CacheExisted: exists(TerraformCache)}
		if err := json.NewEncoder(log).Encode(reload); err != nil {
			os.Exit(exitCode(err))
		}
		poll(func() bool { return !exists(filepath.Join(control, "hang")) || r.Context().Err() != nil })
	}))
}
