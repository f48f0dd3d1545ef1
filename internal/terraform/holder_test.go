package terraform

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// An opaque token has no form by which a first reading could know its copies.
const opaque = "0123456789+abcdefghijklmnopqrstuvwxyz/0123456789=="

var opaqueSource = resource("data", "registry_login", `{"password": "`+opaque+`", "expires_at": "2027-01-01T00:00:00Z"}`)

func TestWhereCopiesOfATokenAreFound(t *testing.T) {
	data := func(value string) string { return `{"data": {"x": ` + strconv.Quote(value) + `}}` }
	dockerConfig := `{"auths": {"r.test": {"auth": "` + inBase64("me:"+opaque) + `"}}}`
	for name, c := range map[string]struct{ kind, attributes, want string }{
		"plain":                   {"helm_release", `{"login": "` + opaque + `"}`, "helm_release.x login"},
		"in JSON":                 {"kubernetes_secret_v1", data(`{"bearer": "` + opaque + `"}`), "kubernetes_secret_v1.x data.x"},
		"in a URL":                {"a_b", data("https://me:" + url.QueryEscape(opaque) + "@r.test"), "a_b.x data.x"},
		"in base64":               {"a_b", data(dockerConfig), "a_b.x data.x"},
		"one byte further on":     {"a_b", data(inBase64("m:" + opaque)), "a_b.x data.x"},
		"two bytes further on":    {"a_b", data(inBase64("use:" + opaque + "!")), "a_b.x data.x"},
		"in base64 twice":         {"a_b", data(inBase64(dockerConfig)), "a_b.x data.x"},
		"a file":                  {"local_file", `{"filename": ".env", "content": "A=` + opaque + `"}`, "local_file.x content /p/.env"},
		"a file given in base64":  {"local_file", `{"filename": "/a", "content_base64": "` + inBase64("A="+opaque) + `"}`, "local_file.x content_base64 /a"},
		"not another token":       {"a_b", data(strings.Replace(opaque, "0", "1", 1)), ""},
		"not a provisioner's":     {"null_resource", `{"triggers": {"t": "` + opaque + `"}}`, ""},
		"nor any other trigger":   {"random_id", `{"keepers": {"t": "` + opaque + `"}}`, ""},
		"nor a first-boot script": {"aws_instance", `{"user_data": "join ` + opaque + `"}`, ""},
	} {
		filler := resource("managed", "thing", `{"a": "b"}`)
		s, err := parse(append([]byte(" \n"), state("", filler, filler, resource("managed", c.kind, c.attributes), filler, opaqueSource)...), "/p")
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, h := range s.Holders {
			got = append(got, h.Address, h.Attribute, h.File)
		}
		if strings.TrimSpace(strings.Join(got, " ")) != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheSievePassesATokenWhereverItStarts(t *testing.T) {
	for _, token := range []string{opaque, "ya29.short-one", "eyJ" + strings.Repeat("abcdefghij", 200)} {
		likely := newSieve([]string{token, "ya29." + strings.Repeat("other", 30)})
		for before := range 70 {
			once := inBase64(strings.Repeat("-", before%3) + token + "!")
			for _, form := range []string{token, once, inBase64(strings.Repeat("-", before/3%3) + once)} {
				if !likely.passes(strings.Repeat(" ", before) + form) {
					t.Fatalf("%.20s is missed after %d bytes", form, before)
				}
			}
		}
		if likely.passes(strings.Repeat("something else ", 100)) {
			t.Error("it passes anything")
		}
	}
}

func TestATokenIsRenewedWhereTerraformPutItAndNothingElseChanges(t *testing.T) {
	const inState, second, third = "ya29.in-state-0123456789", "ya29.second-0123456789+", "ya29.the-third-0123456789"
	same := func(text string) string { return text }
	docker := func(token string) string {
		return `{"auths":{"a.test":{"auth":"` + inBase64("me:"+token) + `"}}}`
	}
	env := func(token string) string { return "# made by Terraform\nHOST=a.test\nTOKEN=" + token + "\n" }
	for name, c := range map[string]struct {
		render func(token string) string
		edit   func(text string) string
		lost   bool
	}{
		"the token alone":        {render: same},
		"a .env":                 {render: env},
		"twice on a line":        {render: func(token string) string { return "A='" + token + "' B=\"" + inBase64("x"+token) + "\"" }},
		"a Docker config":        {render: docker},
		"one inside YAML":        {render: func(token string) string { return "data:\n  config: " + inBase64(docker(token)) + "\n" }},
		"lines that start alike": {render: func(token string) string { return "- key: a-password-of-mine\n- key: " + token + "\n" }},
		"with lines added":       {render: env, edit: func(text string) string { return "MINE=ya29.of-my-own-0123456789\n" + text + "B=1" }},
		"with Windows' newlines": {render: env, edit: strings.NewReplacer("\n", "\r\n").Replace},
		"after docker login": {render: docker, edit: func(text string) string {
			return strings.NewReplacer(`{"a.test"`, "{\n\t\"0.test\": {\"auth\": \""+inBase64("me:ya29.of-my-own-0123456789")+"\"},\n\t\"a.test\"", `":`, `": `).Replace(text)
		}},
		"its line is gone":          {render: env, edit: func(string) string { return "MY_TOKEN=ya29.of-my-own-0123456789\n" }, lost: true},
		"the person's own is there": {render: env, edit: func(string) string { return env("ghp_a-token-of-another-kind") }, lost: true},
	} {
		s, err := parse(state("", resource("data", "google_client_config", `{"access_token": "`+inState+`"}`),
			resource("managed", "local_file", fmt.Sprintf(`{"filename": "f", "content": %q}`, c.render(inState)))), "/p")
		if err != nil || len(s.Holders) != 1 {
			t.Fatalf("%s: got %v, %v", name, s, err)
		}
		h, edit := s.Holders[0], c.edit
		if edit == nil {
			edit = same
		}
		if saved := h.Save(); strings.Contains(saved.Template, inState) || saved.Load(s).Digest() != h.Digest() {
			t.Errorf("%s: it is saved as %+v", name, saved)
		}
		for _, old := range []string{inState, second} {
			text := edit(c.render(old))
			held := h.In(text)
			if c.lost {
				if !held.Token.Empty() {
					t.Errorf("%s: it takes %q for the token", name, held.Token.Reveal())
				}
				continue
			}
			got := held.Renewed(text, h.Source.With(secret.New(third), time.Time{}))
			if held.Token.Reveal() != old || held.Unedited != (c.edit == nil) || got != edit(c.render(third)) {
				t.Errorf("%s: it finds %q (unedited: %t), and gives\n%s", name, held.Token.Reveal(), held.Unedited, got)
			}
		}
	}
}
