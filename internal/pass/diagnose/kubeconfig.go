package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// kubectl holds its lock for milliseconds.
const lockPatience = 5 * time.Second

// missingFile finds a kubeconfig in use that is absent or empty.
func (x *exam) missingFile(f *snapshot.File) {
	if !f.Required || !f.Missing() || f.Held || x.Pending {
		return
	}
	finding := report.Finding{
		Code: report.KubeconfigMissing, Severity: report.Error, Where: f.Name,
		Message: "This kubeconfig is in use, and does not exist.",
		Fix:     "Create it, by applying the stack that writes it or with your cloud's get-credentials command.",
	}
	if errors.Is(f.Err, kube.ErrEmpty) {
		finding.Message = "This kubeconfig is in use, and is empty."
	}
	if len(f.Rendered) == 0 || !f.Rendered[0].Root.Active {
		x.find(finding)
		return
	}
	from := f.Rendered[0]
	finding.Message += fmt.Sprintf(" Terraform renders it as %s.", from.Rendering.Name)
	if !x.writable(f) || !x.usable(from.Root) || slices.ContainsFunc(from.Rendering.Config.UserNames(), func(user string) bool {
		return from.Personal(user) && (from.Rendering.Sources[user] == nil || x.ConfigLost)
	}) {
		x.find(finding)
		return
	}
	x.mend(finding, Action{Kind: Restore, Subject: f.Name, File: f, For: from.Rendering.Content.Fingerprint(), Inputs: from.Root.Code.Digest})
}

// usable reports whether a credential may be taken from r. A pull that failed is tried again by the repair.
func (x *exam) usable(r *snapshot.Root) bool { return r.State != nil && !r.Busy && !r.Errored }

// writable reports whether f may be written now.
func (x *exam) writable(f *snapshot.File) bool {
	return !f.Held && (f.LockedSince.IsZero() || !x.reached(f.LockedSince.Add(lockPatience)))
}

// unreadableFile finds a kubeconfig that kubectl would refuse.
func (x *exam) unreadableFile(f *snapshot.File) {
	if f.Err == nil || f.Missing() || f.Held {
		return
	}
	finding := report.Finding{
		Code: report.KubeconfigUnreadable, Severity: report.Error, Where: f.Name,
		Message: fmt.Sprintf("This kubeconfig cannot be read: %s.", f.Err), Fix: "Correct it, or get a new copy from where it came from.",
	}
	if !f.InUse {
		finding.Severity = report.Info
	}
	file := report.ShellWord(f.Name)
	export := x.exportCommand()
	unreadable, _ := errors.AsType[*kube.Unreadable](f.Err)
	switch {
	case len(f.Rendered) > 0 && f.Required:
		finding.Fix = "Terraform renders it, so unwilt can write it again. Run: mv " + file + " " + report.ShellWord(f.Name+".broken") + " && unwilt fix"
	case unreadable == nil:
	case unreadable.Remedy == kube.ExportRaw:
		finding.Fix = "Export it again with -raw. Run: " + export + " > " + file
	case unreadable.Remedy == kube.Unbase64:
		finding.Fix = "Decode it as you export it. Run: " + export + " | base64 -d > " + file
	case unreadable.Remedy == kube.ApplyFirst:
		finding.Fix = "Apply the stack in the right folder and workspace, then export it again. Run: " + export + " > " + file
	case unreadable.Remedy == kube.FromUTF16LE:
		finding.Fix = reencode(f, "UTF-16LE")
	case unreadable.Remedy == kube.FromUTF16BE:
		finding.Fix = reencode(f, "UTF-16BE")
	}
	x.find(finding)
}

// reencode advises a conversion that keeps the file's mode, and leaves no second copy.
func reencode(f *snapshot.File, from string) string {
	file := report.ShellWord(f.Name)
	return `Save it as UTF-8. Run: text=$(iconv -f ` + from + ` -t UTF-8 ` + file + `) && printf '%s\n' "$text" > ` + file
}

// exportCommand returns the command that prints the project's kubeconfig output, or the usual one.
func (x *exam) exportCommand() string {
	for _, r := range x.Roots {
		if !r.Active || r.State == nil {
			continue
		}
		for _, rendering := range r.State.Renderings {
			if _, isText := r.State.Outputs.Text(rendering.Name); rendering.File == "" && isText {
				return x.inRoot(r, "output -raw "+report.ShellWord(rendering.Name))
			}
		}
	}
	return "terraform output -raw kubeconfig"
}

// lockedFile finds a lock that another program left. kubectl never clears one, and neither does unwilt.
func (x *exam) lockedFile(f *snapshot.File) {
	if f.LockedSince.IsZero() || !x.reached(f.LockedSince.Add(lockPatience)) {
		return
	}
	lock := kube.LockPath(f.Name)
	x.find(report.Finding{
		Code: report.KubeconfigLocked, Severity: report.Warning, Where: lock,
		Message: fmt.Sprintf("Another program locked %s %s, so neither kubectl nor unwilt can write it.", f.Name, report.Relative(f.LockedSince, x.Time)),
		Fix:     "If no kubectl is running, Run: rm " + report.ShellWord(lock),
	})
}

// mountedFile finds a kubeconfig that is bind-mounted by itself.
func (x *exam) mountedFile(f *snapshot.File) {
	if f.Mounted {
		x.find(report.Finding{
			Code: report.KubeconfigPinnedMount, Severity: report.Info, Where: f.Name,
			Message: "This file is mounted by itself, so unwilt writes it in place, and it stops following the host's copy once the host replaces that.",
			Fix:     "Mount its folder instead.",
		})
	}
}

// wideFile finds UTF-16 where Garden reads the file, as UTF-8.
func (x *exam) wideFile(f *snapshot.File) {
	if f.ReadByGarden && f.Config != nil && f.Config.Encoding.IsUTF16() {
		x.find(report.Finding{
			Code: report.KubeconfigUnreadable, Severity: report.Warning, Where: f.Name,
			Message: "This kubeconfig is UTF-16, which kubectl reads and Garden does not.",
			Fix:     reencode(f, "UTF-16"),
		})
	}
}

// absentContext finds a context that is named and that no file defines.
func (x *exam) absentContext(a snapshot.Absent) {
	x.find(report.Finding{
		Code: report.KubeconfigDangling, Severity: report.Error, Where: a.Where, Subject: a.Name,
		Message: fmt.Sprintf("Context %s is in use, and is not defined in %s.", a.Name, list(a.Files)),
		Fix:     "Correct the name, or add the context. To see those that exist, Run: kubectl config get-contexts",
	})
}

// contextFault returns what keeps a context from being used at all, or nil.
func (x *exam) contextFault(c *snapshot.Context) *report.Finding {
	f := &report.Finding{Code: report.KubeconfigDangling, Severity: report.Error, Where: x.Paths.Show(c.File), Subject: c.Name}
	switch {
	case c.Cluster == nil:
		f.Message = fmt.Sprintf("Context %s names cluster %q, which does not exist, so clients would dial localhost:8080.", c.Name, c.Context.Cluster)
		f.Fix = "Correct the name, or add the cluster."
	case c.Cluster.URL() == nil:
		f.Code, f.Where, f.Subject = report.KubeconfigBadServer, x.Paths.Show(c.Cluster.File), c.Cluster.Name
		f.Message = fmt.Sprintf("The server of cluster %s is not an address.", c.Cluster.Name)
		if c.Cluster.Server == "" {
			f.Message = fmt.Sprintf("Cluster %s has no server, so clients would dial localhost:8080.", c.Cluster.Name)
		}
		f.Fix = "Write it as https://HOST or https://HOST:PORT, with the colon and both slashes."
	case len(c.Cluster.Broken) > 0:
		return x.brokenReference(c.Cluster.File, "cluster "+c.Cluster.Name, c.Cluster.Broken[0])
	case c.Cluster.Plain():
		return nil
	case c.User == nil && c.Context.User == "":
		f.Code = report.CredentialMissing
		f.Message = fmt.Sprintf("Context %s names no user, so its requests would be anonymous.", c.Name)
		f.Fix = "Give the context a user."
	case c.User == nil:
		f.Message = fmt.Sprintf("Context %s names user %q, which does not exist, so its requests would be anonymous.", c.Name, c.Context.User)
		f.Fix = "Correct the name, or add the user."
	default:
		return nil
	}
	return f
}

// brokenContext finds a context in use whose cluster or user is missing or malformed.
func (x *exam) brokenContext(c *snapshot.Context) {
	if f := x.contextFault(c); f != nil && c.InUse && !x.inFlux(c) {
		x.find(*f)
	}
}

// inFlux reports whether one of c's files is being rewritten, or has a finding of its own that explains it.
func (x *exam) inFlux(c *snapshot.Context) bool {
	return slices.ContainsFunc(x.Files, func(f *snapshot.File) bool {
		return slices.Contains(c.Set, f.Path) && (f.Held || f.Err != nil && (f.Required || !f.Missing()))
	})
}

func (x *exam) brokenReference(file, owner string, r kube.Reference) *report.Finding {
	f := &report.Finding{
		Code: report.KubeconfigDangling, Severity: report.Error, Where: x.Paths.Show(file), Subject: owner,
		Message: fmt.Sprintf("The %s of %s is %s, which cannot be read: %s.", r.Key, owner, r.Path, textfile.Cause(r.Err)),
		Fix:     "Correct the path, or put the file there.",
	}
	if r.Foreign() {
		f.Message += " It is a path of a macOS or Windows host."
		f.Fix = "On the host, make a copy with the files inside it. Run: kubectl config view --raw --flatten"
	}
	return f
}

// userFault returns what keeps an entry from giving any credential, or nil.
func (x *exam) userFault(e *snapshot.Entry) *report.Finding {
	u := e.User
	f := &report.Finding{Code: report.KubeconfigPluginObsolete, Severity: report.Error, Where: e.File.Name, Subject: u.Name}
	switch {
	case len(u.Broken) > 0:
		return x.brokenReference(u.File, "user "+u.Name, u.Broken[0])
	case u.Provider == "gcp":
		f.Message = fmt.Sprintf("User %s has auth-provider gcp, which kubectl 1.26 removed.", u.Name)
		f.Fix = "Install gke-gcloud-auth-plugin, then write the entry again. Run: gcloud container clusters get-credentials CLUSTER"
	case u.Provider == "azure":
		f.Message = fmt.Sprintf("User %s has auth-provider azure, which kubectl 1.26 removed.", u.Name)
		f.Fix = "Install Azure's kubelogin, then Run: kubelogin convert-kubeconfig -l azurecli"
	case u.Provider != "" && u.OIDC == nil:
		f.Message = fmt.Sprintf("User %s has auth-provider %s, which current clients do not have.", u.Name, u.Provider)
		f.Fix = "Replace it by your provider's exec plugin."
	case u.Plugin != nil && u.Plugin.Obsolete():
		f.Message = fmt.Sprintf("The exec plugin of user %s has apiVersion %q, which current clients refuse.", u.Name, u.Plugin.APIVersion)
		f.Fix = "Upgrade the plugin and change its apiVersion to " + kube.ExecV1beta1 + "; for EKS, `aws eks update-kubeconfig` does that."
	case e.PluginMissing:
		f.Code = report.KubeconfigPluginMissing
		f.Message = fmt.Sprintf("The exec plugin of user %s is %s, which is not installed or not on PATH.", u.Name, u.Plugin.Command)
		f.Fix = "Install it in the container, or correct the command."
	default:
		return nil
	}
	return f
}

// brokenUser finds a user in use whose files or plugin are missing or obsolete.
func (x *exam) brokenUser(e *snapshot.Entry) {
	if f := x.userFault(e); f != nil && e.InUse && !e.Held() {
		x.find(*f)
	}
}
