// Package buildcontext finds the files that Tilt or Docker copies into an image, so that each change to one causes a
// rebuild. It reads files and runs nothing. What it cannot work out it keeps quiet about.
package buildcontext

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// build is one image. Its paths are absolute.
type build struct {
	context, dockerfile string
	// tiltfile is empty for a plain `docker build`.
	tiltfile string
	// only and ignore are Tilt's further filters on the context.
	only, ignore []string
}

// reader notes the files that a verdict depends on.
type reader struct{ inputs []string }

// read returns a file's text, which is empty if there is none. ok is false if there is one and it cannot be read.
func (r *reader) read(path string) (text string, ok bool) {
	r.inputs = append(r.inputs, path)
	data, err := textfile.ReadText(path, textfile.MiB)
	return string(data), err == nil || errors.Is(err, fs.ErrNotExist)
}

// Check returns a warning for each of the absolute paths that goes into an image, and the files that it went by, which
// need not exist. byGarden says that a Dockerfile which Tilt does not name is built by Garden, from sources of its own.
func Check(paths report.Paths, files []string, byGarden bool) (findings []report.Finding, inputs []string) {
	var r reader
	for _, file := range files {
		for _, b := range r.buildsAbove(paths.Project, file, byGarden) {
			if ignoreFile, taken := r.takes(b, file); taken {
				findings = append(findings, b.finding(paths, file, ignoreFile))
				break
			}
		}
	}
	slices.Sort(r.inputs)
	return findings, slices.Compact(r.inputs)
}

// buildsAbove returns the builds of the Tiltfiles in the folders that hold a file, and then those of the Dockerfiles
// there that no Tiltfile names.
func (r *reader) buildsAbove(project, file string, byGarden bool) []build {
	var byTilt, plain []build
	byOthers := byGarden
	for dir := filepath.Dir(file); below(project, dir) != "" && dir != "/"; dir = filepath.Dir(dir) {
		tiltfile := filepath.Join(dir, "Tiltfile")
		text, _ := r.read(tiltfile)
		builds, complete := tiltBuilds(tiltfile, text)
		byTilt, byOthers = append(byTilt, builds...), byOthers || !complete
		plain = append(plain, build{context: dir, dockerfile: filepath.Join(dir, "Dockerfile")})
	}
	return append(byTilt, slices.DeleteFunc(plain, func(b build) bool {
		return byOthers || slices.ContainsFunc(byTilt, func(other build) bool { return other.dockerfile == b.dockerfile })
	})...)
}

// below returns a path as seen from a folder, or "" if it is not in there.
func below(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return ""
}

// takes reports whether a change to a file causes a rebuild, and returns the ignore file that would prevent it.
func (r *reader) takes(b build, file string) (ignoreFile string, taken bool) {
	rel := below(b.context, file)
	keeps := func(only string) bool { return covers(only, rel) }
	if rel == "" || matches(b.ignore, rel) || b.only != nil && !slices.ContainsFunc(b.only, keeps) {
		return "", false
	}
	if dockerfile, _ := r.read(b.dockerfile); !copies(dockerfile, rel) {
		return "", false
	}
	dir := filepath.Dir(b.tiltfile)
	if b.tiltfile != "" && r.ignores(filepath.Join(dir, ".tiltignore"), below(dir, file)) {
		return "", false
	}
	ignoreFile = b.dockerfile + ".dockerignore" // Docker reads only the first of the two
	if own, _ := r.read(ignoreFile); own == "" {
		ignoreFile = filepath.Join(b.context, ".dockerignore")
	}
	return ignoreFile, !r.ignores(ignoreFile, rel)
}

// ignores reports whether an ignore file may exclude a path.
func (r *reader) ignores(ignoreFile, rel string) bool {
	text, ok := r.read(ignoreFile)
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	return !ok || err != nil || matches(patterns, rel)
}

func matches(patterns []string, rel string) bool {
	matched, _ := patternmatcher.MatchesOrParentMatches(rel, patterns) // a bad pattern fails the build
	return matched
}

var escapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (b build) finding(paths report.Paths, file, ignoreFile string) report.Finding {
	builder := "Docker"
	if b.tiltfile != "" {
		builder = "Tilt"
	}
	f := report.CopyInBuildContext.Finding(paths.Show(file), "", fmt.Sprintf(
		"%s copies this file from its build context, so each new token makes %s build again, and goes into the image.",
		paths.Show(b.dockerfile), builder))
	f.Snippet = "/" + escapes.Replace(below(b.context, file)) + "\n"
	return f.Advise("Add this line to "+paths.Show(ignoreFile)+". If the container needs the file, mount it, and have "+
		"no COPY name it.", "")
}
