package scheme

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// CanSign returns an error if the scheme or the key can only verify.
func (e *Engine) CanSign(key Key) error {
	if _, signs := e.format.(SigningFormat); !signs {
		return fmt.Errorf("%s can be verified but not signed here: only its sender has the key", e.Name())
	}
	if key.material == nil || key.material().decoy {
		return errors.New("there is no key to sign with")
	}
	if m := key.material(); len(m.secrets) == 0 && m.private == nil {
		return fmt.Errorf("a public key cannot sign: give %s a private key (PKCS #8 in PEM), or use a scheme with a shared secret", e.Name())
	}
	return nil
}

// SignsInHeaders reports whether [Engine.Sign] changes only headers and needs
// no URL, so that it can sign an event on its way to a receiver.
func (e *Engine) SignsInHeaders() bool {
	t := e.scheme.Timestamp
	_, signs := e.format.(SigningFormat)
	return signs && e.signatureHeader != nil && e.format.CoversBody() && !e.NeedsOrigin() && (t == nil || t.field() == field{})
}

// Sign signs r as the sender would. Schemes that keep a signature, time or hash
// in the body or query get a new r.Body or r.URI. An empty id is replaced by a
// random one. An id that the scheme keeps in the body is left as it is. A scheme
// that judges the peer needs no key, and gives r only its id.
func (e *Engine) Sign(r *Request, key Key, id string, now time.Time) error {
	if err := e.CanSign(key); err != nil && !e.JudgesPeer() {
		return err
	}
	if id == "" {
		id = NewID()
	}
	if r.Header == nil {
		r.Header = make(http.Header)
	}
	s := Signer{Now: now, engine: e, id: id}
	if e.JudgesPeer() {
		s.setID(r)
		return nil
	}
	s.key = key.material()
	if e.deliveryHeader != nil && e.deliveryHeader.First(r.Header) == "" {
		e.deliveryHeader.replace(r.Header, s.ID())
	}
	return e.format.(SigningFormat).Sign(s, r)
}

// NewID returns a random event id.
func NewID() string { return "msg_" + rand.Text() }

// Signer is what a [Format] needs to sign one request.
type Signer struct {
	// Now is the time to sign.
	Now time.Time

	engine *Engine
	key    *material
	id     string
}

// ID returns the event's id, or a hash of it if it is unfit for a header.
func (s Signer) ID() string { return boundary{}.safeID(s.id) }

// setID puts the id in the scheme's header for it, if there is one.
func (s Signer) setID(r *Request) {
	if names := s.engine.idHeader; names != nil {
		names.replace(r.Header, s.ID())
	}
}

// Signature returns the encoded signature of m, with its prefix.
func (s Signer) Signature(m Message) (string, error) {
	e, key := s.engine, s.key
	format := e.scheme.Signature
	if len(key.secrets) > 0 {
		return format.Prefix + format.Encoding.encode(key.secrets[0].sign(m)), nil
	}
	raw, err := e.primitive.signPrivate(key.private, e.publicInput(m))
	if err != nil {
		return "", fmt.Errorf("signing: %w", err)
	}
	format.Prefix = cmp.Or(e.scheme.traits.PublicEntries.Prefix, format.Prefix)
	return format.Prefix + format.Encoding.encode(raw), nil
}

// SetSignature puts the signature of m in the scheme's header, and the time
// where the scheme's headers hold one.
func (s Signer) SetSignature(h http.Header, m Message, timestamp string) error {
	e := s.engine
	value, err := s.Signature(m)
	if err != nil {
		return err
	}
	if t := e.scheme.Timestamp; e.timePrefix != "" || t != nil && t.First {
		value = e.timePrefix + timestamp + e.scheme.Signature.Separator + value
	}
	if e.timeHeader != nil {
		e.timeHeader.replace(h, timestamp)
	}
	e.signatureHeader.replace(h, value)
	return nil
}

// SampleEvent returns a small JSON body that the scheme can sign, with id
// wherever the scheme looks for one.
func (e *Engine) SampleEvent(id string) []byte {
	if sample := e.scheme.traits.Sample; sample != nil {
		return sample(id)
	}
	quoted := QuoteJSON(id)
	body := fmt.Appendf(nil, `{"id":%s}`, quoted)
	set := func(path, value string) {
		if changed, err := SetJSON(body, path, value); err == nil && path != "" {
			body = changed
		}
	}
	if t := e.scheme.Type; t != nil {
		set(t.JSON, QuoteJSON("webhook_gate.test"))
	}
	set(e.scheme.ID.JSON, quoted)
	set(e.scheme.traits.IDScope, QuoteJSON("test"))
	if u := e.scheme.traits.Unique; u != nil && u.Members != nil {
		set(u.Members[0], quoted)
	}
	return body
}
