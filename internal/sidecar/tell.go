package sidecar

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/output/notify"
	"github.com/unwilt/unwilt/internal/output/prompt"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/command"
)

const notifyTimeout = 10 * time.Second

// tellPerson brings what needs the person to their shell's prompt, and to their notify command.
func (s *service) tellPerson(ctx context.Context) error {
	notice := prompt.NewNotice(s.project.State.Notices(), s.project.Paths.Project)
	defer notice.Withdraw()
	var news notify.News
	for {
		changed, pass := s.Changed(), s.latest.Load()
		all, fresh := news.Update(pass.Report, !pass.Snapshot.Unsettled())
		if err := notice.Post(all, s.project.Now()); err != nil {
			s.Log.Warn("Shell prompts will not show what needs you: " + err.Error() + ".")
		}
		if len(fresh) > 0 && len(pass.Snapshot.Config.Notify) > 0 {
			s.tasks.Go(func() { s.runNotify(ctx, pass.Snapshot, fresh[0].Text) })
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

func (s *service) runNotify(ctx context.Context, snap *snapshot.Snapshot, text string) {
	args := append(slices.Clone(snap.Config.Notify), text)
	if strings.Contains(args[0], "/") {
		args[0] = snap.Paths.Abs(args[0])
	}
	_, err := s.project.Run(ctx, command.Spec{
		Args: args, Dir: snap.Paths.Project, Env: s.project.Environ, Filter: snap.Filter,
		Timeout: min(notifyTimeout, snap.Config.Timeout()),
	})
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("The notify command did not work: " + err.Error() + ".")
	}
}
