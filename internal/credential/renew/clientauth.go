package renew

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

// longestRefusal bounds what is read of an issuer's error, to see whether it is about the client.
const longestRefusal = 64 << 10

// clientAuth adds a client's secret to each of its requests. Some issuers allow a client only one of the styles that
// their discovery document lists, so after invalid_client it tries the other. That answer comes before any grant is
// looked at; x/oauth2's own guessing repeats every failed request, and so may present a refresh token twice.
type clientAuth struct {
	next       http.RoundTripper
	id, secret string
	// inHeader is the style to try first. A client makes one request at a time.
	inHeader bool
}

func (a *clientAuth) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPost {
		return a.next.RoundTrip(request)
	}
	form, err := io.ReadAll(request.Body)
	_ = request.Body.Close() // it is in memory
	if err != nil {
		return nil, err
	}
	response, err := a.send(request, string(form))
	if err != nil || !refusesClient(response) {
		return response, err
	}
	_ = response.Body.Close() // it is only read
	a.inHeader = !a.inHeader
	return a.send(request, string(form))
}

func (a *clientAuth) send(request *http.Request, form string) (*http.Response, error) {
	request = request.Clone(request.Context())
	if a.inHeader {
		request.SetBasicAuth(url.QueryEscape(a.id), url.QueryEscape(a.secret))
	} else {
		form += "&client_secret=" + url.QueryEscape(a.secret)
	}
	request.Body, request.GetBody = io.NopCloser(strings.NewReader(form)), nil
	request.ContentLength = int64(len(form))
	return a.next.RoundTrip(request)
}

// refusesClient leaves the body to be read again.
func refusesClient(response *http.Response) bool {
	if response.StatusCode != http.StatusBadRequest && response.StatusCode != http.StatusUnauthorized {
		return false
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, longestRefusal)) // half an error is still an error
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	return gjson.GetBytes(body, "error").Str == "invalid_client"
}
