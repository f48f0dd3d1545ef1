package scene

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
)

// Issuer is a stand-in for an OIDC issuer. Its refresh tokens are RefreshToken(1), RefreshToken(2) and so on, and only
// the latest is good.
type Issuer struct {
	*httptest.Server
	CA string

	scene *Scene

	mu       sync.Mutex
	latest   int
	grants   []url.Values
	replaced map[string]http.HandlerFunc
}

// RefreshToken returns an issuer's nth refresh token.
func RefreshToken(n int) string { return fmt.Sprintf("made-up-refresh-token-%d", n) }

// NewIssuer starts one on loopback.
func (s *Scene) NewIssuer() *Issuer {
	i := &Issuer{scene: s, latest: 1, replaced: map[string]http.HandlerFunc{}}
	i.Server, i.CA = serveTLS(s.T, i.serve)
	return i
}

// User returns the fields of an oidc user of this issuer.
func (i *Issuer) User(idToken, refreshToken string) string {
	return fmt.Sprintf("auth-provider: {name: oidc, config: {idp-issuer-url: %q, client-id: app, id-token: %q, "+
		"refresh-token: %q, idp-certificate-authority-data: %s}}",
		i.URL, idToken, refreshToken, base64.StdEncoding.EncodeToString([]byte(i.CA)))
}

// Handle replaces what a path answers, or with nil restores it.
func (i *Issuer) Handle(path string, handler http.HandlerFunc) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.replaced[path] = handler
}

// Grants returns the form of each request to /token so far.
func (i *Issuer) Grants() []url.Values {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.grants)
}

// Reply returns a handler that answers with JSON.
func Reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// HangUp is a handler that reads a request and never answers it.
func HangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) { i.handlerFor(r)(w, r) }

func (i *Issuer) handlerFor(r *http.Request) http.HandlerFunc {
	i.mu.Lock()
	defer i.mu.Unlock()
	_ = r.ParseForm() // a broken one is an empty one, and is refused
	if r.URL.Path == "/token" {
		i.grants = append(i.grants, r.PostForm)
	}
	switch grant := r.PostForm.Get("grant_type"); {
	case i.replaced[r.URL.Path] != nil:
		return i.replaced[r.URL.Path]
	case r.URL.Path == "/device":
		return Reply(http.StatusOK, fmt.Sprintf(`{"device_code": "made-up-device-code", "user_code": "ABCD",
			"verification_uri": "%s/activate", "expires_in": 300, "interval": 1}`, i.URL))
	case r.URL.Path != "/token":
		return Reply(http.StatusOK, fmt.Sprintf(
			`{"issuer": "%[1]s", "token_endpoint": "%[1]s/token", "device_authorization_endpoint": "%[1]s/device"}`, i.URL))
	case grant == "refresh_token" && r.PostForm.Get("refresh_token") != RefreshToken(i.latest):
		return Reply(http.StatusBadRequest, `{"error": "invalid_grant"}`)
	}
	i.latest++
	return Reply(http.StatusOK, fmt.Sprintf(
		`{"token_type": "Bearer", "access_token": "made-up-access-token", "expires_in": 3600, "id_token": %q,
		"refresh_token": %q}`, i.scene.Token(0), RefreshToken(i.latest)))
}
