package main

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/client-go/util/cert"
)

const (
	keyFile    = "issuer.key"
	newsPath   = "/news"
	reviewPath = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
	accessPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
)

// cluster stands in for a Kubernetes API server. It answers only who a token is and whether it has rights.
type cluster struct {
	server *httptest.Server
	// ca is the server's authority as a kubeconfig holds it.
	ca  string
	key []byte
}

func startCluster(dir string) (*cluster, error) {
	c := &cluster{key: []byte(rand.Text() + rand.Text())}
	if err := os.WriteFile(filepath.Join(dir, keyFile), c.key, 0o600); err != nil {
		return nil, err
	}
	return c, c.build()
}

// build starts a server with a new port and a new authority, in place of the last.
func (c *cluster) build() error {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	server := httptest.NewUnstartedServer(c)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	c.close()
	c.server, c.ca = server, base64.StdEncoding.EncodeToString(chain)
	return nil
}

func (c *cluster) close() {
	if c.server != nil {
		c.server.Close()
	}
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	refuse := func(code int) {
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","message":%q,"code":%d}`,
			http.StatusText(code), code)
	}
	claims, err := c.verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	switch {
	case err != nil:
		refuse(http.StatusUnauthorized)
	case r.URL.Path == reviewPath:
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview",`+
			`"status":{"userInfo":{"username":%q,"groups":["system:authenticated"]}}}`, claims.Subject)
	case r.URL.Path == accessPath:
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","status":{"allowed":true}}`)
	case r.URL.Path == newsPath:
		fmt.Fprintf(w, "The cluster at %s accepts the token that expires at %s.",
			r.Context().Value(http.LocalAddrContextKey), claims.Expiry.Time().Format(time.TimeOnly))
	default:
		refuse(http.StatusNotFound)
	}
}

func (c *cluster) verify(token string) (claims jwt.Claims, err error) {
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.HS256})
	if err != nil {
		return claims, err
	}
	if err := parsed.Claims(c.key, &claims); err != nil {
		return claims, err
	}
	return claims, claims.ValidateWithLeeway(jwt.Expected{Time: time.Now()}, 0)
}

func mintToken(key []byte, lifetime time.Duration) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: key}, nil)
	if err != nil {
		return "", err
	}
	now := time.Now()
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: "playground", Subject: "developer", ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(lifetime)),
	}).Serialize()
}

// printToken is the stand-in issuer.
func printToken(dir string, lifetime time.Duration, asJSON bool) error {
	key, err := os.ReadFile(filepath.Join(dir, keyFile))
	if err != nil {
		return err
	}
	token, err := mintToken(key, lifetime)
	if err != nil {
		return err
	}
	if asJSON {
		token = toJSON(map[string]string{"token": token})
	}
	_, err = fmt.Println(token)
	return err
}
