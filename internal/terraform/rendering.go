package terraform

import (
	"cmp"
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Rendering is a kubeconfig in state: the content of a file that Terraform writes, an output, or an attribute.
type Rendering struct {
	// File is absolute; it is empty for an output or an attribute.
	File string
	// Name is the resource's address, with the attribute if it is one, or the output's name.
	Name    string
	Content secret.Value
	Config  *kube.File
	// Sources says, by user, what gave the token.
	Sources map[string]*Source
	// Issuers says, by user, what gave the certificate, where state shows it.
	Issuers map[string]Issuer
	// Export is the absolute path at which its resource says that it has put a copy, as kind_cluster does.
	Export string
}

// Issuer is the data source or resource that gave a certificate.
type Issuer struct {
	Address string
	// Again says that each apply asks it for the present one. Any other keeps what it got when it was created.
	Again bool
}

func rendersFile(kind string) bool { return kind == "local_file" || kind == "local_sensitive_file" }

func (s *State) findRenderings(instances []instance, outputs []string, dir string) {
	for _, in := range instances {
		if !in.data && rendersFile(in.kind) {
			s.addRenderedFile(in, dir)
		}
	}
	for _, name := range outputs {
		value := s.Outputs[name].Reveal()
		if strings.HasPrefix(value, "{") && gjson.Get(value, "clusters").IsArray() {
			s.addRendering("", name, value)
		}
		for text := range stringsIn(value) {
			s.addRendering("", name, cmp.Or(unbase64(text), text))
		}
	}
	for _, in := range instances {
		s.addAttributes(in, dir)
	}
	for _, r := range s.Renderings {
		encoded := base64.StdEncoding.EncodeToString([]byte(r.Content.Reveal()))
		for name, user := range r.Config.Users {
			if source := s.findSource(instances, user.Credential.Token, encoded); source != nil {
				r.Sources[name] = source
			}
			if certificate := user.Credential.Certificate; !certificate.Empty() {
				r.Issuers[name] = findIssuer(instances, certificate.Reveal(), encoded)
			}
		}
	}
}

// findIssuer returns the instance that holds a certificate, or else its kubeconfig in base64; zero if none does.
func findIssuer(instances []instance, certificate, encoded string) (found Issuer) {
	forms := []string{longestLine(certificate), base64.StdEncoding.EncodeToString([]byte(certificate)), encoded}
	for _, in := range instances {
		holds := func(form string) bool { return strings.Contains(in.attributes, form) }
		if found.Again || carries(in.kind) || !slices.ContainsFunc(forms, holds) {
			continue
		}
		again := in.data || slices.Contains(knownIssuers, in.kind) || in.kind == "talos_cluster_kubeconfig"
		if again || found.Address == "" {
			found = Issuer{Address: in.address(), Again: again}
		}
	}
	return found
}

// longestLine returns the last of the longest lines. In a certificate that is part of the signature.
func longestLine(text string) string {
	lines := strings.Split(text, "\n")
	slices.Reverse(lines)
	return slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) })
}

// FetchedOnce reports whether no apply would give a user a new credential. by is what fetched it, if state shows that.
func (r *Rendering) FetchedOnce(user string) (by string, once bool) {
	if source := r.Sources[user]; source != nil {
		return source.Address, source.Renewable() != nil
	}
	issuer, hasCertificate := r.Issuers[user]
	return issuer.Address, hasCertificate && !issuer.Again
}

// addAttributes adds the kubeconfigs that a cluster's resource has, and that no file or output repeats. Only an
// attribute that is named so counts: a trigger may hold the kubeconfig of a cluster that is gone.
func (s *State) addAttributes(in instance, dir string) {
	if !strings.Contains(in.attributes, "kube_config") && !strings.Contains(in.attributes, "kubeconfig") {
		return
	}
	export := gjson.Get(in.attributes, "kubeconfig_path").Str
	gjson.Parse(in.attributes).ForEach(func(key, value gjson.Result) bool {
		if !strings.Contains(strings.ReplaceAll(key.Str, "_", ""), "kubeconfig") {
			return true
		}
		for text := range stringsIn(value.Raw) {
			content := cmp.Or(unbase64(text), text)
			same := func(r *Rendering) bool { return r.Content.Reveal() == content }
			if !slices.ContainsFunc(s.Renderings, same) {
				s.addRendering("", in.address()+"."+key.Str, content)
			}
			if i := slices.IndexFunc(s.Renderings, same); i >= 0 && export != "" {
				s.Renderings[i].Export = inDir(dir, export)
			}
		}
		return true
	})
}

func (s *State) addRenderedFile(in instance, dir string) {
	attributes := fields(gjson.Parse(in.attributes))
	file := attributes["filename"].Str
	if file == "" {
		return
	}
	content := cmp.Or(
		attributes["content"].Str, attributes["sensitive_content"].Str, unbase64(attributes["content_base64"].Str))
	s.addRendering(inDir(dir, file), in.address(), content)
}

// inDir resolves a file's name as a provider does. The result does not point into the state's text.
func inDir(dir, name string) string {
	if filepath.IsAbs(name) {
		return strings.Clone(filepath.Clean(name))
	}
	return filepath.Join(dir, name)
}

func (s *State) addRendering(file, name, content string) {
	if r := newRendering(file, name, content); r != nil {
		s.Renderings = append(s.Renderings, r)
	}
}

// newRendering returns nil unless content is a kubeconfig with a user.
func newRendering(file, name, content string) *Rendering {
	if !kube.MayBeKubeconfig(content) {
		return nil
	}
	config, err := kube.Parse("", []byte(content))
	if err != nil || len(config.Users) == 0 {
		return nil
	}
	return &Rendering{
		File: file, Name: name, Content: secret.New(strings.Clone(content)), Config: config,
		Sources: map[string]*Source{}, Issuers: map[string]Issuer{},
	}
}

// Rendering returns the rendering of the same name in this state, or nil.
func (s *State) Rendering(like *Rendering) *Rendering {
	i := slices.IndexFunc(s.Renderings, func(r *Rendering) bool { return r.File == like.File && r.Name == like.Name })
	if i < 0 {
		return nil
	}
	return s.Renderings[i]
}

// AddsTo reports whether the state has every kubeconfig of an earlier one, and a new one or one for a new cluster.
func (s *State) AddsTo(earlier *State) bool {
	lost := func(r *Rendering) bool { return s.Rendering(r) == nil }
	isNew := func(r *Rendering) bool {
		was := earlier.Rendering(r)
		return was == nil || !was.Config.SameClusters(r.Config)
	}
	return slices.ContainsFunc(s.Renderings, isNew) && !slices.ContainsFunc(earlier.Renderings, lost)
}

// unbase64 returns "" unless text is base64.
func unbase64(text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(data)
}
