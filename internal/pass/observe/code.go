package observe

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

const maxCodeSize = 16 * textfile.MiB

// codeFile is what is kept of one file of code or variables.
type codeFile struct {
	digest             secret.Fingerprint
	mentionsKubeconfig bool
	encrypts           bool
	syntax             *report.Finding
}

func (p *pass) readCode(r *snapshot.Root) {
	dirs := append([]string{r.Dir}, r.Modules...)
	sources := p.sources.get(strings.Join(dirs, "\x00"), func() (terraform.Sources, []string, error) {
		return r.Sources(), dirs, nil
	}).value
	p.watch(sources.Patterns...)
	p.watch(r.VarFiles...)
	r.Code.VarFiles = slices.Concat(sources.Variables, []string{filepath.Join(r.Dir, terraform.GardenVarFile)}, r.VarFiles)

	// Garden's own variable file is left out: Garden rewrites it on every run, and notices changes to its
	// variables by itself.
	var digests []string
	for _, path := range slices.Concat(sources.Code, sources.Variables, r.VarFiles) {
		read := p.codeFiles.get(path, func() (codeFile, []string, error) { return p.loadCodeFile(path), []string{path}, nil })
		file := read.value
		digests = append(digests, path, string(file.digest))
		if written := read.stamps[0].time(); read.stamps[0].exists() && written.After(r.Code.WrittenAt) {
			r.Code.Newest, r.Code.WrittenAt = path, written
		}
		r.Code.MentionsKubeconfig = r.Code.MentionsKubeconfig || file.mentionsKubeconfig
		if r.Tool == "" && (file.encrypts || strings.Contains(filepath.Base(path), ".tofu")) {
			r.Tool = terraform.OpenTofu
		}
		if file.syntax != nil {
			finding := *file.syntax
			if finding.Severity == report.Error {
				r.Code.Broken = true
				if !p.activeDir(r.Dir) {
					finding.Severity = report.Warning
				}
			}
			p.report(finding)
		}
	}
	for _, pair := range r.Env {
		digests = append(digests, pair.Reveal())
	}
	r.Code.Digest = secret.Digest(digests...)
}

func (p *pass) activeDir(dir string) bool {
	return slices.ContainsFunc(p.s.Roots, func(r *snapshot.Root) bool { return r.Active && r.Dir == dir })
}

func (p *pass) loadCodeFile(path string) codeFile {
	name := p.paths.Show(path)
	text, err := textfile.ReadText(path, maxCodeSize)
	if err != nil {
		return codeFile{syntax: &report.Finding{
			Code: report.ProjectUnreadable, Severity: report.Error, Where: name,
			Message: "It cannot be read: " + err.Error() + ".", Fix: "Make it a readable file, or remove what names it.",
		}}
	}
	lower := bytes.ToLower(text)
	return codeFile{
		digest: secret.Digest(string(text)), syntax: tfcheck.Syntax(name, text),
		mentionsKubeconfig: slices.ContainsFunc([]string{"kubeconfig", "kube_config", "kube-config", ".kube/", "current-context"},
			func(word string) bool { return bytes.Contains(lower, []byte(word)) }),
		encrypts: bytes.Contains(text, []byte(`key_provider "`)),
	}
}

// checkCode runs the checks of Terraform code, again only when what they read has changed.
func (p *pass) checkCode() {
	if p.s.CodeChecked = p.options.Checks != NoChecks; !p.s.CodeChecked {
		return
	}
	var findings []report.Finding
	checked := map[string]bool{}
	for _, r := range p.s.Roots {
		if !checked[r.Dir] && (r.Active || p.options.Checks == InFull && !p.activeDir(r.Dir)) {
			findings = append(findings, p.check(r)...)
			for _, dir := range append([]string{r.Dir}, r.Modules...) {
				checked[dir] = true
			}
		}
	}
	for _, dir := range p.tree.code {
		if p.options.Checks == InFull && !checked[dir] {
			folder := p.folder(dir, p.settings(dir, ""))
			r := &snapshot.Root{Root: terraform.Root{Folder: folder, Workspace: folder.Selected}}
			p.readCode(r)
			findings = append(findings, p.check(r)...)
		}
	}
	// A module is checked through its callers and by itself, under different addresses.
	owner := map[string]string{}
	for _, f := range findings {
		place := string(f.Code) + f.Where
		if owner[place] = cmp.Or(owner[place], f.Subject); owner[place] != f.Subject {
			continue
		}
		if p.options.Checks == AsWarnings && f.Severity == report.Error {
			f.Severity = report.Warning
		}
		p.report(f)
	}
	p.report(p.renewedInSources(p.s.Environment)...)
}

func (p *pass) check(r *snapshot.Root) []report.Finding {
	in := CheckInput(p.project, r)
	read := p.checks.get(fmt.Sprint(r.Key(), r.Code.Digest, in.State), func() ([]report.Finding, []string, error) {
		result := tfcheck.Check(in)
		return result.Findings, slices.Concat(result.Inputs, r.Inputs, r.Code.VarFiles), nil
	})
	p.watch(read.inputs...)
	return read.value
}

// CheckInput describes a root to the checks of Terraform code.
func CheckInput(p *project.Project, r *snapshot.Root) tfcheck.Input {
	in := tfcheck.Input{
		Paths: p.Paths, Dir: r.Dir, DataDir: r.DataDir, Workspace: r.Workspace, Tofu: r.Tool == terraform.OpenTofu,
		VarFiles: slices.DeleteFunc(slices.Clone(r.Code.VarFiles), func(path string) bool { return !stampOf(path).exists() }),
		Getenv: func(name string) string {
			for _, pair := range r.Env {
				if value, ok := strings.CutPrefix(pair.Reveal(), name+"="); ok {
					return value
				}
			}
			return p.Getenv(name)
		},
	}
	if r.State != nil {
		in.State = &tfcheck.Evidence{Tokens: r.State.Tokens, ClientCerts: r.State.ClientCerts}
	}
	return in
}

// renewedInSources finds kubeconfigs that get renewed and so would make Garden rebuild an action.
func (p *pass) renewedInSources(env string) []report.Finding {
	var files []string
	for _, e := range p.s.Entries {
		if e.InUse && (e.Renewer != "" || e.Link != nil) && !slices.Contains(files, e.File.Path) {
			files = append(files, e.File.Path)
		}
	}
	if len(files) == 0 || p.garden.File == "" {
		return nil
	}
	read := p.checks.get(fmt.Sprintf("%p %s %q", p.garden, env, files), func() ([]report.Finding, []string, error) {
		inputs := slices.Clone(p.garden.Inputs)
		for _, file := range files {
			for dir := filepath.Dir(file); strings.HasPrefix(dir, p.paths.Project) && dir != "/"; dir = filepath.Dir(dir) {
				inputs = append(inputs, filepath.Join(dir, ".gardenignore"))
			}
		}
		return p.garden.KubeconfigInSources(env, files), inputs, nil
	})
	p.watch(read.inputs...)
	return read.value
}
