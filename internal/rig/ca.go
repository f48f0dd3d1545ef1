package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"time"
)

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct{ Cert, Key string }

// CA is a certificate authority. A new one's PEM makes a kubeconfig that belongs to another cluster.
type CA struct {
	PEM string

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewCA returns a new authority.
func NewCA() *CA {
	ca := &CA{key: newKey()}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "test CA " + rand.Text()},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, ca.key.Public(), ca.key))
	ca.cert, ca.PEM = must(x509.ParseCertificate(der)), encodePEM("CERTIFICATE", der)
	return ca
}

// ClientCert signs a client certificate. It uses the subject, times and rights of spec.
func (ca *CA) ClientCert(spec Token) KeyPair {
	from, until := spec.span()
	return ca.sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: spec.subject(), Organization: spec.groups()},
		NotBefore: from, NotAfter: until, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// ServerCert signs a certificate for 127.0.0.1 and localhost.
func (ca *CA) ServerCert() KeyPair {
	return ca.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: ca.cert.NotBefore, NotAfter: ca.cert.NotAfter, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// HTTPClient returns a client that trusts only this authority.
func (ca *CA) HTTPClient() *http.Client {
	roots := x509.NewCertPool()
	roots.AddCert(ca.cert)
	return &http.Client{Timeout: Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func (ca *CA) sign(template *x509.Certificate) KeyPair {
	key := newKey()
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return KeyPair{
		Cert: encodePEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key))),
		Key:  encodePEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))),
	}
}

// TLS returns the pair as crypto/tls takes it.
func (p KeyPair) TLS() []tls.Certificate {
	return []tls.Certificate{must(tls.X509KeyPair([]byte(p.Cert), []byte(p.Key)))}
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// must is for steps that work in memory on the rig's own values, so that only a bug here can fail them.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
