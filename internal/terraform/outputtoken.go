package terraform

import "github.com/unwilt/unwilt/internal/system/secret"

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
