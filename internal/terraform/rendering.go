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
		s.addAttributes(in)
	}
	for _, r := range s.Renderings {
		encoded := base64.StdEncoding.EncodeToString([]byte(r.Content.Reveal()))
		for name, user := range r.Config.Users {
			if source := s.findSource(instances, user.Credential.Token, encoded); source != nil {
				r.Sources[name] = source
			}
		}
	}
}

// addAttributes adds the kubeconfigs that a cluster's resource has, and that no file or output repeats. Only an
// attribute that is named so counts: a trigger may hold the kubeconfig of a cluster that is gone.
func (s *State) addAttributes(in instance) {
	if !strings.Contains(in.attributes, "kube_config") && !strings.Contains(in.attributes, "kubeconfig") {
		return
	}
	gjson.Parse(in.attributes).ForEach(func(key, value gjson.Result) bool {
		if !strings.Contains(strings.ReplaceAll(key.Str, "_", ""), "kubeconfig") {
			return true
		}
		for text := range stringsIn(value.Raw) {
			content := cmp.Or(unbase64(text), text)
			if !slices.ContainsFunc(s.Renderings, func(r *Rendering) bool { return r.Content.Reveal() == content }) {
				s.addRendering("", in.address()+"."+key.Str, content)
			}
		}
		return true
	})
}

func (s *State) addRenderedFile(in instance, dir string) {
	attributes := fields(gjson.Parse(in.attributes))
	file := strings.Clone(attributes["filename"].Str)
	if file == "" {
		return
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	content := cmp.Or(
		attributes["content"].Str, attributes["sensitive_content"].Str, unbase64(attributes["content_base64"].Str))
	s.addRendering(filepath.Clean(file), in.address(), content)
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
		Sources: map[string]*Source{},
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

// AddsTo reports whether the state has every kubeconfig of an earlier one, and more.
func (s *State) AddsTo(earlier *State) bool {
	lost := func(r *Rendering) bool { return s.Rendering(r) == nil }
	return len(s.Renderings) > len(earlier.Renderings) && !slices.ContainsFunc(earlier.Renderings, lost)
}

// unbase64 returns "" unless text is base64.
func unbase64(text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(data)
}
