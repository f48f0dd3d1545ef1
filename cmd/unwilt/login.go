package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) login() *cobra.Command {
	return &cobra.Command{
		Use:   "login [USER]",
		Short: "Log a kubeconfig user in, with a code for the browser",
		Long: `Log in through the issuer's device flow, for a user with auth-provider oidc or with an oauth2 rule in
unwilt.yaml. From then on unwilt renews the token by itself. USER may be FILE#USER.`,
		Example: `  unwilt login
  unwilt login sso`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.inProject(func(ctx context.Context, p *project.Project, args []string) error {
			engine := sidecar.NewEngine(ctx, p, sidecar.Options{Record: sidecar.Changes})
			defer engine.Close()
			pass, err := engine.Drive(ctx, diagnose.Ask{}, sidecar.None)
			if err != nil {
				return err
			}
			c, err := chooseLogin(pass.Report.Credentials, strings.Join(args, ""))
			if err != nil {
				return err
			}
			stop := func() {}
			done, err := engine.LogIn(ctx, pass.Snapshot, pass.Snapshot.Entry(c.ID), func(login report.Login) {
				a.out.Line(term.Span{Text: "Open "}, term.Span{Colour: term.Cyan, Text: login.URL},
					term.Span{Text: " and enter the code "}, term.Span{Colour: term.Bold, Text: login.Code})
				stop = a.errOut.Spin("Waiting for you").Stop
			})
			stop()
			sidecar.AwaitService(ctx, p)
			if err != nil {
				return err
			}
			a.out.Say(done)
			return nil
		}),
	}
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
		return report.Credential{}, errors.New("no such user can log in here: that takes auth-provider oidc, " +
			"or an oauth2 rule with flow: device in unwilt.yaml")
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
