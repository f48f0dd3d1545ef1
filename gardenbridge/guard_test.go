package gardenbridge

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

func TestWhichScriptsRunTheGuard(t *testing.T) {
	for script, want := range map[string]Guard{
		GuardByName.Script():                      GuardByName,
		GuardByArguments.Script():                 GuardByArguments,
		"login\n" + GuardByName.Script() + "\n\n": GuardByName,
		"unwilt guard || exit 1\nlogin":           GuardByArguments,
		"unwilt guard || exit\nlogin":             GuardByArguments,
		"unwilt guard && login --env x":           GuardByArguments,
		"":                                        NoGuard,
		"# unwilt guard":                          NoGuard,
		"unwilt guard || true":                    NoGuard,
		"unwilt guard || exit 0":                  NoGuard,
		"unwilt guard\nlogin":                     NoGuard,
		"unwilt guard; login":                     NoGuard,
		"unwilt guard | tee log":                  NoGuard,
		"unwilt guard &":                          NoGuard,
	} {
		if got := GuardIn(script); got != want {
			t.Errorf("%q: got %d, want %d", script, got, want)
		}
	}
}

func TestTheGuardIsToldTheEnvironmentUnlessThatWouldCostAnApply(t *testing.T) {
	const provider = "providers: [{name: terraform, initRoot: ., autoApply: true%s}]\n"
	for config, want := range map[string]Guard{
		header + fmt.Sprintf(provider, ""):                                           GuardByArguments,
		header + fmt.Sprintf(provider, ", workspace: '${environment.name}'"):         GuardByName,
		header + fmt.Sprintf(provider, ", workspace: '${secrets.name}'"):             GuardByName,
		strings.Replace(header, ", {name: prod}", "", 1) + fmt.Sprintf(provider, ""): GuardByName,
	} {
		if got := (files{"garden.yml": config}).load(t).GuardToAdd(); got != want {
			t.Errorf("got %d, want %d for:\n%s", got, want, config)
		}
	}
}

func TestWhatACallersCommandLineSays(t *testing.T) {
	for line, want := range map[string]string{
		"/bin/sh -c unwilt": "no Garden",
		"/x/bin/node --no-deprecation /x/rollup/garden.mjs deploy -e me.dev --var a=1 --var=b=2": "{0 {me.dev [a=1 b=2]} false false}",
		"garden --env prod plugins terraform apply-root -- --env dev":                            "{0 {prod []} false true}",
		"garden plugins -l debug terraform plan-root":                                            "{0 { []} false true}",
		"garden plugins kubernetes cluster-init":                                                 "{0 { []} false false}",
		"garden deploy plugins terraform":                                                        "{0 { []} false false}",
		"node garden.js --env=dev dev":                                                           "{0 {dev []} true false}",
		"garden --env dev deploy":                                                                "{0 {dev []} false false}",
		"garden serve --var size=l":                                                              "{0 { []} true false}",
		"garden deploy --sync=api":                                                               "{0 { []} true false}",
	} {
		got := "no Garden"
		if caller, found := callerIn(strings.Fields(line)); found {
			got = fmt.Sprint(caller)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestGardensFlagsReachTheProvider(t *testing.T) {
	dir := files{"garden.yml": `{apiVersion: garden.io/v2, kind: Project, name: demo,
  variables: {size: s, db: {tier: small, zone: a}, note: none, label: "for ${var.size}"},
  environments: [{name: dev, variables: {size: m}}],
  providers: [{name: terraform, initRoot: ., workspace: "${environment.namespace}",
    variables: {size: "${var.size}", db: "${var.db}", note: "${var.note}"}}]}`}.write(t)
	stack := Load(Options{
		Paths: report.Paths{Project: dir}, ConfigFiles: []string{filepath.Join(dir, "garden.yml")},
		Getenv: func(string) string { return "" },
		Flags:  Flags{Environment: "me.dev", Overrides: []string{`size=l,note="a, b"`, "db.tier=big"}},
	}).Stacks("dev")[0]
	const want = `{"db":{"tier":"big","zone":"a"},"note":"a, b","size":"l"}`
	if got := stack.Variables.Reveal(); got != want || stack.Workspace != "me" {
		t.Errorf("got %s in workspace %s", got, stack.Workspace)
	}
}

func TestWhichCommandWroteACacheFile(t *testing.T) {
	now := time.Now().UTC().Truncate(time.Second)
	log := func(ago time.Duration, root string) string {
		stamp := "[" + now.Add(-ago).Format(time.RFC3339)
		return stamp + string(commandMark) + "dev.default\n" + stamp + string(rootMark) + root + "\n"
	}
	dir := files{
		".garden/logs/a.debug.1.log": log(time.Hour, "/earlier"),
		".garden/logs/b.debug.2.log": log(2*time.Minute, "/writer"),
		".garden/logs/c.debug.3.log": log(0, "/later"),
	}.write(t)
	got := CommandBehind(dir, &Cache{ResolvedAt: now.Add(-time.Minute)})
	if got.Root != "/writer" || !got.StartedAt.Equal(now.Add(-2*time.Minute)) {
		t.Errorf("got %+v", got)
	}
	if got := CommandBehind(dir, &Cache{ResolvedAt: now.Add(time.Minute)}); got != (Command{}) {
		t.Errorf("a file from after every log has %+v", got)
	}
}
