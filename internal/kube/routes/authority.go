package routes

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// The authority is renewed this long before its end. Its key stays, so a client that has the old certificate
	// goes on until that ends.
	authorityNotice = 365 * 24 * time.Hour
	serverLife      = 30 * 24 * time.Hour
	// backdating allows for a clock that is set back.
	backdating = 7 * 24 * time.Hour
)

// Authority signs the gateway's certificates. Only the live kubeconfig trusts it. Its zero value is due.
type Authority struct {
	// PEM is its certificate.
	PEM    []byte
	keyPEM secret.Value
	pair   tls.Certificate
}

func parseAuthority(certificate string, key secret.Value) Authority {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key.Reveal()))
	if err != nil {
		return Authority{}
	}
	return Authority{PEM: []byte(certificate), keyPEM: key, pair: pair}
}

// Due reports whether the authority must be made or renewed.
func (a Authority) Due(now time.Time) bool {
	own := a.pair.Leaf
	return own == nil || now.Before(own.NotBefore) || now.Add(authorityNotice).After(own.NotAfter)
}

func (a Authority) renewed(now time.Time) (Authority, error) {
	key, kept := a.pair.PrivateKey.(*ecdsa.PrivateKey)
	if !kept {
		var err error
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return Authority{}, err
		}
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "unwilt gateway authority"},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	encodedKey, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(signErr, keyErr); err != nil {
		return Authority{}, err
	}
	return parseAuthority(inPEM("CERTIFICATE", certificate), secret.New(inPEM("PRIVATE KEY", encodedKey))), nil
}

func inPEM(kind string, data []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
}

// ServerCertificate signs a new one for 127.0.0.1, and returns when to replace it.
func (a Authority) ServerCertificate(now time.Time) (*tls.Certificate, time.Time, error) {
	if a.pair.Leaf == nil {
		return nil, time.Time{}, errors.New("the gateway has no authority")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, time.Time{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "unwilt gateway"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(serverLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	if err != nil {
		return nil, time.Time{}, err
	}
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, now.Add(serverLife / 2), nil
}
