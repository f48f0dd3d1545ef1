package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/store"
)

func compatData(name string) string {
	return filepath.Join(rig.Checkout(), "e2e", "testdata", "fe5c94a", name)
}

// Release fe5c94a wrote the folder, with `fix` and then `pause`, against a stand-in issuer and server. It renewed user
// dev, which turned refresh token 1 into 2, and failed to renew user ops, whose login had run out. timeline.jsonl and
// status.json are what it then printed.
func TestCompatAStateFolderOfTheReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	state := statedir.Dir{Path: filepath.Join(s.Root, "old-state")}
	if err := os.CopyFS(state.Path, os.DirFS(compatData("state"))); err != nil {
		t.Fatal(err)
	}
	s.Env[statedir.Variable] = state.Path
	var then report.Report
	if err := json.Unmarshal([]byte(s.Read(compatData("status.json"))), &then); err != nil {
		t.Fatal(err)
	}
	dev, ops := then.Credentials[0], then.Credentials[1]

	attempt := memory.Read(state.Memory()).Attempts["renew "+ops.ID]
	if attempt.Ending != memory.NeedsLogin || attempt.LoginCommand != "az login" || string(attempt.For) != ops.Fingerprint {
		t.Errorf("the failed attempt is %+v", attempt)
	}

	// A backup brings the spent refresh token back. The ID token is fresh, so the issuer, which is gone, is not asked.
	now := scene.New(t)
	s.Write("~/.kube/config", now.Cluster.Kubeconfig("auth-provider: {name: oidc, config: {client-id: app, "+
		"idp-issuer-url: '"+dev.Source+"', id-token: "+now.Token(0)+", refresh-token: "+scene.RefreshToken(1)+"}}"))
	if s.Report("status").Pause == nil {
		t.Error("the pause is lost")
	}
	if repaired := s.Report("fix"); repaired.Pause == nil || s.Report("status").Pause == nil {
		t.Error("the pause is lost once memory has been written")
	}
	if config := s.Read("~/.kube/config"); !strings.Contains(config, scene.RefreshToken(2)) {
		t.Errorf("the rotated refresh token is lost:\n%s", config)
	}

	printed, want := s.Unwilt("timeline", "--json").OK().Stdout, s.Read(compatData("timeline.jsonl"))
	if !strings.HasPrefix(printed, want) || printed == want {
		t.Errorf("the timeline is\n%s\nand should go on from\n%s", printed, want)
	}
	timeline, err := store.Open(state.Timeline())
	if err != nil {
		t.Fatal(err)
	}
	defer timeline.Close()
	around := store.Window{From: then.CheckedAt.Add(-time.Hour), To: then.CheckedAt.Add(time.Hour), Steps: 100}
	lane, err := timeline.Lives(t.Context(), dev.ID, around)
	if err != nil || len(lane.Lives) != 2 || lane.Lives[1].Fingerprint != dev.Fingerprint ||
		!lane.Lives[1].Until.Equal(dev.ExpiresAt) {
		t.Errorf("the lives of %+v are %+v (%v)", dev, lane.Lives, err)
	}

	s.Unwilt("resume").OK()
	if s.Report("status").Pause != nil {
		t.Error("the old pause cannot be ended")
	}
}
