package terraform

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/system/secret"
)

const backendNotInitialised = "initialization required"

// initErrors are parts of the summaries of the errors that `init` mends.
var initErrors = []string{
	"Module not installed", "Module source has changed", "Module version requirements have changed",
	"Inconsistent dependency lock file", "Required plugins are not installed", "Missing required provider",
	backendNotInitialised,
}

// NeedsInit reports whether the cause of a failed run is one that `init` mends.
func NeedsInit(cause string) bool {
	return slices.ContainsFunc(initErrors, func(summary string) bool { return strings.Contains(cause, summary) })
}

// GardenWouldInit reports whether Garden runs `init` where a run has failed with this cause. It does where the
// code does not validate, which a backend that was changed in the code has no part in.
func GardenWouldInit(cause string) bool {
	return NeedsInit(cause) && !strings.Contains(cause, backendNotInitialised)
}

// Init runs the `init` that Garden would, for a provider with this backendConfig. Only the guard may call it.
func (run Runner) Init(ctx context.Context, r Root, backendConfig map[string]secret.Value) error {
	j, err := run.start(ctx, r)
	if err != nil {
		return err
	}
	defer j.finish()
	flags, err := likeInit.flags(j.env)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(backendConfig)) {
		flags = append(flags, "-backend-config="+name+"="+backendConfig[name].Reveal())
	}
	args := []string{"init", "-input=false", "-no-color"}
	if !r.HasBackend(backendConfig) {
		args = append(args, "-reconfigure")
	}
	spec := j.spec("", args...)
	spec.Env = append(spec.Env, flagsFor("init", flags))
	_, err = j.execute(ctx, spec)
	return withSummary(err)
}

var lockedProvider = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^provider "([\w./-]+)" \{\s+version\s*= "([\w.+-]+)"`)
})

// noteInitialised goes by the folder of each provider in the lock file, since that file may be there before any `init`.
func (f *Folder) noteInitialised(lock string) {
	parts := append(slices.Sorted(maps.Keys(f.installed)), lock, string(f.BackendID()))
	for _, match := range lockedProvider().FindAllStringSubmatch(lock, -1) {
		dir := filepath.Join(f.DataDir, "providers", match[1], match[2])
		f.Inputs = append(f.Inputs, dir)
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			parts = append(parts, dir)
		}
	}
	f.Initialised = secret.Digest(parts...)
}
