package scheme

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Described is the [Format] that runs a scheme from its description alone.
type Described struct{}

// fieldsFormat is [Described] for a scheme that has [Scheme.UnsignedBody].
type fieldsFormat struct{ Described }

func (fieldsFormat) CoversBody() bool { return false }

// part is a Part with its header resolved.
type part struct {
	Part
	header   HeaderNames
	boundary boundary
}

// CoversBody is true because [Compile] refuses a description without the body,
// or gives it another format.
func (Described) CoversBody() bool { return true }

// Screen reads the signatures and the signed headers, and judges the time, as far
// as they are outside the body.
func (Described) Screen(v *Verification, r *Request) Reason {
	e := v.engine
	if e.signatureHeader != nil {
		if reason := v.readSignatures(r.Header); reason != "" {
			return reason
		}
	}
	for i := range e.parts {
		if p := &e.parts[i]; p.header != nil {
			value, reason := p.header.Only(r.Header)
			if reason != "" {
				return reason
			} else if p.boundary.movableBy(value) {
				return AmbiguousID
			}
		}
	}
	if reason := v.readFields(&Fields{Request: r}, false); reason != "" {
		return reason
	}
	if e.timeHeader != nil {
		var reason Reason
		if v.timestamp, reason = e.timeHeader.Only(r.Header); reason != "" {
			return reason
		}
	} else if t := e.scheme.Timestamp; t == nil || t.field() != (field{}) {
		return ""
	}
	return v.CheckTime(v.timestamp, MalformedHeader)
}

// readFields reads a signature and a time that are in the body, or else those that
// are in the query.
func (v *Verification) readFields(fields *Fields, inBody bool) Reason {
	if !v.engine.hasFields {
		return ""
	}
	s := &v.engine.scheme
	if place := s.Signature.field(); place != (field{}) && place.inBody() == inBody {
		v.macs, v.publicSignatures = v.macs[:0], v.publicSignatures[:0]
		v.readList(fields.read(place))
		fields.failIf(len(v.macs)+len(v.publicSignatures) == 0, place.unreadable())
	}
	if t := s.Timestamp; t != nil && !s.timeFollowsBody() && t.field() != (field{}) && t.field().inBody() == inBody {
		v.timestamp = fields.read(t.field())
		return cmp.Or(fields.Reason, v.CheckTime(v.timestamp, t.field().unreadable()))
	}
	return fields.Reason
}

// timeFollowsBody reports whether the time is in JSON that is signed whole. It is
// judged after the signature, so that no stranger's body is parsed.
func (s *Scheme) timeFollowsBody() bool {
	return s.Timestamp != nil && s.Timestamp.JSON != "" && !s.UnsignedBody
}

// Verify checks the signatures, and a time in the body.
func (Described) Verify(v *Verification, r *Request) Reason {
	e, fields := v.engine, Fields{Request: r}
	if reason := v.readFields(&fields, true); reason != "" {
		return reason
	} else if e.timeMovesInto(r.Body) {
		return MalformedBody
	}
	m := v.message(r, &fields)
	if fields.Reason != "" {
		return fields.Reason
	} else if reason := v.Match(m); reason != "" {
		return reason
	}
	// The event's content includes its body, even if the signed text does not.
	v.signed.Body, v.signedInPart = r.Body, e.scheme.UnsignedBody
	if e.scheme.timeFollowsBody() {
		return v.CheckTime(JSONText(v.document(r), e.scheme.Timestamp.JSON), MalformedBody)
	}
	return ""
}

// Message assembles what a description without fields says is signed. The result
// is valid until the next call with v.
func (Described) Message(v *Verification, r *Request) Message {
	return v.message(r, &Fields{Request: r})
}

func (v *Verification) message(r *Request, fields *Fields) Message {
	// A signature cannot cover the parameter that holds it.
	address := Request{Origin: r.Origin, URI: WithoutParameter(r.URI, v.engine.scheme.Signature.Query)}
	content, bodyAt := v.content[:0], -1
	for i := range v.engine.parts {
		switch p := &v.engine.parts[i]; p.Name {
		case "":
			if p.Literal != "" {
				content = append(content, p.Literal...)
				continue
			}
			value := fields.read(p.field())
			fields.failIf(p.boundary.movableBy(value), AmbiguousID)
			if p.Query != "" && v.engine.scheme.UnsignedBody {
				fields.refuseOtherInForm(p.Query, value)
			}
			content = append(append(content, p.header.First(r.Header)...), value...)
		case PartBody:
			bodyAt = len(content)
		case PartTimestamp:
			content = append(content, v.timestamp...)
		case PartMethod:
			content = append(content, r.Method...)
		case PartURL:
			content = append(append(content, address.Origin...), address.URI...)
		case PartURI:
			content = append(content, address.PublicURI()...)
		case PartPath:
			path, _, _ := strings.Cut(address.PublicURI(), "?")
			content = append(content, path...)
		default:
			content = append(content, bodyHashes[p.Name].of(r.Body)...)
		}
	}
	if v.content = content; bodyAt < 0 {
		return Message{Head: content}
	}
	return Message{Head: content[:bodyAt], Body: r.Body, Tail: content[bodyAt:]}
}

// Sign puts the time and the id where the description has them, and signs.
func (Described) Sign(s Signer, r *Request) error {
	e := s.engine
	v, place := &Verification{engine: e}, e.scheme.Signature.field()
	if t := e.scheme.Timestamp; t != nil {
		v.timestamp = t.Format.Format(s.Now)
		if err := t.field().write(r, v.timestamp, layouts[t.Format] == nil); err != nil {
			return err
		}
	}
	for _, p := range e.parts {
		switch {
		case p.header == nil:
		case slices.Equal(p.header, e.idHeader):
			p.header.replace(r.Header, p.boundary.safeID(s.id))
		case p.header.First(r.Header) != "":
		case e.scheme.preset:
			// A preset signs no header but an id or a nonce, whatever the gate's id rule.
			p.header.replace(r.Header, p.boundary.safeID(s.id))
		default:
			return fmt.Errorf("the scheme signs the header %s: add it to the request", p.Header)
		}
	}
	// This makes the body the JSON or the form that the signed fields are read from.
	if err := place.write(r, "", false); err != nil {
		return err
	}
	fields := Fields{Request: r}
	m := v.message(r, &fields)
	if fields.Reason != "" {
		return fmt.Errorf("the scheme signs fields that this request does not have in a usable form (%s)", fields.Reason)
	} else if place == (field{}) {
		return s.SetSignature(r.Header, m, v.timestamp)
	}
	signature, err := s.Signature(m)
	if err != nil {
		return err
	} else if e.timeHeader != nil {
		e.timeHeader.replace(r.Header, v.timestamp)
	}
	return place.write(r, signature, false)
}
