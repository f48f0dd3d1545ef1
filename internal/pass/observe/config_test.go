package observe_test

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

func TestWhichSettingsAreInForce(t *testing.T) {
	type step struct {
		change  func(*scene.Scene)
		gateway bool
	}
	remove := func(s *scene.Scene) { s.Remove("unwilt.yaml") }
	typo := func(s *scene.Scene) { s.Write("unwilt.yaml", "gateway: [") }
	empty := func(s *scene.Scene) { s.Write("unwilt.yaml", "") }
	wait := func(s *scene.Scene) { s.Wait(2 * time.Second) }
	scene.Table(t, map[string][]step{
		"the last ones, while the file is missing for a moment": {{remove, true}, {wait, false}},
		"and for as long as it is broken":                       {{typo, true}, {wait, true}},
		"but not those of a file that was removed":              {{remove, true}, {wait, false}, {typo, false}},
		"while a save has emptied the file":                     {{empty, true}, {typo, true}, {wait, true}},
		"also one that was broken":                              {{typo, true}, {wait, true}, {empty, true}, {typo, true}},
		"but not once it stays empty":                           {{empty, true}, {wait, false}, {typo, false}},
	}, func(t *testing.T, s *scene.Scene, steps []step) {
		s.Write("unwilt.yaml", "gateway: true\n")
		view := s.Process().Open(s.Project, loop.ViewOptions{})
		s.AskIn(view, loop.Request{})
		for i, step := range steps {
			step.change(s)
			if got := s.AskIn(view, loop.Request{}).Snapshot.Config.Gateway; got != step.gateway {
				t.Errorf("after step %d, the gateway is on: %t", i, got)
			}
		}
	})
}
