package terraform

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Source is the data source or resource that gave a token, and where in its attributes the token is.
type Source struct {
	Address string
	Type    string
	// Data says that it is a data source, whose token belongs to whoever read it.
	Data bool
	// Provider is the root's provider that read it, such as "google" or "aws.eu"; empty if that is not known.
	Provider string
	// ExpiresAt is the expiry recorded beside the token, if any.
	ExpiresAt time.Time
	// Lifetime is the length of a lease whose start is not recorded; ExpiresAt is then zero.
	Lifetime time.Duration

	path []string
	// cluster is the arguments that say which cluster the token is for, as the last apply had them.
	cluster string
	// doubtful says that nothing suggests that the value at path is a token.
	doubtful bool
	// leased says that it came with one of Vault's leases.
	leased bool
	// attributes and outputs are its own and the root's, as state has them. A saved source has neither.
	attributes secret.Value
	outputs    outputs.Set
	// saved is what a saved source has in their place: those attributes that are no secret.
	saved map[string]string
}

// TokenAt returns the attribute that has the token, as a dotted path.
func (s *Source) TokenAt() string { return strings.Join(s.path, ".") }

// Longest returns how long the token can last, whatever it says itself; 0 for no such limit. Vault ends a lease with
// the child token that its provider took it under.
func (s *Source) Longest(provider tfcode.Settings, getenv func(string) string) time.Duration {
	const usual = "1200"
	skips, _ := strconv.ParseBool(cmp.Or(provider.Text("skip_child_token"), getenv("TERRAFORM_VAULT_SKIP_CHILD_TOKEN")))
	if !s.Data || !strings.HasPrefix(s.Type, "vault_") || skips || !s.leased {
		return 0
	}
	seconds, _ := strconv.Atoi(cmp.Or(provider.Text("max_lease_ttl_seconds"), getenv("TERRAFORM_VAULT_MAX_TTL"), usual))
	return time.Duration(seconds) * time.Second
}

// Leased reports whether all that it gave ends with one of Vault's leases.
func (s *Source) Leased() bool { return s.leased }

// MakesAccounts reports whether each of its tokens may be of a new service account.
func (s *Source) MakesAccounts() bool { return s.Type == "vault_kubernetes_service_account_token" }

// Sources returns those of the state's kubeconfigs, outputs and holders.
func (s *State) Sources() []*Source {
	var sources []*Source
	for _, rendering := range s.Renderings {
		sources = slices.AppendSeq(sources, maps.Values(rendering.Sources))
	}
	for _, token := range s.OutputTokens {
		if token.Source != nil {
			sources = append(sources, token.Source)
		}
	}
	for _, h := range s.Holders {
		sources = append(sources, h.Source)
	}
	return sources
}

// sourcesIn returns a function that makes the source of any attribute of one instance.
func (s *State) sourcesIn(in instance) func(attribute) *Source {
	common := Source{
		Address: in.address(), Type: strings.Clone(in.kind), Data: in.data, outputs: s.Outputs,
		Provider: strings.Clone(providerIn(in.provider)), leased: gjson.Get(in.attributes, "lease_id").Str != "",
		cluster: clusterIn(gjson.Parse(in.attributes)), attributes: secret.New(strings.Clone(in.attributes)),
	}
	return func(a attribute) *Source {
		source := common
		source.ExpiresAt, source.Lifetime = a.lease.expiry()
		for _, step := range a.path {
			source.path = append(source.path, strings.Clone(step))
		}
		return &source
	}
}

// issuedOnce matches the types of managed resources that make their secret when they are created. A refresh of one
// only checks that it still exists, whereas that of a cluster fetches its kubeconfig again.
var issuedOnce = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`^(random|tls|jwt|jose|ssh)_|_(token|token_request|password|key|secret_id|login|credentials?)(_v\d+)?$`)
})

// Renewable returns nil if a read-only plan can reissue the token, and else an error that says what would.
func (s *Source) Renewable() error {
	if tfcode.ReadsOutputs(s.Type) {
		return fmt.Errorf("%s only reads it from another root's state, where it is as old", s.Address)
	}
	if s.Data || !issuedOnce().MatchString(s.Type) {
		return nil
	}
	rule := "a `command` rule in unwilt.yaml"
	if strings.HasPrefix(s.Type, "kubernetes_token_request") {
		rule += ", such as `kubectl create token`"
	}
	return fmt.Errorf("a plan cannot reissue the token of %s; only an apply that replaces it can, or %s",
		s.Address, rule)
}

var knownIssuers = []string{
	"google_client_config", "google_service_account_access_token", "aws_eks_cluster_auth",
	"digitalocean_kubernetes_cluster", "azurerm_kubernetes_cluster", "linode_lke_cluster",
	"rancher2_cluster", "rancher2_cluster_v2", "rancher2_token", "scaleway_k8s_cluster",
	"yandex_client_config", "vault_kubernetes_service_account_token", "kubernetes_token_request_v1",
	"aws_ecr_authorization_token", "aws_ecrpublic_authorization_token",
}

// carries reports whether a type only ever holds a copy of someone else's value.
func carries(kind string) bool {
	family, _, _ := strings.Cut(kind, "_")
	return slices.Contains([]string{"local", "null", "template"}, family) ||
		slices.Contains([]string{"terraform_data", "terraform_remote_state", "tfe_outputs", "cloudinit_config"}, kind)
}

// findSource returns the likeliest origin of a kubeconfig's token among the instances that hold it, or nil.
// encoded is the kubeconfig in base64.
func (s *State) findSource(instances []instance, token secret.Value, encoded string) *Source {
	want := strings.TrimSpace(token.Reveal())
	if want == "" {
		return nil
	}
	needle := longestPlainRun(want)
	isToken := func(text string) bool { return text == want }
	var best *Source
	for _, in := range instances {
		if carries(in.kind) || !strings.Contains(in.attributes, needle) && !strings.Contains(in.attributes, encoded) {
			continue
		}
		for _, a := range attributesIn(gjson.Parse(in.attributes), everyString, isToken) {
			if source := s.sourcesIn(in)(a); best == nil || source.rank() > best.rank() {
				best = source
			}
		}
	}
	return best
}

// longestPlainRun returns the longest part of text in which JSON escapes nothing.
func longestPlainRun(text string) string {
	runs := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(`"\/<>&`, r) || r > '~' })
	return slices.MaxFunc(append(runs, ""), func(a, b string) int { return len(a) - len(b) })
}

// rank is higher for the likelier origin of a value that several attributes hold.
func (s *Source) rank() int {
	rank := 0
	for _, better := range []bool{
		slices.Contains(knownIssuers, s.Type), !carries(s.Type), s.Data, !isArgument(s.path),
		!slices.Contains(s.path, inside),
	} {
		rank *= 2
		if better {
			rank++
		}
	}
	return rank
}

// tokenIn returns the token among the source's attributes; its text is empty if it is not there.
func (s *Source) tokenIn(attributes gjson.Result) attribute {
	open := noString
	if slices.Contains(s.path, inside) {
		open = everyString
	}
	for _, a := range attributesIn(attributes, open, everyString) {
		if slices.Equal(a.path, s.path) {
			return a
		}
	}
	return attribute{}
}

// findEvidence notes what the checks of Terraform code cannot see in the code.
func (s *State) findEvidence(instances []instance) {
	for _, r := range s.Renderings {
		for _, user := range r.Config.UserNames() {
			if source := r.Sources[user]; source != nil && source.mintsOpaque(r.Config.Users[user]) {
				s.noteToken(source.Address, source.path)
			}
		}
	}
	for _, in := range instances {
		if in.kind == "google_container_cluster" {
			certificate := gjson.Get(in.attributes, "master_auth.0.client_certificate").Str
			s.ClientCerts[tfcode.WithoutKeys(in.address())] = certificate != ""
		}
		if !in.data || carries(in.kind) || !strings.Contains(in.attributes, "token") {
			continue
		}
		for path, leaf := range leaves(gjson.Parse(in.attributes), noString) {
			if len(path) > 0 && strings.Contains(path[len(path)-1], "token") && shortLived(leaf.Str) {
				s.noteToken(in.address(), path)
			}
		}
	}
}

// mintsOpaque reports whether s is a program that gave the user an opaque token, which is taken to be short-lived.
func (s *Source) mintsOpaque(user *kube.User) bool {
	return s.Data && s.Type == "external" && strings.Contains(s.path[len(s.path)-1], "token") &&
		user.Credential.Inspect(credential.Hints{}, time.Time{}).Kind == report.Opaque
}

func (s *State) noteToken(address string, path []string) {
	s.Tokens = append(s.Tokens, tfcode.WithoutKeys(address)+"."+strings.Join(path, "."))
}
