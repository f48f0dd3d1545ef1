package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
)

// RunningGarden is `garden serve`, listed in the sandbox's ~/.garden/global-config.json. It keeps the outputs of
// each environment from its first deploy there until a reload, or an edit of Garden's config.
type RunningGarden struct {
	*Process
	URL, Key string

	project *GardenProject
}

// Serve starts a Garden, and waits until it is listed. It resolves nothing before its first deploy.
func (p *GardenProject) Serve() *RunningGarden {
	p.s.t.Helper()
	// Left to choose, Gardens that start together take the same port.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(p.s.t, err)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	check(p.s.t, listener.Close())

	g := &RunningGarden{URL: "http://localhost:" + port, project: p}
	// Garden tells of a reload only at this level.
	g.Process = p.start(append([]string{"serve", "--port", port, "--log-level", "debug"}, p.flags...)...)
	Eventually(g.t, "Garden to be listed", func() bool {
		g.Key = p.s.listedKey(g.URL)
		return g.Key != "" || g.Ended()
	})
	if g.Key == "" {
		g.t.Fatal("garden serve ended")
	}
	return g
}

// listedKey returns the key of the Garden that is listed with that address, or "".
func (s *Sandbox) listedKey(url string) string {
	var config struct {
		ActiveProcesses map[string]struct{ ServerHost, ServerAuthKey string }
	}
	data, err := os.ReadFile(s.Path("~/.garden/global-config.json"))
	if err != nil || json.Unmarshal(data, &config) != nil {
		return ""
	}
	for _, entry := range config.ActiveProcesses {
		if entry.ServerHost == url {
			return entry.ServerAuthKey
		}
	}
	return ""
}

// Deploy deploys through the API, which must succeed.
func (g *RunningGarden) Deploy(environment string) Deployment {
	g.t.Helper()
	return g.project.mustSucceed(g.TryDeploy(environment))
}

// TryDeploy is Deploy for a deploy that may fail.
func (g *RunningGarden) TryDeploy(environment string) Deployment {
	g.t.Helper()
	// `garden dev` passes its flags on to each command, and `garden serve`, which needs no terminal, does not.
	words := slices.Concat([]string{"deploy"}, g.project.flags, []string{outputsAction})
	request := object{"command": strings.Join(words, " ")}
	if environment != "" {
		request["environment"] = environment
	}
	return g.project.observe(environment, func() (string, bool) {
		before := len(g.Stdout())
		answer, ok := g.call(request)
		// Real Garden's answer names only the provider. The cause is in its log, which may trail the answer.
		if strings.Contains(answer, "Failed resolving one or more providers") {
			Eventually(g.t, "the cause in Garden's log", func() bool {
				return strings.Contains(g.Stdout()[before:], "Full error with stack trace")
			})
			answer += "\n" + g.Stdout()[before:]
		}
		return answer, ok
	})
}

// Do runs any command through the API, which must succeed.
func (g *RunningGarden) Do(command string) {
	g.t.Helper()
	if answer, ok := g.call(object{"command": command}); !ok {
		g.t.Fatalf("Garden's %s failed:\n%s", command, answer)
	}
}

// Reload sends the reload command, as unwilt would.
func (g *RunningGarden) Reload() {
	g.t.Helper()
	before := g.Reloads()
	answer, ok := g.call(object{"command": "reload"})
	if !ok {
		g.t.Fatalf("Garden's reload failed:\n%s", answer)
	}
	g.WaitForReloads(before + 1)
}

// Reloads counts the reloads that it has finished, whoever sent them. The count may trail the API's answer.
func (g *RunningGarden) Reloads() int {
	return strings.Count(g.Output(), "Command 'reload' completed successfully")
}

// WaitForReloads waits until it has finished at least count reloads.
func (g *RunningGarden) WaitForReloads(count int) {
	g.t.Helper()
	Eventually(g.t, fmt.Sprintf("reload number %d", count), func() bool { return g.Reloads() >= count })
}

func (g *RunningGarden) call(request object) (answer string, ok bool) {
	g.t.Helper()
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(g.URL+"/api?key="+g.Key, "application/json", strings.NewReader(JSON(request)))
	check(g.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(g.t, err)
	var result struct{ Errors []any }
	ok = response.StatusCode == http.StatusOK && json.Unmarshal(body, &result) == nil && len(result.Errors) == 0
	return response.Status + " " + string(body), ok
}
