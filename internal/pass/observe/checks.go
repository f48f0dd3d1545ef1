package observe

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/buildcontext"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

// CodeChecks says whether, and how, Terraform code is checked.
type CodeChecks int

// The choices.
const (
	NoChecks   CodeChecks = iota
	AsWarnings            // the active roots, never above a warning
	InFull                // every folder with code
)

// checker runs the checks of Terraform code and of what builds take in, which read files themselves. It runs one again
// only when what that read has changed.
type checker struct {
	results memo[[]report.Finding]
	// lasting is the same for all roots, so it is worked out once a run, with its digest.
	lasting       []tfcheck.Context
	lastingDigest secret.Fingerprint
}

func (c *checker) run(d draft, how CodeChecks, looseRoot func(draft, string) *snapshot.Root) []report.Finding {
	defer c.results.sweep()
	c.lasting = lastingContexts(d.Snapshot)
	c.lastingDigest = secret.Digest(fmt.Sprint(c.lasting))
	findings, checked := c.checkRoots(d, how)
	for _, dir := range d.tree.code {
		if how == InFull && !checked[dir] {
			findings = append(findings, c.check(d, looseRoot(d, dir))...)
		}
	}
	// A module is checked through its callers and by itself, under different addresses.
	owner := map[string]string{}
	var once []report.Finding
	for _, f := range findings {
		place := string(f.Code) + f.Where
		owner[place] = cmp.Or(owner[place], f.Subject)
		if how == AsWarnings {
			f = atMostWarning(f)
		}
		if owner[place] == f.Subject {
			once = append(once, f)
		}
	}
	renewed := renewedFiles(d)
	return slices.Concat(once, c.inGardensSources(d, renewed), c.inBuildContexts(d, renewed))
}

func (c *checker) checkRoots(d draft, how CodeChecks) (findings []report.Finding, checked map[string]bool) {
	checked = map[string]bool{}
	active := activeDirs(d.Roots)
	for _, r := range d.Roots {
		if !checked[r.Dir] && (r.Active || how == InFull && !active[r.Dir]) {
			findings = append(findings, c.check(d, r)...)
			for _, dir := range append([]string{r.Dir}, r.Modules...) {
				checked[dir] = true
			}
		}
	}
	return findings, checked
}

func (c *checker) check(d draft, r *snapshot.Root) []report.Finding {
	key := fmt.Sprint(r.Key(), r.Code.Digest, evidence(r), c.lastingDigest)
	read := c.results.get(key, func() ([]report.Finding, []string, error) {
		result := tfcheck.Check(checkInput(d.project, r, c.lasting))
		return result.Findings, slices.Concat(result.Inputs, r.Inputs, r.Code.VarFiles), nil
	})
	d.watch(read.inputs...)
	return read.value
}

// renewedFiles lists the paths of the files into which new tokens are written.
func renewedFiles(d draft) []string {
	var files []string
	for _, e := range d.Entries {
		if e.InUse && (e.Token.Renewal.By != "" || e.Link != nil) {
			files = append(files, e.File.Path)
		}
	}
	for _, c := range d.Copies {
		if c.Shown.Place == report.InRendered && !c.ByApply {
			files = append(files, d.Paths.Abs(c.Shown.Where))
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// inBuildContexts finds those of some renewed files that would make Tilt or Docker build an image again.
func (c *checker) inBuildContexts(d draft, files []string) []report.Finding {
	byGarden := d.Project.File != ""
	read := c.results.get(fmt.Sprintf("images %t %q", byGarden, files), func() ([]report.Finding, []string, error) {
		findings, inputs := buildcontext.Check(d.Paths, files, byGarden)
		return findings, inputs, nil
	})
	d.watch(read.inputs...)
	return read.value
}

// inGardensSources finds those of some renewed files that would make Garden rebuild an action.
func (c *checker) inGardensSources(d draft, files []string) []report.Finding {
	if len(files) == 0 || d.Project.File == "" {
		return nil
	}
	key := fmt.Sprintf("%p %s %q", d.Project, d.Environment, files)
	read := c.results.get(key, func() ([]report.Finding, []string, error) {
		inputs := slices.Clone(d.Project.Inputs)
		for _, file := range files {
			for dir := filepath.Dir(file); strings.HasPrefix(dir, d.Paths.Project) && dir != "/"; dir = filepath.Dir(dir) {
				inputs = append(inputs, filepath.Join(dir, ".gardenignore"))
			}
		}
		return d.Project.KubeconfigInSources(d.Environment, files), inputs, nil
	})
	d.watch(read.inputs...)
	return read.value
}
