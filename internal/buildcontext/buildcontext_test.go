package buildcontext_test

import (
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

type files = map[string]string

func TestWhenARenewedFileCausesARebuild(t *testing.T) {
	const all, tilt = "FROM scratch\nCOPY . /app\n", "docker_build('shop', '.')\n"
	const garden = "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}]\n"
	type row struct {
		files files
		// says is empty where there is to be no finding.
		says string
	}
	scene.Table(t, map[string]row{
		"no image":                   {files{}, ""},
		"all is copied":              {files{"Dockerfile": all}, "makes Docker build again"},
		"only the code is copied":    {files{"Dockerfile": "COPY src go.* ./\n# COPY . .\n"}, ""},
		"a pattern covers it":        {files{"Dockerfile": "add --chown=1 src \\\n  # and\n  *.yaml /app/\n"}, "Docker"},
		"a list names it":            {files{"Dockerfile": `COPY ["./kc.yaml", "/a b"]`}, "Docker"},
		"it is only the destination": {files{"Dockerfile": "COPY other kc.yaml\nCOPY\n"}, ""},
		"another stage is copied":    {files{"Dockerfile": "COPY --from=build . .\n"}, ""},
		"it is ignored":              {files{"Dockerfile": all, ".dockerignore": "**/*.yaml\n"}, ""},
		"it is let in again":         {files{"Dockerfile": all, ".dockerignore": "*\n!kc.yaml\n"}, "to .dockerignore"},
		"the Dockerfile's own list counts alone": {
			files{"Dockerfile": all, ".dockerignore": "*\n", "Dockerfile.dockerignore": "x\n"}, "to Dockerfile.dockerignore",
		},
		"the context is another folder": {files{"app/Dockerfile": all, "Tiltfile": "docker_build('shop', 'app')"}, ""},
		"Tilt builds it":                {files{"Dockerfile": all, "Tiltfile": tilt}, "makes Tilt build again"},
		"Tilt ignores it":               {files{"Dockerfile": all, "Tiltfile": tilt, ".tiltignore": "kc.yaml\n"}, ""},
		"Docker does not read Tilt's":   {files{"Dockerfile": all, ".tiltignore": "kc.yaml\n"}, "Docker"},
		"Tilt names the Dockerfile": {
			files{"ci/web": all, "Tiltfile": "docker_build(ref='a', context='.', dockerfile='ci/web', live_update=[sync('.', '/')])"},
			"ci/web copies",
		},
		"Tilt takes only the code":      {files{"Dockerfile": all, "Tiltfile": "docker_build('a', '.', only=['./src'])"}, ""},
		"Tilt's call leaves it out":     {files{"Dockerfile": all, "Tiltfile": "docker_build('a', '.', ignore='./kc.yaml')"}, ""},
		"Tilt's arguments are unknown":  {files{"Dockerfile": all, "Tiltfile": "docker_build('a', '.', **more)"}, ""},
		"the Tiltfile does not parse":   {files{"Dockerfile": all, "Tiltfile": "docker_build('a',"}, ""},
		"Garden has sources of its own": {files{"Dockerfile": all, "project.garden.yml": garden}, ""},
	}, func(_ *testing.T, s *scene.Scene, r row) {
		s.Options.Checks = observe.AsWarnings
		s.Apply(s.Token(scene.Fresh))
		for name, text := range r.files {
			s.Write(name, text)
		}
		if r.says == "" {
			s.Expect("->")
			return
		}
		f := s.Expect("copy.in-build-context/warning ->", r.says).Result.Report.Findings[0]
		ignoreFile := strings.TrimSuffix(strings.Fields(f.Fix)[4], ".")
		s.Write(ignoreFile, r.files[ignoreFile]+f.Snippet)
		s.Expect("->")
	})
}
