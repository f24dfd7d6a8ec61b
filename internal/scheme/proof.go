package scheme

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/hmac"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// A Proof is one signature that a [Reader] found, with what it claims to cover.
type Proof struct {
	Signed    Message
	Signature []byte
	// Hash replaces the algorithm's, for a sender that uses several with one key.
	Hash crypto.Hash
	// Plain demands that an ECDSA signature be r and s side by side, on the curve
	// that goes with the hash.
	Plain bool
}

// Present notes a signature for [Verification.MatchProofs]. Each can cost a public-key
// check for each key, so the request must not decide how many there are.
func (v *Verification) Present(p Proof) { v.proofs = append(v.proofs, p) }

// MatchProofs is [Verification.Match] for the signatures that were presented.
func (v *Verification) MatchProofs() Reason {
	for _, proof := range v.proofs {
		for _, key := range v.keys {
			m := key.material()
			if !v.proves(proof, m) || m.decoy {
				continue
			}
			v.key, v.signed, v.verdict.Key = key, proof.Signed, key.fingerprint
			if at := v.signedAt(); at.Before(m.notBefore) || !m.notAfter.IsZero() && at.After(m.notAfter) {
				return v.Refuse(UntrustedKey, "The key or its certificate was not valid at %s.", at.UTC().Format(time.RFC3339))
			}
			return ""
		}
	}
	v.verdict.Key = ""
	return BadSignature
}

// signedAt returns the time at which the key must have been valid. A retry may come after its key
// has expired, so the signed time counts. But it counts only within the tolerance: whoever holds
// an expired key could otherwise sign an old iat beside a new exp.
func (v *Verification) signedAt() time.Time {
	if v.engine.anyTime {
		return v.now.Add(-v.verdict.Skew)
	}
	return v.now.Add(-min(v.verdict.Skew, v.engine.past))
}

// plainECDSASize is the length of r and s together, on the curve that goes with a hash.
var plainECDSASize = map[crypto.Hash]int{crypto.SHA256: 64, crypto.SHA384: 96, crypto.SHA512: 132}

func (v *Verification) proves(proof Proof, m *material) bool {
	p := v.engine.primitive
	p.hash = cmp.Or(proof.Hash, p.hash)
	if p.sharedSecret() {
		for i := range m.secrets {
			s := &m.secrets[i]
			if s.primitive.hash != p.hash {
				s = &secret{raw: s.raw, primitive: primitive{family: familyHMAC, hash: p.hash}, slot: s.slot}
			}
			if v.sum = v.keyed.appendMAC(v.sum[:0], s, proof.Signed); hmac.Equal(proof.Signature, v.sum) {
				return true
			}
		}
		return false
	}
	if key, ok := m.public.(*ecdsa.PublicKey); ok && proof.Plain {
		if size := plainECDSASize[p.hash]; len(proof.Signature) != size || (key.Params().BitSize+7)/8*2 != size {
			return false
		}
	}
	return p.verifyPublic(m.public, p.input(proof.Signed), proof.Signature)
}

// input returns what a public-key signature of m is made over.
func (p primitive) input(m Message) []byte {
	if p.family == familyEd25519 {
		return slices.Concat(m.Head, m.Body, m.Tail)
	}
	h := p.hash.New()
	m.writeTo(h)
	return h.Sum(nil)
}

// Refuse returns reason, and notes a sentence about it for the operator. A
// stranger's text must go through [Quote].
func (v *Verification) Refuse(reason Reason, format string, args ...any) Reason {
	v.verdict.Detail = fmt.Sprintf(format, args...)
	return reason
}

// Quote returns a stranger's text short, in quotes, and safe to show.
func Quote(text string) string { return strconv.Quote(label(text)) }

// Engine returns the engine at work, which has the gate's settings.
func (v *Verification) Engine() *Engine { return v.engine }

// Pin refuses the request unless one of the values that it has in a signed place
// is a value of the setting.
func (v *Verification) Pin(setting, place string, found ...string) Reason {
	for _, value := range found {
		if slices.Contains(v.engine.SettingValues(setting), value) {
			return ""
		}
	}
	return v.refusePin(setting, place, cmp.Or(found...))
}

func (v *Verification) refusePin(setting, place, found string) Reason {
	return v.Refuse(WrongAccount, "The request's %s is %s, which is not the gate's %s.", place, Quote(found), setting)
}

// SetID identifies the event by a signed value that the format found by itself.
// It counts under the id rule "content", which is the fallback if id is empty.
func (v *Verification) SetID(id string) { v.id = id }

// BindSignature is for a signature that covers the body too weakly. The gate then
// accepts what matched only with the body whose hash is given.
func (v *Verification) BindSignature(bodyHash string) {
	v.digest.Reset()
	v.signed.writeTo(v.digest)
	v.verdict.BoundID, v.verdict.Binding = v.madeUpID(contentKind), bodyHash
}

// Note keeps what [Reader.Read] found for the format's Verify.
func (v *Verification) Note(found Message) { v.note = found }

// Noted returns what was given to [Verification.Note].
func (v *Verification) Noted() Message { return v.note }
