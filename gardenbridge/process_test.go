package gardenbridge

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// standIn starts a real process that stands in for Garden: cat, waiting for input.
func standIn(t *testing.T, dir string, socket *os.File, environ ...string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), "cat")
	child.Dir, child.Env = dir, append([]string{"STAND_IN=1"}, environ...)
	if socket != nil {
		child.ExtraFiles = []*os.File{socket}
	}
	input, err := child.StdinPipe()
	must(t, err)
	output, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	// Once it echoes, the system shows its own environment.
	_, _ = input.Write([]byte("\n"))
	_, err = output.Read(make([]byte, 1))
	must(t, err)
	return child
}

type entry map[string]any

// listed returns what Processes makes of the sample's entry, with this PID and these changes.
func listed(t *testing.T, project string, child *exec.Cmd, changes entry) []Process {
	var list struct{ ActiveProcesses map[string]entry }
	must(t, json.Unmarshal([]byte(sample(t, "global-config.json")), &list))
	e := list.ActiveProcesses["6415"]
	e["pid"], e["startedAt"] = child.Process.Pid, time.Now()
	maps.Copy(e, changes)
	text, err := json.Marshal(entry{"activeProcesses": entry{"1": entry{"pid": "odd"}, "2": e}})
	must(t, err)
	found, err := Processes(files{".garden/global-config.json": string(text)}.write(t), project)
	must(t, err)
	return found
}

func TestProcessesAreOnlyLiveGardensOfThisProject(t *testing.T) {
	project := files{"garden.yml": header, "sub/x": "", "nested/garden.yml": header}.write(t)
	other := files{"garden.yml": header}.write(t)
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(project, link))

	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	socket, err := listener.File()
	must(t, err)
	defer socket.Close()
	longAgo := entry{"startedAt": time.Now().Add(-time.Hour), "serverHost": "http://" + listener.Addr().String()}

	here, there, dead, zombie := standIn(t, filepath.Join(project, "sub"), nil), standIn(t, other, nil), standIn(t, project, nil), standIn(t, project, nil)
	must(t, dead.Process.Kill())
	_ = dead.Wait()
	must(t, zombie.Process.Kill())
	for status := []string(nil); !slices.Contains(status, process.Zombie); runtime.Gosched() {
		status, err = (&process.Process{Pid: int32(zombie.Process.Pid)}).Status()
		must(t, err)
	}

	for name, test := range map[string]struct {
		child   *exec.Cmd
		changes entry
		want    int
	}{
		"in a folder of the project":       {here, nil, 1},
		"dead":                             {dead, entry{"projectRoot": project}, 0},
		"a zombie":                         {zombie, entry{"projectRoot": project}, 0},
		"a reused PID":                     {here, longAgo, 0},
		"a drifted start, owning the port": {standIn(t, project, socket), longAgo, 1},
		"in another project":               {there, nil, 0},
		"in a nested project":              {standIn(t, filepath.Join(project, "nested"), nil), nil, 0},
		"projectRoot, through a link":      {there, entry{"projectRoot": link}, 1},
		"projectRoot elsewhere":            {here, entry{"projectRoot": other}, 0},
		"a relative --root":                {there, entry{"arguments": []string{"dev", "--root", "../" + filepath.Base(project)}}, 1},
		"--root elsewhere":                 {here, entry{"arguments": []string{"dev", "--root=" + other}}, 0},
		"without a server":                 {here, entry{"serverHost": nil}, 0},
		"not on loopback":                  {here, entry{"serverHost": "http://localhost.invalid:9777"}, 0},
		"on IPv6 loopback":                 {here, entry{"serverHost": "http://[::1]:9777"}, 1},
		"PID 0":                            {here, entry{"pid": 0}, 0},
	} {
		for _, path := range []string{project, link} {
			if got := listed(t, path, test.child, test.changes); len(got) != test.want {
				t.Errorf("%s: got %+v", name, got)
			}
		}
	}
}

func TestWhatIsKnownOfAProcess(t *testing.T) {
	project := files{"garden.yml": header}.write(t)
	child := standIn(t, project, nil, "UNWILT_KUBECONFIG=/live", "KUBECONFIG=/a:/b", "GARDEN_ENVIRONMENT=me.ci")
	p := listed(t, project, child, entry{"serverHost": "http://localhost:9777?key=in-url", "serverAuthKey": nil})[0]
	if p.PID != child.Process.Pid || p.URL != "http://localhost:9777" || p.key.Reveal() != "in-url" || strings.Contains(fmt.Sprintf("%#v", p), "in-url") {
		t.Errorf("got %+v", p)
	}
	if (runtime.GOOS == "linux" || p.EnvironKnown) && (!p.EnvironKnown || p.LiveKubeconfig != "/live" || p.Kubeconfig != "/a:/b" || p.Environment != "ci") {
		t.Errorf("got %+v", p)
	}
	for want, changes := range map[string]entry{
		"a": {"environmentName": "a", "arguments": []string{"--env", "x"}},
		"b": {"arguments": []string{"dev", "--env", "me.b"}},
		"c": {"arguments": []string{"dev", "--env=c", "--", "--env=x"}},
	} {
		if p := listed(t, project, child, changes)[0]; p.Environment != want || p.key.Reveal() != "sample-key" {
			t.Errorf("%v: got %+v", changes, p)
		}
	}
}

func TestAMissingListHasNoneAndGarbageIsAnError(t *testing.T) {
	for _, home := range []files{{}, {".garden/global-config.json": ""}, {".garden/global-config.json": "{}"}} {
		if found, err := Processes(home.write(t), t.TempDir()); found != nil || err != nil {
			t.Errorf("%v: got %v, %v", home, found, err)
		}
	}
	_, err := Processes(files{".garden/global-config.json": `{"serverAuthKey": hunter2`}.write(t), t.TempDir())
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error = %v", err)
	}
}
