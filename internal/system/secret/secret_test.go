package secret

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestAValueCannotBePrintedByAccident(t *testing.T) {
	const content = "hunter2-hunter2"
	v := New(content)
	holder := struct {
		Exported Value
		hidden   Value
	}{v, v}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		fmt.Fprintf(&out, verb+verb+verb, v, holder, &holder)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", v, "holder", holder)
	if err := json.NewEncoder(&out).Encode(holder); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, v.String()) {
		t.Errorf("want only the fingerprint in %s", text)
	}
	if v.Reveal() != content {
		t.Errorf("Reveal gave %q", v.Reveal())
	}
}

func TestFingerprintsDependOnTheKey(t *testing.T) {
	token := New("token")
	fingerprint := func(key string) Fingerprint {
		UseKey([]byte(key))
		return token.Fingerprint()
	}
	if a, b, again := fingerprint("a"), fingerprint("b"), fingerprint("a"); a == b || a != again {
		t.Errorf("keys a, b, a gave %s, %s, %s", a, b, again)
	}
}

func TestRedactHides(t *testing.T) {
	for text, hidden := range map[string]string{
		"got eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln back":                "eyJzdWIiOiJ4In0",
		"token ya29.a0AfH6-short expired":                                   "a0AfH6",
		"Authorization: Bearer abcdefghijklmnopqrstuvwxyz":                  "abcdefghijklmnop",
		"GET https://bob:swordfish@host/state":                              "swordfish",
		"POST http://localhost:9777/api?key=plainkey failed":                "plainkey",
		`{"refresh_token": "plain-words-only"}`:                             "plain-words-only",
		`{\"password\":\"plain-words-only\"}`:                               "plain-words-only",
		"export AWS_SECRET_ACCESS_KEY=plainwords":                           "plainwords",
		"kubectl --token abc123def456 get pods":                             "abc123def456",
		"-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----": "abc",
		"value 9fK2mQ7xL0pZ4vB8nR1tY6wC3 is wrong":                          "9fK2mQ7xL0",
		"the known one, correct horse, is gone":                             "correct horse",
	} {
		if got := Redact(text, New("correct horse")); strings.Contains(got, hidden) {
			t.Errorf("Redact(%q) = %q", text, got)
		}
	}
}

func TestRedactKeepsWhatPeopleNeedToRead(t *testing.T) {
	for _, text := range []string{
		"module.gke_auth.data.google_client_config.provider",
		"https://europe-north1-docker.pkg.dev/demo/apps",
		"Error: oauth2: cannot fetch token: Unauthorized",
		"the security token included in the request is expired",
		"ExpiredTokenException: UnrecognizedClientException",
		"main.tf:12: No value for required variable",
	} {
		if got := Redact(text, New("true"), Value{}); got != text {
			t.Errorf("Redact(%q) = %q", text, got)
		}
	}
}

func TestIsName(t *testing.T) {
	for name, want := range map[string]bool{
		"registry_token": true, "DB_PASSWORD": true, "kubeconfig": true, "kube_config_raw": true, "ssh_key": true,
		"kubeconfig_path": false, "cluster_name": false, "gcp_repository_url": false,
	} {
		if IsName(name) != want {
			t.Errorf("IsName(%q) = %t", name, !want)
		}
	}
}
