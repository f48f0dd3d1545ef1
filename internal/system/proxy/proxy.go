// Package proxy lets a request go through the proxy of the shell that it is made for, and not this process's.
package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// Settings are a shell's proxy variables. They may hold a password.
type Settings httpproxy.Config

// In returns the settings that getenv gives.
func In(getenv func(string) string) Settings {
	return Settings{
		HTTPProxy:  cmp.Or(getenv("HTTP_PROXY"), getenv("http_proxy")),
		HTTPSProxy: cmp.Or(getenv("HTTPS_PROXY"), getenv("https_proxy")),
		NoProxy:    cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")),
	}
}

// For is a transport's Proxy.
func (s Settings) For(r *http.Request) (*url.URL, error) {
	return (*httpproxy.Config)(&s).ProxyFunc()(r.URL)
}

// Key is the same for two settings that send https the same way.
func (s Settings) Key() string { return s.HTTPSProxy + "\x00" + s.NoProxy }

type key struct{}

// With returns a context whose requests go by some settings.
func With(ctx context.Context, s Settings) context.Context { return context.WithValue(ctx, key{}, s) }

// For is the Proxy of a transport that shells share. A request whose context has no settings goes by this process's.
func For(r *http.Request) (*url.URL, error) {
	if s, ok := r.Context().Value(key{}).(Settings); ok {
		return s.For(r)
	}
	return http.ProxyFromEnvironment(r)
}
