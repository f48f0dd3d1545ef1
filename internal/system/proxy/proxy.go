// Package proxy lets a request go through the proxy of the shell that it is made for, and not this process's.
package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

type key struct{}

type chooser = func(*url.URL) (*url.URL, error)

// With returns a context whose requests go by the proxy variables that getenv gives.
func With(ctx context.Context, getenv func(string) string) context.Context {
	config := httpproxy.Config{
		HTTPProxy:  cmp.Or(getenv("HTTP_PROXY"), getenv("http_proxy")),
		HTTPSProxy: cmp.Or(getenv("HTTPS_PROXY"), getenv("https_proxy")),
		NoProxy:    cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")),
	}
	return context.WithValue(ctx, key{}, config.ProxyFunc())
}

// For is a transport's Proxy. A request whose context has no variables goes by this process's.
func For(r *http.Request) (*url.URL, error) {
	if choose, ok := r.Context().Value(key{}).(chooser); ok {
		return choose(r.URL)
	}
	return http.ProxyFromEnvironment(r)
}
