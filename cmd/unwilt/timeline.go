package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/store"
)

const (
	timelinePage   = 500
	followInterval = 250 * time.Millisecond
)

func (a *app) timeline() *cobra.Command {
	var asJSON, follow bool
	var since string
	cmd := &cobra.Command{
		Use:   "timeline",
		Short: "Print what happened, oldest first",
		Example: `  unwilt timeline --since 2h
  unwilt timeline --follow --json`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			query := store.Query{Oldest: true, Limit: timelinePage}
			if since != "" {
				age, err := parseDuration(since)
				if err != nil {
					return fmt.Errorf("--since: %w", err)
				}
				query.Since = time.Now().Add(-age)
			}
			if _, err := os.Stat(p.State.Timeline()); follow || !errors.Is(err, fs.ErrNotExist) {
				if query.AfterID, err = a.printEvents(ctx, p, query, asJSON, follow); err != nil {
					return err
				}
			}
			if query.AfterID == 0 && !asJSON && !follow {
				a.errOut.Say("No events.")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	cmd.Flags().StringVar(&since, "since", "", "only events of the last `DURATION`, such as 15m, 2h or 7d")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new events")
	return cmd
}

// printEvents returns the ID of the last event that it printed.
func (a *app) printEvents(
	ctx context.Context, p *project.Project, query store.Query, asJSON, follow bool,
) (int64, error) {
	if err := p.State.Prepare(); err != nil {
		return 0, err
	}
	s, err := store.Open(p.State.Timeline())
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if old := s.SetAside(); old != "" {
		a.errOut.Say("The timeline was corrupt, so a new one was started. The old file is kept as " + old + ".")
	}
	for ctx.Err() == nil {
		events, err := s.Events(ctx, query)
		if err != nil && ctx.Err() == nil {
			return 0, err
		}
		for _, e := range events {
			query.AfterID = e.ID
			if !asJSON {
				a.out.Event(e)
			} else if err := term.JSON(a.out, e, false); err != nil {
				return 0, err
			}
		}
		switch {
		case len(events) > 0:
		case follow:
			time.Sleep(followInterval)
		default:
			return query.AfterID, nil
		}
	}
	return query.AfterID, nil
}

// parseDuration also takes whole days.
func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days int64
		days, err = strconv.ParseInt(number, 10, 16)
		d = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time such as 15m, 2h or 7d", text)
	}
	return d, nil
}
