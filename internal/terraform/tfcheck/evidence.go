package tfcheck

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Evidence is what state shows and code cannot. Addresses have no instance keys.
type Evidence struct {
	// Tokens are the attributes that hold a short-lived token, such as
	// "module.gke_auth.data.external.token.result.token".
	Tokens []string
	// ClientCerts says, for each google_container_cluster, whether master_auth has a client certificate.
	ClientCerts map[string]bool
	// Logins has client certificates, and the tokens read from other roots, by attribute without list indexes.
	Logins map[string]secret.Value
	// Contexts are those of the kubeconfig files that the root renders.
	Contexts []Context
	// WrittenAt is zero for a remote state.
	WrittenAt time.Time
}

// Context is a context in a kubeconfig file.
type Context struct {
	File, Name, Server string
	// Root is the folder of the root that renders the file, if one does.
	Root string
	// Source is the address of what gave its token, if that is known.
	Source string
	Token  secret.Value
}

// OtherRoot is the state that a terraform_remote_state reads.
type OtherRoot struct {
	Evidence
	Outputs outputs.Set
}

// stored is the value of an attribute, as a state has it.
type stored struct {
	secret.Value
	// state is the one that it is from.
	state *Evidence
	// outdated says that it is this root's copy of another's output, which may have changed since.
	outdated bool
}

// borrowed reports whether o is another root's output.
func (o origin) borrowed() bool { return o.Kind == "data" && tfcode.ReadsOutputs(o.Labels[0]) }

func (o origin) stored() (stored, bool) {
	if other, path := o.otherRoot(), o.steps(); other != nil && len(path) > 1 && path[0] == "outputs" {
		value := gjson.Parse(other.Outputs[path[1]].Reveal())
		for _, step := range path[2:] {
			value = value.Get(gjson.Escape(step))
		}
		return stored{Value: secret.New(value.Str), state: &other.Evidence}, value.Type == gjson.String
	}
	state := cmp.Or(o.scope.st.in.State, &Evidence{})
	value, found := state.Logins[o.String()]
	return stored{Value: value, state: state, outdated: o.borrowed()}, found
}

// otherRoot returns the state that o reads, if that is a file and the code says which.
func (o origin) otherRoot() *OtherRoot {
	st := o.scope.st
	workspace := o.get("workspace").value()
	if !o.is("terraform_remote_state") || o.get("backend").value().key() != "local" || st.in.ReadState == nil ||
		!workspace.IsNull() && workspace.key() != "default" {
		return nil
	}
	config, ok := o.get("config").object()
	if !ok {
		return nil
	}
	path, known := config.get("path").value().text()
	if !known {
		return nil
	}
	st.inputs[st.abs(path)] = true
	return st.in.ReadState(st.abs(path))
}

// only returns the one place that a setting's value comes from.
func (p provider) only(setting string) (origin, bool) {
	origins := p.cluster.get(setting).origins()
	if len(origins) != 1 || origins[0].partial {
		return origin{}, false
	}
	return origins[0], true
}

// context returns the rendered context whose token is from the same source, or is the same.
func (e *Evidence) context(source string, token secret.Value) (Context, bool) {
	i := slices.IndexFunc(e.Contexts, func(c Context) bool {
		return source != "" && c.Source == source ||
			!token.Empty() && c.Token.Reveal() == strings.TrimSpace(token.Reveal())
	})
	if i < 0 {
		return Context{}, false
	}
	return e.Contexts[i], true
}
