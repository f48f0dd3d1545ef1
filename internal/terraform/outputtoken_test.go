package terraform

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
)

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func jwt(claims string) string {
	return "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// outputsOf takes names and values in turn.
func outputsOf(pairs ...any) string {
	var entries []string
	for pair := range slices.Chunk(pairs, 2) {
		entries = append(entries, fmt.Sprintf(`%q: {"value": %s}`, pair[0], encode(pair[1])))
	}
	return strings.Join(entries, ",")
}

func describe(token *OutputToken) string {
	text := "no source"
	if s := token.Source; s != nil {
		text = s.Address + " " + strings.ReplaceAll(strings.Join(s.path, "."), inside, "*")
		if !s.ExpiresAt.IsZero() {
			text += " until " + s.ExpiresAt.Format("2006-01-02T15")
		}
		if s.Lifetime > 0 {
			text += " for " + s.Lifetime.String()
		}
	}
	if token.Undated {
		text += " undated"
	}
	return text + " in " + strings.Join(token.Outputs, ",")
}

// The states are written here, in the shapes that the providers document.
func TestTokensAreFoundInOutputs(t *testing.T) {
	signed := jwt(`{"exp": 1800000000}`)
	ecr := inBase64(`{"payload":"cGF5bG9hZA==","datakey":"a2V5","version":"2","type":"DATA_KEY","expiration":1800000000}`)
	docker := inBase64(`{"auths":{"r":{"auth":"` + inBase64("AWS:"+ecr) + `"}}}`)
	data := func(kind, attributes string) string { return resource("data", kind, attributes) }
	for name, c := range map[string]struct {
		state []byte
		want  []string
	}{
		"as the value, in a string and in a structure": {
			state(outputsOf("a", "ya29.abcdefgh", "b", "Bearer ya29.abcdefgh\n", "c", map[string]any{"k": []any{"ya29.abcdefgh"}}, "d", "other"),
				data("google_client_config", `{"access_token": "ya29.abcdefgh"}`)),
			[]string{"data.google_client_config.x access_token in a,b,c"},
		},
		"under layers of base64 and JSON": {
			state(outputsOf("config", docker), data("aws_ecr_authorization_token", `{"password": "`+ecr+`"}`)),
			[]string{"data.aws_ecr_authorization_token.x password in config"},
		},
		"with characters that jsonencode escapes": {
			state(outputsOf("a", `{"p":"pass\u0026word"}`), data("t", `{"password": "pass&word", "expiration": 1800000000}`)),
			[]string{"data.t.x password until 2027-01-15T08 in a"},
		},
		"in a managed resource that never says token": {
			state(outputsOf("a", signed), resource("managed", "other", `{}`), resource("managed", "login", `{"value": "`+signed+`"}`)),
			[]string{"login.x value in a"},
		},
		"in a JSON body, with the lifetime beside it": {
			state(outputsOf("a", "opaque-value"), data("http", `{"response_body": "{\"access_token\":\"opaque-value\",\"expires_in\":600}"}`)),
			[]string{"data.http.x response_body.*.access_token for 10m0s in a"},
		},
		"with a lease at the top of the instance": {
			state(outputsOf("a", "opaque-value"), data("vault_generic_secret",
				`{"data": {"password": "opaque-value"}, "lease_duration": 3600, "lease_start_time": "2027-01-01T05:00:00Z"}`)),
			[]string{"data.vault_generic_secret.x data.password until 2027-01-01T06 in a"},
		},
		"a lease of no length dates nothing": {
			state(outputsOf("a", "opaque-value"), data("vault_generic_secret", `{"data": {"password": "opaque-value"}, "lease_duration": 0}`)),
			[]string{"data.vault_generic_secret.x data.password undated in a"},
		},
		"an expiry dates only what is named like a token": {
			state(outputsOf("a", "opaque-value", "b", "secret-name"),
				data("t", `{"token": "opaque-value", "secret_name": "secret-name", "expires_at": "2027-01-01T05:00:00Z"}`)),
			[]string{"data.t.x token until 2027-01-01T05 in a", "data.t.x secret_name undated in b"},
		},
		"a source has one undated entry, for the likeliest attribute": {
			state(outputsOf("a", "europe-north1", "b", "opaque-value"), data("t", `{"region": "europe-north1", "api_key": "opaque-value"}`)),
			[]string{"data.t.x api_key undated in a,b"},
		},
		"a managed resource's plain values, short ones and arguments are left out": {
			state(outputsOf("a", "opaque-value", "b", "short", "c", "an-argument"), resource("managed", "t", `{"token": "opaque-value"}`),
				data("external", `{"result": {"token": "short"}, "query": {"token": "an-argument"}}`)),
			nil,
		},
		"a token that only carriers hold has no source": {
			state(outputsOf("a", signed, "b", signed, "c", jwt(`{"sub": "never-ends"}`)), resource("managed", "terraform_data", `{"input": "`+signed+`"}`)),
			[]string{"no source in a,b"},
		},
	} {
		s, err := parse(c.state, "/root")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var got []string
		for _, token := range s.OutputTokens {
			got = append(got, describe(token))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestALeaseWithNoStartRunsFromTheReading(t *testing.T) {
	source := &Source{Address: "data.t.x", Data: true, path: []string{"token"}}
	noon := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	minted := Minted{address: source.Address, readAt: noon, attributes: secret.New(`{"token": "new", "lease_duration": 60}`)}
	if token, end, err := minted.Token(source); token.Reveal() != "new" || end.Sub(noon) != time.Minute || err != nil {
		t.Errorf("got %q until %v: %v", token.Reveal(), end, err)
	}
	if _, _, err := minted.Token(&Source{Address: "data.t.other"}); err == nil {
		t.Error("another source's token was given")
	}
}

func TestOnlyWhatARefreshReadsAgainIsRenewable(t *testing.T) {
	for kind, want := range map[string]bool{
		"digitalocean_kubernetes_cluster": true, "rancher2_cluster_v2": true, "kubernetes_secret_v1": true,
		"kubernetes_token_request_v1": false, "rancher2_token": false, "vault_approle_auth_backend_login": false,
		"azuread_application_password": false, "gitlab_project_access_token": false, "random_string": false,
	} {
		if err := (&Source{Type: kind}).Renewable(); (err == nil) != want {
			t.Errorf("%s: %v", kind, err)
		}
		if err := (&Source{Type: kind, Data: true}).Renewable(); err != nil {
			t.Errorf("data.%s: %v", kind, err)
		}
	}
}

func TestAnOutputPastTheLimitIsRefusedByName(t *testing.T) {
	tiny := func(size int) []byte {
		return state(`"a": {"value": 1}, "many" : {"value": [` + strings.Repeat("1,", size/2) + `1]}`)
	}
	if s, err := parseState(inMemory(tiny(maxOutputSize-100)), "."); err != nil || len(s.Outputs) != 2 {
		t.Errorf("within the limit: %v", err)
	}
	for _, size := range []int{maxOutputSize, 2 * maxOutputSize} {
		_, err := parseState(inMemory(tiny(size)), ".")
		if err == nil || err.Error() != `its output "many" is larger than the limit of 16 MiB` {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
