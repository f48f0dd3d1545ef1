package terraform

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// freshKind says what a value that is new in every plan is.
type freshKind int

const (
	freshToken freshKind = iota
	freshTime
	freshHash
)

// freshValues are the tokens that a plan got, with their expiries and their hashes.
type freshValues struct {
	finder[freshKind]
	// old are the tokens that state has.
	old finder[bool]
	// anyOwner says that an old token may be another person's.
	anyOwner bool
}

// findFresh reads a plan. sources add to the data sources that are known to give tokens.
func findFresh(plan gjson.Result, sources []*Source, code *tfcode.Root) freshValues {
	old, byAddress := map[string]bool{}, map[string][]*Source{}
	for _, s := range sources {
		if s != nil && !s.doubtful {
			address := code.Follow(s.Address)
			byAddress[address] = append(byAddress[address], s)
			old[s.tokenIn(gjson.Parse(s.attributes.Reveal())).text] = true
		}
	}
	fresh := map[string]freshKind{}
	for resource := range resourcesAsRead(plan) {
		noteFresh(fresh, resource, byAddress[resource.Get("address").Str])
	}
	// Code hashes a token, or a text that holds one, such as a kubeconfig.
	tokens := newFinder(maps.Clone(fresh))
	holders := slices.Collect(maps.Keys(fresh))
	for _, planned := range []string{"resource_changes.#.change.after", "planned_values.outputs"} {
		for text := range stringsIn(plan.Get(planned).Raw) {
			if len(tokens.matches(text, maxLayers)) > 0 {
				holders = append(holders, text)
			}
		}
	}
	for _, text := range holders {
		for _, hash := range hashes(text) {
			fresh[hash] = freshHash
		}
	}
	return freshValues{finder: newFinder(fresh), old: newFinder(old)}
}

// noteFresh adds the tokens of one instance, and the times beside them.
func noteFresh(fresh map[string]freshKind, resource gjson.Result, sources []*Source) {
	kind, values := resource.Get("type").Str, resource.Get("values")
	if len(sources) == 0 && (resource.Get("mode").Str != "data" || carries(kind)) {
		return
	}
	if slices.ContainsFunc(sources, func(s *Source) bool { return s.forOtherCluster(values) }) {
		return
	}
	all := attributesIn(values, mayNestToken, func(text string) bool { return len(text) >= minTokenLength })
	hasToken := false
	for _, a := range all {
		if isToken(kind, a, sources) {
			hasToken = true
			for _, form := range append(escapings(a.text), a.text) {
				fresh[form] = freshToken
			}
		}
	}
	for _, a := range all {
		if hasToken && slices.Contains(leaseNames, a.name()) && !parseTime(a.text).IsZero() {
			fresh[a.text] = freshTime
		}
	}
}

// isToken reports whether an attribute of an instance of this type is new each time that it is read.
func isToken(kind string, a attribute, sources []*Source) bool {
	if isArgument(a.path) || strings.ContainsAny(a.text, " \n") {
		return false
	}
	dotted := strings.Join(slices.DeleteFunc(slices.Clone(a.path), isIndex), ".")
	return slices.ContainsFunc(sources, func(s *Source) bool { return slices.Equal(s.path, a.path) }) ||
		len(sources) > 0 && a.dated() ||
		slices.Contains(tfcode.TokenAttributes(kind), dotted) ||
		kind == "external" && strings.HasSuffix(strings.ToLower(dotted), "token") ||
		datable(a.text) && shortLived(a.text)
}

// mask returns a tree without its tokens, old or new.
func (f freshValues) mask(tree any) any {
	const placeholder = "(token)"
	return mapLeaves(tree, func(text string) string {
		text = f.replace(text, func(freshKind) string { return placeholder })
		return f.old.replace(text, func(bool) string { return placeholder })
	})
}

// renews reports whether after is before with fresh values in the places of older ones. An older one may be in no
// data source any more, so it is known by where it stands and by its form.
func (f freshValues) renews(before, after string) bool {
	matches := f.matches(after, maxLayers)
	if len(matches) == 0 {
		return false
	}
	rest, ok := strings.CutPrefix(before, after[:matches[0].start])
	for i := 0; ok && i < len(matches); i++ {
		m, next := matches[i], len(after)
		if i+1 < len(matches) {
			next = matches[i+1].start
		}
		rest, ok = f.cutOlder(rest, after[m.start:m.end], m.decoded, after[m.end:next], i+1 == len(matches))
	}
	return ok && rest == ""
}

// cutOlder takes from text an older form of fresh and the fixed text that follows it, which ends the text if last.
func (f freshValues) cutOlder(text, fresh, decoded, following string, last bool) (rest string, ok bool) {
	fits := func(length int) bool {
		if length <= 0 || length > len(text) || !strings.HasPrefix(text[length:], following) {
			return false
		}
		old := text[:length]
		if decoded != "" {
			return old == fresh || f.renews(unbase64(old), decoded)
		}
		return old == fresh || f.couldPrecede(old, fresh)
	}
	if last {
		return "", fits(len(text) - len(following))
	}
	if fits(len(fresh)) {
		return text[len(fresh)+len(following):], true
	}
	for length := minTokenLength; following != "" && length <= min(2*len(fresh), len(text)); length++ {
		if fits(length) {
			return text[length+len(following):], true
		}
	}
	return "", false
}

// couldPrecede reports whether old is of the kind that fresh is, and nothing more.
func (f freshValues) couldPrecede(old, fresh string) bool {
	switch f.values[fresh] {
	case freshTime:
		return !parseTime(old).IsZero()
	case freshHash:
		return len(old) == len(fresh) && base64End(old, 0) == len(old)
	default:
	}
	was, now := inspect(old), inspect(fresh)
	if !f.anyOwner && was.OtherOwner(now) {
		return false
	}
	if inState := f.old.matches(old, 0); len(inState) > 0 {
		return inState[0].end-inState[0].start == len(old)
	}
	if len(old) < minTokenLength || strings.ContainsAny(old, " \t\r\n\"',;") || was.Kind != now.Kind {
		return false
	}
	if now.Kind != report.Opaque {
		return old[:3] == fresh[:3]
	}
	return max(len(old), len(fresh))*9 <= min(len(old), len(fresh))*10
}
