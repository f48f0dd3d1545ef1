package kube

import (
	"os"
	"strings"
)

// Mounted reports whether the file is a mount point of its own, as a single-file bind mount is. It knows only
// on Linux.
func Mounted(path string) bool {
	table, err := os.ReadFile("/proc/self/mountinfo")
	return err == nil && mountedIn(string(table), RealPath(path))
}

func mountedIn(table, path string) bool {
	const mountPoint = 4
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(path)
	for line := range strings.Lines(table) {
		fields := strings.SplitN(line, " ", mountPoint+2)
		if len(fields) > mountPoint && fields[mountPoint] == escaped {
			return true
		}
	}
	return false
}
