package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) login() *cobra.Command {
	return &cobra.Command{
		Use:   "login [USER]",
		Short: "Run the login that is needed now, then renew",
		Long: `Run in this terminal each login that has ended or is about to, such as "aws sso login --profile dev", and then
renew at once. USER, which may be FILE#USER, narrows it to one kubeconfig user.

A user with auth-provider oidc, or with an oauth2 rule in unwilt.yaml, logs in through the issuer's device flow, with a
code for the browser, whether or not that is needed yet. From then on unwilt renews the token by itself.`,
		Example: `  unwilt login
  unwilt login sso`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.inProject(func(ctx context.Context, p *project.Project, args []string) error {
			return a.logIn(ctx, p, strings.Join(args, ""))
		}),
	}
}

func (a *app) logIn(ctx context.Context, p *project.Project, name string) error {
	checked, err := a.check(ctx, p, sidecar.Check{Work: sidecar.Plugins})
	if err != nil {
		return err
	}
	needed := neededLogins(checked.Report, name)
	if len(needed) == 0 {
		if c, err := chooseLogin(checked.Report.Credentials, name); !errors.Is(err, sidecar.ErrNoDeviceLogin) {
			if err != nil {
				return err
			}
			return a.deviceLogin(ctx, p, c.ID)
		}
		// With no service, only a renewal that is due shows that its login has ended.
		if checked, err = a.check(ctx, p, sidecar.Check{Work: sidecar.Renew}); err != nil {
			return err
		}
		needed = neededLogins(checked.Report, name)
	}
	if len(needed) == 0 {
		return a.noLoginNeeded(checked.Report, name)
	}
	return a.runLogins(ctx, p, checked.Report, needed)
}

// neededLogins returns one finding for each login command, of one user unless name is empty.
func neededLogins(r report.Report, name string) []report.Finding {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f report.Finding) bool {
		if !f.AboutLogin() || name != "" && name != f.Subject && name != f.Where+"#"+f.Subject {
			return true
		}
		key := f.Command()
		if isDeviceLogin(f) { // users of one name in two files each have a login
			key = f.Key()
		}
		repeat := seen[key]
		seen[key] = true
		return repeat
	})
}

func isDeviceLogin(f report.Finding) bool {
	return f.Command() == "unwilt login "+report.ShellWord(f.Subject)
}

func (a *app) noLoginNeeded(r report.Report, name string) error {
	hasLogin := func(c report.Credential) bool {
		return (c.Kind == report.Plugin || c.RenewsWith != "") && (name == "" && c.InUse || name == c.User || name == c.ID)
	}
	if !slices.ContainsFunc(r.Credentials, hasLogin) {
		return sidecar.ErrNoDeviceLogin
	}
	a.out.Say("No login is known to be needed now.")
	return nil
}

// runLogins runs them in turn, and then repairs whatever waited for them.
func (a *app) runLogins(ctx context.Context, p *project.Project, r report.Report, needed []report.Finding) error {
	renewed := true
	for _, f := range needed {
		var err error
		id := f.Where + "#" + f.Subject
		if isDeviceLogin(f) && slices.ContainsFunc(r.Credentials, func(c report.Credential) bool {
			return c.ID == id && c.CanLogin
		}) {
			err = a.deviceLogin(ctx, p, id)
		} else {
			err, renewed = a.runLogin(ctx, p, f), false
		}
		if err != nil {
			return err
		}
	}
	if renewed {
		return nil
	}
	return a.runFix(ctx, p, sidecar.Check{Work: sidecar.Fix}, false)
}

// runLogin runs a finding's command as the person would paste it. It comes from the table of logins, which quotes
// every value, or from their own unwilt.yaml.
func (a *app) runLogin(ctx context.Context, p *project.Project, f report.Finding) error {
	line := f.Command()
	if line == "" || line == report.FixCommand || strings.HasPrefix(line, "unwilt login") {
		return fmt.Errorf("%s: %s unwilt does not know the command for this login; name it as `login` in the user's "+
			"renew rule in unwilt.yaml", f.Where, f.Message)
	}
	a.out.Line(term.Span{Text: strings.TrimSpace(f.Words()+" Running:") + " "}, term.Span{Colour: term.Cyan, Text: line})
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.Dir, cmd.Env = p.Paths.Project, p.Environ
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("`%s` failed (%w)", line, err))
	}
	return nil
}

func (a *app) deviceLogin(ctx context.Context, p *project.Project, id string) error {
	stop := func() {}
	done, err := newClient(p).LogIn(ctx, id, func(login report.Login) {
		a.out.Line(term.Span{Text: "Open "}, term.Span{Colour: term.Cyan, Text: login.URL},
			term.Span{Text: " and enter the code "}, term.Span{Colour: term.Bold, Text: login.Code})
		stop = a.errOut.Spin("Waiting for you").Stop
	})
	stop()
	if err != nil {
		return err
	}
	a.out.Say(done)
	return nil
}

// chooseLogin returns the one credential that name, which may be empty, can mean.
func chooseLogin(credentials []report.Credential, name string) (report.Credential, error) {
	matches := slices.DeleteFunc(slices.Clone(credentials), func(c report.Credential) bool {
		return !c.CanLogin || name != "" && name != c.User && name != c.ID
	})
	if slices.ContainsFunc(matches, func(c report.Credential) bool { return c.InUse }) {
		matches = slices.DeleteFunc(matches, func(c report.Credential) bool { return !c.InUse })
	}
	if len(matches) == 0 {
		return report.Credential{}, sidecar.ErrNoDeviceLogin
	}
	if len(matches) > 1 {
		var ids []string
		for _, c := range matches {
			ids = append(ids, report.ShellWord(c.ID))
		}
		return report.Credential{}, fmt.Errorf("several users can log in; name one of: %s", strings.Join(ids, ", "))
	}
	return matches[0], nil
}
