package credential

import (
	"regexp"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/report"
)

// This file says when two tokens are of the same user.

// session matches a name that ends in a part which is new each time: that of an AWS role's session, or of a service
// account that Vault has made for one token. The first group is the rest.
var session = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(arn:aws[a-z-]*:sts::\d+:assumed-role/[^/]+)/.*$|` +
		`^(system:serviceaccount:[^:]+:v-.+)-\d{10}-[a-z0-9]+$`)
})

// SameUser reports whether two names, from a server or from tokens, are of one user.
func SameUser(a, b string) bool {
	return a == b || session().ReplaceAllString(a, "$1$2") == session().ReplaceAllString(b, "$1$2")
}

// SameNamespace reports whether two names are of service accounts in one namespace.
func SameNamespace(a, b string) bool {
	namespace := func(name string) string { return name[:strings.LastIndexByte(name, ':')+1] }
	return strings.HasPrefix(a, "system:serviceaccount:") && namespace(a) == namespace(b)
}

// NamesOwner reports whether both say whose they are.
func (i Info) NamesOwner(other Info) bool {
	return i.Kind == report.JWT && other.Kind == report.JWT && i.Subject != "" && other.Subject != ""
}

// OtherOwner reports whether both name their owner, and the owners differ.
func (i Info) OtherOwner(other Info) bool {
	return i.NamesOwner(other) && i.Issuer != other.Issuer || i.OtherSubject(other)
}

// OtherSubject is OtherOwner for a rebuilt cluster, which may be its own issuer.
func (i Info) OtherSubject(other Info) bool {
	return i.NamesOwner(other) && !SameUser(i.Subject, other.Subject)
}

// Owner names whose it is, with its issuer where that differs from the other's.
func (i Info) Owner(other Info) string {
	if i.Issuer != other.Issuer {
		return i.Subject + " at " + i.Issuer
	}
	return i.Subject
}
