package web

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/project/config"
)

// hookMemory outlasts a signature, which is good from five minutes before its timestamp to five after.
const hookMemory = 15 * time.Minute

func (s *server) refreshHook(w http.ResponseWriter, r *http.Request) error {
	verifier, err := s.hookVerifier()
	if err != nil {
		return err
	}
	body, err := readBody(r)
	if err != nil {
		return err
	}
	switch err := verifier.Verify(body, r.Header); {
	case errors.Is(err, standardwebhooks.ErrRequiredHeaders), errors.Is(err, standardwebhooks.ErrInvalidHeaders):
		return refuse(http.StatusUnauthorized,
			"send webhook-id, webhook-timestamp (in Unix seconds) and webhook-signature")
	case errors.Is(err, standardwebhooks.ErrMessageTooOld), errors.Is(err, standardwebhooks.ErrMessageTooNew):
		return refuse(http.StatusUnauthorized, "webhook-timestamp is more than five minutes from this machine's clock")
	case err != nil:
		return refuse(http.StatusUnauthorized, "webhook-signature does not match")
	}
	if !s.firstDelivery(r.Header, time.Now()) {
		return refuse(http.StatusConflict, "this message has been received before; give each one a new webhook-id")
	}
	s.Service.StateChanged()
	w.WriteHeader(http.StatusAccepted)
	return nil
}

func (s *server) hookVerifier() (*standardwebhooks.Webhook, error) {
	name := s.Service.Config().Hooks.SecretEnv
	if name == "" || s.Getenv(name) == "" {
		return nil, refuse(http.StatusNotFound,
			"the hook is off; set hooks.secretEnv in %s, and the variable that it names", config.FileName)
	}
	verifier, err := standardwebhooks.NewWebhook(s.Getenv(name))
	if err != nil {
		return nil, refuse(http.StatusServiceUnavailable,
			"$%s is not a signing secret, which is whsec_ followed by base64", name)
	}
	return verifier, nil
}

// firstDelivery records a verified message, and reports whether it is new.
func (s *server) firstDelivery(h http.Header, now time.Time) bool {
	id := h.Get(standardwebhooks.HeaderWebhookID)
	if !s.hookIDs.add(id, now) {
		return false
	}
	if history := s.Store(); history != nil {
		first, err := history.Claim(context.WithoutCancel(s.lifetime), id, now, now.Add(hookMemory))
		if err == nil {
			return first
		}
		s.Log.Warn("cannot record the hook's id", "error", err)
	}
	// With no record of what an earlier run received, anything signed before this one began may be a replay.
	signed, err := strconv.ParseInt(h.Get(standardwebhooks.HeaderWebhookTimestamp), 10, 64)
	return err == nil && signed >= s.started.Unix()
}

// seenIDs stands in for the store while that is missing or failing.
type seenIDs struct {
	mu   sync.Mutex
	seen map[[sha256.Size]byte]time.Time
}

func (s *seenIDs) add(id string, now time.Time) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil {
		s.seen = map[[sha256.Size]byte]time.Time{}
	}
	maps.DeleteFunc(s.seen, func(_ [sha256.Size]byte, at time.Time) bool { return now.Sub(at) > hookMemory })
	digest := sha256.Sum256([]byte(id))
	if _, seen := s.seen[digest]; seen {
		return false
	}
	s.seen[digest] = now
	return true
}
