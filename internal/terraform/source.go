package terraform

import (
	"fmt"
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
	// ExpiresAt is the expiry recorded beside the token, if any.
	ExpiresAt time.Time
	// Lifetime is the length of a lease whose start is not recorded; ExpiresAt is then zero.
	Lifetime time.Duration

	path []string
	// cluster is the arguments that say which cluster the token is for, as the last apply had them.
	cluster string
	// doubtful says that nothing suggests that the value at path is a token.
	doubtful bool
	// attributes and outputs are its own and the root's, as state has them. A saved source has neither.
	attributes secret.Value
	outputs    outputs.Set
}

// sourcesIn returns a function that makes the source of any attribute of one instance.
func (s *State) sourcesIn(in instance) func(attribute) *Source {
	common := Source{
		Address: in.address(), Type: strings.Clone(in.kind), Data: in.data, outputs: s.Outputs,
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
		`^(random|tls|jwt|jose)_|_(token|token_request|password|key|secret_id|login|credentials?)(_v\d+)?$`)
})

// Renewable returns nil if a read-only plan can reissue the token, and else an error that says what would.
func (s *Source) Renewable() error {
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

// clusterIn returns the arguments by which the clouds' data sources name a cluster.
func clusterIn(attributes gjson.Result) string {
	var arguments []string
	for _, key := range []string{"name", "cluster_name", "cluster_id", "resource_group_name"} {
		if value := attributes.Get(key).String(); value != "" {
			arguments = append(arguments, key+" = "+strconv.Quote(value))
		}
	}
	return strings.Join(arguments, ", ")
}

// checkCluster refuses attributes that were read for another cluster. An unapplied edit can cause that, and so can a
// variable that was only on the apply's command line.
func (s *Source) checkCluster(attributes gjson.Result) error {
	now := clusterIn(attributes)
	if !s.Data || now == s.cluster {
		return nil
	}
	return fmt.Errorf("the plan read %s with %s, but the last apply with %s, so its token may be for another cluster; "+
		"apply first, or name your varFiles in unwilt.yaml", s.Address, secret.Redact(now), secret.Redact(s.cluster))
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
		slices.Contains(knownIssuers, s.Type), s.Data, !isArgument(s.path), !slices.Contains(s.path, inside),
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
