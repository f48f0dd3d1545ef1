package gardenbridge

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
)

// A preInit script may call another, but Garden is never far up.
const maxAncestors = 8

// valuedOptions are those that every command has, and that take the next argument as their value.
var valuedOptions = []string{"--env", "-e", "--var", "--root", "--log-level", "-l", "--logger-type", "--output", "-o"}

// arguments are a Garden's, without the program's own name.
type arguments []string

// split returns the values that are given for an option of these names, and the words that are no options.
func (a arguments) split(names ...string) (values, words []string) {
	for i := 0; i < len(a) && a[i] != "--"; i++ {
		name, value, hasValue := strings.Cut(a[i], "=")
		if !hasValue && slices.Contains(valuedOptions, name) && i+1 < len(a) {
			i++
			value = a[i]
		}
		if slices.Contains(names, name) {
			values = append(values, value)
		} else if !strings.HasPrefix(name, "-") {
			words = append(words, a[i])
		}
	}
	return values, words
}

// option returns the last value given for an option.
func (a arguments) option(names ...string) string {
	values, _ := a.split(names...)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Caller is the Garden that runs this process from a preInit script. Its zero value is for none.
type Caller struct {
	PID int
	Flags
	// Serves says that it takes many commands, each of which may name another environment.
	Serves bool
	// RunsTerraform says that its command is `plugins terraform`, for which Garden applies nothing by itself.
	RunsTerraform bool
}

// FindCaller looks among this process's ancestors.
func FindCaller() Caller {
	pid := int32(os.Getppid())
	for range maxAncestors {
		ancestor := &process.Process{Pid: pid}
		commandLine, _ := ancestor.CmdlineSlice() // one that cannot be read is not this user's Garden
		if caller, found := callerIn(commandLine); found {
			caller.PID = int(pid)
			return caller
		}
		var err error
		if pid, err = ancestor.Ppid(); err != nil || pid == 0 {
			break
		}
	}
	return Caller{}
}

// callerIn reads the command line of a Garden, which may be a script that Node runs.
func callerIn(commandLine []string) (Caller, bool) {
	i := slices.IndexFunc(commandLine, func(word string) bool {
		return slices.Contains([]string{"garden", "garden.js", "garden.mjs"}, filepath.Base(word))
	})
	if i < 0 {
		return Caller{}, false
	}
	args := arguments(commandLine[i+1:])
	overrides, words := args.split("--var")
	if len(words) > 0 && words[0] == "serve" { // unlike `garden dev`, it passes none on to the commands that it gets
		overrides = nil
	}
	watches := slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == "--sync" || name == "--logs" || name == "--forward" // these start `garden dev`
	})
	return Caller{
		Flags:         Flags{Environment: args.option("--env", "-e"), Overrides: overrides},
		Serves:        watches || len(words) > 0 && slices.Contains([]string{"dev", "serve", "up"}, words[0]),
		RunsTerraform: len(words) > 1 && words[0] == "plugins" && words[1] == "terraform",
	}, true
}
