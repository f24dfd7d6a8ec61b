package scheme

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"slices"
	"strings"
	"sync"
	"time"
)

// Message is signed content, kept in pieces so that the body is not copied.
type Message struct{ Head, Body, Tail []byte }

func (m Message) writeTo(h hash.Hash) {
	h.Write(m.Head)
	h.Write(m.Body)
	h.Write(m.Tail)
}

// Verification is the work on one request: what its headers hold, what has been
// proved so far, and the buffers for both. It is reused for later requests, so a
// [Format] must not keep it.
type Verification struct {
	engine  *Engine
	keys    []Key
	now     time.Time
	verdict Verdict

	// timestamp, macs and publicSignatures are as the request wrote them.
	timestamp              string
	macs, publicSignatures []string

	// needs, proofs and note are what a [Reader] found.
	needs  KeyName
	proofs []Proof
	note   Message

	// key and signed are the key and the content that matched.
	key    Key
	signed Message
	// signedInPart is whether signed also holds text that no signature covers,
	// without which two honest events could be equal.
	signedInPart bool
	// id, if set, is a signed id that the format found by itself.
	id string
	// inflated caches the result of document.
	inflated []byte

	buffers
}

// buffers outlive a request, so that verifying an HMAC allocates nothing.
type buffers struct {
	text, content, decoded, sum []byte
	digest                      hash.Hash
	keyed                       *macCache
}

var verifications = sync.Pool{New: func() any {
	return &Verification{buffers: buffers{digest: sha256.New(), keyed: new(macCache)}}
}}

func (e *Engine) newVerification(keys []Key, now time.Time) *Verification {
	v := verifications.Get().(*Verification)
	v.engine, v.keys, v.now = e, keys, now
	return v
}

func (v *Verification) release() {
	// A request with a stuffed header grows the buffers, and they would stay that
	// large in the pool. They are left to the collector instead.
	const maxBytes, maxEntries = 16 << 10, 128
	if cap(v.text)+cap(v.content)+cap(v.decoded) > maxBytes || cap(v.macs) > maxEntries {
		return
	}
	clear(v.macs)
	clear(v.proofs)
	clear(v.publicSignatures)
	*v = Verification{proofs: v.proofs[:0], macs: v.macs[:0], publicSignatures: v.publicSignatures[:0], buffers: v.buffers}
	verifications.Put(v)
}

func (v *Verification) screen(r *Request) Reason {
	if !slices.Contains(v.engine.scheme.Methods, r.Method) {
		return MethodNotAllowed
	}
	return v.engine.format.Screen(v, r)
}

// verify finishes judging a request that passed screen. A URL that was
// registered without a path is signed that way, but HTTP asks for it as "/", so
// a request for the root is tried in both forms.
func (v *Verification) verify(r *Request) Reason {
	reason := v.engine.format.Verify(v, r)
	if reason != BadSignature || !v.engine.SignsURL() {
		return reason
	}
	// Where the body is signed right after the URL, a body that starts with a
	// slash could be one to which a replayer has moved the signed path.
	if path, _, _ := strings.Cut(r.URI, "?"); path != "/" || bytes.HasPrefix(r.Body, []byte("/")) {
		return reason
	}
	pathless := *r
	pathless.URI = r.URI[1:]
	return v.engine.format.Verify(v, &pathless)
}

// Timestamp returns the time that the headers hold, as they wrote it.
func (v *Verification) Timestamp() string { return v.timestamp }

// SetMACs gives the encoded HMACs that Match checks, for a format that finds
// them in the body.
func (v *Verification) SetMACs(encoded ...string) { v.macs = append(v.macs[:0], encoded...) }

// Match tries each form in which the sender may have signed the request. It
// returns "" if any of the request's signatures is that of a form under any key.
// The form that matched is then the event's content.
func (v *Verification) Match(forms ...Message) Reason {
	for _, m := range forms {
		if v.matchesSecret(m) || v.matchesPublicKey(m) {
			v.signed, v.verdict.Key = m, v.key.fingerprint
			return ""
		}
	}
	v.verdict.Key = ""
	return BadSignature
}

// Content returns the form that [Verification.Match] accepted.
func (v *Verification) Content() Message { return v.signed }

// SetContent replaces the content that identifies the event, for a format in
// which that is more than the one form that matched.
func (v *Verification) SetContent(m Message) { v.signed = m }

// MarkUnsignedContent notes that a replayer can vary the content, so that the id
// is of the kind that stops only retries and verbatim replays.
func (v *Verification) MarkUnsignedContent() { v.signedInPart = true }

// BindID identifies the event by a signed value that says nothing about the
// body. The gate then accepts that id only with the body whose hash is given.
func (v *Verification) BindID(id, bodyHash string) { v.id, v.verdict.Binding = id, bodyHash }

// matchesSecret costs one HMAC for each secret, however many the request lists.
func (v *Verification) matchesSecret(m Message) bool {
	if len(v.macs) == 0 {
		return false
	}
	size, encoding := v.engine.primitive.hash.Size(), v.engine.scheme.Signature.Encoding
	v.decoded = v.decoded[:0]
	for _, text := range v.macs {
		v.text = append(v.text[:0], text...)
		if more, err := encoding.appendDecoded(v.decoded, v.text); err == nil && len(more) == len(v.decoded)+size {
			v.decoded = more
		}
	}
	if len(v.decoded) == 0 {
		return false
	}
	for _, key := range v.keys {
		material := key.material()
		for i := range material.secrets {
			v.sum = v.keyed.appendMAC(v.sum[:0], &material.secrets[i], m)
			for presented := range slices.Chunk(v.decoded, size) {
				// A decoy is ruled out last, so that it takes as long as a real key.
				if hmac.Equal(presented, v.sum) && !material.decoy {
					v.key = key
					return true
				}
			}
		}
	}
	return false
}

func (v *Verification) matchesPublicKey(m Message) bool {
	e := v.engine
	var input []byte
	for _, text := range v.publicSignatures {
		signature, err := e.scheme.Signature.Encoding.appendDecoded(nil, []byte(text))
		if err != nil {
			continue
		}
		for _, key := range v.keys {
			material := key.material()
			if material.public == nil {
				continue
			}
			if input == nil {
				input = e.publicInput(m)
			}
			if e.primitive.verifyPublic(material.public, input, signature) && !material.decoy {
				v.key = key
				return true
			}
		}
	}
	return false
}
