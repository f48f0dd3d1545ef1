package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
)

const everyKindOfOutput = `
output "text"      { value = "a \"b\" <c> & \\ é 日本 \t \u0001 $${x} %%{y}" }
output "empty"     { value = "" }
output "lines"     { value = "one\n  EOT\n\nlast\n" }
output "whole"     { value = 12345678901234567890123 }
output "third"     { value = 1 / 3 }
output "small"     { value = -0.0000001 }
output "yes"       { value = true }
output "list"      { value = tolist(["b", "a\nb", null]) }
output "set"       { value = toset([3, 1, 2]) }
output "map"       { value = tomap({ "b c" = 1, "a\nb" = 2.5 }) }
output "tuple"     { value = ["a", 1, false, null, [], {}, [["deep\ner"]]] }
output "object"    { value = { z = { y = toset([]) }, a = tomap({}), big = 1e40 } }
output "nulls" {
  value = [
    tostring(null), tonumber(null), tobool(null), true ? null : tolist(["a"]), true ? null : toset([1]),
    true ? null : tomap({ a = [true] }), true ? null : { a = 1 }, true ? null : ["a", 1],
  ]
}
output "nothing" { value = null }
output "secret" {
  value     = "hunter2\n"
  sensitive = true
}
output "secrets" {
  value     = { a = [1, "b"] }
  sensitive = true
}
`

func TestOutputPrintsWhatTerraformPrints(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		s.Write("infra/main.tf", everyKindOfOutput)
		s.Write("unwilt.yaml", "")
		root := s.Init(tool, "infra")
		root.Apply()
		lines := []string{"", "-json", "-no-color", "-raw", "-raw -json text", "text yes", "absent", "-raw nothing", "-state=terraform.tfstate --json"}
		for name := range root.Outputs() {
			if tool == rig.Terraform || name == "tuple" { // OpenTofu has the same code for it
				lines = append(lines, name, "-raw "+name, "-json "+name)
			}
		}
		for _, line := range lines {
			args := append([]string{"output"}, strings.Fields(line)...)
			want, got := root.Run(args...), s.In("infra").Unwilt(args...)
			if got.Code != want.Code || got.Stdout != want.Stdout && want.Code == 0 || got.Code != 0 && (got.Stdout != "" || got.Stderr == "") {
				t.Errorf("%s\nwhere the real one gives\n%s", got, want)
			}
		}
		if calls := s.TerraformCalls(); len(calls) > 0 {
			t.Errorf("unwilt ran %v", calls)
		}
	})
}

// awkwardValues are what a shell or a reader of .env files could take for more than text.
var awkwardValues = map[string]string{
	"QUOTES": `it's "so"`, "EXPANSIONS": "$HOME ${HOME} $(touch ran) `touch ran` !! ~ *", "NEWLINES": "one\ntwo\r\n\n",
	"SLASHES": `\ \\ \n \' \`, "EMPTY": "", "SPACES": "  a # b  ", "DIGITS": "007", "BOTH": "'$HOME\n",
}

func newAwkwardProject(t *testing.T) *rig.Sandbox {
	t.Helper()
	s, outputs, config := rig.New(t), rig.Outputs{"list": []any{1, "a"}, "number": 1.5}, "env:\n  LIST: list\n  NUMBER: number\n"
	for name, value := range awkwardValues {
		outputs[strings.ToLower(name)] = value
		config += fmt.Sprintf("  %s: %s\n", name, strings.ToLower(name))
	}
	s.Write("terraform.tfstate", handState(outputs))
	s.Write("unwilt.yaml", config)
	return s
}

func TestEnvValuesStayTextInEveryFormat(t *testing.T) {
	t.Parallel()
	s, want := newAwkwardProject(t), maps.Clone(awkwardValues)
	want["LIST"], want["NUMBER"] = `[1,"a"]`, "1.5"
	fromEnv := func(printed rig.Result) map[string]string {
		found := map[string]string{}
		for pair := range strings.SplitSeq(printed.OK().Stdout, "\x00") {
			name, value, _ := strings.Cut(pair, "=")
			found[name] = value
		}
		return found
	}
	decode := func(printed rig.Result, into any) {
		if err := json.Unmarshal([]byte(printed.OK().Stdout), into); err != nil {
			t.Fatal(err)
		}
	}
	var inJSON map[string]string
	decode(s.Unwilt("env", "--format", "json"), &inJSON)
	s.Write("values.env", s.Unwilt("env", "--format", "dotenv").OK().Stdout)
	s.Write("compose.yaml", "services: {app: {image: none, env_file: values.env}}")
	var composed struct {
		Services struct {
			App struct{ Environment map[string]string }
		}
	}
	decode(s.Tool(rig.DockerCompose, "config", "--format", "json"), &composed)
	for name, value := range composed.Services.App.Environment { // it prints them as its own file would have them
		composed.Services.App.Environment[name] = strings.ReplaceAll(value, "$$", "$")
	}
	for reader, got := range map[string]map[string]string{
		"sh":             fromEnv(s.Sh(`eval "$(unwilt env)" && env -0`)),
		"zsh":            fromEnv(s.Tool("zsh", "-c", `eval "$(unwilt env)" && env -0`)),
		"fish":           fromEnv(s.Tool("fish", "--no-config", "-c", `unwilt env --format fish | source; and env -0`)),
		"run":            fromEnv(s.With("QUOTES=the shell's").Unwilt("run", "--", "env", "-0")),
		"JSON":           inJSON,
		"Docker Compose": composed.Services.App.Environment,
	} {
		for name, value := range want {
			if found, set := got[name]; !set || found != value {
				t.Errorf("%s reads %s as %q, not %q", reader, name, found, value)
			}
		}
		if _, set := got["KUBECONFIG"]; set {
			t.Errorf("%s has a KUBECONFIG, and there is no cluster", reader)
		}
	}
	if s.Exists("ran") {
		t.Error("a value was run")
	}
}

func TestRunPassesOnInputSignalsAndTheExitCode(t *testing.T) {
	t.Parallel()
	for _, run := range [][]string{{"run"}, {"run", "--restart", "--"}} {
		s := newAwkwardProject(t)
		s.DownAtCleanup()
		with := func(args ...string) []string { return append(run[:len(run):len(run)], args...) }
		if got := s.Stdin("typed").Unwilt(with("sh", "-c", "cat; exit 7")...).Exits(7); got.Stdout != "typed" || got.Stderr != "" {
			t.Errorf("got %s", got)
		}
		s.Unwilt(with("no-such-program")...).Exits(127).Says("no-such-program")
		s.Unwilt(with("./unwilt.yaml")...).Exits(126)
		program := s.Start("unwilt", with("sh", "-c", `trap 'echo heard' USR1; trap 'exit 3' INT; echo ready; while :; do sleep 0.05; done`)...)
		program.WaitFor("ready")
		program.Signal(syscall.SIGUSR1)
		program.WaitFor("heard")
		program.Signal(syscall.SIGINT)
		program.Wait().Exits(3)
	}
}

func TestRunRestartsAProgramAndItsChildrenWhenOneOfItsValuesChanges(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.DownAtCleanup()
	apply := func(url, other string) {
		s.Write("terraform.tfstate", handState(rig.Outputs{"url": url, "other": other}))
	}
	apply("one", "a")
	s.Write("unwilt.yaml", "env: {URL: url}")
	s.Script("server", `trap 'echo "stopped $URL"; exit' TERM; echo "serving $URL"; while :; do sleep 0.05; done`)
	program := s.Start("unwilt", "run", "--restart", "--", "sh", "-c", "./server; :")
	program.WaitFor("serving one")
	apply("one", "b")
	s.Write("unwilt.yaml", "env: {URL: absent}")
	program.WaitFor("keeps the values that it has")
	apply("two", "b")
	s.Write("unwilt.yaml", "env: {URL: url}")
	program.WaitFor("serving two")
	if got := program.Stdout(); got != "serving one\nstopped one\nserving two\n" {
		t.Errorf("got %q", got)
	}
	s.Write("unwilt.yaml", "env: {URL: other}")
	s.Script("server", "exit")
	program.Wait().OK().Says("restarting, for a new URL")
}

func TestOutputSeesAnApplyToARemoteStateAtOnceAndEnvStartsNoTerraform(t *testing.T) {
	t.Parallel()
	s, client := rig.New(t), rig.NewClient(t)
	s.Write(homeKubeconfig, rig.SharedCluster(t).Kubeconfig("dev", "token: "+client.Mint(rig.Token{})))
	s.Write("main.tf", newStateServer(t).block()+`data "external" "token" { program = `+rig.JSON(client.MintCommand())+` }
variable "release" { default = 1 }
output "release" { value = var.release }
output "token" { value = data.external.token.result.token }
`)
	s.Write("unwilt.yaml", "env: {TOKEN: token}")
	root := s.Init(rig.Terraform, ".")
	root.Apply()
	service := s.Watch()
	for _, release := range []string{"2", "3"} {
		root.Apply("-var", "release="+release)
		if got := s.Unwilt("output", "-raw", "release").OK().Stdout; got != release {
			t.Errorf("after the apply of %s it prints %s", release, got)
		}
	}
	service.Settled()
	before := len(s.TerraformCalls())
	s.Sh(`eval "$(unwilt env)" && kubectl auth whoami && [ "$TOKEN" = "$(unwilt output -raw token)" ] && unwilt env`).OK().Says(rig.DefaultSubject, ".unwilt/kubeconfig")
	if calls := s.TerraformCalls()[before:]; len(calls) > 0 && runtime.GOOS == "linux" {
		t.Errorf("unwilt ran %v", calls)
	}
}
