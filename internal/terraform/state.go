package terraform

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

const maxStateSize = 512 * textfile.MiB

// What ReadState and Pull say of a state that cannot be used as it is.
var (
	// ErrEmpty is also what a state looks like while Terraform rewrites it.
	ErrEmpty = errors.New("it is empty")
	// ErrTruncated is JSON that stops in the middle, as it does for a moment during a write.
	ErrTruncated = errors.New("its JSON stops in the middle")
	ErrEncrypted = errors.New("it is encrypted")
)

// State is the little that unwilt keeps of a state, however large that is.
type State struct {
	Lineage string
	Serial  int64
	Tool    Tool
	Outputs outputs.Set
	// OutputsDigest stands for the outputs as they were read.
	OutputsDigest secret.Fingerprint
	// Sensitive names the outputs that are marked so.
	Sensitive map[string]bool
	// Types has each output's type, as JSON, and Exact the values whose numbers Outputs may have rounded.
	Types map[string]string
	Exact map[string]secret.Value
	// Holders are the resources that have a copy of a token.
	Holders []*Holder
	// Renderings are the kubeconfigs in it.
	Renderings []*Rendering
	// OutputTokens are the tokens that the outputs carry.
	OutputTokens []*OutputToken
	// Tokens are the attributes that hold a short-lived token, as addresses without instance keys.
	Tokens []string
	// ClientCerts says for each GKE cluster, by address without instance keys, whether it has a client certificate.
	ClientCerts map[string]bool
	// Logins are what a provider block may log in with, by attribute without instance keys or list indexes.
	Logins map[string]secret.Value

	issued []issued
	// writers are the addresses of the resources that write a file, if any token is issued.
	writers []string
}

// instance is one resource instance. Its strings point into the state's text, so what is kept must be cloned.
type instance struct {
	module, kind, name string
	provider           string
	data               bool
	key                gjson.Result
	attributes         string
}

// ReadState reads a local state file; dir is its root, against which file names in it are resolved.
func ReadState(path, dir string) (*State, error) {
	return parseState(func() (io.ReadCloser, error) { return textfile.OpenText(path, maxStateSize) }, dir)
}

// opener gives a state's text from its start.
type opener func() (io.ReadCloser, error)

func inMemory(text []byte) opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
}

// parseState reads a state of version 3 or 4, and decodes only what it keeps.
func parseState(open opener, dir string) (*State, error) {
	stream, err := open()
	if err != nil {
		return nil, err
	}
	text, left, err := slim(stream)
	stream.Close()
	if err != nil {
		return nil, textfile.Cause(err)
	}
	// Nothing else refers to the text, and a copy would double the memory that a large state takes.
	top := fields(gjson.Parse(asText(text)))
	if top["encrypted_data"].Exists() {
		return nil, ErrEncrypted
	}
	s := &State{
		Lineage: strings.Clone(top["lineage"].Str), Serial: top["serial"].Int(),
		Outputs: outputs.Set{}, Sensitive: map[string]bool{}, ClientCerts: map[string]bool{},
		Types: map[string]string{}, Exact: map[string]secret.Value{},
	}
	var instances []instance
	switch version := top["version"]; {
	case version.Type != gjson.Number:
		return nil, errors.New("it is JSON, but not a Terraform state: it has no version")
	case version.Int() == 4:
		s.readOutputs(top["outputs"])
		instances = s.readResources(top["resources"])
	case version.Int() == 3:
		instances = s.readModules(top["modules"])
	default:
		return nil, fmt.Errorf("it has state version %d, and unwilt reads 3 and 4", version.Int())
	}
	names := s.Outputs.Names()
	s.findRenderings(instances, names, dir)
	s.findEvidence(instances)
	s.findLogins(instances)
	s.findOutputTokens(instances, names)
	s.OutputsDigest = s.Outputs.Fingerprint()
	err = s.findHolders(instances, dir, func(likely sieve) ([]instance, error) { return s.readLeft(open, left, likely) })
	if err != nil {
		return nil, err
	}
	return s, nil
}

// readLeft returns those of the instances that slim has left out which a sieve passes.
func (s *State) readLeft(open opener, left []span, likely sieve) ([]instance, error) {
	if len(left) == 0 {
		return nil, nil
	}
	stream, err := open()
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	resources, err := reread(stream, left, likely)
	return s.readResources(gjson.Parse(resources)), err
}

func fields(object gjson.Result) map[string]gjson.Result {
	if !object.IsObject() {
		return nil
	}
	return object.Map()
}

func (s *State) readOutputs(all gjson.Result) {
	if !all.IsObject() {
		return
	}
	for key, output := range all.ForEach {
		var value, kind gjson.Result
		sensitive := false
		for field, content := range output.ForEach {
			switch field.Str {
			case "value":
				value = content
			case "type":
				kind = content
			case "sensitive":
				sensitive = content.Bool()
			}
		}
		if value.Exists() {
			name := strings.Clone(key.Str)
			s.Outputs.Put(name, []byte(value.Raw))
			s.Sensitive[name], s.Types[name] = sensitive, strings.Clone(kind.Get("@ugly").Raw)
			if strings.Contains(kind.Raw, `"number"`) && hasLongNumber(value.Raw) {
				s.Exact[name] = secret.New(strings.Clone(value.Raw))
			}
		}
	}
}

// hasLongNumber reports whether text has more digits in a row than a float64 keeps.
func hasLongNumber(text string) bool {
	const exactDigits = 15
	run := 0
	for i := range len(text) {
		if c := text[i]; c != '.' && (c < '0' || c > '9') {
			run = 0
		} else if run++; run > exactDigits {
			return true
		}
	}
	return false
}

func (s *State) readResources(resources gjson.Result) []instance {
	var instances []instance
	for _, resource := range resources.ForEach {
		var common instance
		var list gjson.Result
		for key, value := range resource.ForEach {
			switch key.Str {
			case "module":
				common.module = value.Str
			case "mode":
				common.data = value.Str == "data"
			case "type":
				common.kind = value.Str
			case "name":
				common.name = value.Str
			case "provider":
				common.provider = value.Str
				if s.Tool != OpenTofu {
					s.Tool = cmp.Or(toolIn(value.Str), s.Tool)
				}
			case "instances":
				list = value
			}
		}
		instances = appendInstances(instances, common, list)
	}
	return instances
}

// appendInstances appends the current instances in a resource's list; common has what they share.
func appendInstances(instances []instance, common instance, list gjson.Result) []instance {
	for _, item := range list.ForEach {
		in, deposed := common, false
		for key, value := range item.ForEach {
			switch key.Str {
			case "index_key":
				in.key = value
			case "attributes", "attributes_flat":
				in.attributes = value.Raw
			case "deposed":
				deposed = true
			}
		}
		if !deposed && strings.HasPrefix(in.attributes, "{") {
			instances = append(instances, in)
		}
	}
	return instances
}

// readModules reads version 3. Terraform 0.11 cannot plan a refresh, so only rendered files are of use.
func (s *State) readModules(modules gjson.Result) []instance {
	var instances []instance
	for _, module := range modules.ForEach {
		if module.Get("path.#").Int() == 1 {
			s.readOutputs(module.Get("outputs"))
		}
		for address, resource := range module.Get("resources").ForEach {
			if kind, name, _ := strings.Cut(address.Str, "."); rendersFile(kind) {
				attributes := resource.Get("primary.attributes").Raw
				instances = append(instances, instance{kind: kind, name: name, attributes: attributes})
			}
		}
	}
	return instances
}

// templateEscapes keeps HCL from taking a string for a template.
var templateEscapes = strings.NewReplacer("${", "$${", "%{", "%%{")

// address returns the instance's address, as -target takes it.
func (in instance) address() string {
	address := in.kind + "." + in.name
	if in.data {
		address = "data." + address
	}
	if in.module != "" {
		address = in.module + "." + address
	}
	switch in.key.Type {
	case gjson.Number:
		address += "[" + in.key.Raw + "]"
	case gjson.String:
		address += fmt.Sprintf("[%q]", templateEscapes.Replace(in.key.Str))
	default:
	}
	return address
}
