package terraform

import (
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

// inside is the step of a path that goes into a string holding JSON or a kubeconfig.
const inside = "\x00"

// leaves yields every string and number in value with its path, which is valid only until the next one. It also
// looks inside the strings that open accepts, if they hold JSON or a kubeconfig, plain or in base64.
func leaves(value gjson.Result, open func(string) bool) iter.Seq2[[]string, gjson.Result] {
	return func(yield func([]string, gjson.Result) bool) { walk(value, nil, open, yield) }
}

func everyString(string) bool { return true }
func noString(string) bool    { return false }

func walk(value gjson.Result, path []string, open func(string) bool, yield func([]string, gjson.Result) bool) bool {
	switch value.Type {
	case gjson.Number:
		return yield(path, value)
	case gjson.String:
		return yield(path, value) &&
			(!open(value.Str) || walk(document(value.Str), append(path, inside), noString, yield))
	case gjson.JSON:
		index := 0
		for key, child := range value.ForEach {
			step := key.Str
			if key.Type != gjson.String {
				step = strconv.Itoa(index)
			}
			index++
			if !walk(child, append(path, step), open, yield) {
				return false
			}
		}
	default:
	}
	return true
}

// document parses a string that holds JSON or a kubeconfig; for any other it returns the zero Result.
func document(text string) gjson.Result {
	if decoded := unbase64(text); kube.MayBeKubeconfig(decoded) {
		text = decoded
	}
	isObject := strings.HasPrefix(text, "{")
	if isObject && strings.Count(text, "{")+strings.Count(text, "[") <= maxStateDepth && gjson.Valid(text) {
		return gjson.Parse(text)
	}
	if !isObject && !kube.MayBeKubeconfig(text) {
		return gjson.Result{}
	}
	if _, err := textfile.YAMLDocuments([]byte(text)); err != nil {
		return gjson.Result{}
	}
	data, _ := yaml.YAMLToJSON([]byte(text))
	return gjson.ParseBytes(data)
}

// mayNestToken reports whether text may be a document with a token in it.
func mayNestToken(text string) bool {
	if !strings.HasPrefix(text, "{") && !strings.Contains(text, "\nusers:") {
		return false
	}
	return slices.ContainsFunc([]string{"oken", "assword", "ecret", `"eyJ`}, func(word string) bool {
		return strings.Contains(text, word)
	})
}

// attribute is a string or a number among an instance's attributes.
type attribute struct {
	path []string
	// text has no space around it.
	text string
	// lease is the expiry recorded beside it, or else at the top of the instance.
	lease lease
}

// attributesIn returns the attributes whose text wanted accepts. open is as for leaves.
func attributesIn(values gjson.Result, open, wanted func(string) bool) []attribute {
	var found []attribute
	leases := map[string]lease{}
	for path, leaf := range leaves(values, open) {
		if len(path) == 0 {
			continue
		}
		text := strings.TrimSpace(leaf.String())
		if name := path[len(path)-1]; slices.Contains(leaseNames, name) {
			leases[parentOf(path)] = leases[parentOf(path)].with(name, text)
		}
		if wanted(text) {
			found = append(found, attribute{path: slices.Clone(path), text: text})
		}
	}
	for i, a := range found {
		found[i].lease = leases[""]
		if beside := leases[parentOf(a.path)]; beside.known() {
			found[i].lease = beside
		}
	}
	return found
}

func parentOf(path []string) string { return strings.Join(path[:len(path)-1], "\x01") }

func (a attribute) key() string { return strings.Join(a.path, "\x01") }

// name is the last step that is no list index.
func (a attribute) name() string {
	for _, step := range slices.Backward(a.path) {
		if !isIndex(step) {
			return step
		}
	}
	return ""
}

func isIndex(step string) bool { return strings.Trim(step, "0123456789") == "" }

// isArgument reports whether the value was passed in, as to a chained data source.
func isArgument(path []string) bool {
	return slices.Contains([]string{"query", "program", "request_headers", "request_body"}, path[0])
}

var tokenName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(token|jwt|passw(or)?d|secret|secret_?id|credentials?|` +
		`(api|access|secret|auth)[-_]?key(_?id)?)$`)
})

func (a attribute) namedLikeToken() bool { return tokenName().MatchString(a.name()) }

// dated reports whether it is a token whose end is known: by its own form, or by the expiry beside it.
func (a attribute) dated() bool { return datable(a.text) || a.lease.known() && a.namedLikeToken() }

func inspect(token string) credential.Info {
	return credential.Credential{Token: secret.New(token)}.Inspect(credential.Hints{}, time.Time{})
}

// datable reports whether text is a token whose form tells when it ends.
func datable(text string) bool {
	// A JWT or an ECR password; the same behind "AWS:"; Google's; EKS's.
	starts := []string{"eyJ", "QVdTO", "ya29.", "k8s-aws-v1."}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, start) }) &&
		!strings.ContainsAny(text, " \t\r\n") && inspect(text).Ends()
}

func shortLived(token string) bool {
	info := inspect(token)
	return info.Kind == report.Google || info.Ends() && (info.IssuedAt.IsZero() || info.Lifetime() <= 7*24*time.Hour)
}

// lease is what is recorded of a token's life.
type lease struct {
	start, end time.Time
	length     time.Duration
}

var leaseNames = []string{
	"expires_at", "expiresAt", "expiration", "Expiration", "expiration_timestamp", "expirationTimestamp",
	"lease_duration", "expires_in", "lease_start_time", lifetimeName,
}

// lifetimeName is the argument with which Google is asked for a shorter token, as in "600s".
const lifetimeName = "lifetime"

// with returns l with the value of one of leaseNames.
func (l lease) with(name, text string) lease {
	switch name {
	case "lease_start_time":
		l.start = parseTime(text)
	case "lease_duration", "expires_in":
		if seconds, err := strconv.ParseInt(text, 10, 32); err == nil && seconds > 0 {
			l.length = time.Duration(seconds) * time.Second
		}
	case lifetimeName:
		if length, err := time.ParseDuration(text); err == nil && length > 0 {
			l.length = length
		}
	default:
		if end := parseTime(text); !end.IsZero() {
			l.end = end
		}
	}
	return l
}

func (l lease) known() bool { return !l.end.IsZero() || l.length > 0 }

// expiry returns the end if it can be worked out, and else the length.
func (l lease) expiry() (expiresAt time.Time, lifetime time.Duration) {
	switch {
	case !l.end.IsZero():
		return l.end, 0
	case !l.start.IsZero() && l.length > 0:
		return l.start.Add(l.length), 0
	default:
		return time.Time{}, l.length
	}
}

// parseTime reads RFC 3339, or seconds or milliseconds since 1970. For anything else it returns the zero time.
func parseTime(text string) time.Time {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err != nil:
		at, _ := time.Parse(time.RFC3339, text)
		return at
	case n >= 1e9 && n < 1e10:
		return time.Unix(n, 0).UTC()
	case n >= 1e12 && n < 1e13:
		return time.UnixMilli(n).UTC()
	default:
		return time.Time{}
	}
}
