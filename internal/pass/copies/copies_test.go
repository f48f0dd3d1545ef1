package copies_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const dotenv = "HOST=dev.test\nKEY=TOKEN\n"

func envWith(token string) string { return strings.Replace(dotenv, "TOKEN", token, 1) }

// applyEnv is an apply that renders a dead token into .env. A plan then gives the token that it returns.
func applyEnv(s *scene.Scene) (fresh string) {
	dead, fresh := s.Token(scene.Dead), s.Token(0)
	s.ApplyWith(dead, "", scene.RenderedFile(".env", dotenv))
	s.Write(".env", envWith(dead))
	s.Terraform.Mints = scene.Prints(fresh)
	return fresh
}

func garden(autoApply bool) func(*scene.Scene) {
	return func(s *scene.Scene) {
		s.Write("project.garden.yml", fmt.Sprintf("kind: Project\nname: demo\nenvironments: [{name: dev}]\n"+
			"providers: [{name: terraform, initRoot: ., autoApply: %t}]\n", autoApply))
	}
}

func TestWhatIsDoneAboutATokenInARenderedFile(t *testing.T) {
	type file struct {
		given      func(*scene.Scene)
		want, says string
	}
	const renewed, reported = "copy.expired/error -> renew", "copy.expired/warning ->"
	scene.Table(t, map[string]file{
		"it is renewed":                      {nil, renewed, "data.external.token"},
		"beside the person's edits":          {func(s *scene.Scene) { s.Edit(".env", "dev.test", "localhost") }, renewed, ""},
		"unless it is to be left":            {func(s *scene.Scene) { s.Write("unwilt.yaml", "renderedFiles: leave") }, reported, "terraform apply"},
		"one that is gone is not made again": {func(s *scene.Scene) { s.Remove(".env") }, "->", ""},
		"one that cannot be read is named": {func(s *scene.Scene) {
			s.Remove(".env")
			s.Must(os.Mkdir(s.Path(".env"), 0o700))
		}, "project.unreadable/warning ->", ".env"},
		"that of one's own earlier apply is renewed": {func(s *scene.Scene) { s.Write(".env", envWith(s.Token(scene.Dead))) }, renewed, ""},
		"but not beside what may be another workspace's values": {
			func(s *scene.Scene) { s.Write(".env", "HOST=prod.test\nKEY="+s.Token(scene.Dead)+"\n") }, reported, "nothing shows",
		},
		"one that another workspace has rendered is not this one's": {func(s *scene.Scene) {
			own, prod := s.Read(scene.State), s.Token(scene.Dead)
			s.ApplyWith(prod, "", scene.RenderedFile(".env", dotenv))
			s.Write("terraform.tfstate.d/prod/"+scene.State, s.Read(scene.State))
			s.Write(scene.State, own)
			s.Write(".env", envWith(prod))
		}, "->", ""},
	}, func(t *testing.T, s *scene.Scene, c file) {
		fresh := applyEnv(s)
		if c.given != nil {
			c.given(s)
		}
		if s.Expect(c.want, c.says); c.want != renewed {
			return
		}
		before, _, _ := strings.Cut(s.Read(".env"), "KEY=")
		if events := s.Fix(); s.Read(".env") != before+"KEY="+fresh+"\n" || events[0].Type != report.CopyRenewed {
			t.Errorf("got %+v, and\n%s", events, s.Read(".env"))
		}
		s.Expect("->")
	})
}

func TestARenewedFileIsRenewedAgainAndKeepsItsForm(t *testing.T) {
	s := scene.New(t)
	applyEnv(s)
	s.Fix()
	save := func(text string) string {
		data, err := textfile.UTF16LE.Encode([]byte("PORT=1\r\n" + strings.ReplaceAll(text, "\n", "\r\n")))
		s.Must(err)
		return string(data)
	}
	s.Write(".env", save(s.Read(".env")))
	s.Chmod(".env", 0o440)
	s.Start()
	s.Wait(scene.Due)
	next := s.Token(0)
	s.Terraform.Mints = scene.Prints(next)
	s.Fix()
	if info, err := os.Stat(s.Path(".env")); err != nil || info.Mode() != 0o440 || s.Read(".env") != save(envWith(next)) {
		t.Errorf("got %q, %v", s.Read(".env"), err)
	}
}

func TestAFileThatARefreshHasDroppedFromStateIsStillRenewed(t *testing.T) {
	s := scene.New(t)
	applyEnv(s)
	s.Fix()
	s.ApplyWith(s.Token(0), "")
	s.Wait(scene.Due)
	next := s.Token(0)
	s.Terraform.Mints = scene.Prints(next)
	s.Fix()
	if s.Expect("terraform.file-forgotten/warning ->"); s.Read(".env") != envWith(next) {
		t.Errorf("got\n%s", s.Read(".env"))
	}
}

func TestNoCopyGetsATokenThatTheClusterTakesForAnotherUser(t *testing.T) {
	s := scene.New(t)
	old, other := "ya29.a-viewer-0123456789", "ya29.my-own-0123456789"
	s.Cluster.Name(old, "viewer")
	kubeconfig := scene.Resource("local_file.kc", fmt.Sprintf(`{"filename": %q, "content": %q}`, scene.File, s.Cluster.Kubeconfig("token: TOKEN")))
	s.ApplyWith(old, `"t": {"value": "TOKEN"}`, kubeconfig, scene.RenderedFile(".env", dotenv))
	s.WriteToken(old)
	s.Write(".env", envWith(old))
	s.Write("unwilt.yaml", "env: {T: t}")
	s.Terraform.Mints = scene.Prints(other)
	s.Wait(scene.Due)
	s.Fix()
	p := s.Expect(strings.Repeat("credential.other-identity/warning ", 3) + "->")
	if s.Read(".env") != envWith(old) || len(s.Runs("terraform")) != 2 {
		t.Errorf("after %d runs of Terraform, it has\n%s", len(s.Runs("terraform")), s.Read(".env"))
	}
	i := slices.IndexFunc(p.Result.Report.Chains, func(c report.Chain) bool { return c.Kind == report.TokenChain })
	var places []report.Place
	for _, c := range p.Result.Report.Chains[i].Copies {
		places = append(places, c.Place)
	}
	if !slices.Equal(places, []report.Place{report.InFile, report.InOutput, report.InRendered}) {
		t.Errorf("the token's chain has %v", places)
	}
}

func TestWhatIsSaidOfATokenInAResource(t *testing.T) {
	type resource struct {
		alive      bool
		given      func(*scene.Scene)
		want, says string
	}
	const dead = "copy.expired/warning ->"
	scene.Table(t, map[string]resource{
		"nothing while it works":          {alive: true, want: "->"},
		"where it is":                     {want: dead, says: "kubernetes_secret_v1.pull holds a token from data.external.token, in data.config,"},
		"and what would mend it":          {given: garden(false), want: dead, says: "Run: terraform apply"},
		"nothing where Garden will apply": {given: garden(true), want: "-> check-plan"},
		"nor of a workspace that is not in use": {given: func(s *scene.Scene) {
			s.Write("terraform.tfstate.d/prod/"+scene.State, s.Read(scene.State))
			s.ApplyWith(s.Token(0), "")
		}, want: "->"},
	}, func(_ *testing.T, s *scene.Scene, c resource) {
		s.ApplyWith(s.Token(0), "", scene.Resource("kubernetes_secret_v1.pull", `{"data": {"config": "Bearer TOKEN"}}`))
		if s.Wait(scene.Due); !c.alive {
			s.Wait(scene.Due)
		}
		if c.given != nil {
			c.given(s)
		}
		s.Expect(c.want, c.says)
	})
}

func TestARuleForAnOutputNeedsNoGarden(t *testing.T) {
	s := scene.New(t)
	s.ApplyWith(s.Token(scene.Dead), `"password": {"value": "TOKEN"}`)
	s.Expect("->")
	s.Write("unwilt.yaml", "renew: [{output: password, every: 30m}]")
	s.Terraform.Mints = scene.Prints(s.Token(0))
	if p := s.Expect("copy.expired/error -> renew"); strings.Contains(p.Text(), "Garden") {
		t.Errorf("it speaks of Garden: %s", p.Text())
	}
	s.Fix()
	s.Expect("->")
}
