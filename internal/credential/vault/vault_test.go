package vault

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
)

func TestASpentTokenLeadsToTheLatestOfItsOwnLogin(t *testing.T) {
	home := t.TempDir()
	v := Open(statedir.Locate("/project", home, func(string) string { return "" }), Key("https://id.example.test", "kube"))
	token := func(login string, n int) secret.Value { return secret.New(fmt.Sprint(login, "-", n)) }
	for n := range 3 {
		for _, login := range []string{"alice", "bob"} {
			if err := v.Rotate(token(login, n), token(login, n+1)); err != nil {
				t.Fatal(err)
			}
		}
	}
	for from, want := range map[string]string{"alice-0": "alice-3", "alice-2": "alice-3", "bob-3": "bob-3", "unknown": "unknown"} {
		if got := v.Latest(secret.New(from)).Reveal(); got != want {
			t.Errorf("%s leads to %s", from, got)
		}
	}
	data, _ := os.ReadFile(v.path)
	if info, err := os.Stat(v.path); err != nil || info.Mode() != 0o600 || strings.Contains(string(data), "alice-2") {
		t.Errorf("want mode 0600 and no spent token: %v, %v, %s", info, err, data)
	}
}

// Losing this file's content logs people out, so every later version must read it.
func TestTheFirstFormatIsStillRead(t *testing.T) {
	v := Vault{"testdata/format-1.json"}
	if got := v.Latest(secret.New("spent")).Reveal(); got != "current" {
		t.Errorf("a spent token leads to %s", got)
	}
	if got := v.Named("sso").Reveal(); got != "from-a-login" {
		t.Errorf("the named login has %s", got)
	}
}
