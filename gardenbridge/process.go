package gardenbridge

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	gopsnet "github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	// startSlack allows for start times that the system knows only to the second.
	startSlack = 5 * time.Second

	listAttempts = 3
	listPause    = 20 * time.Millisecond
)

// Process is a running Garden that takes commands.
type Process struct {
	// PID is 0 for one made by Remote.
	PID       int
	StartedAt time.Time
	// URL is its address, without the key.
	URL string
	// Environment is without any namespace; "" if it was started without naming one.
	Environment string
	// LiveKubeconfig and Kubeconfig are its UNWILT_KUBECONFIG and KUBECONFIG, if EnvironKnown.
	LiveKubeconfig string
	Kubeconfig     string
	EnvironKnown   bool
	Proxy          Proxy
	// GuardState is the state folder that a guard which it runs would use. It is "" unless its PATH is known to lead to
	// unwilt, without which its preInit skips the guard.
	GuardState string

	key secret.Value
}

// Key returns the key that it wants with each command.
func (p Process) Key() secret.Value { return p.key }

// listing is an entry of Garden's process list.
type listing struct {
	PID                                                     int32
	StartedAt                                               time.Time
	Arguments                                               arguments
	ProjectRoot, EnvironmentName, ServerHost, ServerAuthKey string
}

// ProcessList returns the path of the file in which Garden lists its processes.
func ProcessList(home string) string { return filepath.Join(home, gardenDir, "global-config.json") }

// Processes returns the live Gardens of a project that listen on loopback, by PID. Garden leaves dead
// processes in its list, and their PIDs and ports get reused, so each entry is checked against the system.
// A missing list has none. Errors give the cause without the path.
func Processes(home, project string) ([]Process, error) {
	var list struct{ ActiveProcesses map[string]json.RawMessage }
	err := readSettings(ProcessList(home), &list)
	for attempt := 1; err != nil && attempt < listAttempts; attempt++ {
		time.Sleep(listPause) // Garden may be writing it
		err = readSettings(ProcessList(home), &list)
	}
	if err != nil {
		return nil, err
	}
	var found []Process
	for _, raw := range list.ActiveProcesses {
		var entry listing
		if json.Unmarshal(raw, &entry) != nil {
			continue // every version of Garden on the machine shares this list
		}
		if p, ok := entry.verify(project); ok {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b Process) int { return cmp.Compare(a.PID, b.PID) })
	return found, nil
}

func (l listing) verify(project string) (Process, bool) {
	port, ok := loopbackPort(l.ServerHost)
	if !ok || l.PID <= 0 {
		return Process{}, false
	}
	running, err := process.NewProcess(l.PID)
	if err != nil {
		return Process{}, false
	}
	status, err := running.Status()
	alive := err == nil && !slices.Contains(status, process.Zombie)
	if !alive || !l.worksOn(project, running) || !l.isStill(running, port) {
		return Process{}, false
	}
	p := Remote(l.ServerHost, secret.New(l.ServerAuthKey))
	p.PID, p.StartedAt = int(l.PID), l.StartedAt
	environ, err := running.Environ()
	p.EnvironKnown = err == nil
	p.LiveKubeconfig, p.Kubeconfig = variable(environ, liveKubeconfigVariable), variable(environ, "KUBECONFIG")
	p.Proxy = ProxyIn(func(name string) string { return variable(environ, name) })
	p.GuardState = guardState(p.PID, environ, project)
	choice := cmp.Or(l.EnvironmentName, l.Arguments.option("--env", "-e"), variable(environ, "GARDEN_ENVIRONMENT"))
	_, p.Environment = splitEnvironment(choice)
	return p, true
}

// guardState looks at the files as that process sees them, since it may be in another container.
func guardState(pid int, environ []string, project string) string {
	root := "/"
	if runtime.GOOS == "linux" {
		root = "/proc/" + strconv.Itoa(pid) + "/root"
	}
	getenv := func(name string) string { return variable(environ, name) }
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		if _, err := exec.LookPath(filepath.Join(root, resolve(project, dir), "unwilt")); err == nil {
			return filepath.Join(root, statedir.Locate(project, getenv("HOME"), getenv).Path)
		}
	}
	return ""
}

func loopbackPort(address string) (int, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return 0, false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	port, err := strconv.Atoi(u.Port())
	return port, err == nil && (ip.IsLoopback() || u.Hostname() == "localhost")
}

func (l listing) worksOn(project string, running *process.Process) bool {
	dir := cmp.Or(l.ProjectRoot, l.Arguments.option("--root"))
	if !filepath.IsAbs(dir) {
		cwd, err := running.Cwd()
		if err != nil || cwd == "" {
			return false
		}
		dir = filepath.Join(cwd, dir)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return false
	}
	root, _ := FindProject(dir)
	theirs, theirErr := os.Stat(root)
	ours, ourErr := os.Stat(project)
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}

// isStill reports whether the PID has not been reused. Start times are counted from boot and drift when a
// virtual machine sleeps, so owning the port is proof too.
func (l listing) isStill(running *process.Process, port int) bool {
	if created, err := running.CreateTime(); err == nil && !time.UnixMilli(created).After(l.StartedAt.Add(startSlack)) {
		return true
	}
	sockets, _ := gopsnet.ConnectionsPid("tcp", l.PID) // none, if they cannot be seen
	return slices.ContainsFunc(sockets, func(s gopsnet.ConnectionStat) bool {
		return s.Status == "LISTEN" && int(s.Laddr.Port) == port
	})
}

func variable(environ []string, name string) string {
	for _, pair := range environ {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}
