package rig

import (
	"path/filepath"
	"testing"
)

// OIDCProvider returns the URL of the modules of oidc-provider, an issuer that is not this project's own. It also needs
// [Node], which is then on a sandbox's PATH.
func OIDCProvider(t testing.TB) string {
	t.Helper()
	Need(t, Node)
	lib := filepath.Join(Checkout(), ".tools", "node", "node_modules", "oidc-provider", "lib")
	if !exists(lib) {
		missing(t, "oidc-provider")
	}
	return "file://" + lib
}
