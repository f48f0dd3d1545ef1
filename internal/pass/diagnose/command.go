package diagnose

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

// This file writes the commands that findings advise. Each works as printed, from the project's folder.

const setUpCommand = "unwilt init --write"

// inRoot returns a Terraform command for people to run in r. It returns "" for an apply that would lack some of the
// root's variables, or get another environment's, since that could change anything.
func (d *diagnosis) inRoot(r *snapshot.Root, args string) string {
	if args == "apply" && (len(r.Env) > 0 || r.Garden.Declared && r.Garden.Shared) {
		return ""
	}
	workspace := ""
	if r.Workspace != r.Selected {
		workspace = "TF_WORKSPACE=" + report.ShellWord(r.Workspace) + " "
	}
	if args == "apply" || args == "plan" {
		args += d.varFileFlags(r)
		if r.Terragrunt != "" {
			dir := report.ShellPath(d.Paths.Show(filepath.Dir(r.Terragrunt)))
			return "(cd " + dir + " && " + workspace + "terragrunt " + args + ")"
		}
	}
	command := workspace + d.binary(r)
	if dir := d.Paths.Show(r.Dir); dir != "." {
		command += " -chdir=" + report.ShellPathInWord(dir)
	}
	return command + " " + args
}

// binary names the program that writes r's state. A newer one might leave a state that Garden's cannot read.
func (d *diagnosis) binary(r *snapshot.Root) string {
	if !filepath.IsAbs(r.Binary) {
		return report.ShellWord(cmp.Or(r.Binary, string(r.Tool), string(terraform.Terraform)))
	}
	shown := d.Paths.Show(r.Binary)
	if !strings.Contains(shown, "/") {
		shown = "./" + shown
	}
	return report.ShellPath(shown)
}

// varFileFlags names the variable files that Terraform does not find by itself, as seen from the root.
func (d *diagnosis) varFileFlags(r *snapshot.Root) string {
	var flags strings.Builder
	if r.Garden.Declared {
		flags.WriteString(" -var-file=" + terraform.GardenVarFile)
	}
	for _, path := range r.VarFiles {
		shown := report.Paths{Project: r.Dir, Home: d.Paths.Home}.Show(path)
		flags.WriteString(" -var-file=" + report.ShellPathInWord(shown))
	}
	return flags.String()
}

// nameEnvironment has each of unwilt's own commands run in the environment that was asked for, and not in the default.
func (d *diagnosis) nameEnvironment() {
	if d.Project == nil || d.Environment == d.Project.DefaultEnvironment {
		return
	}
	for i, f := range d.findings {
		if f.Run != "" {
			d.findings[i] = f.Advise(f.Words(), d.inEnvironment(f.Run, d.Environment))
		}
	}
	for i, u := range d.unchecked {
		d.unchecked[i].Command = d.inEnvironment(u.Command, d.Environment)
	}
}

// inEnvironment has one of unwilt's own commands run in an environment. Any other command stays as it is.
func (d *diagnosis) inEnvironment(command, env string) string {
	ours := strings.HasPrefix(command, "unwilt ") || strings.HasSuffix(command, " && "+report.FixCommand)
	implied := env == "" || env == d.Environment && (d.Project == nil || env == d.Project.DefaultEnvironment)
	if !ours || implied || strings.Contains(command, " --env ") {
		return command
	}
	return command + " --env " + report.ShellWord(env)
}

// initCommand returns the command for a run that failed for want of `init`, or "" for any other cause.
func (d *diagnosis) initCommand(r *snapshot.Root, cause string) string {
	if r == nil || !terraform.NeedsInit(cause) {
		return ""
	}
	return d.inRoot(r, "init") + " && " + report.FixCommand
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
	return moveAside(f.Name, suffix) + " && " + report.FixCommand
}

// moveAside returns the command that gives a file a new name, which is never that of one set aside before.
func moveAside(name, suffix string) string {
	return "mv " + report.ShellPath(name) + ` "$(mktemp ` + report.ShellPath(name+suffix+".XXXXXX") + `)"`
}

// overwrite returns the command that puts what another prints into a file. A plain redirection would empty the file
// even if that command failed. The file keeps its mode, and no second copy is left.
func overwrite(f *snapshot.File, command string) string {
	return `text=$(` + command + `) && [ -n "$text" ] && printf '%s\n' "$text" > ` + report.ShellPath(f.Name)
}

// export returns the command that prints a kubeconfig in state, or "" if that is no output of text.
func (d *diagnosis) export(from snapshot.Rendered) string {
	text, isText := from.Root.State.Outputs.Text(from.Rendering.Name)
	if !isText {
		return ""
	}
	command := d.inRoot(from.Root, "output -raw "+report.ShellWord(from.Rendering.Name))
	if !text.Equal(from.Rendering.Content) {
		command += " | base64 -d"
	}
	return command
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
