package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

// This file writes the commands that findings advise. Each works as printed, from the project's folder.

// inRoot returns a Terraform command for people to run in r.
func (d *diagnosis) inRoot(r *snapshot.Root, args string) string {
	command := string(cmp.Or(r.Tool, terraform.Terraform))
	if dir := d.Paths.Show(r.Dir); dir != "." {
		command += " -chdir=" + report.ShellPathInWord(dir)
	}
	if r.Workspace != r.Selected {
		command = "TF_WORKSPACE=" + report.ShellWord(r.Workspace) + " " + command
	}
	return command + " " + args
}

// kubectl returns a command that reads just these files, whatever KUBECONFIG says in the user's shell.
func (d *diagnosis) kubectl(files []*snapshot.File, args string) string {
	if len(files) == 1 {
		return "kubectl --kubeconfig " + report.ShellPath(files[0].Name) + " " + args
	}
	return kubeconfigVariable(files) + " kubectl " + args
}

func kubeconfigVariable(files []*snapshot.File) string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = report.ShellPathInWord(f.Name)
	}
	return "KUBECONFIG=" + strings.Join(paths, ":")
}

// setAside returns the command that renames a rendered file, and has unwilt write it again.
func setAside(f *snapshot.File, suffix string) string {
	return "mv " + report.ShellPath(f.Name) + " " + report.ShellPath(f.Name+suffix) + " && " + report.FixCommand
}

// export returns the command that prints a kubeconfig in state, or "" if that is no output of plain text.
func (d *diagnosis) export(from snapshot.Rendered) string {
	if _, isText := from.Root.State.Outputs.Text(from.Rendering.Name); !isText {
		return ""
	}
	return d.inRoot(from.Root, "output -raw "+report.ShellWord(from.Rendering.Name))
}

// getGKECredentials returns the command that writes a GKE entry anew, or "" if its name does not say which cluster.
func getGKECredentials(e *snapshot.Entry) string {
	parts := strings.Split(e.User.Name, "_")
	if len(parts) != 4 || parts[0] != "gke" || slices.Contains(parts, "") {
		return ""
	}
	return kubeconfigVariable([]*snapshot.File{e.File}) + " gcloud container clusters get-credentials " +
		report.ShellWord(parts[3]) + " --location " + report.ShellWord(parts[2]) + " --project " + report.ShellWord(parts[1])
}
