package rig

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// DefaultSubject is whom a token is for unless it says otherwise.
const DefaultSubject = "developer"

const adminGroup = "test-admins"

// Token describes a token to mint. The zero value is a JWT for [DefaultSubject], a cluster-admin, that lives
// for an hour from now. Once the cluster has accepted a token, it goes on doing so for about 10 s.
type Token struct {
	Subject  string
	Lifetime time.Duration
	// Age is how long ago it was issued. A negative age makes a token that is not valid yet.
	Age time.Duration
	// NoRights makes a token that the cluster knows but allows nothing.
	NoRights bool
	// Forged makes a token that looks right and that the cluster rejects.
	Forged bool
	// Opaque, such as "ya29.", starts a random token that is no JWT. The cluster asks the issuer about it.
	Opaque string
}

// Expired is a token that ran out an hour ago.
var Expired = Token{Age: 2 * time.Hour}

func (spec Token) subject() string { return cmp.Or(spec.Subject, DefaultSubject) }

func (spec Token) groups() []string {
	if spec.NoRights {
		return nil
	}
	return []string{adminGroup}
}

func (spec Token) span() (from, until time.Time) {
	from = time.Now().Add(-spec.Age).Truncate(time.Second)
	return from, from.Add(cmp.Or(spec.Lifetime, time.Hour))
}

// Counts are the requests that one client has had.
type Counts struct {
	// Mints are runs of the mint command, and Requests are those to the token endpoint, failed ones too.
	Mints, Requests int
	// Spends are refresh tokens exchanged. Reuses are tries with one that was already spent.
	Spends, Reuses int
	// ClientGrants are tokens given for client credentials.
	ClientGrants int
	// DeviceLogins are logins started, and DeviceGrants those that gave a token.
	DeviceLogins, DeviceGrants int
}

// Client is one test's OAuth client at the shared stand-in issuer. Its switches and counters are its own, and
// apply to the token and device endpoints and to the mint command. Discovery and the keys always work.
type Client struct {
	// ID and Secret are its credentials. The secret is required only for the client-credentials grant.
	ID, Secret string
	// Issuer is the issuer's https URL and CAFile the authority that signed its certificate.
	Issuer, TokenURL, CAFile string

	t      testing.TB
	issuer *issuer

	mu           sync.Mutex
	next         Token
	fixed        *string
	down         bool
	invalidGrant bool
	mintFailure  string
	gate         chan struct{}
	counts       Counts
	secrets      []string
	spent        map[string]bool // by refresh token
	logins       []*deviceLogin
}

type deviceLogin struct {
	deviceCode, userCode string
	// refusal is the error that polling gets, until the login is approved.
	refusal string
}

// NewClient registers a client.
func NewClient(t testing.TB) *Client {
	t.Helper()
	shared, err := sharedIssuer()
	check(t, err)
	c := &Client{
		ID: "client-" + rand.Text(), Secret: "secret-" + rand.Text(),
		Issuer: shared.url, TokenURL: shared.url + "/token", CAFile: shared.caFile,
		t: t, issuer: shared, spent: map[string]bool{},
	}
	c.secrets = []string{c.Secret}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.clients[c.ID] = c
	return c
}

// HTTPClient returns a client that trusts the issuer.
func (c *Client) HTTPClient() *http.Client { return c.issuer.ca.HTTPClient() }

func (c *Client) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// Mint returns a new token, and counts nothing.
func (c *Client) Mint(spec Token) (token string) {
	c.locked(func() { token = c.mint(spec) })
	return token
}

func (c *Client) mint(spec Token) string {
	token := c.issuer.mint(c.ID, spec)
	c.secrets = append(c.secrets, token)
	return token
}

// RefreshToken returns a new refresh token, good for one use.
func (c *Client) RefreshToken() (token string) {
	c.locked(func() { token = c.refreshToken() })
	return token
}

func (c *Client) refreshToken() string {
	token := "refresh-" + rand.Text()
	c.spent[token], c.secrets = false, append(c.secrets, token)
	return token
}

// Unspent says whether a refresh token is one of this client's and can still be used.
func (c *Client) Unspent(refreshToken string) (unspent bool) {
	c.locked(func() {
		spent, known := c.spent[refreshToken]
		unspent = known && !spent
	})
	return unspent
}

// Revoke makes the cluster reject an opaque token: at once, unless it accepted it in the last 10 s.
func (c *Client) Revoke(token string) {
	c.issuer.mu.Lock()
	defer c.issuer.mu.Unlock()
	delete(c.issuer.opaque, token)
}

// Issue sets what the mint command and the token endpoint give from now on: a new such token each time.
func (c *Client) Issue(spec Token) { c.locked(func() { c.next, c.fixed = spec, nil }) }

// Repeat makes them give this very token, which may be empty, until the next Issue.
func (c *Client) Repeat(token string) { c.locked(func() { c.fixed = &token }) }

// SetDown makes the endpoints answer 503 and the mint command fail.
func (c *Client) SetDown(down bool) { c.locked(func() { c.down = down }) }

// SetInvalidGrant makes the token endpoint and the mint command say that the login has run out.
func (c *Client) SetInvalidGrant(invalid bool) { c.locked(func() { c.invalidGrant = invalid }) }

// FailMint makes the mint command print message on stderr and exit 1. An empty message ends that.
func (c *Client) FailMint(message string) { c.locked(func() { c.mintFailure = message }) }

// Hold makes the mint command and the token endpoint count each request and then wait, until release is called
// or the test ends.
func (c *Client) Hold() (release func()) {
	gate := make(chan struct{})
	c.locked(func() { c.gate = gate })
	release = sync.OnceFunc(func() { close(gate) })
	c.t.Cleanup(release)
	return release
}

// Counts returns the counters.
func (c *Client) Counts() (counts Counts) {
	c.locked(func() { counts = c.counts })
	return counts
}

// Secrets returns the client's secret and every token and device code given so far, to look for leaks.
func (c *Client) Secrets() (secrets []string) {
	c.locked(func() { secrets = slices.Clone(c.secrets) })
	return secrets
}

// Approve waits for a device login, approves it, and returns the code that its user was to be shown.
func (c *Client) Approve() string {
	c.t.Helper()
	return c.decide("")
}

// Deny is Approve for a user who refuses.
func (c *Client) Deny() string {
	c.t.Helper()
	return c.decide("access_denied")
}

func (c *Client) decide(refusal string) (userCode string) {
	c.t.Helper()
	Eventually(c.t, "a device login", func() bool {
		c.locked(func() {
			if n := len(c.logins); n > 0 && c.logins[n-1].refusal == pending {
				c.logins[n-1].refusal, userCode = refusal, c.logins[n-1].userCode
			}
		})
		return userCode != ""
	})
	return userCode
}

// MintCommand returns a command that prints {"token": "..."}, as Terraform's external data source wants.
func (c *Client) MintCommand() []string {
	return []string{filepath.Join(run.dir, "mint"), c.issuer.plainURL + "/mint?client_id=" + c.ID}
}

// TokenCommand returns the mint command in a form that prints the bare token, for `renew` in unwilt.yaml.
func (c *Client) TokenCommand() []string {
	command := c.MintCommand()
	command[1] += "&bare=true"
	return command
}

// playMint is the mint command's own process.
func playMint() error {
	response, err := http.Post(os.Args[1], "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(string(body))
	}
	_, err = fmt.Println(string(body))
	return err
}
