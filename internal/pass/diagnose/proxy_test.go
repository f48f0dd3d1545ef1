package diagnose_test

import (
	"strings"
	"testing"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

const proxyURL = "http://me:hunter2@proxy.invalid"

// setUpGarden gives a scene a Garden project as `init --write` leaves it.
func setUpGarden(s *scene.Scene, gateway string) {
	s.Write("unwilt.yaml", "gateway: "+gateway+"\n")
	s.Write("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}]\n"+
		"providers:\n- name: kubernetes\n  context: dev\n  "+kube.LiveSetting(scene.File)+"\n")
	s.WriteToken(s.Token(scene.Fresh))
}

func TestWhenAShellsGardenWouldSendTheGatewayToAProxy(t *testing.T) {
	type shell struct{ gateway, worktree, exceptions, command string }
	scene.Table(t, map[string]shell{
		"with no exceptions":             {"true", ".", "", "export NO_PROXY=127.0.0.1"},
		"with others, which are kept":    {"true", ".", "localhost,hunter2.invalid", `export no_proxy="$no_proxy,127.0.0.1"`},
		"not with that one":              {"true", ".", "localhost,127.0.0.1", ""},
		"nor without the gateway":        {"false", ".", "", ""},
		"nor where Garden goes round it": {"true", "../another", "", ""},
	}, func(t *testing.T, s *scene.Scene, c shell) {
		s.Setenv(kube.LiveVariable, kube.LivePath(s.Path(c.worktree)))
		s.Setenv("HTTPS_PROXY", proxyURL)
		s.Setenv("no_proxy", c.exceptions)
		setUpGarden(s, c.gateway)
		s.Fix()
		if c.command == "" {
			s.Expect("->")
		} else if text := s.Expect("gateway.proxied/warning ->", "HTTPS_PROXY", c.command).Text(); strings.Contains(text, "hunter2") {
			t.Errorf("a value is quoted: %s", text)
		}
	})
}

func TestARunningGardenIsJudgedByItsOwnProxy(t *testing.T) {
	s := scene.New(t)
	setUpGarden(s, "true")
	s.Fix()
	now := *s.Expect("->").Snapshot
	proxy := gardenbridge.ProxyIn(func(name string) string { return map[string]string{"ALL_PROXY": proxyURL}[name] })
	now.Gardens = []*snapshot.Garden{
		{Process: gardenbridge.Process{PID: 7, Proxy: proxy}, Live: now.Contexts},
		{Process: gardenbridge.Process{PID: 8}, Live: now.Contexts},
		{Process: gardenbridge.Process{PID: 9, Proxy: proxy}},
	}
	found := diagnose.Run(&now, diagnose.Ask{}).Report.Findings
	if len(found) != 1 || found[0].Code != report.GatewayProxied || !strings.Contains(found[0].Message, "(pid 7)") {
		t.Errorf("got %+v", found)
	}
}
