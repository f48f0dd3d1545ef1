package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/rig/seed"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

func parse(t testing.TB, text string) *File {
	t.Helper()
	f, err := Parse("", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestUTF16WithoutAMarkIsExplained(t *testing.T) {
	for encoding, remedy := range map[textfile.Encoding]Remedy{textfile.UTF16LE: FromUTF16LE, textfile.UTF16BE: FromUTF16BE} {
		data, _ := encoding.Encode([]byte(oneUser))
		_, err := Parse("", data[2:])
		if got, ok := errors.AsType[*Unreadable](err); !ok || got.Remedy != remedy || !strings.Contains(got.Cause, "UTF-16") {
			t.Errorf("encoding %d gave %v", encoding, err)
		}
	}
}

func TestSecretsAreFoundInEveryPlace(t *testing.T) {
	f := parse(t, `
clusters:
- {name: a, cluster: {server: "https://a.example.test", proxy-url: "http://bob:tulip-proxy@proxy.example.test"}}
users:
- {name: a, user: {token: tulip-token, client-key-data: dHVsaXAta2V5, username: roberto, password: tulip-basic}}
- name: b
  user:
    auth-provider:
      name: oidc
      config: {id-token: tulip-id, refresh-token: tulip-refresh, client-secret: tulip-client, client-id: kubernetes}
- {name: c, user: {auth-provider: {name: gcp, config: {access-token: tulip-access, token-key: "{.credential}"}}}}
- name: d
  user:
    exec:
      command: login
      args: [get-token, --cluster-name, shop-staging, --client-secret, tulip-arg, --password=tulip-attached]
      env:
      - {name: AWS_PROFILE, value: production}
      - {name: ANYTHING, value: tulip-env}
      - {name: TOKEN_CACHE, value: /home/dev/cache}
      - {name: HTTPS_PROXY, value: "http://bob:tulip-env-proxy@proxy.example.test"}
`)
	filter := secret.NewFilter(f.Secrets)
	for place := range strings.FieldsSeq("proxy token key basic id refresh client access arg attached env env-proxy") {
		if text := "tulip-" + place; filter.Hide(text) != secret.New(text).String() {
			t.Errorf("%s is not known", text)
		}
	}
	for plain := range strings.FieldsSeq("roberto kubernetes {.credential} get-token shop-staging production /home/dev/cache") {
		if filter.Contains(plain) {
			t.Errorf("%s is taken for a secret", plain)
		}
	}
}

func TestReplaceLeavesNothingOfTheOldCredential(t *testing.T) {
	const both = "{token: old, client-certificate-data: b2xk, client-key-data: b2xk}"
	token := credential.Credential{Token: secret.New("new")}
	certificate := credential.Credential{Certificate: secret.New("cert"), Key: secret.New("key")}
	for name, c := range map[string]struct {
		user    string
		with    credential.Credential
		refusal string
	}{
		"a token drops the certificate":   {user: both, with: token},
		"a certificate drops the token":   {user: both, with: certificate},
		"nothing drops all":               {user: both},
		"a token in a block is dropped":   {user: "\n    token: |-\n      old\n"},
		"an id-token is dropped":          {user: "{token: old, auth-provider: {name: oidc, config: {id-token: old}}}"},
		"an id-token is replaced":         {user: "{auth-provider: {name: oidc, config: {id-token: old}}}", with: token},
		"a token file cannot be dropped":  {user: "{tokenFile: token}", with: certificate, refusal: "another file"},
		"a key file cannot be dropped":    {user: "{token: a, client-certificate: c, client-key: k}", with: token, refusal: "another file"},
		"a plugin behind a token is seen": {user: "{token: old, exec: {command: login}}", refusal: "plugin"},
		"a password cannot be dropped":    {user: "{username: bob, password: old}", refusal: "password"},
	} {
		t.Run(name, func(t *testing.T) {
			text := head + "- name: twin\n  user: {}\n- name: dev\n  user: " + c.user + "\n"
			fields, err := parse(t, text).Users["dev"].Replace(c.with)
			if c.refusal != "" {
				if err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("got %v, want %q", err, c.refusal)
				}
				return
			}
			data, applyErr := Apply([]byte(text), fields)
			must(t, err, applyErr)
			got := parse(t, string(data)).Users["dev"].Credential
			if !got.Equal(c.with) || !got.Key.Equal(c.with.Key) || strings.Contains(string(data), "old") {
				t.Errorf("got\n%s", data)
			}
		})
	}
}

func TestCreateInMakesFoldersOnlyBelowItsBase(t *testing.T) {
	for name, c := range map[string]struct {
		base, path string
		made       bool
	}{
		"below the base":               {"project", "project/a/b/config", true},
		"in a folder that exists":      {"", "elsewhere/config", true},
		"with no base":                 {"", "project/a/config", false},
		"beside the base":              {"project", "home/bob/config", false},
		"below a base that is missing": {"moved", "moved/a/config", false},
		"through a link out of it":     {"project", "project/link/a/config", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.Mkdir("project", 0o700), os.Mkdir("elsewhere", 0o700), os.Symlink("../elsewhere", "project/link"))
			err := CreateIn(t.Context(), c.base, c.path, []byte(oneUser), func() error { return nil })
			if _, statErr := os.Stat(filepath.Dir(c.path)); (err == nil) != c.made || (statErr == nil) != c.made {
				t.Errorf("got %v, and the folder %v", err, statErr)
			}
		})
	}
}

func TestClusterOfAgreesWithAWalkOverTheContexts(t *testing.T) {
	identity := rapid.Custom(func(t *rapid.T) Identity {
		part := rapid.SampledFrom([]string{"", "a", "b"})
		return Identity{Server: part.Draw(t, "server"), CA: part.Draw(t, "ca")}
	})
	seed.Check(t, func(t *rapid.T) {
		f := &File{Clusters: map[string]*Cluster{}, Contexts: map[string]Context{}}
		like := identity.Draw(t, "like")
		var want *Cluster
		for i, id := range rapid.SliceOfN(identity, 0, 9).Draw(t, "clusters") {
			name, user := strconv.Itoa(i), rapid.SampledFrom([]string{"dev", "other"}).Draw(t, "user")
			f.Clusters[name], f.Contexts[name] = &Cluster{Identity: id}, Context{Cluster: name, User: user}
			if user == "dev" && (want == nil || id == like || id.Same(like) && !want.Identity.Same(like) && want.Identity != like) {
				want = f.Clusters[name]
			}
		}
		if got := f.ClusterOf("dev", like); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func BenchmarkEveryContext(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			var clusters, users, contexts strings.Builder
			for i := range size {
				fmt.Fprintf(&clusters, "- {name: c%d, cluster: {server: 'https://c%[1]d.example.test'}}\n", i)
				fmt.Fprintf(&users, "- {name: u%d, user: {token: t%[1]d}}\n", i)
				fmt.Fprintf(&contexts, "- {name: x%d, context: {cluster: c%[1]d, user: u%[1]d}}\n", i)
			}
			text := fmt.Sprintf("clusters:\n%susers:\n%scontexts:\n%s", &clusters, &users, &contexts)
			for b.Loop() {
				set := Set{parse(b, text)}
				for i := range size {
					target, _ := set.Resolve(set.ContextNames()[i])
					set[0].ClusterOf(target.User.Name, target.Cluster.Identity)
				}
			}
		})
	}
}
