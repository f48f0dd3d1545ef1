package terraform

import (
	"encoding/base64"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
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
	path     []string
	// cluster is the arguments that say which cluster the token is for, as the last apply had them.
	cluster string
}

// Renewable returns nil if a read-only plan can reissue the token, and else an error that says what would.
func (s *Source) Renewable() error {
	if !s.Data && s.Type == "kubernetes_token_request_v1" {
		return errors.New("a plan cannot reissue " + s.Address +
			"; only an apply that replaces it can, or a command rule such as `kubectl create token`")
	}
	return nil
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

// inside is the step of a path that goes into a string holding JSON or a kubeconfig.
const inside = "\x00"

var knownIssuers = []string{
	"google_client_config", "google_service_account_access_token", "aws_eks_cluster_auth",
	"digitalocean_kubernetes_cluster", "azurerm_kubernetes_cluster", "linode_lke_cluster",
	"rancher2_cluster", "rancher2_cluster_v2", "rancher2_token", "scaleway_k8s_cluster",
	"yandex_client_config", "vault_kubernetes_service_account_token", "kubernetes_token_request_v1",
}

// carries reports whether a type only ever holds a copy of someone else's value.
func carries(kind string) bool {
	return strings.HasPrefix(kind, "local_") || strings.HasPrefix(kind, "null_") || strings.HasPrefix(kind, "template_") ||
		slices.Contains([]string{"terraform_data", "terraform_remote_state", "tfe_outputs", "cloudinit_config"}, kind)
}

// findSource returns the likeliest origin of a token among the instances that hold it, or nil.
func findSource(instances []instance, token, kubeconfig secret.Value) *Source {
	want := strings.TrimSpace(token.Reveal())
	if want == "" {
		return nil
	}
	// JSON may escape the token's other characters, so the quick search is for its longest plain run.
	needle := slices.MaxFunc(append(strings.FieldsFunc(want, func(r rune) bool { return strings.ContainsRune(`"\/<>&`, r) || r > '~' }), ""),
		func(a, b string) int { return len(a) - len(b) })
	encoded := base64.StdEncoding.EncodeToString([]byte(kubeconfig.Reveal()))
	var best *Source
	for _, in := range instances {
		if carries(in.kind) || !strings.Contains(in.attributes, needle) && !strings.Contains(in.attributes, encoded) {
			continue
		}
		attributes := gjson.Parse(in.attributes)
		for path, text := range leaves(attributes, true) {
			if strings.TrimSpace(text) != want {
				continue
			}
			s := &Source{Address: in.address(), Type: strings.Clone(in.kind), Data: in.data, cluster: clusterIn(attributes)}
			for _, step := range path {
				s.path = append(s.path, strings.Clone(step))
			}
			if best == nil || s.rank() > best.rank() {
				_, s.ExpiresAt = s.read(attributes)
				best = s
			}
		}
	}
	return best
}

func (s *Source) rank() int {
	rank := 0
	for _, better := range []bool{
		slices.Contains(knownIssuers, s.Type),
		s.Data,
		// A token among the arguments was passed in, as to a chained data source.
		!slices.Contains([]string{"query", "program", "request_headers", "request_body"}, s.path[0]),
		!slices.Contains(s.path, inside),
	} {
		if rank *= 2; better {
			rank++
		}
	}
	return rank
}

// read takes the token, and the expiry beside it, from the source's attributes.
func (s *Source) read(attributes gjson.Result) (token secret.Value, expiresAt time.Time) {
	for path, text := range leaves(attributes, true) {
		last := len(path) - 1
		switch {
		case slices.Equal(path, s.path):
			token = secret.New(strings.Clone(strings.TrimSpace(text)))
		case last >= 0 && slices.Equal(path[:last], s.path[:len(s.path)-1]) &&
			slices.Contains([]string{"expires_at", "expiresAt", "expiration_timestamp", "expirationTimestamp"}, path[last]):
			expiresAt, _ = time.Parse(time.RFC3339, text)
		}
	}
	return token, expiresAt
}

// leaves yields every string in value with its path, which is valid only until the next one. With deep, it
// also looks inside strings that hold JSON or a kubeconfig, plain or in base64.
func leaves(value gjson.Result, deep bool) iter.Seq2[[]string, string] {
	return func(yield func([]string, string) bool) { walk(value, nil, deep, yield) }
}

func walk(value gjson.Result, path []string, deep bool, yield func([]string, string) bool) bool {
	if value.Type == gjson.String {
		if !yield(path, value.Str) {
			return false
		}
		return !deep || walk(document(value.Str), append(path, inside), false, yield)
	}
	if value.Type != gjson.JSON {
		return true
	}
	index := 0
	for key, child := range value.ForEach {
		step := key.Str
		if key.Type != gjson.String {
			step = strconv.Itoa(index)
		}
		if index++; !walk(child, append(path, step), deep, yield) {
			return false
		}
	}
	return true
}

// document parses a string that holds JSON or a kubeconfig; for any other it returns the zero Result.
func document(text string) gjson.Result {
	if decoded := unbase64(text); kube.MayBeKubeconfig(decoded) {
		text = decoded
	}
	if !strings.HasPrefix(text, "{") && !kube.MayBeKubeconfig(text) {
		return gjson.Result{}
	}
	if _, err := textfile.YAMLDocuments([]byte(text)); err != nil {
		return gjson.Result{}
	}
	data, _ := yaml.YAMLToJSON([]byte(text))
	return gjson.ParseBytes(data)
}

var instanceKeys = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[(?:\d+|"(?:[^"\\]|\\.)*")\]`) })

// findEvidence notes what the checks of Terraform code cannot see in the code.
func (s *State) findEvidence(instances []instance) {
	bare := func(address string) string { return instanceKeys().ReplaceAllString(address, "") }
	for _, r := range s.Renderings {
		for _, user := range r.Config.UserNames() {
			// An opaque token that a program gives to a kubeconfig is taken to be short-lived too.
			source := r.Sources[user]
			if source != nil && source.Data && strings.Contains(source.path[len(source.path)-1], "token") &&
				r.Config.Users[user].Credential.Inspect(credential.Hints{}, time.Time{}).Kind == report.Opaque && source.Type == "external" {
				s.Tokens = append(s.Tokens, bare(source.Address)+"."+strings.Join(source.path, "."))
			}
		}
	}
	for _, in := range instances {
		if in.kind == "google_container_cluster" {
			s.ClientCerts[bare(in.address())] = gjson.Get(in.attributes, "master_auth.0.client_certificate").Str != ""
		}
		if !in.data || carries(in.kind) || !strings.Contains(in.attributes, "token") {
			continue
		}
		for path, text := range leaves(gjson.Parse(in.attributes), false) {
			if len(path) > 0 && strings.Contains(path[len(path)-1], "token") && shortLived(text) {
				s.Tokens = append(s.Tokens, bare(in.address())+"."+strings.Join(path, "."))
			}
		}
	}
}

func shortLived(token string) bool {
	info := credential.Credential{Token: secret.New(token)}.Inspect(credential.Hints{}, time.Time{})
	return info.Kind == report.Google || info.Ends() && (info.IssuedAt.IsZero() || info.Lifetime() <= 7*24*time.Hour)
}
