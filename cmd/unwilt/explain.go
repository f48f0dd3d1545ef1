package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/report/explain"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxErrorText = 1 * textfile.MiB

func (a *app) explain() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Name the cause of an error message read from stdin",
		Long: "Read an error of Garden, Terraform or kubectl from standard input, " +
			"and name its likely cause in this project.",
		Example: `  terraform apply 2>&1 | unwilt explain
  unwilt explain < .garden/error.log`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
				a.errOut.Say("Paste the error message, then press Ctrl-D.")
			}
			text, err := readEnd(ctx, os.Stdin)
			if err != nil {
				return err
			}
			if strings.TrimSpace(text) == "" {
				return errors.New("standard input is empty; pipe the error in, with 2>&1")
			}
			pass, err := a.drive(ctx, p, "Checking", doctorOptions, diagnose.Ask{Since: time.Now()}, sidecar.Probes)
			if err != nil {
				return err
			}
			answer := explain.Explain(text, pass.Report.Findings)
			if asJSON {
				r := pass.Report
				r.SetFindings(answer.Causes)
				r.Findings = append(r.Findings[:0], answer.Causes...) // likeliest first
				r.Explanation = &report.Explanation{Recognised: answer.Recognised, Symptom: answer.Symptom, Advice: answer.Advice}
				return term.JSON(a.out, r, true)
			}
			a.out.Block("", term.Bold, answer.Symptom)
			a.out.Findings(answer.Causes)
			a.out.Block("", term.Plain, answer.Advice)
			return nil
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

// readEnd reads all of r, so that the program before it in a pipe is not cut off, and keeps the end, where
// errors are.
func readEnd(ctx context.Context, r io.Reader) (string, error) {
	var kept []byte
	done := make(chan error, 1)
	go func() {
		for {
			chunk, err := io.ReadAll(io.LimitReader(r, maxErrorText))
			kept = append(kept[max(0, len(kept)-maxErrorText):], chunk...)
			if err != nil || len(chunk) < maxErrorText {
				done <- err
				return
			}
		}
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		return string(textfile.Decode(kept)), err
	}
}
