package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Link is [Sandbox.Init] with Terraform for a root with local state and large providers, such as "google". It lays out
// what `init` would, except for the lock file's checksums: with those, every command reads each provider in full.
func (s *Sandbox) Link(dir string, providers ...string) *Root {
	s.t.Helper()
	mirror := Providers(s.t)
	var lock strings.Builder
	for _, name := range providers {
		address := "registry.terraform.io/hashicorp/" + name
		found, _ := filepath.Glob(filepath.Join(mirror, address, "*", "*"))
		if len(found) == 0 {
			missing(s.t, "Terraform's "+name+" provider")
		}
		link := s.Path(filepath.Join(dir, ".terraform", "providers", strings.TrimPrefix(found[0], mirror)))
		check(s.t, os.MkdirAll(filepath.Dir(link), 0o755))
		check(s.t, os.Symlink(found[0], link))
		fmt.Fprintf(&lock, "provider %q {\n  version = %q\n}\n", address, filepath.Base(filepath.Dir(found[0])))
	}
	s.Write(filepath.Join(dir, ".terraform.lock.hcl"), lock.String())
	root := &Root{Dir: dir, s: s, tool: Terraform}
	root.Run("get", "-no-color").OK()
	return root
}
