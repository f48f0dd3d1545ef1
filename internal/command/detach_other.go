//go:build !linux

package command

import "syscall"

// detached gives the child its own session, so it has no terminal.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
