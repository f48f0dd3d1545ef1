package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// client is client-go. Like k9s or `garden dev`, it reads its kubeconfig once, and is never restarted.
type client struct {
	http   *http.Client
	server string
}

func startClient(ctx context.Context, g *ground) (*client, error) {
	path, err := g.command(ctx, g.unwilt, "kubeconfig").Output()
	if err != nil {
		return nil, fmt.Errorf("unwilt kubeconfig: %w", err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", strings.TrimSpace(string(path)))
	if err != nil {
		return nil, err
	}
	for _, variable := range g.env { // so that the plugin, too, sees only the playground's home
		name, value, _ := strings.Cut(variable, "=")
		config.ExecProvider.Env = append(config.ExecProvider.Env, api.ExecEnvVar{Name: name, Value: value})
	}
	c := &client{server: config.Host}
	c.http, err = rest.HTTPClientFor(config)
	return c, err
}

// try makes a request, and words the outcome.
func (c *client) try(ctx context.Context) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+newsPath, nil)
	if err != nil {
		return err.Error()
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.Status
	}
	news, _ := io.ReadAll(response.Body) // a cut answer shows as one
	return string(news)
}
