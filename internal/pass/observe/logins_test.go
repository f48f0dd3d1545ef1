package observe_test

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/link"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

func TestAStateIsPulledAgainOnceItsLoginsFilesChange(t *testing.T) {
	s := scene.New(t)
	s.Terraform.Remote = true
	s.Apply(s.Token(scene.Fresh))
	s.Terraform.Down = "Error: Please run 'az login' to setup account."
	woken := make(chan struct{}, 16)
	observer := observe.New(t.Context(), s.Project, observe.Options{Wake: func() { woken <- struct{}{} }})
	t.Cleanup(observer.Close)
	settled := func() *snapshot.Snapshot {
		for {
			wasWorking := observer.Working()
			read, err := observer.Read()
			s.Must(err)
			link.Resolve(read, s.Memory)
			observer.Follow(read)
			if observer.Working() {
				<-woken
			} else if !wasWorking && !read.Pending {
				return read
			}
		}
	}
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
