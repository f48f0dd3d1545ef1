package kube

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/rig/seed"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const head = `apiVersion: v1
kind: Config
clusters:
- {name: a, cluster: {server: "https://a.example.test"}}
- {name: b, cluster: {server: "https://b.example.test"}}
contexts:
- {name: dev, context: {cluster: a, user: dev}}
- {name: twin, context: {cluster: a, user: twin}}
- {name: prod, context: {cluster: b, user: prod}}
users:
`

func setToken(data []byte, token string) ([]byte, error) {
	f, err := Parse("", data)
	if err != nil {
		return nil, err
	}
	if f.Users["dev"] == nil {
		return nil, ErrChanged
	}
	fields, err := f.Users["dev"].Set(credential.Credential{Token: secret.New(token)})
	if err != nil {
		return nil, err
	}
	return Apply(data, fields)
}

var edits = map[string]struct{ before, after string }{
	"a plain value keeps its comment": {
		"- name: dev\n  user:\n    token: old   # from CI\n", "- name: dev\n  user:\n    token: new   # from CI\n",
	},
	"quotes stay as they are":     {"- {name: dev, user: {token: 'it''s old'}}\n", "- {name: dev, user: {token: 'new'}}\n"},
	"an escaped quote is no end":  {`- {name: dev, user: {token: "o\"ld"}}`, `- {name: dev, user: {token: "new"}}`},
	"a folded block stays one":    {"- name: dev\n  user:\n    token: >-\n      old\n\n", "- name: dev\n  user:\n    token: >-\n      new\n\n"},
	"a block's newline goes":      {"- name: dev\n  user:\n    token: |\n      old\n", "- name: dev\n  user:\n    token: \"new\"\n"},
	"a wrapped value is one":      {"- name: dev\n  user:\n    token: old\n      rest\n    as: x\n", "- name: dev\n  user:\n    token: new\n    as: x\n"},
	"a tag stays":                 {"- {name: dev, user: {token: !!str old}}\n", "- {name: dev, user: {token: !!str new}}\n"},
	"an empty value is filled":    {"- name: dev\n  user:\n    token:\n", "- name: dev\n  user:\n    token: \"new\"\n"},
	"an empty user is filled":     {"- name: dev\n  user: {}\n", "- name: dev\n  user: {\"token\": \"new\"}\n"},
	"a null user is filled":       {"- name: dev\n  user: null\n", "- name: dev\n  user: {\"token\": \"new\"}\n"},
	"a missing key is added":      {"- name: dev\n  user:\n    as: x\n", "- name: dev\n  user:\n    token: \"new\"\n    as: x\n"},
	"a missing user key is added": {"- name: dev\n", "- user: {\"token\": \"new\"}\n  name: dev\n"},
	"an oidc user's id-token is set": {
		"- {name: dev, user: {auth-provider: {name: oidc, config: {id-token: old}}}}\n",
		"- {name: dev, user: {auth-provider: {name: oidc, config: {id-token: new}}}}\n",
	},
	"an alias becomes a value of its own": {
		"- {name: prod, user: {token: &t old}}\n- {name: dev, user: {token: *t }}\n",
		"- {name: prod, user: {token: &t old}}\n- {name: dev, user: {token: new }}\n",
	},
	"an aliased user gets a key on top": {
		"- {name: prod, user: &u {token: old}}\n- name: dev\n  user: *u\n",
		"- {name: prod, user: &u {token: old}}\n- name: dev\n  user: {<<: *u , token: \"new\"}\n",
	},
	"a merged token is overridden after the merge": {
		"- {name: prod, user: &u {token: old}}\n- name: dev\n  user:\n    <<: *u\n",
		"- {name: prod, user: &u {token: old}}\n- name: dev\n  user:\n    <<: *u\n    token: \"new\"\n",
	},
	"an anchor carries a user of the same cluster along": {
		"- {name: dev, user: {token: &t old}}\n- {name: twin, user: {token: *t }}\n",
		"- {name: dev, user: {token: &t new}}\n- {name: twin, user: {token: *t }}\n",
	},
}

func TestAnEditKeepsTheFormOfTheFile(t *testing.T) {
	for name, c := range edits {
		if got, err := setToken([]byte(head+c.before), "new"); err != nil || string(got) != head+c.after {
			t.Errorf("%s: got %q, %v", name, bytes.TrimPrefix(got, []byte(head)), err)
		}
	}
}

func TestAnAnchorNeverCarriesATokenToAnotherCluster(t *testing.T) {
	_, err := setToken([]byte(head+"- {name: dev, user: {token: &t old}}\n- {name: prod, user: {token: *t }}\n"), "new")
	if err == nil || !strings.Contains(err.Error(), "anchors") {
		t.Errorf("got %v", err)
	}
}

func TestAValueThatWouldReadAsSomethingElseIsQuoted(t *testing.T) {
	for _, token := range []string{"12345", "true", "null", "a,b", "*a", "a:", "#a", "1e3", "{a}"} {
		data, err := setToken([]byte(head+"- {name: dev, user: {token: old}}\n"), token)
		if err != nil {
			t.Fatalf("%s: %v", token, err)
		}
		if f, err := Parse("", data); err != nil || f.Users["dev"].Credential.Token.Reveal() != token {
			t.Errorf("%s does not read back from %s", token, data)
		}
	}
}

// The same generated file is rendered with the old token and with the new. Editing the one must give the other,
// byte for byte.
func TestAnEditChangesOnlyTheCredential(t *testing.T) {
	seed.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`tok[A-Za-z0-9._~+/=-]{0,40}[a-z]`)
		old, fresh := word.Draw(t, "old"), word.Draw(t, "new")
		comment := rapid.StringMatching(`( # [a-zö東🌱"':{\[ ]{0,12})?`)
		first, second := comment.Draw(t, "first comment"), comment.Draw(t, "second comment")
		pad := strings.Repeat(" ", rapid.IntRange(1, 4).Draw(t, "indent"))
		value := rapid.SampledFrom([]string{"%s", `"%s"`, "'%s'", "&own %s", ">-\n  " + pad + pad + "%s"}).Draw(t, "style")
		other := "- {name: prod, user: {token: " + old + "}}" + first + "\n"
		layout := head + other + "- name: dev" + second + "\n  user:\n  " + pad + "token:" + pad + value + "\n" + second + "\n"
		switch rapid.IntRange(0, 2).Draw(t, "layout") {
		case 1:
			layout = head + "- {x-note: 東🌱, name: dev, user: {token: '%s'}}" + first + "\n" + other
		case 2:
			layout = `{"apiVersion":"v1","users":[{"name":"東🌱","user":{"token":"` + old + `"}},` + "\n\t" + `{"user":{"token":"%s"},"name":"dev"}]}`
		}
		layout = strings.ReplaceAll(layout, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline"))
		encoding := textfile.Encoding(rapid.IntRange(int(textfile.UTF8), int(textfile.UTF16BE)).Draw(t, "encoding"))
		before, _ := encoding.Encode(fmt.Appendf(nil, layout, old))
		want, _ := encoding.Encode(fmt.Appendf(nil, layout, fresh))
		if got, err := setToken(before, fresh); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v\nwant %q", got, err, want)
		}
	})
}

func FuzzEdit(f *testing.F) {
	for _, c := range edits {
		f.Add([]byte(head + c.before))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		edited, err := setToken(data, "fresh-token")
		if err != nil {
			return
		}
		before, _ := Parse("", data)
		after, err := Parse("", edited)
		if err != nil || after.Users["dev"].Credential.Token.Reveal() != "fresh-token" || len(after.Users) != len(before.Users) {
			t.Fatalf("%q became %q: %v", data, edited, err)
		}
	})
}
