package rig

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	clusterAudience = "kubernetes"
	deviceGrant     = "urn:ietf:params:oauth:grant-type:device_code"
	pending         = "authorization_pending"
)

// issuer is the stand-in OIDC issuer. It lives as long as the test binary.
type issuer struct {
	url, plainURL, caFile string
	ca                    *CA
	key                   *ecdsa.PrivateKey

	mu      sync.Mutex
	clients map[string]*Client
	opaque  map[string]opaqueToken
	// reviewers know the tokens of other stand-ins.
	reviewers []Reviewer
}

type opaqueToken struct {
	Token
	from, until time.Time
}

type object = map[string]any

var sharedIssuer = sync.OnceValues(func() (*issuer, error) {
	i := &issuer{
		caFile: filepath.Join(run.dir, "issuer-ca.pem"), ca: NewCA(), key: newKey(),
		clients: map[string]*Client{}, opaque: map[string]opaqueToken{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", i.serveDiscovery)
	mux.HandleFunc("GET /keys", i.serveKeys)
	mux.HandleFunc("POST /review", i.serveReview)
	mux.HandleFunc("POST /token", i.forClient((*Client).serveToken))
	mux.HandleFunc("POST /device", i.forClient((*Client).serveDevice))
	mux.HandleFunc("POST /mint", i.forClient((*Client).serveMint))

	server := httptest.NewUnstartedServer(mux)
	server.TLS = &tls.Config{Certificates: i.ca.ServerCert().TLS()}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // tests distrust the certificate on purpose
	i.url = "https://" + server.Listener.Addr().String()
	server.StartTLS()
	i.plainURL = httptest.NewServer(mux).URL
	return i, os.WriteFile(i.caFile, []byte(i.ca.PEM), 0o644)
})

func (i *issuer) mint(clientID string, spec Token) string {
	from, until := spec.span()
	if spec.Opaque != "" {
		token := spec.Opaque + rand.Text() + rand.Text()
		i.mu.Lock()
		defer i.mu.Unlock()
		i.opaque[token] = opaqueToken{spec, from, until}
		return token
	}
	key := i.key
	if spec.Forged {
		key = newKey()
	}
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key, KeyID: "1"}}, nil))
	return must(jwt.Signed(signer).Claims(object{
		"iss": i.url, "sub": spec.subject(), "aud": []string{clientID, clusterAudience}, "azp": clientID,
		"iat": from.Unix(), "nbf": from.Unix(), "exp": until.Unix(), "jti": rand.Text(), "groups": spec.groups(),
	}).Serialize())
}

func (i *issuer) serveDiscovery(w http.ResponseWriter, _ *http.Request) {
	answer(w, http.StatusOK, object{
		"issuer": i.url, "jwks_uri": i.url + "/keys", "token_endpoint": i.url + "/token",
		"authorization_endpoint": i.url + "/authorize", "device_authorization_endpoint": i.url + "/device",
		"id_token_signing_alg_values_supported": []string{"ES256"},
		"grant_types_supported":                 []string{"refresh_token", "client_credentials", deviceGrant},
		"scopes_supported":                      []string{"openid", "offline_access"},
	})
}

func (i *issuer) serveKeys(w http.ResponseWriter, _ *http.Request) {
	key := jose.JSONWebKey{Key: i.key.Public(), KeyID: "1", Algorithm: "ES256", Use: "sig"}
	answer(w, http.StatusOK, object{"keys": []jose.JSONWebKey{key}})
}

// serveReview is the API server's webhook for opaque tokens, those of [Sandbox.AWSProfiles], and a [Reviewer]'s.
func (i *issuer) serveReview(w http.ResponseWriter, r *http.Request) {
	var review struct{ Spec struct{ Token string } }
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		refuse(w, http.StatusBadRequest, "invalid_request")
		return
	}
	i.mu.Lock()
	token, reviewers := i.opaque[review.Spec.Token], i.reviewers
	i.mu.Unlock()
	for _, reviewer := range reviewers {
		if user, ok := reviewer(review.Spec.Token); ok {
			answerReview(w, true, object{"username": user.Name, "groups": []string{adminGroup}, "extra": user.Extra})
			return
		}
	}
	if user := awsUser(review.Spec.Token); user != "" {
		token = opaqueToken{Token: Token{Subject: user}, until: time.Now().Add(time.Hour)}
	}
	valid := !token.Forged && time.Now().After(token.from) && time.Now().Before(token.until)
	answerReview(w, valid, object{"username": token.subject(), "groups": token.groups()})
}

func answerReview(w http.ResponseWriter, authenticated bool, user object) {
	answer(w, http.StatusOK, object{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview",
		"status": object{"authenticated": authenticated, "user": user},
	})
}

// forClient finds the client that a request names, and serves it under that client's lock.
func (i *issuer) forClient(serve func(*Client, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, _, _ := r.BasicAuth()
		id = cmp.Or(id, r.FormValue("client_id"))
		i.mu.Lock()
		c := i.clients[id]
		i.mu.Unlock()
		if c == nil {
			refuse(w, http.StatusUnauthorized, "invalid_client")
			return
		}
		c.locked(func() { serve(c, w, r) })
	}
}

// passGate waits while the client is held, without its lock.
func (c *Client) passGate(r *http.Request) {
	if gate := c.gate; gate != nil {
		c.mu.Unlock()
		defer c.mu.Lock()
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	}
}

func (c *Client) nextToken() string {
	if c.fixed != nil {
		return *c.fixed
	}
	return c.mint(c.next)
}

func (c *Client) serveMint(w http.ResponseWriter, r *http.Request) {
	c.counts.Mints++
	c.passGate(r)
	switch {
	case c.mintFailure != "":
		http.Error(w, c.mintFailure, http.StatusInternalServerError)
	case c.down:
		http.Error(w, "the issuer answered 503 Service Unavailable", http.StatusServiceUnavailable)
	case c.invalidGrant:
		http.Error(w, `oauth2: "invalid_grant" "Token has been expired or revoked."`, http.StatusBadRequest)
	case r.FormValue("bare") != "":
		fmt.Fprint(w, c.nextToken())
	default:
		answer(w, http.StatusOK, object{"token": c.nextToken()})
	}
}

func (c *Client) serveDevice(w http.ResponseWriter, _ *http.Request) {
	if c.down {
		refuse(w, http.StatusServiceUnavailable, "temporarily_unavailable")
		return
	}
	c.counts.DeviceLogins++
	login := &deviceLogin{
		deviceCode: "device-" + rand.Text(), userCode: rand.Text()[:4] + "-" + rand.Text()[:4], refusal: pending,
	}
	c.logins, c.secrets = append(c.logins, login), append(c.secrets, login.deviceCode)
	answer(w, http.StatusOK, object{
		"device_code": login.deviceCode, "user_code": login.userCode,
		"verification_uri": c.Issuer + "/activate", "expires_in": 300, "interval": 1,
	})
}

func (c *Client) serveToken(w http.ResponseWriter, r *http.Request) {
	c.counts.Requests++
	c.passGate(r)
	_, secret, _ := r.BasicAuth()
	secret = cmp.Or(secret, r.FormValue("client_secret"))
	grant := r.FormValue("grant_type")
	switch {
	case c.down:
		refuse(w, http.StatusServiceUnavailable, "temporarily_unavailable")
		return
	case secret != c.Secret && (secret != "" || grant == "client_credentials"):
		refuse(w, http.StatusUnauthorized, "invalid_client")
		return
	}
	if refusal := c.redeem(grant, r); refusal != "" {
		refuse(w, http.StatusBadRequest, refusal)
		return
	}
	token := c.nextToken()
	_, until := c.next.span()
	body := object{"token_type": "Bearer", "access_token": token, "expires_in": int(time.Until(until).Seconds()) + 1}
	if grant != "client_credentials" {
		body["id_token"], body["refresh_token"] = token, c.refreshToken()
	}
	answer(w, http.StatusOK, body)
}

// redeem uses up a grant, or returns the OAuth error for it.
func (c *Client) redeem(grant string, r *http.Request) (refusal string) {
	if c.invalidGrant {
		return "invalid_grant"
	}
	switch grant {
	case "client_credentials":
		c.counts.ClientGrants++
		return ""
	case "refresh_token":
		token := r.FormValue("refresh_token")
		if c.spent[token] {
			c.counts.Reuses++
		} else if _, known := c.spent[token]; known {
			c.spent[token] = true
			c.counts.Spends++
			return ""
		}
		return "invalid_grant"
	case deviceGrant:
		for _, login := range c.logins {
			if login.deviceCode != r.FormValue("device_code") {
				continue
			}
			if refusal = login.refusal; refusal == "" {
				login.refusal = "invalid_grant"
				c.counts.DeviceGrants++
			}
			return refusal
		}
		return "invalid_grant"
	default:
		return "unsupported_grant_type"
	}
}

func refuse(w http.ResponseWriter, status int, code string) { answer(w, status, object{"error": code}) }

func answer(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have gone
}
