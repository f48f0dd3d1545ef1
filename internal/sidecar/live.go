package sidecar

import (
	"context"
	"errors"
	"slices"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

// Live is the live kubeconfig, once it has been written.
type Live struct {
	Path string `json:"path"`
	// Notes say what it lacks.
	Notes []string `json:"notes,omitempty"`
}

// WriteLive has the live kubeconfig written. acceptMoves lets the gateway lead each context to the cluster that it has
// now, rebuilt or not.
func (c Client) WriteLive(ctx context.Context, acceptMoves bool) (Live, error) {
	return kubeconfigOp.call(ctx, c, acceptMoves)
}

var kubeconfigOp = operation[bool, Live]{name: "kubeconfig", inShell: true, run: serveKubeconfig}

func serveKubeconfig(ctx context.Context, s *session, acceptMoves bool) (Live, error) {
	// It must have the right server and CA, so its sources are brought up to date first.
	kinds := []action.Kind{action.KindRestore, action.KindCopy, action.KindRoute, action.KindWriteLive}
	answer, err := s.ask(ctx, loop.ViewOptions{Options: observe.Options{Live: true}}, loop.Request{
		Ask:   diagnose.Ask{Anew: true, AcceptMoves: acceptMoves},
		Wants: func(spec *action.Spec) bool { return slices.Contains(kinds, spec.Kind) },
	})
	if err != nil {
		return Live{}, err
	}
	s.journal.Flush()
	snap := answer.Snapshot
	live := snap.Live
	for _, e := range answer.Report.Repairs {
		if e.Severity == report.Error && (!live.Exists || live.Unrouted || e.Subject == snap.Paths.Show(live.Path)) {
			return Live{}, errors.New(e.Message)
		}
	}
	written := Live{Path: live.Path, Notes: slices.Clone(live.Omitted)}
	if live.Contexts == 0 && !snap.Unsettled() {
		written.Notes = append(written.Notes, "It has no context yet. `unwilt status` says what was found.")
	}
	return written, nil
}
