package observe

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

const maxCodeSize = 16 * textfile.MiB

var kubeconfigWords = []string{"kubeconfig", "kube_config", "kube-config", ".kube/", "current-context"}

// tokenSource matches the start of a data source that may give a token.
var tokenSource = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`data\s+"[^\n{]*(token|_auth|client_config|cred|vault_)`)
})

// codeFile is what is kept of one file of code or variables.
type codeFile struct {
	digest             secret.Fingerprint
	mentionsKubeconfig bool
	mentionsToken      bool
	mentionsFiles      bool
	needsTofu          bool
	syntax             *report.Finding
}

// codeReader reads the code and the variables of roots.
type codeReader struct {
	sources memo[terraform.Sources]
	files   memo[codeFile]
	inputs  inputReader
}

func (c *codeReader) read(d draft) {
	defer c.sources.sweep()
	defer c.files.sweep()
	defer c.inputs.sweep()
	active := activeDirs(d.Roots)
	for _, r := range d.Roots {
		c.readRoot(d, r, active[r.Dir])
	}
}

func activeDirs(roots []*snapshot.Root) map[string]bool {
	active := map[string]bool{}
	for _, r := range roots {
		active[r.Dir] = active[r.Dir] || r.Active
	}
	return active
}

func (c *codeReader) readRoot(d draft, r *snapshot.Root, active bool) {
	dirs := append([]string{r.Dir}, r.Modules...)
	sources := c.sources.get(strings.Join(dirs, "\x00"), func() (terraform.Sources, []string, error) {
		return r.Sources(), dirs, nil
	}).value
	d.watch(sources.Patterns...)
	r.Code.Files = len(sources.Code) + len(sources.Variables)
	shellFiles, _ := r.ShellVariables(d.project.Environ)
	d.watch(slices.Concat(r.VarFiles, shellFiles)...)
	gardens := []string{filepath.Join(r.Dir, terraform.GardenVarFile)}
	r.Code.VarFiles = slices.Concat(sources.Variables, gardens, r.VarFiles)

	// Garden's own variable file is left out: Garden rewrites it on every run, and notices changes to its
	// variables by itself.
	var digests []string
	mentionsFiles := false
	for _, path := range slices.Concat(sources.Code, sources.Variables, r.VarFiles) {
		file := c.readFile(d, r, path, active)
		digests, mentionsFiles = append(digests, path, string(file.digest)), mentionsFiles || file.mentionsFiles
	}
	for _, pair := range r.Env {
		digests = append(digests, pair.Reveal())
	}
	r.Code.Inputs = shellFiles
	if mentionsFiles && isProviderRoot(d, r) {
		varFiles := slices.Concat(sources.Variables, r.VarFiles, shellFiles)
		r.Code.Inputs = append(r.Code.Inputs, c.inputs.find(d, r, secret.Digest(digests...), varFiles)...)
	}
	for _, path := range r.Code.Inputs {
		digests = append(digests, path, string(c.inputs.digest(r, path)))
	}
	r.Code.Digest = secret.Digest(digests...)
}

// isProviderRoot reports whether Garden may cache the root's outputs. No other root's edits are acted on.
func isProviderRoot(d draft, r *snapshot.Root) bool {
	return slices.ContainsFunc(d.Stacks, func(s *snapshot.Stack) bool { return s.Provider && slices.Contains(s.Roots, r) })
}

func noteWritten(r *snapshot.Root, path string, written stamp) {
	if written.exists() && written.time().After(r.Code.WrittenAt) {
		r.Code.Newest, r.Code.WrittenAt = path, written.time()
	}
}

// readFile adds what one file shows to r.
func (c *codeReader) readFile(d draft, r *snapshot.Root, path string, active bool) codeFile {
	read := c.files.file(path, func(path string) (codeFile, error) { return loadCode(path, d.Paths.Show(path)) })
	noteWritten(r, path, read.stamps[0])
	if read.err != nil {
		r.Code.Broken = true
		kind := snapshot.UnusedCodeUnreadable
		if active {
			kind = snapshot.CodeUnreadable
		}
		d.fault(kind, d.Paths.Show(path), "", read.err.Error())
		return codeFile{}
	}
	file := read.value
	r.Code.MentionsKubeconfig = r.Code.MentionsKubeconfig || file.mentionsKubeconfig
	r.Code.MentionsToken = r.Code.MentionsToken || file.mentionsToken
	if file.needsTofu {
		r.Tool = terraform.OpenTofu
	}
	if file.syntax != nil {
		finding := *file.syntax
		r.Code.Broken = r.Code.Broken || finding.Severity == report.Error
		if !active {
			finding = atMostWarning(finding)
		}
		d.Findings = append(d.Findings, finding)
	}
	return file
}

func atMostWarning(f report.Finding) report.Finding {
	if f.Severity == report.Error {
		f.Severity = report.Warning
	}
	return f
}

func loadCode(path, shown string) (codeFile, error) {
	text, err := textfile.ReadText(path, maxCodeSize)
	if err != nil {
		return codeFile{}, err
	}
	lower := bytes.ToLower(text)
	mentions := func(word string) bool { return bytes.Contains(lower, []byte(word)) }
	return codeFile{
		digest: secret.Digest(string(text)), syntax: tfcheck.Syntax(shown, text),
		mentionsKubeconfig: slices.ContainsFunc(kubeconfigWords, mentions),
		mentionsToken:      tokenSource().Match(lower),
		mentionsFiles:      mentions("file"),
		needsTofu:          mentions(`key_provider "`) || strings.Contains(filepath.Base(path), ".tofu"),
	}, nil
}
