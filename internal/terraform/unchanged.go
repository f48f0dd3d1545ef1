package terraform

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// This file tells whether a source that was read again differs from state's in more than its token.

// Difference is the refusal of a token whose source now gives something else too, and so may be another account's or
// another cluster's. An unapplied edit can cause that, and so can a variable that only the last apply was given.
type Difference struct{ Address, Attribute, Was, Now string }

func (d *Difference) Error() string {
	if !showable(d.Attribute, d.Was) || !showable(d.Attribute, d.Now) {
		return fmt.Sprintf("%s now has another %s than the last apply gave it, so its token is not used",
			d.Address, d.Attribute)
	}
	return fmt.Sprintf("%s now has %s = %q, but the last apply had %q, so its token is not used",
		d.Address, d.Attribute, d.Now, d.Was)
}

func showable(attribute, value string) bool {
	const longest = 120
	name := attribute[strings.LastIndexByte(attribute, '.')+1:]
	return len(value) <= longest && secret.Why(name, secret.New(strconv.Quote(value))) == ""
}

// clusterArguments are those by which the clouds' data sources name a cluster.
var clusterArguments = []string{"name", "cluster_name", "cluster_id", "resource_group_name"}

// clusterIn returns the arguments that say which cluster a token is for.
func clusterIn(attributes gjson.Result) string {
	var arguments []string
	for _, key := range clusterArguments {
		if value := attributes.Get(key).String(); value != "" {
			arguments = append(arguments, key+" = "+strconv.Quote(value))
		}
	}
	return strings.Join(arguments, ", ")
}

// forOtherCluster reports whether attributes were read for another cluster than the last apply's.
func (s *Source) forOtherCluster(attributes gjson.Result) bool {
	return s.Data && clusterIn(attributes) != s.cluster
}

// describesCluster reports whether the source is a whole cluster, whose size and version change by themselves.
func (s *Source) describesCluster() bool {
	return !s.Data || strings.Contains(s.Type, "_cluster") && !strings.HasSuffix(s.Type, "_auth")
}

// compare refuses attributes that differ from the last apply's in more than tokens and their dates. tokens finds the
// new ones. drifted says that a cluster has changed in some way that does not make it another one.
func (s *Source) compare(attributes gjson.Result, tokens finder[bool]) (drifted bool, err error) {
	was, now := s.fixed(), s.fixedIn(attributes)
	names := slices.Collect(maps.Keys(was))
	for name := range now {
		// A newer provider may give more, and a saved source has only some; but the arguments are the user's.
		if s.saved == nil && isArgument(strings.Split(name, ".")) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		switch {
		case was[name] == now[name] || len(tokens.matches(now[name], maxLayers)) > 0:
		case name == "id" && !s.describesCluster(): // it is made of other attributes, which say more
		case s.describesCluster() && name != "id" && !slices.Contains(clusterArguments, name):
			drifted = true
		default:
			return false, &Difference{Address: s.Address, Attribute: name, Was: was[name], Now: now[name]}
		}
	}
	if s.forOtherCluster(attributes) {
		return false, &Difference{Address: s.Address, Attribute: "cluster", Was: s.cluster, Now: clusterIn(attributes)}
	}
	return drifted, nil
}

// fixed returns what the last apply had beside the token, by attribute.
func (s *Source) fixed() map[string]string {
	if s.saved != nil {
		return s.saved
	}
	return s.fixedIn(gjson.Parse(s.attributes.Reveal()))
}

// Attribute returns an attribute that is no part of the token, as the last apply had it.
func (s *Source) Attribute(name string) string { return s.fixed()[name] }

// List is Attribute for a list.
func (s *Source) List(name string) (items []string) {
	for fixed := s.fixed(); ; {
		item, found := fixed[name+"."+strconv.Itoa(len(items))]
		if !found {
			return items
		}
		items = append(items, item)
	}
}

func (s *Source) fixedIn(attributes gjson.Result) map[string]string {
	fixed := map[string]string{}
	for _, a := range attributesIn(attributes, mayNestToken, everyString) {
		if s.comesWithToken(a) || a.text == "" || a.path[0] == "response_headers" {
			continue
		}
		if (a.path[0] == "program" || a.path[0] == "working_dir") && filepath.IsAbs(a.text) {
			a.text = filepath.Base(a.text) // a colleague's checkout is elsewhere
		}
		fixed[strings.ReplaceAll(strings.Join(a.path, "."), "."+inside, "")] = a.text
	}
	return fixed
}

// madeForLease matches the names of what Vault and its like make anew for each lease.
var madeForLease = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(id|lease_id|request_id|accessor|user_?name|service_account_name)$`)
})

// madeForToken matches those of a client's certificate and key, and of the version that a secret store gives a token.
var madeForToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)client[-_]?(cert|key)|private[-_]?key|^version(_id)?$`)
})

// comesWithToken reports whether an attribute is the token, one of its dates, or something else that is new with each.
func (s *Source) comesWithToken(a attribute) bool {
	if s.describesCluster() && a.name() == "version" {
		return false
	}
	isDate := slices.Contains(leaseNames, a.name()) && a.name() != lifetimeName || isTime(a)
	return slices.Equal(a.path, s.path) || a.namedLikeToken() || datable(a.text) || isDate ||
		madeForToken().MatchString(a.name()) || a.lease.length > 0 && madeForLease().MatchString(a.name())
}

// isTime does not take any number of ten digits for one, since an account's may have as many.
func isTime(a attribute) bool {
	name := strings.ToLower(a.name())
	namedSo := slices.ContainsFunc([]string{"exp", "iat", "time", "_at", "until"}, func(part string) bool {
		return strings.Contains(name, part)
	})
	return !parseTime(a.text).IsZero() && (namedSo || !isIndex(a.text))
}

// tokensIn returns the finder of the tokens that the data sources of a plan gave. One may be another's argument.
func tokensIn(plan gjson.Result, own string) finder[bool] {
	tokens := map[string]bool{}
	add := func(text string) {
		if len(text) >= minTokenLength {
			tokens[text] = true
		}
	}
	add(own)
	for resource := range resourcesAsRead(plan) {
		if resource.Get("mode").Str != "data" {
			continue
		}
		for _, a := range attributesIn(resource.Get("values"), mayNestToken, everyString) {
			if !isArgument(a.path) && (a.namedLikeToken() || datable(a.text)) {
				add(a.text)
			}
		}
	}
	return newFinder(tokens)
}
