package renew

import (
	"os"
	"os/signal"
	"syscall"
)

// holdSignals keeps the process alive until release is called. A second Ctrl-C, or a terminal that closes, would
// otherwise end it between a grant and the saving of its result. The process still stops afterwards: its own handler
// gets SIGINT and SIGTERM as usual, and a hang-up is passed on to it as SIGTERM.
func holdSignals() (release func()) {
	held := make(chan os.Signal, 3)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(held, s)
		}
	}
	go func() {
		for s := range held {
			if s == syscall.SIGHUP {
				_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
			}
		}
	}()
	return func() {
		signal.Stop(held)
		close(held)
	}
}
