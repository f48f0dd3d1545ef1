package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// hangsOnce is a renew command whose first run waits for the file `timed-out` and fails. Later runs run its arguments.
const hangsOnce = `if [ -e hanging ]; then exec "$@"; fi
: >hanging
until [ -e timed-out ]; do sleep 0.05; done
echo "the VPN is down" >&2
exit 1`

func TestFixTriesAgainAfterATryThatWasAlreadyUnderWayFails(t *testing.T) {
	t.Parallel()
	for name, fix := range map[string]func(commandProject, *rig.Service) report.Report{
		"the command": func(p commandProject, _ *rig.Service) report.Report { return p.Report("fix") },
		"the button": func(p commandProject, service *rig.Service) (r report.Report) {
			_, body := service.Request(http.MethodPost, "/api/v1/fix", "", http.Header{"Content-Type": {"application/json"}})
			if err := json.Unmarshal([]byte(body), &r); err != nil {
				p.t.Fatalf("%v: %s", err, body)
			}
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Expired)
			p.renewWith(append([]string{"sh", "-c", hangsOnce, "renew"}, p.client.TokenCommand()...)...)
			service := p.Watch()
			rig.Eventually(t, "the service's try", func() bool { return p.Exists("hanging") })
			p.Unwilt("pause").OK() // so that any further try is the fix's

			// Should the fix be slower than this to start, it finds a try that has failed, and the result is the same.
			timeout := time.AfterFunc(2*time.Second, func() { _ = os.WriteFile(p.Path("timed-out"), nil, 0o600) })
			defer timeout.Stop()
			r := fix(p, service)
			if len(r.Repairs) != 1 || r.Repairs[0].Type != report.CredentialRenewed {
				t.Errorf("want just a renewal, got %s", rig.JSON(r.Repairs))
			}
			if mints := p.client.Counts().Mints; mints != 1 {
				t.Errorf("%d tokens were minted", mints)
			}
		})
	}
}
