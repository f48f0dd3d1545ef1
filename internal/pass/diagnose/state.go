package diagnose

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// inRoot returns a Terraform command for people to run in r.
func (x *exam) inRoot(r *snapshot.Root, args string) string {
	command := string(cmp.Or(r.Tool, terraform.Terraform))
	if dir := x.Paths.Show(r.Dir); dir != "." {
		command += " -chdir=" + report.ShellWord(dir)
	}
	if r.Workspace != r.Selected {
		command = "TF_WORKSPACE=" + report.ShellWord(r.Workspace) + " " + command
	}
	return command + " " + args
}

// variableAdvice says what to do about a plan that failed for want of a variable; for another cause it returns "".
func (x *exam) variableAdvice(r *snapshot.Root, cause string) (fix, snippet string) {
	if !strings.Contains(cause, "No value for required variable") {
		return "", ""
	}
	return "unwilt does not see your command line: name the file with that variable under varFiles or envFile in " + config.FileName + ".",
		fmt.Sprintf("terraform:\n  - {root: %q, varFiles: [your.tfvars]}\n", x.Paths.Show(r.Dir))
}

// unreadableState finds a state that is there and cannot be read. Nothing is evicted on its account.
func (x *exam) unreadableState(r *snapshot.Root) {
	if r.Failure == nil || r.Busy {
		return
	}
	f := report.Finding{
		Code: report.StateUnreadable, Severity: errorIf(r.Active), Where: r.Where,
		Message: fmt.Sprintf("This state cannot be read: %s.", r.Failure),
		Fix:     "Restore it from version control or from the .backup file beside it.",
	}
	switch {
	case r.Err != nil:
		f.Message = fmt.Sprintf("The backend of %s is unknown, because this file cannot be read: %s.", r.Title(), r.Failure)
		f.Fix = "Delete it, then Run: " + x.inRoot(r, "init")
	case r.Pulled && !r.Shared():
		f.Message = fmt.Sprintf("This state is encrypted, and OpenTofu cannot read it: %s.", r.Failure)
		f.Fix = "Give unwilt the key as you give it to tofu: in the service's environment (TF_ENCRYPTION), or with envFile in " + config.FileName + "."
	case r.Pulled:
		f.Message = fmt.Sprintf("The state of %s cannot be pulled from its %s backend: %s.", r.Title(), r.Backend, r.Failure)
		f.Fix = "Check the backend and your login to it. Run: " + x.inRoot(r, "state list")
	}
	if r.Pulled && r.Shared() && !r.Feeds {
		f.Severity = report.Info
	}
	x.find(f)
}

// erroredState finds an apply that could not save its result, which leaves the state behind reality.
func (x *exam) erroredState(r *snapshot.Root) {
	if r.Errored && r.Active {
		x.find(report.Finding{
			Code: report.StateErrored, Severity: report.Error, Where: x.Paths.Show(filepath.Join(r.Dir, terraform.ErroredName)),
			Message: "An apply could not save its state, so the stored one is behind. Nothing is renewed or copied through " + r.Title() + " while this file is there.",
			Fix:     "Push it to the backend, then delete it. Run: " + x.inRoot(r, "state push "+terraform.ErroredName),
		})
	}
}

// expiredOutput finds a token in an output that Garden uses. Only writing state can renew it, which unwilt
// leaves to the user's own command.
func (x *exam) expiredOutput(o *snapshot.Output) {
	if !o.Root.Known() {
		return
	}
	due, expired := x.reached(o.Info.RenewAt()), x.reached(o.Info.ExpiresAt)
	f := report.Finding{
		Code: report.GardenOutputExpired, Severity: errorIf(expired), Where: o.Root.Where, Subject: o.Name,
		Message: fmt.Sprintf("Output %s, which Garden uses, holds a token that %s.", o.Name, x.ending(o.Info)),
		Fix:     "Only an apply renews an output. Apply the stack, or give unwilt a command that does, in " + config.FileName + ".",
		Snippet: fmt.Sprintf("renew:\n  - {output: %s, command: [./refresh-outputs.sh]}\n", o.Name),
	}
	switch {
	case o.Renewal != nil && due && !o.Root.Errored:
		a := Action{
			Kind: RefreshOutput, Subject: o.Root.OutputID(o.Name), Output: o, Broken: expired,
			For: o.Token.Fingerprint(), Inputs: secret.Digest(append([]string{string(o.Root.Code.Digest)}, o.Renewal.Command...)...),
		}
		if f.Snippet = ""; !expired && x.repairing() && x.attempt(a).Cause == "" {
			f.Severity = report.Info
		}
		x.mend(f, a)
	case expired:
		x.find(f)
	}
}
