package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/unwilt/unwilt/static"
)

// handler is an http.HandlerFunc that leaves its failure for handle to answer.
type handler func(http.ResponseWriter, *http.Request) error

// refusal is an error with its HTTP status. It is also the body of the answer.
type refusal struct {
	status  int
	Message string `json:"error"`
}

func (r *refusal) Error() string { return r.Message }

func (r *refusal) send(w http.ResponseWriter) {
	_ = sendJSON(w, r.status, r) // A string always encodes.
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func (s *server) handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := h(w, r)
		if err == nil {
			return
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			refused = refuse(http.StatusInternalServerError, "%s", err)
			if r.Context().Err() == nil {
				s.Log.Warn("request failed", "path", r.URL.Path, "error", err)
			}
		}
		refused.send(w)
	}
}

func sendJSON[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	send(w, status, "application/json", append(body, '\n'))
	return nil
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // A client that has left needs no answer.
}

func sendPage(w http.ResponseWriter, r *http.Request, status int, page templ.Component) {
	templ.Handler(page, templ.WithStatus(status)).ServeHTTP(w, r)
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d KiB", maxBody>>10)
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body was cut short")
	}
	return body, nil
}

func asset(w http.ResponseWriter, r *http.Request) error {
	name := chi.URLParam(r, "name")
	body, err := fs.ReadFile(static.Files(), name)
	if err != nil {
		return refuse(http.StatusNotFound, "there is no such asset")
	}
	// Not package mime, which would load the system's whole table and keep it.
	types := map[string]string{".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	send(w, http.StatusOK, types[path.Ext(name)]+"; charset=utf-8", body)
	return nil
}
