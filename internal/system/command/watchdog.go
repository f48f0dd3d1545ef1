package command

import (
	"fmt"
	"os/exec"
	"syscall"
)

// The shell reads a process group's id, then waits for the end of its input, which means that unwilt has died.
const watchdogScript = `read -r group && { read -r _; kill -s TERM -- "-$group"; }`

// startWatchdog starts a process that ends a child's whole group if unwilt is killed. Nothing else would:
// Terraform dies of its broken pipe without stopping its providers, which hold credentials. Without a shell there
// is no watchdog, and the work goes on.
func startWatchdog() (guard func(group int), dismiss func()) {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript)
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return func(int) {}, func() {}
	}
	return func(group int) { fmt.Fprintln(pipe, group) }, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}
