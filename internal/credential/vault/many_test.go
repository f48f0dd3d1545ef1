package vault

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/unwilt/unwilt/internal/system/secret"
)

func TestALoginOutlivesAnyNumberOfLaterChains(t *testing.T) {
	t.Parallel()
	v, own := Vault{filepath.Join(t.TempDir(), "vault.json")}, secret.New("own")
	if err := v.Login("dev", own); err != nil {
		t.Fatal(err)
	}
	for i := range maxChains + 1 {
		if err := v.Rotate(secret.New(fmt.Sprint("spent", i)), secret.New(fmt.Sprint("next", i))); err != nil {
			t.Fatal(err)
		}
	}
	if !v.Named("dev").Equal(own) {
		t.Error("the login is lost")
	}
	if oldest := secret.New("spent0"); !v.Latest(oldest).Equal(oldest) {
		t.Error("the other chains are not bounded")
	}
}
