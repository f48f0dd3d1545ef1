package command

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestAFailureNamesItsCauseAndNoSecret(t *testing.T) {
	for name, c := range map[string]struct {
		args          []string
		timeout       time.Duration
		cause, output string
	}{
		"a missing program": {[]string{"no-such-program"}, time.Minute, "not installed", ""},
		"a failure":         {[]string{"sh", "-c", `echo printed-hunter2; echo "bad $MY_TOKEN printed-hunter2" >&2; exit 3`}, time.Minute, "exit status 3", "bad #"},
		"a prompt":          {[]string{"sh", "-c", "read answer"}, time.Minute, "exit status 1", ""},
		"a hang":            {[]string{"sh", "-c", "sleep 600 & wait"}, 50 * time.Millisecond, "did not finish within 50ms", ""},
		"a flood":           {[]string{"yes"}, time.Minute, "limit of 1 MiB", ""},
	} {
		_, err := Run(t.Context(), Spec{Args: c.args, Dir: t.TempDir(), Env: []string{"PATH=/usr/bin:/bin", "MY_TOKEN=env-hunter2"}, Timeout: c.timeout})
		failure, ok := errors.AsType[*Error](err)
		if !ok || !strings.Contains(failure.Cause, c.cause) || !strings.Contains(failure.Output, c.output) || strings.Contains(failure.Output, "hunter2") {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}
