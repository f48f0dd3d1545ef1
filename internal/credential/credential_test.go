package credential

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

var noon = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

func token(text string) Credential { return Credential{Token: secret.New(text)} }

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func eks(signed time.Time) string {
	return eksPrefix + base64.RawURLEncoding.EncodeToString([]byte("https://sts.example.test/?X-Amz-Expires=60&X-Amz-Date="+signed.Format("20060102T150405Z")))
}

func certificate(t *testing.T, notAfter time.Time) secret.Value {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: notAfter.Add(-24 * time.Hour), NotAfter: notAfter}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return secret.New(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

func TestInspect(t *testing.T) {
	hour := noon.Add(time.Hour)
	for name, c := range map[string]struct {
		credential Credential
		said       time.Time
		kind       report.Kind
		expiry     report.Expiry
		expiresAt  time.Time
	}{
		"a JWT ends at exp":                          {token(jwt(fmt.Sprintf(`{"exp":%d}`, hour.Unix()))), noon, report.JWT, report.Exact, hour},
		"exp may have a fraction":                    {token(jwt(fmt.Sprintf(`{"exp":%d.5}`, hour.Unix()))), time.Time{}, report.JWT, report.Exact, hour},
		"a legacy service-account token never ends":  {token(jwt(`{"sub":"sa"}`)), time.Time{}, report.JWT, report.Never, time.Time{}},
		"an EKS token ends 15 min after its signing": {token(eks(noon)), time.Time{}, report.EKS, report.Exact, noon.Add(15 * time.Minute)},
		"a Google token is given an hour":            {token("ya29.abc"), time.Time{}, report.Google, report.Estimated, noon.Add(50 * time.Minute)},
		"its issuer's word beats the estimate":       {token("ya29.abc"), hour, report.Google, report.Exact, hour},
		"a DigitalOcean token ends as state says":    {token("dop_v1_abc"), hour, report.DigitalOcean, report.Exact, hour},
		"an OpenShift token cannot be dated":         {token("sha256~abc"), time.Time{}, report.OpenShift, report.Unknown, time.Time{}},
		"three dots do not make a JWT":               {token("a.b.c"), time.Time{}, report.Opaque, report.Unknown, time.Time{}},
		"nothing is nothing":                         {Credential{}, hour, report.None, report.Unknown, time.Time{}},
		"a valid certificate beats a token": {
			Credential{Token: secret.New(eks(noon)), Certificate: certificate(t, hour)}, time.Time{}, report.Certificate, report.Exact, hour,
		},
		"an expired certificate does not": {
			Credential{Token: secret.New(eks(noon)), Certificate: certificate(t, noon)}, time.Time{}, report.EKS, report.Exact, noon.Add(15 * time.Minute),
		},
	} {
		got := c.credential.Inspect(Hints{Appeared: noon.Add(-10 * time.Minute), ExpiresAt: c.said}, noon)
		if got.Kind != c.kind || got.Expiry != c.expiry || !got.ExpiresAt.Equal(c.expiresAt) {
			t.Errorf("%s: got %s, %s, %s", name, got.Kind, got.Expiry, got.ExpiresAt)
		}
	}
}

func TestRenewalComesBeforeTheLastUse(t *testing.T) {
	for _, lifetime := range []time.Duration{3 * time.Second, 20 * time.Second, time.Hour} {
		info := Info{Born: noon, ExpiresAt: noon.Add(lifetime)}
		if got := info.RenewAt().Sub(noon); got != lifetime-lifetime/3 {
			t.Errorf("a life of %s is renewed after %s", lifetime, got)
		}
		if until := info.UsableUntil(); until.Before(info.RenewAt()) || !until.Before(info.ExpiresAt) {
			t.Errorf("a life of %s is usable for %s", lifetime, until.Sub(noon))
		}
	}
}

func FuzzInspect(f *testing.F) {
	for _, seed := range []string{eks(noon), jwt(`{"exp":1e300,"iat":-5}`), jwt(`null`), jwt(`{"exp":"soon"}`), "ya29.", eksPrefix + "%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		info := Credential{Token: secret.New(text), Certificate: secret.New(text)}.Inspect(Hints{Appeared: noon}, noon)
		if _, err := json.Marshal([]time.Time{info.Born, info.ExpiresAt, info.RenewAt()}); err != nil {
			t.Errorf("its times cannot be reported: %v", err)
		}
		if info.Ends() != (info.Expiry == report.Exact || info.Expiry == report.Estimated) {
			t.Errorf("expiry is %s, and the time %s", info.Expiry, info.ExpiresAt)
		}
	})
}
