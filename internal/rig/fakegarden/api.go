package fakegarden

import (
	"encoding/json"
	"net/http"
	"strings"
)

// request is the body of a call to the API.
type request struct{ Command, Environment string }

// commands are what an API can run, by their first word.
type commands map[string]func(*http.Request, request) error

// API answers as the server of `garden dev` does, and calls reload before it answers that command.
func API(key string, reload func(*http.Request)) http.Handler {
	return commands{"reload": func(r *http.Request, _ request) error { //nolint:unparam // other commands fail
		reload(r)
		return nil
	}}.handler(key)
}

func (c commands) handler(key string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("key") != key && r.Header.Get("X-Access-Auth-Token") != key {
			http.Error(w, "Unauthorized request", http.StatusUnauthorized)
			return
		}
		var body request
		if json.NewDecoder(r.Body).Decode(&body) != nil {
			http.Error(w, "Invalid request format", http.StatusBadRequest)
			return
		}
		name, _, _ := strings.Cut(body.Command, " ")
		if c[name] == nil {
			http.Error(w, "Could not find command", http.StatusNotFound)
			return
		}
		// A command that fails is still answered with 200.
		answer := object{}
		if err := c[name](r, body); err != nil {
			answer["errors"] = []object{{"message": err.Error()}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	})
	return mux
}
