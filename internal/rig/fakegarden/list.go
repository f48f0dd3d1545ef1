package fakegarden

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/renameio/v2"
)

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
func List(home string, pid int, url, key string) error { return list(home, "dev", pid, url, key) }

func list(home, command string, pid int, url, key string) error {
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
		PID: pid, StartedAt: time.Now().UTC().Format(jsTime),
		Arguments: []string{command}, Command: command, ServerHost: url, ServerAuthKey: key,
	}
	if data, err = json.MarshalIndent(config, "", "  "); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}
