package cloud

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/unwilt/unwilt/internal/rig"
)

// ADC is where `gcloud auth application-default login` leaves its file.
const ADC = "~/.config/gcloud/application_default_credentials.json"

// The scopes that the provider asks for by default.
const (
	PlatformScope = "https://www.googleapis.com/auth/cloud-platform"
	EmailScope    = "https://www.googleapis.com/auth/userinfo.email"
)

const iamURL = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/"

// Google is Google's accounts and tokens.
type Google struct {
	c      *Cloud
	tokens map[string]googleToken
	// logins and keys give the account's email for each refresh token and each key's ID.
	logins, keys map[string]string
	fixed        *string
}

type googleToken struct {
	Grant
	until time.Time
}

func newGoogle(c *Cloud) *Google {
	g := &Google{c: c, tokens: map[string]googleToken{}, logins: map[string]string{}, keys: map[string]string{}}
	c.routes.HandleFunc("POST oauth2.googleapis.com/token", g.serveToken)
	c.routes.HandleFunc("POST sts.googleapis.com/v1/token", g.serveExchange)
	c.routes.HandleFunc("GET openidconnect.googleapis.com/v1/userinfo", g.forCaller(serveUserInfo))
	c.routes.HandleFunc("POST iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{call}",
		g.forCaller(g.serveImpersonation))
	c.routes.HandleFunc("GET "+metadataHost+"/computeMetadata/v1/", g.serveMetadata)
	addGKE(g)
	addGCS(g)
	return g
}

// ServiceAccount returns the email of a service account.
func ServiceAccount(name string) string { return name + "@shop-dev.iam.gserviceaccount.com" }

// Login logs a person in, and returns the content of their [ADC] file.
func (g *Google) Login(email string) string {
	var refreshToken string
	g.c.locked(func() { refreshToken = g.login(email) })
	return rig.JSON(object{
		"type": "authorized_user", "client_id": "made-up", "client_secret": "made-up", "refresh_token": refreshToken,
	})
}

func (g *Google) login(email string) (refreshToken string) {
	refreshToken = "1//" + rand.Text()
	g.logins[refreshToken] = email
	return refreshToken
}

// signingKey is behind every key file, since making one is slow. They differ in their IDs.
var signingKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// Key makes a key for a service account, and returns the content of its file.
func (g *Google) Key(email string) string {
	id := rand.Text()
	g.c.locked(func() { g.keys[id] = email })
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(signingKey())})
	return rig.JSON(object{
		"type": "service_account", "project_id": "shop-dev", "client_email": email, "client_id": uniqueID(email),
		"private_key_id": id, "private_key": string(key), "token_uri": "https://oauth2.googleapis.com/token",
	})
}

// Impersonating returns the file that a login with --impersonate-service-account writes. Source is from Login or Key.
func Impersonating(source, email string, delegates ...string) string {
	return fmt.Sprintf(`{"type": "impersonated_service_account", "source_credentials": %s, "delegates": %s, `+
		`"service_account_impersonation_url": "%s%s:generateAccessToken"}`, source, rig.JSON(delegates), iamURL, email)
}

// ExternalAccount returns a file for workload identity federation. Its user is whoever subjectFile names.
func ExternalAccount(subjectFile string) string {
	return rig.JSON(object{
		"type": "external_account", "token_url": "https://sts.googleapis.com/v1/token",
		"audience":           "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": object{"file": subjectFile},
	})
}

// EndLogins ends every person's login. The tokens that they gave live on.
func (g *Google) EndLogins() { g.c.locked(func() { clear(g.logins) }) }

// DeleteKeys deletes the keys of a service account.
func (g *Google) DeleteKeys(email string) {
	g.c.locked(func() { maps.DeleteFunc(g.keys, func(_, owner string) bool { return owner == email }) })
}

// Token returns a new access token.
func (g *Google) Token(email string) (token string) {
	g.c.locked(func() { token, _ = g.issue(Grant{User: email, Scopes: []string{PlatformScope, EmailScope}}) })
	return token
}

// Repeat makes the token endpoint give this very text as the token, until stop is called.
func (g *Google) Repeat(token string) (stop func()) {
	g.c.locked(func() { g.fixed = &token })
	return func() { g.c.locked(func() { g.fixed = nil }) }
}

func (g *Google) issue(grant Grant) (token string, lifetime time.Duration) {
	token, lifetime = "ya29."+rand.Text()+rand.Text(), cmp.Or(g.c.lifetime, grant.Lifetime, time.Hour)
	slices.Sort(grant.Scopes)
	g.tokens[token] = googleToken{grant, time.Now().Add(lifetime)}
	return token, lifetime
}

func (g *Google) live(token string) (Grant, bool) {
	issued := g.tokens[token]
	return issued.Grant, time.Now().Before(issued.until) && !g.c.revoked[token]
}

// review names a token's user as GKE does: by number, if the token may not read the account's email.
func (g *Google) review(token string) (rig.ClusterUser, bool) {
	grant, ok := g.live(token)
	if !slices.Contains(grant.Scopes, EmailScope) {
		return rig.ClusterUser{Name: uniqueID(grant.User)}, ok
	}
	return rig.ClusterUser{Name: grant.User}, ok
}

func uniqueID(email string) string { return fmt.Sprintf("1%020d", crc32.ChecksumIEEE([]byte(email))) }

func (g *Google) serveToken(w http.ResponseWriter, r *http.Request) {
	// A person's token has the scopes of their login, whichever the client was configured with.
	grant, body := Grant{Scopes: []string{PlatformScope, EmailScope}}, object{}
	refusal := "Token has been expired or revoked."
	switch r.FormValue("grant_type") {
	case "refresh_token":
		grant.User = g.logins[r.FormValue("refresh_token")]
	case "authorization_code": // the code that a person pastes is their email
		grant.User = r.FormValue("code")
		body["refresh_token"], body["id_token"] = g.login(grant.User), idToken(grant.User)
	default:
		grant, refusal = g.asserted(r.FormValue("assertion")), "Invalid JWT Signature."
	}
	if grant.User == "" {
		answer(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": refusal})
		return
	}
	g.answerToken(w, grant, body)
}

func (g *Google) answerToken(w http.ResponseWriter, grant Grant, body object) {
	token, lifetime := g.issue(grant)
	if g.fixed != nil {
		token = *g.fixed
	}
	body["access_token"], body["token_type"], body["expires_in"] = token, "Bearer", int(lifetime.Seconds())
	answer(w, http.StatusOK, body)
}

// idToken has a made-up signature, since gcloud only reads the email from it.
func idToken(email string) string {
	part := func(fields object) string { return base64.RawURLEncoding.EncodeToString([]byte(rig.JSON(fields))) }
	return part(object{"alg": "RS256"}) + "." + part(object{"email": email}) + "." + part(object{})
}

// asserted returns what a JWT that was signed with a service account's key asks for, or nothing.
func (g *Google) asserted(assertion string) Grant {
	var claims struct {
		Issuer string `json:"iss"`
		Scope  string `json:"scope"`
	}
	signed, err := jwt.ParseSigned(assertion, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil || signed.Claims(signingKey().Public(), &claims) != nil {
		return Grant{}
	}
	if g.keys[signed.Headers[0].KeyID] != claims.Issuer {
		return Grant{}
	}
	return Grant{User: claims.Issuer, Scopes: strings.Fields(claims.Scope)}
}

func (g *Google) serveExchange(w http.ResponseWriter, r *http.Request) {
	g.answerToken(w, Grant{User: r.FormValue("subject_token"), Scopes: strings.Fields(r.FormValue("scope"))}, object{})
}

// serveMetadata plays a machine whose service account is "machine".
func (g *Google) serveMetadata(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Metadata-Flavor", "Google")
	switch strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/") {
	case "instance/service-accounts/default/token":
		g.answerToken(w, Grant{User: ServiceAccount("machine"), Scopes: []string{PlatformScope, EmailScope}}, object{})
	case "project/project-id":
		fmt.Fprint(w, "shop-dev")
	default:
		http.NotFound(w, r)
	}
}

// forCaller serves only requests with a live token, or with a JWT that a service account has signed for itself.
func (g *Google) forCaller(serve func(http.ResponseWriter, *http.Request, Grant)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		caller, ok := g.live(token)
		if !ok {
			caller = g.asserted(token)
		}
		if caller.User == "" {
			refuseCall(w, http.StatusUnauthorized, "Request had invalid authentication credentials.")
			return
		}
		serve(w, r, caller)
	}
}

func refuseCall(w http.ResponseWriter, status int, message string) {
	answer(w, status, object{"error": object{"code": status, "message": message}})
}

func serveUserInfo(w http.ResponseWriter, _ *http.Request, caller Grant) {
	answer(w, http.StatusOK, object{"email": caller.User})
}

func (g *Google) serveImpersonation(w http.ResponseWriter, r *http.Request, caller Grant) {
	var asked struct {
		Scope, Delegates []string
		Lifetime         string
	}
	if !decode(w, r, &asked) {
		return
	}
	email, known := strings.CutSuffix(r.PathValue("call"), ":generateAccessToken")
	lifetime, err := time.ParseDuration(cmp.Or(asked.Lifetime, "3600s"))
	if !known || err != nil || len(asked.Scope) == 0 {
		refuseCall(w, http.StatusBadRequest, "Request contains an invalid argument.")
		return
	}
	grant := Grant{User: email, Via: &Grant{User: caller.User, Via: caller.Via}, Scopes: asked.Scope, Lifetime: lifetime}
	for _, delegate := range asked.Delegates {
		grant.Delegates = append(grant.Delegates, strings.TrimPrefix(delegate, "projects/-/serviceAccounts/"))
	}
	token, lifetime := g.issue(grant)
	expiry := time.Now().Add(lifetime).UTC().Format(time.RFC3339)
	answer(w, http.StatusOK, object{"accessToken": token, "expireTime": expiry})
}
