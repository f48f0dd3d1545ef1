package rig_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/unwilt/unwilt/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestStackRendersATokenThatTheClusterAccepts(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{Tool: tool, Dir: "infra", Token: rig.Token{Subject: "first"}})
		s.Kubectl("--kubeconfig", stack.Kubeconfig, "auth", "whoami").OK().Says("first")
		if calls := s.TerraformCalls(); len(calls) != 0 || stack.Client.Counts().Mints != 1 {
			t.Errorf("calls = %v, counts = %+v", calls, stack.Client.Counts())
		}

		stack.Client.FailMint("the login ran out")
		s.In("infra").Run(string(tool), "-chdir=.", "plan", "-no-color").Exits(1).Says("the login ran out")
		if calls := s.TerraformCalls(); len(calls) != 1 || calls[0].Subcommand() != "plan" || calls[0].Dir != s.Path("infra") {
			t.Errorf("calls = %v", calls)
		}
	})
}

func TestClusterJudgesCredentials(t *testing.T) {
	t.Parallel()
	s, cluster, client := rig.New(t), rig.SharedCluster(t), rig.NewClient(t)
	for spec, want := range map[rig.Token]string{
		{}: rig.DefaultSubject, {Subject: "other", NoRights: true}: "other", {Opaque: "ya29."}: rig.DefaultSubject,
		rig.Expired: "", {Age: -2 * time.Hour}: "", {Forged: true}: "", {Opaque: "ya29.", Age: 2 * time.Hour}: "",
	} {
		if got := cluster.WhoIs(t, client.Mint(spec)); got != want {
			t.Errorf("%+v is taken for %q, want %q", spec, got, want)
		}
	}
	token := client.Mint(rig.Token{Opaque: "sha256~"})
	client.Revoke(token)
	if got := cluster.WhoIs(t, token); got != "" {
		t.Errorf("a revoked token is taken for %q", got)
	}

	s.Kubectl("--kubeconfig", cluster.AdminKubeconfig, "get", "namespaces").OK()
	s.Write("~/.kube/config", cluster.Kubeconfig("dev", cluster.CA.ClientCert(rig.Token{NoRights: true}).User()))
	s.Kubectl("get", "namespaces").Exits(1).Says("forbidden")
	s.Write("~/.kube/config", cluster.Kubeconfig("dev", client.OIDCUser(client.Mint(rig.Expired), client.RefreshToken())))
	s.Kubectl("get", "namespaces").OK()
	if got := cluster.WhoIs(t, s.TokenIn("~/.kube/config", "dev")); got == "" || client.Counts().Spends != 1 {
		t.Errorf("after kubectl's refresh: user %q, counts %+v", got, client.Counts())
	}
}

func TestIssuerServesEachGrant(t *testing.T) {
	t.Parallel()
	client, bystander := rig.NewClient(t), rig.NewClient(t)
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, client.HTTPClient())
	provider, err := oidc.NewProvider(ctx, client.Issuer)
	if err != nil {
		t.Fatal(err)
	}
	config := oauth2.Config{ClientID: client.ID, Endpoint: provider.Endpoint()}
	config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	login, err := config.DeviceAuth(ctx)
	if err != nil || client.Approve() != login.UserCode {
		t.Fatal("device login:", err)
	}
	token, err := config.DeviceAccessToken(ctx, login)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := provider.Verifier(&oidc.Config{ClientID: client.ID}).Verify(ctx, token.Extra("id_token").(string)); err != nil {
		t.Error(err)
	}

	refresh := func() string {
		_, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			return refusal.ErrorCode
		}
		return "granted"
	}
	client.SetDown(true)
	machine := clientcredentials.Config{ClientID: bystander.ID, ClientSecret: bystander.Secret, TokenURL: bystander.TokenURL}
	if _, err := machine.Token(ctx); err != nil {
		t.Error("another client's switch reached this one:", err)
	}
	got := refresh()
	client.SetDown(false)
	if got += " " + refresh() + " " + refresh(); got != "temporarily_unavailable granted invalid_grant" {
		t.Errorf("refreshes: %s", got)
	}
	if want := (rig.Counts{Requests: 4, Spends: 1, Reuses: 1, DeviceLogins: 1, DeviceGrants: 1}); client.Counts() != want {
		t.Errorf("counts = %+v, want %+v", client.Counts(), want)
	}
}

func TestGardenRecordsReloadsWithTheRightKey(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	garden := s.Garden()
	reload := func(key string) int {
		response, err := http.Post(garden.URL+"/api?key="+key, "application/json", strings.NewReader(`{"command":"reload"}`))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	wrong, first := reload("wrong"), reload(garden.Key)
	s.WriteCache("terraform", nil, time.Now())
	reload(garden.Key)
	if got := garden.Reloads(); wrong != 401 || first != 200 || len(got) != 2 || got[0].CacheExisted || !got[1].CacheExisted {
		t.Errorf("answers %d and %d, reloads %v", wrong, first, got)
	}
}

func TestNodeReadsTheCacheFile(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	outputs := rig.Outputs{
		"text": "café", "wide": "日本 🌱", "numbers": []any{-1, 0.5, 1e10, nil, false}, "keys": map[string]int{"7": 1, "07": 2},
	}
	path := s.WriteCache("terraform", outputs, time.UnixMilli(1_800_000_000_123))
	s.Tool(rig.Node, "-p", `JSON.stringify(v8.deserialize(fs.readFileSync(process.argv[1])))`, path).OK().Says(
		`"outputs":{"keys":{"7":1,"07":2},"numbers":[-1,0.5,10000000000,null,false],"text":"café","wide":"日本 🌱"}`,
		`"resolvedAt":"2027-01-15T08:00:00.123Z"`)
	s.Tool(rig.Node, "--input-type=module", "-e", `import {KubeConfig} from `+rig.JSON(rig.ClientNode(t))+`; new KubeConfig()`).OK()
}

func TestSandboxInheritsNothing(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	if env := rig.New(t).Run("env").OK().Stdout; strings.Contains(env, "KUBECONFIG") {
		t.Errorf("the caller's variable got in:\n%s", env)
	}
}
