package terraform

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// OutputToken is a token that root outputs carry: as their value, inside a string or a structure, or under
// layers of base64 and JSON.
type OutputToken struct {
	Token secret.Value
	// Source is nil if nothing in state gave the token.
	Source *Source
	// Outputs are in order.
	Outputs []string
	// Undated marks a data source's value that has no known end, and may be no token at all.
	Undated bool
}

// candidate is an attribute that an output may carry.
type candidate struct {
	OutputToken
	// named says that the attribute is named like a token.
	named bool
}

// findOutputTokens goes twice through the outputs and once through the instances. The first time gives a filter that
// spares it a close look at most instances, and the second finds all that passed the filter at once.
func (s *State) findOutputTokens(instances []instance, names []string) {
	candidates := s.candidates(instances, names)
	carried := s.findCarried(candidates, names)
	s.OutputTokens = onePerSource(carried)

	orphans := map[string]*OutputToken{}
	for _, name := range names {
		value := s.Outputs[name].Reveal()
		if !strings.HasPrefix(value, `"`) {
			continue
		}
		text := strings.TrimSpace(unquote(value))
		if candidates[text] != nil || !datable(text) {
			continue
		}
		if orphans[text] == nil {
			orphans[text] = &OutputToken{Token: secret.New(text)}
			s.OutputTokens = append(s.OutputTokens, orphans[text])
		}
		orphans[text].Outputs = append(orphans[text].Outputs, name)
	}
}

// eachText calls visit with every string in an output, and with what is encoded in those.
func (s *State) eachText(output string, visit func(string)) {
	for text := range stringsIn(s.Outputs[output].Reveal()) {
		eachLayer(text, maxLayers, func(layer string) {
			visit(layer)
			if strings.Contains(layer, `\u00`) { // jsonencode's way to write <, > and &
				visit(htmlEscapes.Replace(layer))
			}
		})
	}
}

var htmlEscapes = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// candidates returns, by their text, the tokens and the data sources' strings that may be in an output.
func (s *State) candidates(instances []instance, names []string) map[string]*candidate {
	if len(instances) == 0 || len(names) == 0 {
		return nil
	}
	size := 0
	for _, value := range s.Outputs {
		size += len(value.Reveal())
	}
	inOutputs := newGramSet(size)
	for _, name := range names {
		s.eachText(name, inOutputs.addAll)
	}
	found := map[string]*candidate{}
	for _, in := range instances {
		if carries(in.kind) || !mayFeed(in, inOutputs) {
			continue
		}
		for _, c := range s.candidatesIn(in, inOutputs) {
			text := c.Token.Reveal()
			if other := found[text]; other == nil || c.beats(other) {
				found[text] = c
			}
		}
	}
	return found
}

func mayFeed(in instance, inOutputs gramSet) bool {
	for text := range stringsIn(in.attributes) {
		if inOutputs.mayHold(strings.TrimSpace(text)) || mayNestToken(text) {
			return true
		}
	}
	return false
}

func (s *State) candidatesIn(in instance, inOutputs gramSet) []*candidate {
	var found []*candidate
	var sourceOf func(attribute) *Source
	for _, a := range attributesIn(gjson.Parse(in.attributes), mayNestToken, inOutputs.mayHold) {
		dated := a.dated()
		if isArgument(a.path) || !dated && !in.data {
			continue
		}
		if sourceOf == nil {
			sourceOf = s.sourcesIn(in)
		}
		c := &candidate{named: a.namedLikeToken()}
		c.OutputToken = OutputToken{Token: secret.New(strings.Clone(a.text)), Source: sourceOf(a), Undated: !dated}
		if !dated {
			c.Source.ExpiresAt, c.Source.Lifetime, c.Source.doubtful = time.Time{}, 0, !c.named
		}
		found = append(found, c)
	}
	return found
}

// beats reports whether c is the likelier to be a token, and to be where that came from.
func (c *candidate) beats(other *candidate) bool {
	switch {
	case c.Undated != other.Undated:
		return other.Undated
	case c.Undated && c.named != other.named:
		return c.named
	default:
		return c.Source.rank() > other.Source.rank()
	}
}

// findCarried returns the candidates that are in an output, the likeliest tokens first.
func (s *State) findCarried(candidates map[string]*candidate, names []string) []*candidate {
	if len(candidates) == 0 {
		return nil
	}
	var carried []*candidate
	search := newFinder(candidates)
	for _, name := range names {
		s.eachText(name, func(text string) {
			for start, end := range search.all(text) {
				c := candidates[text[start:end]]
				if len(c.Outputs) == 0 {
					carried = append(carried, c)
				}
				if len(c.Outputs) == 0 || c.Outputs[len(c.Outputs)-1] != name {
					c.Outputs = append(c.Outputs, name)
				}
			}
		})
	}
	var dated, named, others []*candidate
	for _, c := range carried {
		switch {
		case !c.Undated:
			dated = append(dated, c)
		case c.named:
			named = append(named, c)
		default:
			others = append(others, c)
		}
	}
	return slices.Concat(dated, named, others)
}

// onePerSource keeps every dated token. Of a source's other values it keeps the first, for all the outputs that carry
// one of them and none of its dated tokens.
func onePerSource(carried []*candidate) []*OutputToken {
	type use struct{ address, output string }
	var tokens []*OutputToken
	listed, undated := map[use]bool{}, map[string]*OutputToken{}
	for _, c := range carried {
		address := c.Source.Address
		if c.Undated {
			c.Outputs = slices.DeleteFunc(c.Outputs, func(name string) bool { return listed[use{address, name}] })
		}
		for _, name := range c.Outputs {
			listed[use{address, name}] = true
		}
		switch first := undated[address]; {
		case !c.Undated:
			tokens = append(tokens, &c.OutputToken)
		case first != nil:
			first.Outputs = append(first.Outputs, c.Outputs...)
		case len(c.Outputs) > 0:
			undated[address] = &c.OutputToken
			tokens = append(tokens, &c.OutputToken)
		}
	}
	for _, token := range undated {
		slices.Sort(token.Outputs)
	}
	return tokens
}
