package gateway

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/gob"
	"strings"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/system/proxy"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const ticketPrefix = "unwilt-"

// Ticket is who a client is. Sealed, it is the client's local secret. So the service keeps no list of callers on
// disk, and a secret stays good through a restart.
type Ticket struct {
	// Request names the route's context and the user. If it is zero, the ticket is for any route, with its own user.
	Request lease.Request
	Proxy   proxy.Settings
	// Environ is set if the gateway is to run the user's plugin, and is what that runs in.
	Environ []string
	// Carried is set if the client has got the credential itself.
	Carried *Carried
	// Seen stands for the user's entry and login as the client saw them. After an edit, a new client thus shares
	// nothing with earlier ones, whether or not the service has noticed.
	Seen string
}

// Carried is a credential, and the one cluster that it may be sent to.
type Carried struct {
	Token, Certificate, Key string
	Cluster                 string
}

func sealer(key secret.Value) cipher.AEAD {
	sum := sha256.Sum256([]byte(key.Reveal()))
	block, _ := aes.NewCipher(sum[:])              // the size is right
	aead, _ := cipher.NewGCMWithRandomNonce(block) // the block is AES
	return aead
}

// Seal returns the local secret. key is the table's.
func (t Ticket) Seal(key secret.Value) secret.Value {
	var plain bytes.Buffer
	_ = gob.NewEncoder(&plain).Encode(t) // plain data; unlike JSON, it keeps bytes that are not UTF-8
	return secret.New(ticketPrefix + base64.RawURLEncoding.EncodeToString(sealer(key).Seal(nil, nil, plain.Bytes(), nil)))
}

// ticketID is the same for two tickets that say the same.
type ticketID [sha256.Size]byte

// openTicket reads an Authorization header.
func openTicket(header string, key secret.Value) (t Ticket, id ticketID, ok bool) {
	if !key.Empty() && subtle.ConstantTimeCompare([]byte(header), []byte("Bearer "+key.Reveal())) == 1 {
		return t, id, true // what a client had from 24158bd when the upgrade's restart came
	}
	encoded, found := strings.CutPrefix(header, "Bearer "+ticketPrefix)
	sealed, err := base64.RawURLEncoding.DecodeString(encoded)
	if !found || err != nil || key.Empty() {
		return t, id, false
	}
	plain, err := sealer(key).Open(nil, nil, sealed, nil)
	ok = err == nil && gob.NewDecoder(bytes.NewReader(plain)).Decode(&t) == nil
	return t, sha256.Sum256(plain), ok
}
