package command

import "syscall"

// detached gives the child its own session, so it has no terminal, and ends it if unwilt is killed.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}
