package credential

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

func TestAnECRPasswordTellsItsOwnEnd(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	password := encode(`{"payload":"cA==","datakey":"aw==","version":"2","type":"DATA_KEY","expiration":1800000000}`)
	for name, c := range map[string]struct {
		token    string
		lifetime time.Duration
	}{
		"a password":             {password, 12 * time.Hour},
		"an authorization token": {encode("AWS:" + password), 12 * time.Hour},
		"other JSON in base64":   {encode(`{"expiration":1800000000}`), 0},
		"a password cut short":   {password[:40], 0},
	} {
		info := Credential{Token: secret.New(c.token)}.Inspect(Hints{}, time.Time{})
		if info.Kind != report.Opaque || info.Lifetime() != c.lifetime || info.Ends() && info.ExpiresAt.Unix() != 1800000000 {
			t.Errorf("%s: got %+v", name, info)
		}
	}
}
