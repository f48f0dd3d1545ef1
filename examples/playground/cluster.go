package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"errors"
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
	"go.yaml.in/yaml/v3"
)

const (
	keyFile    = "issuer.key"
	reviewPath = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
	accessPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
)

// cluster stands in for a Kubernetes API server. It answers only who a token is and whether it has rights.
type cluster struct {
	*httptest.Server
	key []byte
}

func startCluster(dir string) (*cluster, error) {
	c := &cluster{key: []byte(rand.Text() + rand.Text())}
	if err := os.WriteFile(filepath.Join(dir, keyFile), c.key, 0o600); err != nil {
		return nil, err
	}
	c.Server = httptest.NewUnstartedServer(c)
	c.Config.ErrorLog = log.New(io.Discard, "", 0)
	c.StartTLS()
	return c, nil
}

// ca returns the server's authority as a kubeconfig holds it.
func (c *cluster) ca() string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw}))
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	refuse := func(code int) {
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","message":%q,"code":%d}`, http.StatusText(code), code)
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

// try makes a request with the kubeconfig's token, as kubectl would, and words the outcome.
func (c *cluster) try(ctx context.Context, kubeconfig string) string {
	token, err := tokenIn(kubeconfig)
	if err != nil {
		return "The kubeconfig cannot be used: " + err.Error()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+reviewPath, nil)
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := c.Client().Do(request)
	if err != nil {
		return err.Error()
	}
	response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return "The API server's stand-in answers " + response.Status + "."
	}
	claims, _ := c.verify(token) // it has its claims even if it expired just now
	return "The API server's stand-in accepts the token that expires at " + claims.Expiry.Time().Format(time.TimeOnly) + "."
}

func tokenIn(kubeconfig string) (string, error) {
	data, err := os.ReadFile(kubeconfig)
	if err != nil {
		return "", err
	}
	var file struct {
		Users []struct{ User struct{ Token string } }
	}
	if yaml.Unmarshal(data, &file) != nil || len(file.Users) == 0 {
		return "", errors.New("it has no user")
	}
	return file.Users[0].User.Token, nil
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
