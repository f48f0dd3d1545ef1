package notify

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/words"
)

const postTimeout = 15 * time.Second

func newClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		},
		// A redirect would take a signed event to a host that the user never named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type payload struct {
	Type      report.EventType `json:"type"`
	Timestamp time.Time        `json:"timestamp"`
	Project   string           `json:"project"`
	// Text is for chat services, which show this field and ignore the rest. Discord shows Content instead.
	Text     string       `json:"text"`
	Content  string       `json:"content"`
	Mentions mentions     `json:"allowed_mentions"`
	Data     report.Event `json:"data"`
}

// mentions with an empty list keeps an "@everyone" in some program's error from calling a whole Discord server.
type mentions struct {
	Parse [0]string `json:"parse"`
}

// longestContent is half of Discord's limit, which may count two for a character.
const longestContent = 1000

// refusal is a failed attempt. It is not an error that wraps its source, because net/http's errors quote the URL.
type refusal struct {
	cause      string
	final      bool // sending the same event again cannot help
	retryAfter time.Duration
}

// post makes one attempt, and returns nil if the receiver accepted it.
func (c *courier) post(ctx context.Context, signer *standardwebhooks.Webhook, e report.Event) *refusal {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := c.request(ctx, signer, e)
	if err != nil {
		return &refusal{cause: "no request can be made to its URL", final: true}
	}
	response, err := c.client.Do(request)
	if err != nil {
		return &refusal{cause: causeOf(err)}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // Only so that the connection can be used again.
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	refused := &refusal{cause: fmt.Sprintf("it answered %d %s", status, http.StatusText(status))}
	switch status {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		refused.final = true
	}
	if status/100 == 3 {
		refused.cause += ", and redirects are not followed"
	}
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31); err == nil {
		refused.retryAfter = time.Duration(seconds) * time.Second
	}
	return refused
}

func (c *courier) request(
	ctx context.Context, signer *standardwebhooks.Webhook, e report.Event,
) (*http.Request, error) {
	text := fmt.Sprintf("%s: %s", e.Subject, e.Message)
	body, err := json.Marshal(payload{
		Type: e.Type, Timestamp: e.Time, Project: c.Project, Data: e,
		Text: text, Content: words.Clip(text, longestContent),
	})
	if err != nil {
		return nil, err
	}
	// The event's id alone would repeat between projects and machines that share a receiver.
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", c.Project, e.ID, e.Time.UnixNano()))
	id, now := fmt.Sprintf("msg_%x", digest[:16]), time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.hook.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "unwilt")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}

// causeOf words an error without its text, which may hold the URL or whatever the receiver echoed.
func causeOf(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name cannot be looked up"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not trusted"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "it did not answer within " + report.Span(postTimeout)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return "it gave no valid HTTP answer"
}

// origin is the part of a webhook's URL that is safe to show.
func origin(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return "a webhook with a bad URL"
	}
	return u.Scheme + "://" + u.Host
}
