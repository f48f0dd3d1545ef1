package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

// Live is the live kubeconfig, once it has been written.
type Live struct {
	Path string `json:"path"`
	// Notes say what it lacks.
	Notes []string `json:"notes,omitempty"`
	// Refused are the moves that wait for a person.
	Refused []Move `json:"refused,omitempty"`
}

// Move is a context's change of cluster that is not known to be a rebuild.
type Move struct {
	ID      string        `json:"id"`
	Context string        `json:"context"`
	Where   string        `json:"where"`
	From    kube.Identity `json:"from"`
	To      kube.Identity `json:"to"`
}

// WriteLive has the live kubeconfig of the caller's sources written. The gateway makes the moves that are accepted, and
// no other that has happened since those were shown.
func (c Client) WriteLive(ctx context.Context, accepted ...Move) (Live, error) {
	return kubeconfigOp.call(ctx, c, accepted)
}

var kubeconfigOp = operation[[]Move, Live]{name: "kubeconfig", inShell: true, run: serveKubeconfig}

func serveKubeconfig(ctx context.Context, s *session, accepted []Move) (Live, error) {
	acceptMoves := map[string]kube.Identity{}
	for _, move := range accepted {
		acceptMoves[move.ID] = move.To
	}
	answer, err := s.ask(ctx, loop.ViewOptions{Options: observe.Options{Live: true}}, loop.Request{
		Ask: diagnose.Ask{Anew: true, AcceptMoves: acceptMoves}, Wants: leadsToLive,
	})
	if err != nil {
		return Live{}, err
	}
	s.journal.Flush()
	if s.service != nil && len(accepted) > 0 {
		s.service.catchUp(ctx) // so that the gateway has moved before the next client calls
	}
	return liveOf(answer)
}

// leadsToLive also picks what brings its sources up to date, since it must have the right server and CA.
func leadsToLive(spec *action.Spec) bool {
	kinds := []action.Kind{action.KindRestore, action.KindCopy, action.KindRoute, action.KindWriteLive}
	return slices.Contains(kinds, spec.Kind)
}

// EnsureLive is WriteLive for a script: it accepts no move, and pulls no state that the service has. It returns the
// path, or "" and writes nothing where there is no kubeconfig at all.
func (c Client) EnsureLive(ctx context.Context) (string, error) {
	return ensureLiveOp.call(ctx, c, none{})
}

var ensureLiveOp = operation[none, string]{name: "ensure-live", inShell: true, run: serveEnsureLive}

func serveEnsureLive(ctx context.Context, s *session, _ none) (string, error) {
	view, err := s.open(loop.ViewOptions{Options: observe.Options{Live: true}, Inherits: s.sharesPulls()})
	if err != nil {
		return "", err
	}
	answer, err := s.loop.Ask(ctx, view, loop.Request{})
	if err != nil {
		return "", err
	}
	mayCome := func(f *snapshot.File) bool { return !f.Missing() || len(f.Rendered) > 0 }
	if answer.Snapshot.ShellErr == nil && !slices.ContainsFunc(answer.Snapshot.Files, mayCome) {
		return "", nil
	}
	if slices.ContainsFunc(answer.Actions, func(a action.Action) bool { return leadsToLive(a.About()) }) {
		if answer, err = s.loop.Ask(ctx, view, loop.Request{Wants: leadsToLive}); err != nil {
			return "", err
		}
	}
	live, err := liveOf(answer)
	return live.Path, err
}

func liveOf(answer loop.Answer) (Live, error) {
	snap := answer.Snapshot
	if snap.ShellErr != nil {
		return Live{}, fmt.Errorf("%w. Correct that file, or set KUBECONFIG to your own files again", snap.ShellErr)
	}
	live := snap.ShellLives[slices.IndexFunc(snap.ShellLives, func(l *snapshot.Live) bool { return l.Asked })]
	name := snap.Paths.Show(live.Path)
	if live.Err != nil && !live.InFlux {
		return Live{}, fmt.Errorf("%s cannot be read: %w. Correct it, or move it away", name, live.Err)
	}
	for _, e := range answer.Report.Repairs {
		if e.Severity == report.Error && (!live.Exists || live.Unrouted || e.Subject == name) {
			return Live{}, errors.New(e.Message)
		}
	}
	written := Live{Path: live.Path, Notes: slices.Clone(live.Omitted), Refused: refusedMoves(snap.Gateway)}
	switch {
	case snap.Unsettled():
	case live.Gone != "":
		written.Notes = append(written.Notes, "Its current context, "+live.Gone+", has left its source. "+
			"To choose another, run: kubectl config use-context")
	case len(live.Served) == 0:
		written.Notes = append(written.Notes, "It has no context yet. `unwilt status` says what was found.")
	}
	return written, nil
}

func refusedMoves(g *snapshot.Gateway) (moves []Move) {
	if g == nil {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(g.Wanted)) {
		if wanted := g.Wanted[id]; wanted.Move == snapshot.Swap || wanted.Move == snapshot.UnknownMove {
			moves = append(moves, Move{
				ID: id, Context: wanted.Context, Where: wanted.Where, From: g.Routes[id].Cluster, To: wanted.Cluster,
			})
		}
	}
	return moves
}
