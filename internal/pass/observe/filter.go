package observe

import (
	"net/url"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// newFilter returns the filter that knows every secret which a pass has read. It is built when first used.
func newFilter(s *snapshot.Snapshot, p *project.Project) *secret.Filter {
	return secret.NewFilter(func() []secret.Value {
		known := append(s.Secrets(), secret.FromEnviron(p.Environ)...)
		known = append(known, configSecrets(s.Config, p.Getenv)...)
		known = append(known, renew.Secrets(p, s.Config)...)
		for _, r := range s.Roots {
			known = append(known, rootSecrets(r, p.Environ)...)
		}
		known = slices.Concat(known, cacheSecrets(s), stackSecrets(s.Stacks))
		if s.Gateway != nil {
			known = append(known, s.Gateway.Secret)
		}
		for _, g := range s.Gardens {
			known = append(known, g.Key())
		}
		return known
	})
}

// rootSecrets returns what Snapshot.Secrets leaves out: variables, unmarked outputs, and the values from before the
// last apply, which may still open something.
func rootSecrets(r *snapshot.Root, environ []string) []secret.Value {
	found := r.Secrets(environ)
	if r.State != nil {
		found = append(found, secretOutputs(r.State.Outputs, nil)...)
	}
	if previous := r.Previous(); previous != nil {
		found = slices.Concat(found, snapshot.SecretsIn(previous), secretOutputs(previous.Outputs, nil))
	}
	for _, planned := range r.Overlay.Planned {
		found = append(found, secret.Leaves(planned.Value)...)
	}
	return found
}

// cacheSecrets goes by the marks in state too, since Garden's cache has none.
func cacheSecrets(s *snapshot.Snapshot) []secret.Value {
	marked := map[string]bool{}
	for _, r := range snapshot.RootsOf(s.Stacks) {
		if r.State != nil {
			for name, sensitive := range r.State.Sensitive {
				marked[name] = marked[name] || sensitive
			}
		}
	}
	var found []secret.Value
	for _, c := range s.Caches {
		found = append(found, secretOutputs(c.Outputs, marked)...)
	}
	for _, c := range s.OtherCaches {
		if c != nil {
			found = append(found, secretOutputs(c.Outputs, marked)...)
		}
	}
	return found
}

// stackSecrets covers every environment, whereas a root has the variables of one.
func stackSecrets(stacks []*snapshot.Stack) []secret.Value {
	var found []secret.Value
	for _, stack := range stacks {
		found = append(found, secret.FromEnviron(pairs(stack.BackendConfig))...)
		var code []string
		if len(stack.Roots) > 0 && !stack.Variables.Empty() {
			code = stack.Roots[0].Sources().Code
		}
		variables := tfcode.NewSecrets(code)
		variables.AddFile(terraform.GardenVarFile, []byte(stack.Variables.Reveal()))
		found = append(found, variables.Values...)
	}
	return found
}

func secretOutputs(set outputs.Set, marked map[string]bool) []secret.Value {
	var found []secret.Value
	for name, value := range set {
		if marked[name] || secret.Why(name, value) != "" {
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
		texts = append(texts, keysIn(hook.URL)...)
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

// shortestKey keeps words such as "webhook" or "services" in an address from being hidden wherever they appear.
const shortestKey = 12

// keysIn returns the parts of an address that may be a key.
func keysIn(address string) []string {
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	parts := strings.Split(u.Path, "/")
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < shortestKey })
	password, _ := u.User.Password()
	return append(parts, strings.TrimPrefix(u.Path, "/"), u.RawQuery, password)
}
