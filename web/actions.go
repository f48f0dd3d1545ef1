package web

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// act runs a request of the Service. A client that leaves does not cancel it, because a renewal that is
// cut short may lose a rotated refresh token.
func (s *server) act(w http.ResponseWriter, action func(context.Context) error) error {
	if !s.actions.take() {
		return refuse(http.StatusTooManyRequests,
			"%d requests are already at work; try again when they are done", maxActions)
	}
	defer func() { <-s.actions }()
	ctx, cancel := context.WithTimeout(s.lifetime, actionTimeout)
	defer cancel()
	extendWrite(w, actionTimeout+writeTimeout)
	return conflict(action(ctx))
}

// conflict passes on the Service's reason for refusing.
func conflict(err error) error {
	if err != nil {
		return refuse(http.StatusConflict, "%s", err)
	}
	return nil
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func extendWrite(w http.ResponseWriter, d time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(d)) // It fails only where the next write will.
}

// readJSON refuses unknown fields, so that a misspelt duration does not become a pause without end.
func readJSON[T any](r *http.Request, example string) (T, error) {
	var value T
	body, err := readBody(r)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&value) != nil || decoder.More() {
		return value, refuse(http.StatusBadRequest, "the body must be JSON such as %s", example)
	}
	return value, nil
}

func (s *server) fix(w http.ResponseWriter, _ *http.Request) error {
	var result report.Report
	if err := s.act(w, func(ctx context.Context) (err error) {
		result, err = s.Service.Fix(ctx)
		return err
	}); err != nil {
		return err
	}
	return sendReport(w, result)
}

func (s *server) forCredential(action func(context.Context, string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		const example = `{"id": "infra/kubeconfig.yaml#dev"}`
		request, err := readJSON[struct{ ID string }](r, example)
		if err != nil {
			return err
		}
		if request.ID == "" {
			return refuse(http.StatusBadRequest, "the body must name a credential, as in %s", example)
		}
		return noContent(w, s.act(w, func(ctx context.Context) error { return action(ctx, request.ID) }))
	}
}

func (s *server) refreshGarden(w http.ResponseWriter, _ *http.Request) error {
	return noContent(w, s.act(w, s.Service.RefreshGarden))
}

// pause takes no slot, so that it works while repairs hang.
func (s *server) pause(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[struct{ Duration string }](r, `{"duration": "30m"}`)
	if err != nil {
		return err
	}
	var d time.Duration
	if request.Duration != "" {
		if d, err = time.ParseDuration(request.Duration); err != nil || d < 0 {
			return refuse(http.StatusBadRequest, "duration must be such as 30m or 2h")
		}
	}
	return noContent(w, conflict(s.Service.Pause(d)))
}

func (s *server) resume(w http.ResponseWriter, _ *http.Request) error {
	return noContent(w, conflict(s.Service.Resume()))
}
