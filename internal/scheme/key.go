package scheme

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"math/big"
	"slices"
	"time"
)

// Key is a secret or a public key, parsed for one engine.
type Key struct {
	fingerprint string
	// A closure, because no reflecting printer or encoder can look inside one.
	material func() *material
}

// material is what a [Key] hides. It has either secrets or a public key, and a
// private key only if it was given one to sign with.
type material struct {
	// secrets has one entry for each reading of a shared secret.
	secrets []secret
	// text is a shared secret as it was given, for the explainer to reread.
	text    string
	public  crypto.PublicKey
	private crypto.Signer
	decoy   bool
	// notBefore and notAfter limit the signed times that a published key is good for.
	notBefore, notAfter time.Time
}

// secret is one HMAC key.
type secret struct {
	raw       []byte
	primitive primitive
	// slot is the secret's place in a [macCache].
	slot uint32
}

// Fingerprint returns a short name for the key that is safe to show.
func (k Key) Fingerprint() string { return k.fingerprint }

// String returns the fingerprint.
func (k Key) String() string { return k.fingerprint }

// Public returns the public key, or nil for a shared secret.
func (k Key) Public() crypto.PublicKey { return k.material().public }

// MAC returns the HMAC of text under a shared secret's first reading. A caller
// that reveals the result must be sure that text cannot be an event's content.
func (k Key) MAC(text string) []byte {
	return k.material().secrets[0].sign(Message{Body: []byte(text)})
}

// SecretText returns a shared secret as it was given, so that it can be read in
// another way. It is empty for a public key, and must never be shown.
func (k Key) SecretText() string { return k.material().text }

// newKey names the material by a hash of identity, which is the secret's bytes
// or the public key's.
func newKey(identity []byte, m *material) Key {
	sum := sha256.Sum256(slices.Concat([]byte("webhook-gate key fingerprint\x00"), identity))
	return Key{fingerprint: hex.EncodeToString(sum[:4]), material: func() *material { return m }}
}

// RawKey returns a shared secret that stands for exactly the given HMAC keys. It
// checks nothing, so a secret that a person wrote goes through [Engine.ParseKeys].
func (e *Engine) RawKey(readings ...[]byte) Key {
	m := &material{secrets: make([]secret, len(readings))}
	for i, raw := range readings {
		m.secrets[i] = secret{raw: raw, primitive: e.primitive, slot: nextMACSlot()}
	}
	return newKey(readings[0], m)
}

// sign returns the HMAC of m. Verifying goes through a [macCache] instead.
func (s *secret) sign(m Message) []byte {
	mac := s.primitive.newMAC(s.raw)
	m.writeTo(mac)
	return mac.Sum(nil)
}

func hmacSHA256(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// DecoyKeys returns keys for a tenant that does not exist. They cost the same
// work and answer the same challenges as real ones, but verify nothing. Equal
// seeds give equal keys. A seed must differ between tenants and be unknown to
// senders, who could otherwise recognise the answers.
func (e *Engine) DecoyKeys(seed []byte) []Key {
	raw := hmacSHA256(seed, "webhook-gate decoy")
	key := e.RawKey(raw)
	m := key.material()
	m.decoy = true
	switch {
	case e.scheme.traits.PublicEntries.Context != "" || e.primitive.family == familyEd25519:
		m.secrets, m.public = nil, ed25519.NewKeyFromSeed(raw).Public()
	case e.primitive.family == familyECDSA:
		m.secrets = nil
		// One value in 2^32 is no scalar; that decoy just costs less work.
		if private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw); err == nil {
			m.public = private.Public()
		}
	case e.primitive.family == familyRSA:
		n := new(big.Int).SetBytes(slices.Repeat(raw, minRSABits/8/len(raw)))
		n.SetBit(n, 0, 1).SetBit(n, minRSABits-1, 1)
		m.secrets, m.public = nil, &rsa.PublicKey{N: n, E: 65537}
	}
	return []Key{key}
}
