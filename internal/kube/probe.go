package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	// probeTimeout leaves time for a lookup that has to fall back on a second name server, after 5 s.
	probeTimeout = 8 * time.Second
	keptTimeout  = 2 * time.Second
	anonymous    = "system:anonymous"
)

// Verdict is what an API server made of a credential.
type Verdict string

// The verdicts.
const (
	Accepted    Verdict = "accepted"
	Forbidden   Verdict = "forbidden" // known, but allowed nothing
	Rejected    Verdict = "rejected"
	Anonymous   Verdict = "anonymous"
	WrongCA     Verdict = "wrong-ca"
	WrongName   Verdict = "wrong-name"
	OutOfDate   Verdict = "out-of-date" // the server's certificate is not valid at our time
	Refused     Verdict = "refused"
	Unreachable Verdict = "unreachable"
)

// Answer is the result of a probe.
type Answer struct {
	Verdict Verdict `json:"verdict"`
	// User is who the server takes us for, where it says.
	User string `json:"user,omitempty"`
	// Role is set for a user of EKS, whose name may be new in each session: it is the IAM role or user alone.
	Role string `json:"role,omitempty"`
	// Skew is how far the server's clock is ahead of ours, or 0 if they agree.
	Skew   time.Duration `json:"skew,omitempty"`
	Detail string        `json:"detail,omitempty"`
}

// Authenticated reports whether the server knew the credential.
func (a Answer) Authenticated() bool { return a.Verdict == Accepted || a.Verdict == Forbidden }

// Who names the user so that two tokens of one user have the same name; it is empty if the server did not say.
func (a Answer) Who() string { return cmp.Or(a.Role, a.User) }

// Refused reports whether the server turned the credential down, or took its bearer for anonymous.
func (a Answer) Refused() bool { return a.Verdict == Rejected || a.Verdict == Anonymous }

// Probe presents a bare credential to its cluster, so that no plugin runs and no refresh token is spent. It
// asks for reviews, which change nothing; GET /version would answer 200 to anyone.
func Probe(ctx context.Context, cluster *Cluster, c credential.Credential, namespaces []string) Answer {
	if cluster.URL() == nil || cluster.Plain() {
		return unusable(errors.New("credentials are sent only to an https server"), c)
	}
	// A kept connection may have died in silence, as when the network changed. That is no fault of the server's.
	if conn := kept.take(connectionKey(cluster, c)); conn != nil {
		began := time.Now()
		answer := conn.probe(ctx, keptTimeout, cluster, c, namespaces)
		if answer.Verdict != Unreachable && time.Since(began) < keptTimeout { // else a question may be unanswered
			return answer
		}
	}
	conn, err := newConnection(cluster, c)
	if err != nil {
		return unusable(err, c)
	}
	return conn.probe(ctx, probeTimeout, cluster, c, namespaces)
}

// probe keeps the connection afterwards if the server knew the credential, and else closes it.
func (conn *connection) probe(
	ctx context.Context, timeout time.Duration, cluster *Cluster, c credential.Credential, namespaces []string,
) Answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p := &prober{client: conn.client, server: strings.TrimRight(cluster.URL().String(), "/"), token: c.Token}
	answer := p.ask(ctx, c, namespaces)
	if answer.Authenticated() {
		kept.keep(conn)
	} else {
		conn.close()
	}
	return answer
}

func (p *prober) ask(ctx context.Context, c credential.Credential, namespaces []string) Answer {
	self := authenticationv1.SelfSubjectReview{TypeMeta: kindIn("authentication", "SelfSubjectReview")}
	status, err := review(ctx, p, self.TypeMeta, &self)
	user := self.Status.UserInfo.Username
	if err == nil && !p.anonymous && (status == http.StatusNotFound || status == http.StatusForbidden) {
		// Before 1.28 there is no such review, but an access review authenticates just as well.
		_, status, err = p.may(ctx, question{Verb: "get", Resource: "namespaces"})
	}
	if strings.Contains(user, c.Token.Reveal()) { // a filter for each probe would cost more than the request
		user = secret.Hide(user, c.Token)
	}
	answer := Answer{Verdict: Accepted, User: user, Skew: p.skew}
	answer.Role = strings.Join(self.Status.UserInfo.Extra["canonicalArn"], " ")
	switch {
	case err != nil:
		return failed(err, c)
	case status == http.StatusUnauthorized:
		answer.Verdict = Rejected
	case p.anonymous || user == anonymous:
		answer.Verdict = Anonymous
	case status == http.StatusForbidden:
		answer.Verdict = Forbidden
	case status >= http.StatusMultipleChoices:
		answer.Verdict, answer.Detail = Unreachable, fmt.Sprintf("it answers with HTTP %d", status)
	case p.powerless(ctx, namespaces):
		answer.Verdict = Forbidden
	}
	return answer
}

type prober struct {
	client *http.Client
	server string
	token  secret.Value
	// skew and anonymous are what the answers so far have shown.
	skew      time.Duration
	anonymous bool
}

func kindIn(group, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: group + ".k8s.io/v1", Kind: kind}
}

// review posts an object and reads the answer back into it.
func review[T any](ctx context.Context, p *prober, kind metav1.TypeMeta, object *T) (status int, err error) {
	body, err := json.Marshal(object)
	if err != nil {
		return 0, err
	}
	address := p.server + "/apis/" + kind.APIVersion + "/" + strings.ToLower(kind.Kind) + "s"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	if !p.token.Empty() {
		request.Header.Set("Authorization", "Bearer "+p.token.Reveal())
	}
	response, err := p.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		if skew := time.Until(date); skew.Abs() > credential.Leeway {
			p.skew = skew.Round(time.Second)
		}
	}
	body, err = io.ReadAll(io.LimitReader(response.Body, textfile.MiB))
	if err != nil {
		return 0, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		// Rancher's proxy refuses a dead token in the name of the group.
		nobody := bytes.Contains(body, []byte(anonymous)) || bytes.Contains(body, []byte("system:unauthenticated"))
		p.anonymous = response.StatusCode == http.StatusForbidden && nobody
	} else if json.Unmarshal(body, object) != nil {
		return 0, errors.New("it does not answer like a Kubernetes API server")
	}
	return response.StatusCode, nil
}

type question = authorizationv1.ResourceAttributes

func (p *prober) may(ctx context.Context, what question) (allowed bool, status int, err error) {
	access := authorizationv1.SelfSubjectAccessReview{TypeMeta: kindIn("authorization", "SelfSubjectAccessReview")}
	access.Spec.ResourceAttributes = &what
	status, err = review(ctx, p, access.TypeMeta, &access)
	return access.Status.Allowed, status, err
}

// powerless reports whether the server clearly allows the user nothing. Any doubt counts for the user.
func (p *prober) powerless(ctx context.Context, namespaces []string) bool {
	questions := []question{{Verb: "list", Resource: "namespaces"}}
	for _, namespace := range namespaces {
		questions = append(questions, question{Verb: "list", Resource: "pods", Namespace: namespace})
	}
	for _, what := range questions {
		if allowed, status, err := p.may(ctx, what); allowed || err != nil || status >= http.StatusMultipleChoices {
			return false
		}
	}
	// Everyone may create reviews of themselves.
	grantsMore := func(rule authorizationv1.ResourceRule) bool {
		return slices.ContainsFunc(rule.Resources, func(r string) bool { return !strings.HasPrefix(r, "selfsubject") })
	}
	for _, namespace := range namespaces {
		rules := authorizationv1.SelfSubjectRulesReview{TypeMeta: kindIn("authorization", "SelfSubjectRulesReview")}
		rules.Spec.Namespace = namespace
		_, err := review(ctx, p, rules.TypeMeta, &rules)
		if err != nil || slices.ContainsFunc(rules.Status.ResourceRules, grantsMore) {
			return false
		}
	}
	return true
}

// unusable is the answer when no connection could even be set up.
func unusable(err error, c credential.Credential) Answer {
	answer := Answer{Verdict: Unreachable, Detail: secret.Redact(err.Error(), c.Token, c.Key)}
	switch {
	case strings.Contains(answer.Detail, "root certificates"):
		answer.Verdict = WrongCA
	case strings.HasPrefix(answer.Detail, "tls: "):
		answer.Verdict = Rejected // the certificate or its key is malformed
	}
	return answer
}

func failed(err error, c credential.Credential) Answer {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	answer := Answer{Verdict: Unreachable, Detail: secret.Redact(err.Error(), c.Token)}
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, wrongName := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case unknownCA:
		answer.Verdict = WrongCA
	case wrongName:
		answer.Verdict = WrongName
	case isInvalid && invalid.Reason == x509.Expired:
		answer.Verdict = OutOfDate
		answer.Detail = "it is valid from " + invalid.Cert.NotBefore.Format(time.RFC3339) +
			" to " + invalid.Cert.NotAfter.Format(time.RFC3339)
	case errors.Is(err, syscall.ECONNREFUSED):
		answer.Verdict, answer.Detail = Refused, "connection refused"
	case errors.Is(err, context.DeadlineExceeded):
		answer.Detail = "no answer within " + probeTimeout.String()
	case strings.Contains(answer.Detail, "remote error: tls:") && strings.Contains(answer.Detail, "certificate"):
		answer.Verdict = Rejected
	}
	return answer
}
