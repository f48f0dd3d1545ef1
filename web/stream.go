package web

import (
	"io"
	"net/http"
	"time"
)

// heartbeat lets a page tell a quiet service from one that is gone.
const heartbeat = 15 * time.Second

// stream tells a client when to look again. It sends no content, so a slow client costs no memory and misses nothing.
func (s *server) stream(w http.ResponseWriter, r *http.Request) error {
	if !s.streams.take() {
		return refuse(http.StatusTooManyRequests, "%d clients are already listening", maxStreams)
	}
	defer func() { <-s.streams }()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()

	const change, ping = "event: change\ndata: {}\n\n", "event: ping\ndata: {}\n\n"
	changed, message := s.Service.Changed(), change
	for push(w, message) {
		select {
		case <-r.Context().Done():
			return nil
		case <-changed:
			changed, message = s.Service.Changed(), change
		case <-beat.C:
			message = ping
		}
	}
	return nil
}

// push reports whether the client is still there.
func push(w http.ResponseWriter, message string) bool {
	extendWrite(w, writeTimeout)
	_, err := io.WriteString(w, message)
	return err == nil && http.NewResponseController(w).Flush() == nil
}
