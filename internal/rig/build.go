package rig

import (
	"os"
	"os/exec"
	"strings"
	"time"
)

// buildPatience allows for a cold build cache on a small machine.
const buildPatience = 20 * time.Minute

// Build runs a build tool, such as make or go, in dir; it must succeed. It has the sandbox's home, with the
// caller's PATH and Go caches.
func (s *Sandbox) Build(dir string, tool Tool, args ...string) Result {
	s.t.Helper()
	variables := []string{"PATH=" + os.Getenv("PATH")}
	names := []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "GOPROXY", "GOTOOLCHAIN"}
	values, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	check(s.t, err)
	for i, value := range strings.Split(string(values), "\n")[:len(names)] {
		variables = append(variables, names[i]+"="+value)
	}
	// Otherwise go leaves a child that writes to the home folder after the test has removed it.
	for _, config := range []string{"~/.config", "~/Library/Application Support"} {
		s.Write(config+"/go/telemetry/mode", "off")
	}
	return s.In(dir).With(variables...).Start(Need(s.t, tool), args...).WaitUpTo(buildPatience).OK()
}
