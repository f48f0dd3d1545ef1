package tfcheck

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// issuer is a data source that gives a new short-lived token on each read.
type issuer struct {
	attributes []string
	// command prints the same kind of token.
	command string
}

var issuers = map[string]issuer{
	"google_client_config":                 {[]string{"access_token"}, "gcloud auth print-access-token"},
	"google_service_account_access_token":  {[]string{"access_token"}, "gcloud auth print-access-token --impersonate-service-account=ACCOUNT"},
	"google_service_account_id_token":      {[]string{"id_token"}, "gcloud auth print-identity-token"},
	"aws_eks_cluster_auth":                 {[]string{"token"}, "aws eks get-token --cluster-name CLUSTER --query status.token --output text"},
	"aws_ecr_authorization_token":          {[]string{"password", "authorization_token"}, "aws ecr get-login-password"},
	"aws_ecrpublic_authorization_token":    {[]string{"password", "authorization_token"}, "aws ecr-public get-login-password"},
	"aws_codeartifact_authorization_token": {attributes: []string{"authorization_token"}},
	"digitalocean_kubernetes_cluster":      {attributes: []string{"kube_config.token", "kube_config.raw_config"}},
	"yandex_client_config":                 {[]string{"iam_token"}, "yc iam create-token"},
}

// token finds a short-lived token in the part of t's value at path, also behind resources that carry a copy.
func (t term) token(path ...string) (origin, bool) {
	queue, seen := slices.Clone(t.origins(path...)), map[origin]bool{}
	for i := 0; i < len(queue) && i < maxOriginsFound; i++ {
		o := queue[i]
		if o.partial || seen[o] {
			continue
		}
		seen[o] = true
		if argument, rest, carries := o.carried(); carries {
			if !o.ignores(append([]string{argument}, rest...)) {
				queue = append(queue, o.get(argument).origins(rest...)...)
			}
		} else if o.isToken() {
			return o, true
		}
	}
	return origin{}, false
}

// carried names the argument, and the part of it, that o is only a copy of.
func (o origin) carried() (argument string, rest []string, carries bool) {
	path := o.steps()
	if len(path) == 0 {
		return "", nil, false
	}
	switch {
	case o.is("terraform_data") && path[0] == "output":
		return "input", path[1:], true
	case o.is("template_file") && path[0] == "rendered":
		return "vars", nil, true
	default:
		return path[0], path[1:], o.is("terraform_data") || o.is("null_resource") || o.kind == "resource" && isLocalFile(o.labels[0])
	}
}

func (o origin) isToken() bool {
	attribute := o.attribute()
	holds := func(dotted string) bool {
		return overlaps(attribute, slices.DeleteFunc(strings.Split(dotted, "."), isIndex))
	}
	if o.kind == "module" {
		return o.isGKEAuth() && (o.path == "token" || o.path == "kubeconfig_raw")
	}
	if o.kind == "data" && slices.ContainsFunc(issuers[o.labels[0]].attributes, holds) {
		return true
	}
	st := o.scope.st
	if st.in.State == nil {
		return o.is("external") && strings.HasSuffix(strings.ToLower(o.path), "token") && st.isBearer(o)
	}
	return slices.ContainsFunc(st.in.State.Tokens, func(token string) bool {
		rest, found := strings.CutPrefix(withoutKeys(token), o.address()+".")
		return found && holds(rest)
	})
}

// isBearer reports whether the stack logs in to a cluster with o, in a provider or in a kubeconfig that it
// builds. With no state, that tells a program that mints tokens from one that fetches, say, a join token.
func (st *stack) isBearer(o origin) bool {
	if st.bearers != nil {
		return st.bearers[o.String()]
	}
	st.bearers = map[string]bool{}
	note := func(token term) {
		for _, o := range token.origins() {
			st.bearers[o.String()] = true
		}
	}
	for _, p := range st.providers() {
		note(p.cluster.get("token"))
	}
	for _, s := range st.scopes {
		s.visit(func(e hclsyntax.Expression) {
			if _, spelled := e.(*hclsyntax.ObjectConsExpr); !spelled {
				return
			}
			if entry, ok := (term{s, e}).object(); ok && entry.attrs["name"] != nil {
				if user, ok := entry.get("user").object(); ok {
					note(user.get("token"))
				}
			}
		})
	}
	return st.bearers[o.String()]
}

// visit calls f for every part of the module's locals and top-level arguments.
func (s *scope) visit(f func(hclsyntax.Expression)) {
	for _, b := range append([]*block{{attrs: s.locals}}, s.blocks...) {
		for _, e := range b.attrs {
			if !s.st.spend(1) {
				return
			}
			_ = hclsyntax.VisitAll(e, func(n hclsyntax.Node) hcl.Diagnostics {
				s.st.spend(1)
				if e, ok := n.(hclsyntax.Expression); ok {
					f(e)
				}
				return nil
			})
		}
	}
}

// withoutKeys drops each [KEY] from an address.
func withoutKeys(address string) string {
	var out strings.Builder
	inKey, quoted := false, false
	for i := 0; i < len(address); i++ {
		switch c := address[i]; {
		case quoted && c == '\\':
			i++
		case inKey && c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == ']':
			inKey = c == '['
		case !inKey:
			out.WriteByte(c)
		}
	}
	return out.String()
}
