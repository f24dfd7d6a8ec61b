package scheme

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme/skim"
)

// maxHandshakeBody spares large events the search for a handshake.
const maxHandshakeBody = 16 << 10

// Engine verifies and signs requests for one gate. It does not change after
// [Compile].
type Engine struct {
	// scheme has the gate's options and every default filled in.
	scheme    Scheme
	format    Format
	primitive primitive

	// past and future are how far a signed time may lie on each side of the clock.
	past, future, remember time.Duration
	// anyTime turns the window off. Only [Engine.Variant] sets it.
	anyTime bool

	// The rest is worked out from the scheme once, so that no request repeats it.

	parts []part
	// publicPrefix marks the entries that a public key can verify.
	publicPrefix string
	// commaAfterLabel is whether an entry is a label, a comma and a signature.
	commaAfterLabel bool
	// timePrefix marks the signature header's entry that holds the time.
	timePrefix string
	// query has what is wanted from an event's JSON, and formQuery what is wanted from [Traits.FormJSON].
	query, formQuery skim.Query
	// hasFields is whether the signature or the time is outside the headers.
	hasFields bool
	// signsURL and needsOrigin are worked out once, since every request asks.
	signsURL, needsOrigin bool
	// idSigned is whether idHeader is as authentic as the body.
	idSigned bool

	signatureHeader, timeHeader, idHeader, typeHeader, subjectHeader, deliveryHeader HeaderNames
	// readsBatches is [Options.ReadBatches].
	readsBatches bool
}

// Screen judges what it can before the body is read. An empty Reason means
// only that the body is worth reading.
func (e *Engine) Screen(r *Request, now time.Time) Verdict {
	if e.mayBeUnsignedHandshake(r) {
		return Verdict{}
	}
	v := e.newVerification(nil, now)
	defer v.release()
	v.verdict.Reason = v.screen(r)
	return v.verdict
}

func (e *Engine) mayBeUnsignedHandshake(r *Request) bool {
	h := e.scheme.traits.Handshake
	return h != nil && h.Unsigned != nil && h.Possible(e, r)
}

// Scheme returns the engine's description, with the gate's options and every
// default filled in. Callers must not modify what it points to.
func (e *Engine) Scheme() Scheme { return e.scheme }

// Window returns how far a signed time may lie before and after the clock. Both
// are zero if the scheme signs no time.
func (e *Engine) Window() (past, future time.Duration) { return e.past, e.future }

// SettingIs reports, in constant time, whether text is the value of a secret setting.
func (e *Engine) SettingIs(name, text string) bool {
	return isDigestOf(sha256.Sum256([]byte(text)), []byte(e.Setting(name)))
}

// SignatureText returns the first line of the signature's header, or "".
func (e *Engine) SignatureText(r *Request) string { return e.signatureHeader.First(r.Header) }

// Name returns the preset's name, or "custom".
func (e *Engine) Name() string { return e.scheme.Name }

// Remember returns how long an event's id must be kept.
func (e *Engine) Remember() time.Duration { return e.remember }

// Leeway returns how much longer an id is kept than its signed time stays
// acceptable. A request judged on arrival must reach the store within it.
func (e *Engine) Leeway() time.Duration { return e.remember - e.past - e.future }

// Methods returns the HTTP methods of the sender's events and handshakes.
func (e *Engine) Methods() []string {
	methods := slices.Clone(e.scheme.Methods)
	if h := e.scheme.traits.Handshake; h != nil && h.Method != "" {
		methods = append(methods, h.Method)
	}
	if h := e.scheme.PlainHandshake; h != nil {
		methods = append(methods, h.methods()...)
	}
	return methods
}

// NeedsOrigin reports whether requests need their Origin.
func (e *Engine) NeedsOrigin() bool { return e.needsOrigin }

// SignsURL reports whether the whole public URL is signed.
func (e *Engine) SignsURL() bool { return e.signsURL }

// DuplicateReply returns what the sender expects for an event that the gate
// acknowledges itself, or nil if any 200 will do.
func (e *Engine) DuplicateReply() *Reply { return e.scheme.traits.DuplicateReply }

// SilentRefusals reports whether refusals must have no body.
func (e *Engine) SilentRefusals() bool { return e.scheme.traits.SilentRefusals }

// Challenge returns the WWW-Authenticate value that a 401 needs, or "". Some
// clients send Basic credentials only after they have been asked for them. The
// value depends on the scheme alone, so it says nothing about keys or tenants.
func (e *Engine) Challenge() string {
	if e.primitive.family != familyToken || !e.signatureHeader.is(authorization) {
		return ""
	}
	return `Basic realm="webhook", charset="UTF-8"`
}

// RetryCaveat returns a sentence that says that the sender may not retry a
// failed delivery, or "" if it is not known to give up so soon. Without a
// queue, such a sender's event is lost when the receiver is down.
func (e *Engine) RetryCaveat() string { return e.scheme.traits.RetryCaveat }

// Headers returns the canonical name of every request header that the engine
// may read, in alphabetical order.
func (e *Engine) Headers() []string {
	names := slices.Concat(e.signatureHeader, e.timeHeader, e.idHeader, e.typeHeader, e.subjectHeader, e.deliveryHeader,
		HeaderNames{"Content-Type"})
	names = append(names, e.scheme.traits.OtherHeaders...)
	for _, p := range e.parts {
		names = append(names, p.header...)
	}
	if h := e.scheme.traits.Handshake; h != nil && h.Header != "" {
		names = append(names, h.Header)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CredentialHeaders returns the canonical names of the headers that carry the
// secret itself, or a token that is as good as one.
func (e *Engine) CredentialHeaders() []string {
	if e.primitive.family != familyToken && !e.scheme.traits.Bearer {
		return nil
	}
	return slices.Clone(e.signatureHeader)
}

// CarriesCredential reports whether a request's headers or query may hold a
// secret, and so must stay out of logs.
func (e *Engine) CarriesCredential() bool {
	t := &e.scheme.traits
	return e.primitive.family == familyToken || t.Bearer || t.Handshake != nil && t.Handshake.CarriesSecret
}

// SignatureHeaders returns the canonical names of the headers that
// [Engine.Sign] replaces.
func (e *Engine) SignatureHeaders() []string {
	names := slices.Concat(e.signatureHeader, e.timeHeader)
	if e.idSigned {
		names = append(names, e.idHeader...)
	}
	return names
}

// MissingHeaders returns the canonical names of the headers that verifying
// needs and r lacks.
func (e *Engine) MissingHeaders(r *Request) []string {
	needed := []HeaderNames{e.signatureHeader, e.timeHeader}
	for _, p := range e.parts {
		needed = append(needed, p.header)
	}
	var missing []string
	for _, names := range needed {
		if names != nil && names.First(r.Header) == "" {
			missing = append(missing, names[0])
		}
	}
	return missing
}
