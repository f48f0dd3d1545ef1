package observe

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

const maxCodeSize = 16 * textfile.MiB

var kubeconfigWords = []string{"kubeconfig", "kube_config", "kube-config", ".kube/", "current-context"}

// codeFile is what is kept of one file of code or variables.
type codeFile struct {
	digest             secret.Fingerprint
	mentionsKubeconfig bool
	needsTofu          bool
	syntax             *report.Finding
}

// codeReader reads the code and the variables of roots.
type codeReader struct {
	sources memo[terraform.Sources]
	files   memo[codeFile]
}

func (c *codeReader) read(d draft) {
	defer c.sources.sweep()
	defer c.files.sweep()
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
	d.watch(r.VarFiles...)
	gardens := []string{filepath.Join(r.Dir, terraform.GardenVarFile)}
	r.Code.VarFiles = slices.Concat(sources.Variables, gardens, r.VarFiles)

	// Garden's own variable file is left out: Garden rewrites it on every run, and notices changes to its
	// variables by itself.
	var digests []string
	for _, path := range slices.Concat(sources.Code, sources.Variables, r.VarFiles) {
		digests = append(digests, path, string(c.readFile(d, r, path, active)))
	}
	for _, pair := range r.Env {
		digests = append(digests, pair.Reveal())
	}
	r.Code.Digest = secret.Digest(digests...)
}

// readFile adds what one file shows to r, and returns its digest.
func (c *codeReader) readFile(d draft, r *snapshot.Root, path string, active bool) secret.Fingerprint {
	read := c.files.file(path, func(path string) (codeFile, error) { return loadCode(path, d.Paths.Show(path)) })
	if written := read.stamps[0]; written.exists() && written.time().After(r.Code.WrittenAt) {
		r.Code.Newest, r.Code.WrittenAt = path, written.time()
	}
	if read.err != nil {
		r.Code.Broken = true
		kind := snapshot.UnusedCodeUnreadable
		if active {
			kind = snapshot.CodeUnreadable
		}
		d.fault(kind, d.Paths.Show(path), "", read.err.Error())
		return ""
	}
	file := read.value
	r.Code.MentionsKubeconfig = r.Code.MentionsKubeconfig || file.mentionsKubeconfig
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
	return file.digest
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
		needsTofu:          mentions(`key_provider "`) || strings.Contains(filepath.Base(path), ".tofu"),
	}, nil
}
