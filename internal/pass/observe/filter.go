package observe

import (
	"net/url"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// newFilter returns the filter that knows every secret which a pass has read. It is built when first used.
func newFilter(s *snapshot.Snapshot, p *project.Project) *secret.Filter {
	return secret.NewFilter(func() []secret.Value {
		known := append(s.Secrets(), secret.FromEnviron(p.Environ)...)
		known = append(known, configSecrets(s.Config, p.Getenv)...)
		for _, r := range s.Roots {
			known = append(known, r.Secrets(p.Environ)...)
			if r.State != nil {
				known = append(known, secretOutputs(r.State.Outputs)...)
			}
			for _, planned := range r.Overlay.Planned {
				known = append(known, secret.Leaves(planned.Value)...)
			}
		}
		for _, c := range s.Caches {
			known = append(known, secretOutputs(c.Outputs)...)
		}
		for _, stack := range s.Stacks {
			known = append(known, secret.FromEnviron(pairs(stack.BackendConfig))...)
		}
		for _, g := range s.Gardens {
			known = append(known, g.Key())
		}
		return known
	})
}

func secretOutputs(set outputs.Set) []secret.Value {
	var found []secret.Value
	for name, value := range set {
		if secret.Why(name, value) != "" {
			found = append(found, secret.Leaves(value)...)
		}
	}
	return found
}

func pairs(settings map[string]secret.Value) []string {
	var all []string
	for name, value := range settings {
		all = append(all, name+"="+value.Reveal())
	}
	return all
}

// configSecrets returns the values of the variables that unwilt.yaml names, and its webhooks' addresses, whose
// paths are often their keys.
func configSecrets(c config.Config, getenv func(string) string) []secret.Value {
	texts := []string{getenv(c.Garden.KeyEnv), getenv(c.Hooks.SecretEnv), getenv(c.Dashboard.TokenEnv)}
	for _, hook := range c.Webhooks {
		texts = append(texts, hook.URL, getenv(hook.SecretEnv))
		if u, err := url.Parse(hook.URL); err == nil {
			texts = append(texts, strings.TrimPrefix(u.Path, "/"), u.RawQuery)
		}
	}
	var arguments []string
	for _, rule := range c.Renew {
		if rule.OAuth2 != nil {
			texts = append(texts, getenv(rule.OAuth2.ClientSecretEnv))
		}
		for i, argument := range rule.Command {
			arguments = append(arguments, argument)
			if strings.HasPrefix(argument, "-") && i+1 < len(rule.Command) {
				arguments = append(arguments, argument+"="+rule.Command[i+1])
			}
		}
	}
	found := secret.FromEnviron(arguments)
	for _, text := range texts {
		found = append(found, secret.New(text))
	}
	return found
}
