package credential

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/url"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

const (
	eksPrefix = "k8s-aws-v1."
	// EKS accepts a signature for 15 minutes, whatever its X-Amz-Expires says.
	eksLifetime = 15 * time.Minute
	// ecrLoginPrefix is how "AWS:" starts in base64.
	ecrLoginPrefix = "QVdTO"
	ecrLifetime    = 12 * time.Hour
	// JSON cannot carry a time past the year 9999.
	lastSecond = 253402300799 - 24*60*60
)

func inspectToken(token string) Info {
	switch {
	case token == "":
		return Info{Kind: report.None, Expiry: report.Unknown}
	case strings.HasPrefix(token, eksPrefix):
		return inspectEKS(token[len(eksPrefix):])
	case strings.HasPrefix(token, "ya29."):
		return Info{Kind: report.Google, Expiry: report.Unknown}
	case strings.HasPrefix(token, "dop_v1_"), strings.HasPrefix(token, "doo_v1_"):
		return Info{Kind: report.DigitalOcean, Expiry: report.Unknown}
	case strings.HasPrefix(token, "sha256~"):
		return Info{Kind: report.OpenShift, Expiry: report.Unknown}
	case strings.HasPrefix(token, "eyJ") && !strings.Contains(token, "."), strings.HasPrefix(token, ecrLoginPrefix):
		return inspectECR(token)
	default:
		return inspectJWT(token)
	}
}

// inspectECR reads a registry password, which is JSON in base64, or an authorization token, which is "AWS:" and
// such a password in base64 again.
func inspectECR(token string) Info {
	data, _ := base64.StdEncoding.DecodeString(token)
	if password, ok := strings.CutPrefix(string(data), "AWS:"); ok {
		data, _ = base64.StdEncoding.DecodeString(password)
	}
	var fields struct {
		Payload    string
		Expiration json.Number
	}
	if json.Unmarshal(data, &fields) != nil || fields.Payload == "" || fields.Expiration == "" {
		return Info{Kind: report.Opaque, Expiry: report.Unknown}
	}
	end := unixTime(fields.Expiration)
	return Info{Kind: report.Opaque, Expiry: report.Exact, IssuedAt: end.Add(-ecrLifetime), ExpiresAt: end}
}

func unbase64(s string) []byte {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(s, "="))
	if err != nil {
		return nil
	}
	return data
}

func inspectEKS(encoded string) Info {
	info := Info{Kind: report.EKS, Expiry: report.Unknown}
	signed, err := url.Parse(string(unbase64(encoded)))
	if err != nil {
		return info
	}
	at, err := time.Parse("20060102T150405Z", signed.Query().Get("X-Amz-Date"))
	if err == nil && at.Unix() < lastSecond {
		info.Expiry, info.IssuedAt, info.ExpiresAt = report.Exact, at, at.Add(eksLifetime)
	}
	return info
}

func inspectJWT(token string) Info {
	var claims *struct {
		Issuer    string      `json:"iss"`
		Subject   string      `json:"sub"`
		IssuedAt  json.Number `json:"iat"`
		NotBefore json.Number `json:"nbf"`
		Expires   json.Number `json:"exp"`
	}
	parts := strings.Split(token, ".")
	if len(parts) != 3 || json.Unmarshal(unbase64(parts[1]), &claims) != nil || claims == nil {
		return Info{Kind: report.Opaque, Expiry: report.Unknown}
	}
	info := Info{
		Kind: report.JWT, Expiry: report.Exact, Issuer: claims.Issuer, Subject: claims.Subject,
		IssuedAt: unixTime(claims.IssuedAt), NotBefore: unixTime(claims.NotBefore), ExpiresAt: unixTime(claims.Expires),
	}
	if info.IssuedAt.IsZero() {
		info.IssuedAt = info.NotBefore
	}
	if !info.Ends() {
		info.Expiry = report.Never
	}
	return info
}

func unixTime(n json.Number) time.Time {
	seconds, err := n.Float64()
	if err != nil {
		return time.Time{}
	}
	return time.Unix(int64(min(max(seconds, 0), lastSecond)), 0).UTC()
}

func inspectCertificate(text string) Info {
	info := Info{Kind: report.Certificate, Expiry: report.Unknown}
	block, rest := pem.Decode([]byte(text))
	for block != nil && block.Type != "CERTIFICATE" {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return info
	}
	if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
		info.Expiry, info.Issuer, info.Subject = report.Exact, cert.Issuer.CommonName, cert.Subject.CommonName
		info.IssuedAt, info.NotBefore, info.ExpiresAt = cert.NotBefore, cert.NotBefore, cert.NotAfter
	}
	return info
}
