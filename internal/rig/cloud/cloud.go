// Package cloud stands in for Google Cloud and AWS, so that their real Terraform providers, libraries and CLIs run with
// no cloud and no endpoint settings. It answers for the clouds' host names behind a proxy on loopback, and the real API
// server asks it whose a token is. It checks who calls, but not what a caller may do.
//
// A test fails if anything asks for what the stand-in does not know, or asks its metadata server unexpectedly.
package cloud

import (
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// Cloud is one test's Google Cloud and AWS.
type Cloud struct {
	Google *Google
	AWS    *AWS
	// Cluster is what each of their clusters turns out to be.
	Cluster *rig.Cluster

	t       testing.TB
	s       *rig.Sandbox
	address string
	routes  *http.ServeMux

	// mu guards the fields below, and those of Google and AWS. Each request is served under it.
	mu          sync.Mutex
	requests    []Request
	revoked     map[string]bool
	lifetime    time.Duration
	hasMetadata bool
}

// Grant says how a token came to be. Two tokens that were asked for in the same way have equal grants.
type Grant struct {
	// User is a Google account's email, or the ARN of an AWS user or role.
	User string
	// Via is the grant of the caller who impersonated the account or assumed the role.
	Via               *Grant
	Scopes, Delegates []string
	// Lifetime is what the caller asked for, if anything.
	Lifetime   time.Duration
	ExternalID string
	// Region is the one that an EKS token was signed for.
	Region string
}

// Request is one request that came. Host is "metadata" for the metadata servers, and has no region for AWS.
type Request struct{ Method, Host, Path string }

const metadataHost = "metadata"

type object = map[string]any

// New starts the stand-in, and points the sandbox's environment at it. Call it before making views of the sandbox.
func New(t testing.TB, s *rig.Sandbox) *Cloud {
	t.Helper()
	c := &Cloud{Cluster: rig.SharedCluster(t), t: t, s: s, routes: http.NewServeMux(), revoked: map[string]bool{}}
	c.Google, c.AWS = newGoogle(c), newAWS(c)
	c.routes.HandleFunc("/", c.serveUnknown)
	proxy := rig.NewProxy(t, http.HandlerFunc(c.serve))
	c.address = proxy.Address
	rig.AddReviewer(t, c.review)

	url, ca := "http://"+c.address, s.Write(filepath.Join(s.Root, "cloud-ca.pem"), proxy.CA.PEM)
	for name, value := range map[string]string{"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "127.0.0.1,localhost"} {
		s.Env[name], s.Env[strings.ToLower(name)] = value, value
	}
	maps.Copy(s.Env, map[string]string{
		"SSL_CERT_FILE": ca, "AWS_CA_BUNDLE": ca, "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE": ca,
		// The clients of metadata servers take no proxy.
		"GCE_METADATA_HOST": c.address, "GCE_METADATA_ROOT": c.address, "GCE_METADATA_IP": c.address,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": url, "AWS_EC2_METADATA_DISABLED": "true",
		"CLOUDSDK_CORE_CHECK_GCE_METADATA": "false", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
		"CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true", "CLOUDSDK_SURVEY_DISABLE_PROMPTS": "true",
	})
	return c
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Host == c.address {
		r.Host = metadataHost
	}
	r.Host = awsService(strings.TrimSuffix(r.Host, ":443"))
	c.requests = append(c.requests, Request{r.Method, r.Host, r.URL.Path})
	if r.Host == metadataHost && !c.hasMetadata {
		c.serveUnknown(w, r)
		return
	}
	c.routes.ServeHTTP(w, r)
}

func (c *Cloud) serveUnknown(w http.ResponseWriter, r *http.Request) {
	c.t.Errorf("the cloud did not expect %s %s%s from %s", r.Method, r.Host, r.URL.Path, r.UserAgent())
	http.NotFound(w, r)
}

func (c *Cloud) review(token string) (user rig.ClusterUser, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if user, ok = c.Google.review(token); !ok {
		user, ok = c.AWS.review(token)
	}
	return user, ok && !c.revoked[token]
}

func (c *Cloud) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// Requests returns the requests so far.
func (c *Cloud) Requests() (requests []Request) {
	c.locked(func() { requests = slices.Clone(c.requests) })
	return requests
}

// ExpectMetadata lets the metadata servers answer, as on a machine in the cloud. It returns a count of their requests.
func (c *Cloud) ExpectMetadata() (count func() int) {
	c.locked(func() { c.hasMetadata = true })
	return func() int {
		return len(slices.DeleteFunc(c.Requests(), func(r Request) bool { return r.Host != metadataHost }))
	}
}

// Grant returns the grant of a Google or EKS token, which must be this cloud's. It may have ended.
func (c *Cloud) Grant(t testing.TB, token string) Grant {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if issued, ok := c.Google.tokens[token]; ok {
		return issued.Grant
	}
	signed, ok := c.AWS.verify(token)
	if !ok {
		t.Fatalf("the cloud knows no token like %.16q", token)
	}
	return signed.Grant
}

// Revoke ends a token until restore is called. The cluster rejects it at once, unless it accepted it in the last 10 s.
func (c *Cloud) Revoke(token string) (restore func()) {
	c.locked(func() { c.revoked[token] = true })
	return func() { c.locked(func() { delete(c.revoked, token) }) }
}

// SetLifetime shortens the lives of tokens. Google says so when it issues one. An EKS token cannot say so, and ends
// before its 15 minutes are over.
func (c *Cloud) SetLifetime(lifetime time.Duration) { c.locked(func() { c.lifetime = lifetime }) }

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have gone
}

// decode reads a request's JSON, and answers the request itself if it cannot.
func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.NewDecoder(r.Body).Decode(into)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}
