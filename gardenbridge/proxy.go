package gardenbridge

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Loopback is the address that Proxy is about.
const Loopback = "127.0.0.1"

// Proxy is what Garden's Kubernetes client does with an https request to Loopback. It follows proxy-from-env 1.1.0,
// which unlike Go makes no exception for that address. It has names only, since a proxy's URL may hold a password.
type Proxy struct {
	// Variable names the proxy; "" if none is used.
	Variable string
	// Exceptions is the variable whose list of hosts counts; "" if none is set.
	Exceptions string
	// directPorts are those that the list exempts.
	directPorts []int
}

// ProxyIn returns the Proxy of a Garden with these variables.
func ProxyIn(getenv func(string) string) Proxy {
	p := Proxy{
		Variable:   firstSet(getenv, "npm_config_https_proxy", "https_proxy", "npm_config_proxy", "all_proxy"),
		Exceptions: firstSet(getenv, "npm_config_no_proxy", "no_proxy"),
	}
	if p.Exceptions == "" {
		return p
	}
	for entry := range strings.FieldsFuncSeq(getenv(p.Exceptions), func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	}) {
		host, digits, hasPort := strings.Cut(entry, ":")
		port, err := strconv.ParseUint(digits, 10, 16)
		switch {
		case hasPort && err != nil || !coversLoopback(host):
		case port == 0:
			return Proxy{}
		default:
			p.directPorts = append(p.directPorts, int(port))
		}
	}
	return p
}

// Takes reports whether a request to this port goes to the proxy.
func (p Proxy) Takes(port int) bool { return p.Variable != "" && !slices.Contains(p.directPorts, port) }

func firstSet(getenv func(string) string, names ...string) string {
	for _, name := range names {
		for _, spelling := range []string{name, strings.ToUpper(name)} {
			if getenv(spelling) != "" {
				return spelling
			}
		}
	}
	return ""
}

// coversLoopback compares text, so neither localhost nor a CIDR range does.
func coversLoopback(host string) bool {
	suffix, wild := strings.CutPrefix(host, "*")
	return host == Loopback || (wild || strings.HasPrefix(host, ".")) && strings.HasSuffix(Loopback, suffix)
}
