// Package secret holds values that must not be shown. A Value prints as a short keyed fingerprint in every
// format, and only Reveal gives its content, so a search for "Reveal(" lists every use.
package secret

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
)

// Value is a token, a key or anything that may contain one. The zero Value is empty.
type Value struct {
	// A function, because fmt reads unexported fields by reflection and cannot look inside one.
	reveal func() string
	// memo is shared by the copies of a Value.
	memo *atomic.Pointer[keyedFingerprint]
}

// keyedFingerprint is good for as long as its key is in use.
type keyedFingerprint struct {
	key         *[]byte
	fingerprint Fingerprint
}

const fingerprintBytes = 6

// Fingerprint tells values apart without helping to guess them. It is empty for an empty Value.
type Fingerprint string

// key is process-wide because String and MarshalJSON take no arguments.
var key atomic.Pointer[[]byte]

// UseKey makes fingerprints comparable between processes. Until it is called, the key is random.
func UseKey(k []byte) { key.Store(&k) }

// New wraps s.
func New(s string) Value {
	if s == "" {
		return Value{}
	}
	return Value{reveal: func() string { return s }, memo: new(atomic.Pointer[keyedFingerprint])}
}

// Reveal returns the content.
func (v Value) Reveal() string {
	if v.reveal == nil {
		return ""
	}
	return v.reveal()
}

// Empty reports whether v holds nothing.
func (v Value) Empty() bool { return v.reveal == nil }

// Equal reports whether both hold the same content.
func (v Value) Equal(other Value) bool { return v.Reveal() == other.Reveal() }

// Fingerprint returns "#" and twelve hex digits.
func (v Value) Fingerprint() Fingerprint {
	if v.Empty() {
		return ""
	}
	if key.Load() == nil {
		random := []byte(rand.Text())
		key.CompareAndSwap(nil, &random)
	}
	current := key.Load()
	if memo := v.memo.Load(); memo != nil && memo.key == current {
		return memo.fingerprint
	}
	mac := hmac.New(sha256.New, *current)
	_, _ = io.WriteString(mac, v.Reveal())
	fingerprint := Fingerprint("#" + hex.EncodeToString(mac.Sum(nil)[:fingerprintBytes]))
	v.memo.Store(&keyedFingerprint{current, fingerprint})
	return fingerprint
}

// String returns the fingerprint.
func (v Value) String() string { return string(v.Fingerprint()) }

// Format prints the fingerprint, whatever the verb.
func (v Value) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, v.String()) }

// LogValue returns the fingerprint.
func (v Value) LogValue() slog.Value { return slog.StringValue(v.String()) }

// MarshalJSON returns the fingerprint as a JSON string.
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.String()) }

// Digest returns one fingerprint for several texts, any of which may be secret. It is never empty.
func Digest(parts ...string) Fingerprint {
	return New("\x00" + strings.Join(parts, "\x00")).Fingerprint()
}
