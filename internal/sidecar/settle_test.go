package sidecar

import (
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/fakegarden"
	"github.com/unwilt/unwilt/internal/rig/seed"
	"github.com/unwilt/unwilt/internal/system/command"
)

const gardenConfig = `kind: Project
name: demo
environments: [{name: dev}]
providers:
  - {name: terraform, initRoot: .}
  - {name: kubernetes, kubeconfig: kc.yaml, context: dev}
`

// mess is a project that is disturbed at random. Its state is written by hand, a file stands in for an issuer,
// and its server is a closed port.
type mess struct {
	*rapid.T
	dir, server string
	serial      int
}

func (m *mess) write(name, content string) {
	if err := os.WriteFile(filepath.Join(m.dir, name), []byte(content), 0o600); err != nil {
		m.Fatal(err)
	}
}

func (m *mess) token(age time.Duration) string {
	m.serial++
	issued := time.Now().Add(-age)
	claims := fmt.Sprintf(`{"sub":"me","jti":"%d","iat":%d,"exp":%d}`, m.serial, issued.Unix(), issued.Add(time.Hour).Unix())
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func (m *mess) kubeconfig() string {
	token := m.token(time.Duration(rapid.SampledFrom([]int{1, 20, 50, 90}).Draw(m.T, "age in minutes")) * time.Minute)
	return fmt.Sprintf("clusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: dev, context: {cluster: c, user: dev}}]\n"+
		"users: [{name: dev, user: {token: %s}}]\n", m.server, token)
}

func (m *mess) apply() {
	m.write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "lineage": "l", "outputs": {"n": {"value": %d}}, "resources": [{"mode": "managed",
		"type": "local_file", "name": "kc", "instances": [{"attributes": {"filename": "kc.yaml", "content": %q}}]}]}`,
		rapid.IntRange(0, 2).Draw(m.T, "output"), m.kubeconfig()))
}

func (m *mess) disturb() {
	switch rapid.IntRange(0, 4).Draw(m.T, "disturbance") {
	case 0:
		m.apply()
	case 1:
		m.write("kc.yaml", m.kubeconfig())
	case 2:
		_ = os.Remove(filepath.Join(m.dir, "kc.yaml")) // it may be gone already
	case 3:
		m.write("main.tf", fmt.Sprintf("# %d\n", rapid.IntRange(0, 2).Draw(m.T, "code")))
	case 4:
		outputs := fakegarden.Outputs{"n": float64(rapid.IntRange(0, 2).Draw(m.T, "cached output"))}
		if err := fakegarden.WriteCache(m.dir, "terraform", outputs, time.Now()); err != nil {
			m.Fatal(err)
		}
	}
}

// fix does what the command does, as a new process would.
func (m *mess) fix(p *project.Project) report.Report {
	engine := NewEngine(m.Context(), p, Options{Record: Everything})
	defer engine.Close()
	pass, err := engine.Drive(m.Context(), diagnose.Ask{Since: time.Now()}, All)
	if err != nil {
		m.Fatal(err)
	}
	return pass.Report
}

func (m *mess) files() map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(m.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	})
	if err != nil {
		m.Fatal(err)
	}
	return files
}

func TestAPassAfterARepairDoesNothing(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
	repaired := map[report.EventType]bool{}
	seed.Check(t, func(rt *rapid.T) {
		m := &mess{T: rt, dir: t.TempDir(), server: "https://" + listener.Addr().String()}
		m.write("project.garden.yml", gardenConfig)
		m.write("unwilt.yaml", "renew: [{user: dev, command: [mint]}]\n")
		m.apply()
		p, err := project.Find(m.dir, "", []string{"HOME=" + t.TempDir()})
		if err != nil {
			rt.Fatal(err)
		}
		p.Run = func(context.Context, command.Spec) ([]byte, error) {
			return os.ReadFile(filepath.Join(m.dir, "issued"))
		}
		for range rapid.IntRange(1, 2).Draw(rt, "rounds") {
			for range rapid.IntRange(1, 4).Draw(rt, "disturbances") {
				m.disturb()
			}
			m.write("issued", m.token(0))
			first := m.fix(p)
			for _, e := range first.Repairs {
				repaired[e.Type] = true
			}
			if slices.ContainsFunc(first.Findings, func(f report.Finding) bool { return f.Code != report.ClusterUnreachable }) {
				rt.Fatalf("fix left %+v", first.Findings)
			}
			before := m.files()
			if second := m.fix(p); len(second.Repairs) > 0 || !maps.Equal(before, m.files()) {
				rt.Fatalf("a second fix did %+v", second.Repairs)
			}
		}
	})
	for _, kind := range []report.EventType{report.GardenEvicted, report.CredentialCopied, report.CredentialRenewed, report.KubeconfigRestored} {
		if !repaired[kind] {
			t.Errorf("no case led to %s", kind)
		}
	}
}
