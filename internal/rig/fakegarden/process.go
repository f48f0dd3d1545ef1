package fakegarden

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/renameio/v2"
)

// API answers as the server of `garden dev` does, and calls reload before it answers that command.
func API(key string, reload func(*http.Request)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Command string }
		switch {
		case r.URL.Query().Get("key") != key && r.Header.Get("X-Access-Auth-Token") != key:
			http.Error(w, "Unauthorized request", http.StatusUnauthorized)
		case json.NewDecoder(r.Body).Decode(&body) != nil:
			http.Error(w, "Invalid request format", http.StatusBadRequest)
		case body.Command != "reload":
			http.Error(w, "Could not find command", http.StatusNotFound)
		default:
			reload(r)
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte("{}"))
		}
	})
	return mux
}

// entry is one process in global-config.json. Garden leaves the project's fields null for `garden dev`.
type entry struct {
	PID             int      `json:"pid"`
	StartedAt       string   `json:"startedAt"`
	Arguments       []string `json:"arguments"`
	ProjectRoot     *string  `json:"projectRoot"`
	ProjectName     *string  `json:"projectName"`
	EnvironmentName *string  `json:"environmentName"`
	Persistent      bool     `json:"persistent"`
	ServerHost      string   `json:"serverHost"`
	ServerAuthKey   string   `json:"serverAuthKey"`
	Command         string   `json:"command"`
}

// List adds a `garden dev` that started just now to the process list under home.
func List(home string, pid int, url, key string) error {
	path := filepath.Join(home, ".garden", "global-config.json")
	var config struct {
		Processes map[string]entry `json:"activeProcesses"`
	}
	config.Processes = map[string]entry{}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &config)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err != nil {
		return err
	}
	config.Processes[strconv.Itoa(pid)] = entry{
		PID: pid, StartedAt: time.Now().UTC().Format("2006-01-02T15:04:05.000Z"),
		Arguments: []string{"dev"}, Command: "dev", ServerHost: url, ServerAuthKey: key,
	}
	if data, err = json.MarshalIndent(config, "", "  "); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}
