package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

const (
	// An owner has its lock and no socket for a moment as it starts. Where none can be made, that lasts until it ends.
	handOverPoll     = 5 * time.Millisecond
	handOverPatience = 5 * time.Minute
)

// Client is a command, as a client of its project's owner.
type Client struct {
	Project *project.Project
	Version string
	// Doing, if set, is told what the owner is busy with.
	Doing func(string)
	// needsService says that it never stands in for the owner.
	needsService bool
}

// OfService returns a client for requests that come too often for a command to become the owner each time.
func (c Client) OfService() Client {
	c.needsService = true
	return c
}

var errNoService = errors.New("the service is not running. Run: unwilt up")

func (c Client) doing(label string) {
	if c.Doing != nil {
		c.Doing(label)
	}
}

// call has the owner do it. That is this process if there is no other; and if one ends first, the next.
func (op operation[In, Out]) call(ctx context.Context, c Client, in In) (out Out, err error) {
	state := c.Project.State.Path
	for waited := time.Duration(0); waited < handOverPatience; waited += handOverPoll {
		if out, _, err = op.send(ctx, c, daemon.DialOwner, in); !errors.Is(err, daemon.ErrGone) {
			return out, err
		}
		if c.needsService {
			return out, errNoService
		}
		// With no folder for a lock there is no state to own, and repairs go on.
		if claim, refused := daemon.Borrow(state); !errors.Is(refused, daemon.ErrRunning) {
			standIn(ctx, c, claim, func(o *owner) {
				s := &session{owner: o, caller: c.Project, doing: c.doing}
				defer s.end()
				out, err = op.run(ctx, s, in)
			})
			return out, err
		}
		select {
		case <-ctx.Done():
			return out, ctx.Err()
		case <-time.After(handOverPoll):
		}
	}
	return out, fmt.Errorf("another unwilt has had the lock in %s for %s, and has no socket there",
		state, report.Span(handOverPatience))
}

// send has whoever dial reaches do it. It returns daemon.ErrGone if nobody is there, or stays to the end.
func (op operation[In, Out]) send(
	ctx context.Context, c Client, dial func(string) (*daemon.Conn, error), in In,
) (out Out, greeting daemon.Greeting, err error) {
	conn, err := dial(c.Project.State.Path)
	if err != nil {
		return out, greeting, err
	}
	defer conn.Close()
	if op.inShell && !conn.Mine {
		return out, greeting, fmt.Errorf("the unwilt that owns %s runs as another user; run this as that user",
			c.Project.State.Path)
	}
	if err := op.post(c, conn, in); err != nil {
		return out, greeting, err
	}
	if greeting, err = conn.Greeted(ctx); err != nil {
		return out, greeting, err
	}
	if greeting.Protocol != protocol {
		return out, greeting, daemon.ErrOlder
	}
	for {
		switch got, err := daemon.Receive[reply](ctx, conn); {
		case err != nil:
			return out, greeting, err
		case got.Doing != "":
			c.doing(got.Doing)
		case got.Error != "":
			return out, greeting, errors.New(got.Error)
		default:
			err := json.Unmarshal(got.Output, &out)
			return out, greeting, err
		}
	}
}

func (op operation[In, Out]) post(c Client, conn *daemon.Conn, in In) error {
	input, err := json.Marshal(in)
	if err != nil {
		return err
	}
	sent := call{Protocol: protocol, Operation: op.name, Input: input}
	if op.inShell {
		sent.Caller = callerOf(c.Project)
	}
	return daemon.Send(conn, sent)
}
