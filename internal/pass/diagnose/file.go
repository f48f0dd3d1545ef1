package diagnose

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// missingFile finds a kubeconfig in use that is absent or empty.
func (d *diagnosis) missingFile(f *snapshot.File) {
	if !f.Required || !f.Missing() || f.InFlux || d.Pending {
		return
	}
	if f.IsTwin {
		d.missingTwin(f)
		return
	}
	finding := report.KubeconfigMissing.Finding(f.Name, "", "This kubeconfig is in use, and does not exist.").
		Advise("Create it with your cloud's get-credentials command, or apply the stack that writes it.", "")
	if errors.Is(f.Err, kube.ErrEmpty) {
		finding.Message = "This kubeconfig is in use, and is empty."
	}
	if len(f.Rendered) == 0 || !f.Rendered[0].Root.Active {
		d.find(finding)
		return
	}
	from := f.Rendered[0]
	finding.Message += fmt.Sprintf(" Terraform renders it as %s.", from.Rendering.Name)
	switch {
	case f.Base == "":
		finding.Message += fmt.Sprintf(" The folder %s does not exist here, so the last apply was probably made on "+
			"another machine.", filepath.Dir(f.Name))
		d.find(finding.Advise("Give the file a path under ${path.root}, and apply the stack here.", ""))
	case d.canRestore(f):
		d.mend(finding, action.NewRestore(f))
	default:
		d.find(finding)
	}
}

func (d *diagnosis) missingTwin(f *snapshot.File) {
	from := f.Rendered[0]
	finding := report.KubeconfigMissing.Finding(f.Name, "", fmt.Sprintf(
		"unwilt has no copy yet of the kubeconfig of %s in %s.", from.Rendering.Name, from.Root.Where))
	switch {
	case d.canRestore(f):
		d.mendInPassing(finding, action.NewRestore(f))
	case from.Root.Usable() && d.free(f) && !d.ConfigLost:
		finding.Message += " Its token may be a colleague's, and no plan can get your own."
		d.find(finding.Advise("Get a kubeconfig of your own, as with your cloud's get-credentials command.", ""))
	default:
		d.find(finding.Advise("unwilt makes the copy once the other findings about that root are gone.", ""))
	}
}

func (d *diagnosis) canRestore(f *snapshot.File) bool {
	from := f.Rendered[0]
	notMintable := func(user string) bool { return d.cannotMint(from, user) }
	return d.free(f) && f.ReadOnly == nil && from.Root.Usable() &&
		!slices.ContainsFunc(from.Rendering.Config.UserNames(), notMintable)
}

// unreadableFile finds a kubeconfig that kubectl would refuse.
func (d *diagnosis) unreadableFile(f *snapshot.File) {
	if f.Err == nil || f.Missing() || f.InFlux {
		return
	}
	finding := report.KubeconfigUnreadable.Finding(f.Name, "", fmt.Sprintf("This kubeconfig cannot be read: %s.", f.Err))
	if !f.InUse {
		finding.Severity = report.Info
	}
	d.find(finding.Advise(d.remedy(f)))
}

// remedy returns the advice for an unreadable kubeconfig.
func (d *diagnosis) remedy(f *snapshot.File) (words, command string) {
	if len(f.Rendered) > 0 && f.Required && d.canRestore(f) {
		return writeAgain, setAside(f, ".broken")
	}
	remedy := kube.Edit
	if unreadable, ok := errors.AsType[*kube.Unreadable](f.Err); ok {
		remedy = unreadable.Remedy
	}
	switch remedy {
	case kube.ExportRaw:
		return "Export it again with `terraform output -raw`.", d.exportInto(f)
	case kube.Unbase64:
		return "Decode it as you export it, with `base64 -d`.", d.exportInto(f)
	case kube.ApplyFirst:
		return "Apply the stack if need be, and export it again from the right folder and workspace.", d.exportInto(f)
	case kube.FromUTF16LE:
		return reencode(f, "UTF-16LE")
	case kube.FromUTF16BE:
		return reencode(f, "UTF-16BE")
	default:
		return "Correct it, or get a new copy from where it came from.", ""
	}
}

func reencode(f *snapshot.File, from string) (words, command string) {
	return "Save it as UTF-8.", overwrite(f, "iconv -f "+from+" -t UTF-8 "+report.ShellPath(f.Name))
}

// exportInto returns the command that writes a file from its output, or "" unless just one output can be meant.
func (d *diagnosis) exportInto(f *snapshot.File) string {
	var commands []string
	for _, r := range d.rootsBehind(f) {
		if r.State == nil {
			continue
		}
		for _, rendering := range r.State.Renderings {
			if command := d.export(snapshot.Rendered{Root: r, Rendering: rendering}); command != "" {
				commands = append(commands, command)
			}
		}
	}
	if len(commands) != 1 {
		return ""
	}
	return overwrite(f, commands[0])
}

// rootsBehind returns those of the environments that name a file, or else, if it is in use, the active ones.
func (d *diagnosis) rootsBehind(f *snapshot.File) []*snapshot.Root {
	var stacks []*snapshot.Stack
	for _, provider := range d.ClusterProviders {
		if d.FilesByPath[provider.Kubeconfig] == f {
			stacks = append(stacks, d.StacksOf(provider.Environment)...)
		}
	}
	if len(stacks) > 0 || !f.InUse {
		return snapshot.RootsOf(stacks)
	}
	return slices.DeleteFunc(slices.Clone(d.Roots), func(r *snapshot.Root) bool { return !r.Active })
}

// lockedFile finds a lock that another program left. kubectl never clears one, and neither does unwilt.
func (d *diagnosis) lockedFile(f *snapshot.File) {
	if !d.leftLocked(f) {
		return
	}
	lock := kube.LockPath(f.Name)
	finding := report.KubeconfigLocked.Finding(lock, "", fmt.Sprintf(
		"Another program locked %s %s, so neither kubectl nor unwilt can write it.",
		f.Name, report.Relative(f.LockedSince, d.Time)))
	d.find(finding.Advise("Make sure that no kubectl is running, then delete the lock.", "rm "+report.ShellPath(lock)))
}

// mountedFile finds a kubeconfig that is bind-mounted by itself.
func (d *diagnosis) mountedFile(f *snapshot.File) {
	switch {
	case f.Mount == kube.Detached && f.InUse:
		finding := report.KubeconfigPinnedMount.Finding(f.Name, "",
			"The host has replaced this file, and the container still sees the old one.")
		d.find(finding.WithSeverity(report.Warning).
			Advise("Restart the container. Mount the file's folder instead, so that it does not happen again.", ""))
	case f.Mount != kube.NotMounted:
		finding := report.KubeconfigPinnedMount.Finding(f.Name, "",
			"This file is mounted by itself. If the host replaces it, the container keeps seeing the old one.")
		d.find(finding.Advise("Mount its folder instead.", ""))
	}
}

// misplacedFile finds a rendered file whose name starts with ~, which Terraform takes for a folder like any other.
func (d *diagnosis) misplacedFile(f *snapshot.File) {
	for _, from := range f.Rendered {
		inHome, found := strings.CutPrefix(from.Rendering.File, filepath.Join(from.Root.Dir, "~")+"/")
		if !found || !from.Root.Active {
			continue
		}
		finding := report.KubeconfigMisplaced.Finding(d.Paths.Show(from.Root.Dir), from.Rendering.Name, fmt.Sprintf(
			"%s writes its kubeconfig into a folder that is called ~, here, and not to ~/%s: Terraform does not expand "+
				"a ~.", from.Rendering.Name, inHome))
		if inHome == ".kube/config" { // Terraform would overwrite every other context
			inHome = ".kube/" + filepath.Base(d.Paths.Project) + ".yaml"
		}
		finding.Snippet = fmt.Sprintf("filename = pathexpand(%q)\n", "~/"+inHome)
		d.find(finding.Advise("Use pathexpand, with a name that no other file has, since an apply overwrites it.", ""))
	}
}

// wideFile finds UTF-16 where Garden reads the file, as UTF-8.
func (d *diagnosis) wideFile(f *snapshot.File) {
	if f.ReadByGarden && f.Config != nil && f.Config.Encoding.IsUTF16() {
		finding := report.KubeconfigUnreadable.Finding(f.Name, "",
			"This kubeconfig is UTF-16, which kubectl reads and Garden does not.")
		d.find(finding.WithSeverity(report.Warning).Advise(reencode(f, "UTF-16")))
	}
}
