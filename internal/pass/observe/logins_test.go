package observe_test

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

func TestAStateIsPulledAgainOnceItsLoginsFilesChange(t *testing.T) {
	s := scene.New(t)
	s.Terraform.Remote = true
	s.Apply(s.Token(scene.Fresh))
	s.Terraform.Down = "Error: Please run 'az login' to setup account."
	view := s.Process().Open(s.Project, loop.ViewOptions{})
	settled := func() *snapshot.Snapshot { return s.AskIn(view, loop.Request{}).Snapshot }
	if ended := settled().Logins.Roots; len(ended) != 1 || ended[0].Advice.Command != "az login" {
		t.Fatalf("got %+v", ended)
	}
	s.Wait(time.Millisecond) // far less than the backoff
	settled()
	before := len(s.Runs("terraform"))
	s.Write("~/.azure/azureProfile.json", "{}")
	settled()
	settled()
	if after := len(s.Runs("terraform")); before != 1 || after != 2 {
		t.Errorf("%d pulls before the login, and %d after", before, after)
	}
}
