package scheme

import "time"

// Reading is a request that has been judged as far as that is possible without
// keys. It must be released, and is not safe for concurrent use.
type Reading struct {
	v       *Verification
	request *Request
	// refusal is what reading found wrong, such as an old time or another account.
	refusal Reason
}

// Read is the first step of verifying. It checks the request's form, its time
// and the gate's pins, and finds out which key the request needs.
func (e *Engine) Read(r *Request, now time.Time) Reading {
	v := e.newVerification(nil, now)
	reason := v.screen(r)
	if reader, ok := e.format.(Reader); ok && reason == "" {
		reason = reader.Read(v, r)
	}
	return Reading{v: v, request: r, refusal: reason}
}

// RequireSignatureHeader refuses a request that does not have one value in the
// signature's header, if the scheme has such a header.
func (v *Verification) RequireSignatureHeader(r *Request) (reason Reason) {
	if names := v.engine.signatureHeader; names != nil {
		_, reason = names.Only(r.Header)
	}
	return reason
}

// CheckExpiry refuses a signature whose own end has passed, by more than two
// clocks may differ.
func (v *Verification) CheckExpiry(end time.Time) Reason {
	if !v.engine.anyTime && v.now.Sub(end) > 30*time.Second {
		return v.Refuse(TimestampTooOld, "The signature expired at %s.", end.UTC().Format(time.RFC3339))
	}
	return ""
}

// Needs returns the published key that the request names. It reports false if the
// sender publishes none, or if the request is refused whatever the key.
func (g Reading) Needs() (KeyName, bool) {
	return g.v.needs, g.refusal == "" && g.v.needs.Address != ""
}

// Check is the last step of verifying. It may be repeated with other keys.
func (g Reading) Check(keys []Key) Verdict {
	v, r, e := g.v, g.request, g.v.engine
	h := e.scheme.traits.Handshake
	if e.mayBeUnsignedHandshake(r) {
		if reply, reason := h.Unsigned(e, r, keys); reply != nil || reason != "" {
			return Verdict{Handshake: reply, Reason: reason}
		}
	}
	verdict := &v.verdict
	if v.keys, verdict.Reason = keys, g.refusal; verdict.Reason == "" {
		verdict.Detail = ""
		verdict.Reason = v.verify(r)
	}
	if verdict.Reason == "" && h != nil && h.Signed != nil && len(v.document(r)) <= maxHandshakeBody {
		verdict.Handshake, verdict.Reason = h.Signed(v.document(r), v.key)
	}
	if verdict.Reason == "" && verdict.Handshake == nil {
		var found findings
		if !e.query.IsEmpty() {
			found.add(e.query, v.document(r))
		}
		verdict.ID, verdict.Type = v.eventID(r, &found), v.eventType(r, &found)
		verdict.OtherTypes, verdict.Subject = v.otherTypes(r), v.eventSubject(r, &found)
		verdict.DeliveryID = label(e.deliveryHeader.First(r.Header))
	}
	return *verdict
}

// Release ends the reading. Its verdicts stay valid.
func (g Reading) Release() { g.v.release() }

// Verify judges a whole request, whether or not it was screened, with keys that
// are already at hand.
func (e *Engine) Verify(r *Request, keys []Key, now time.Time) Verdict {
	reading := e.Read(r, now)
	defer reading.Release()
	return reading.Check(keys)
}
