package sidecar_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/command"
)

const someOutputs = `"password": {"value": "TOKEN", "type": "string", "sensitive": true}, "host": {"value": "a.test", "type": "string"}`

// outputs returns NAME=VALUE for each.
func (s *stage) outputs(request sidecar.OutputRequest) (string, error) {
	values, err := s.client().Outputs(s.T.Context(), request)
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value.Name+"="+strings.Trim(value.Value, `"`))
	}
	return strings.Join(pairs, " "), err
}

func (s *stage) wantOutputs(request sidecar.OutputRequest, want string) {
	s.T.Helper()
	if got, err := s.outputs(request); err != nil || got != want {
		s.T.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func (s *stage) wantNoOutputs(request sidecar.OutputRequest, cause string) {
	s.T.Helper()
	got, err := s.outputs(request)
	if s.Fails(err, cause); got != "" {
		s.T.Fatalf("beside the error came %q", got)
	}
}

func output(text string) sidecar.OutputRequest {
	return sidecar.OutputRequest{Ref: snapshot.ParseOutputRef(text)}
}

func TestAnOutputHasALiveTokenOrNone(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		fresh := s.Token(0)
		var down atomic.Bool
		s.Terraform.Mints = func(spec command.Spec) (string, error) {
			if down.Load() {
				return scene.Fails("Error: the issuer is down")(spec)
			}
			return fresh, nil
		}
		s.ApplyWith(s.Token(scene.Dead), someOutputs)
		start()
		s.wantOutputs(output("host"), "host=a.test")
		s.wantOutputs(sidecar.OutputRequest{Masked: true}, "host=a.test password=")
		if runs := len(s.Runs("terraform")); runs > 0 {
			s.T.Fatalf("Terraform ran %d times for no token", runs)
		}
		s.wantOutputs(output("password"), "password="+fresh)
		s.wantOutputs(output(""), "host=a.test password="+fresh)
		if runs := len(s.Runs("terraform")); runs != 2 {
			s.T.Fatalf("Terraform ran %d times for one token", runs)
		}

		down.Store(true)
		due := s.Token(scene.Due)
		s.ApplyWith(due, someOutputs)
		s.wantOutputs(output("password"), "password="+due)
		s.ApplyWith(s.Token(scene.Dead), someOutputs)
		s.wantNoOutputs(output("password"), "the issuer is down")
		s.wantNoOutputs(output(""), "Output password holds a token that expired")
	})
}

func TestWhichRootAnOutputComesFrom(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		state := func(value, more string) string {
			return `{"version": 4, "outputs": {` + more + `"host": {"value": "` + value + `"}}}`
		}
		s.Write("a/"+scene.State, state("of-a", `"only": {"value": "x"}, `))
		s.Write("a/terraform.tfstate.d/prod/"+scene.State, state("of-prod", ""))
		s.Write("b/"+scene.State, state("of-b", ""))
		start()
		s.wantOutputs(output("only"), "only=x")
		s.wantOutputs(output("b#host"), "host=of-b")
		s.wantOutputs(output("./a/#host"), "host=of-a")
		s.wantOutputs(output("a@prod#host"), "host=of-prod")
		s.wantOutputs(sidecar.OutputRequest{Ref: snapshot.OutputRef{Root: s.Path("b"), Here: true}}, "host=of-b")
		s.wantOutputs(sidecar.OutputRequest{StateFile: s.Path("b/" + scene.State)}, "host=of-b")
		s.wantNoOutputs(output("host"), `a and b have an output "host"; choose one with --root`)
		s.wantNoOutputs(output(""), "a and b have outputs")
		s.wantNoOutputs(output("nothing"), `there is no output "nothing" in a and b`)
		s.wantNoOutputs(output("c#host"), "no Terraform root c")
		s.wantNoOutputs(sidecar.OutputRequest{StateFile: s.Path("other")}, "the state of no root")

		prod, err := s.client("TF_WORKSPACE=prod").Outputs(s.T.Context(), output("a#host"))
		if s.Must(err); prod[0].Value != `"of-prod"` {
			s.T.Errorf("a shell with another workspace got %s", prod[0].Value)
		}

		env := sidecar.OutputRequest{Env: true}
		s.Write("unwilt.yaml", "env: {B: 'b#host', A: only}")
		s.wantOutputs(env, "A=x B=of-b")
		s.Write("unwilt.yaml", "env: {B: host}")
		s.wantNoOutputs(env, "B, under env in unwilt.yaml: a and b have")
		s.Write("unwilt.yaml", "env: {1B: host}")
		s.wantNoOutputs(env, "not the name of a variable")
		s.Write("b/"+scene.State, "junk")
		s.wantNoOutputs(output("b#host"), "the state of b cannot be read")
	})
}

func TestThereIsNoLiveKubeconfigForAProjectWithNoCluster(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		start()
		if path, err := s.client().EnsureLive(s.T.Context()); err != nil || path != "" {
			s.T.Fatalf("got %q, %v", path, err)
		}
		s.WriteToken(s.Token(0))
		path, err := s.client().EnsureLive(s.T.Context())
		if s.Must(err); !strings.Contains(s.Read(path), "credential") {
			s.T.Errorf("got\n%s", s.Read(path))
		}
	})
}
