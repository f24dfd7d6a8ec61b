package scheme

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme/skim"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/strict"
)

// JWTFormat is the [Format] of a sender that signs a JSON Web Token.
//
// A token that has exp is accepted until the gate's tolerance has passed after
// that time. For any other, the tolerance is the greatest age of iat or nbf.
type JWTFormat struct {
	JWT
	// OtherHashes are those that the sender may use beside its algorithm's.
	OtherHashes []crypto.Hash
	// Pins maps a claim's name to the setting that has its values.
	Pins map[string]string
	// URLClaim names a claim with the public URL, and URLHashClaim one with its SHA-256.
	URLClaim, URLHashClaim string
	// Inspect, if set, makes the sender's further checks before any key is needed.
	Inspect func(v *Verification, token JWS, claims strict.Object) Reason
}

// CoversBody is true even of a bearer token, since only its holder can choose the body.
func (JWTFormat) CoversBody() bool { return true }

// Screen looks only for the header.
func (JWTFormat) Screen(v *Verification, r *Request) Reason { return v.RequireSignatureHeader(r) }

// Read checks the token's claims and times, and names its key.
func (f JWTFormat) Read(v *Verification, r *Request) Reason {
	text, malformed := bytes.TrimSpace(r.Body), MalformedBody
	if !f.Body {
		value := v.engine.SignatureText(r)
		if kind, credentials, ok := strings.Cut(value, " "); ok && strings.EqualFold(kind, "bearer") {
			value = strings.TrimSpace(credentials)
		}
		text, malformed = []byte(value), MalformedHeader
	}
	token, reason := v.ReadJWS(text, malformed, f.OtherHashes...)
	if reason != "" {
		return reason
	}
	claims, readable := strict.ParseObject(token.Payload)
	if !readable {
		return v.Refuse(malformed, "The token's payload is not a JSON object with each claim once.")
	}
	if reason := f.checkClaims(v, claims, malformed); reason != "" {
		return reason
	}
	if reason := v.checkTokenTimes(claims, malformed); reason != "" {
		return reason
	}
	v.Present(token.Proof())
	v.Note(Message{Body: token.Payload})
	v.NeedFromSet(token.KeyID())
	if f.Inspect != nil {
		return f.Inspect(v, token, claims)
	}
	return ""
}

// HasClaim reports whether a claim, or one of its items if it is a list, is among the allowed texts.
func HasClaim(claims strict.Object, name string, allowed ...string) (found bool) {
	claim := claims.Get(name)
	if !claim.IsArray() {
		return claim.Type != gjson.Null && claim.Type != gjson.JSON && slices.Contains(allowed, claim.String())
	}
	claim.ForEach(func(_, item gjson.Result) bool {
		found = item.Type != gjson.Null && slices.Contains(allowed, item.String())
		return !found
	})
	return found
}

func (f JWTFormat) checkClaims(v *Verification, claims strict.Object, malformed Reason) Reason {
	for name, allowed := range f.Claims {
		if len(allowed) == 0 && claims.Get(name).Type == gjson.Null {
			return v.Refuse(malformed, "The token lacks the claim %s.", name)
		} else if len(allowed) > 0 && !HasClaim(claims, name, allowed...) {
			return v.Refuse(WrongAccount, "The token's %s is %s, not %s.", name, Quote(claims.Get(name).String()), strings.Join(allowed, " or "))
		}
	}
	for name, setting := range f.Pins {
		if !HasClaim(claims, name, v.engine.SettingValues(setting)...) {
			return v.refusePin(setting, name, claims.Get(name).String())
		}
	}
	return ""
}

func (v *Verification) checkTokenTimes(claims strict.Object, malformed Reason) Reason {
	// ages are how long ago each time was, in the order of names.
	var ages [3]time.Duration
	var has [3]bool
	const issued, notBefore, expires = 0, 1, 2
	for i, name := range [...]string{"iat", "nbf", "exp"} {
		value := claims.Get(name)
		if has[i] = value.Exists(); !has[i] {
			continue
		}
		const yearTenThousand = 253402300800
		if value.Type != gjson.Number || value.Num < 0 || value.Num > yearTenThousand {
			return v.Refuse(malformed, "The token's %s is not a Unix time in seconds.", name)
		}
		ages[i] = v.now.Truncate(time.Second).Sub(time.Unix(int64(value.Num), 0))
	}
	first := slices.Index(has[:], true)
	if first < 0 {
		return ""
	}
	e, age := v.engine, ages[first]
	v.verdict.Skew, v.verdict.HasSkew = age, first != expires || age > 0
	if has[expires] {
		age = ages[expires]
	}
	switch {
	case e.anyTime:
	case has[expires] && age > cmp.Or(e.past, defaultTolerance), e.past > 0 && age > e.past:
		return TimestampTooOld
	case min(ages[issued], ages[notBefore]) < -cmp.Or(e.future, maxFuture):
		return TimestampInFuture
	}
	return ""
}

// Verify checks the signature, and only then hashes the body.
func (f JWTFormat) Verify(v *Verification, r *Request) Reason {
	if reason := v.MatchProofs(); reason != "" {
		return reason
	}
	payload := v.Noted().Body
	if f.Body {
		v.SetContent(Message{Body: payload})
		return ""
	}
	// A request without a body may lack the hash only where that is no required claim. An empty
	// one does not meet the requirement, since tokens for other purposes may have it.
	switch _, required := f.Claims[f.BodyHash]; {
	case f.BodyHash == "" || !required && len(r.Body) == 0 && claimText(payload, f.BodyHash) == "":
	case !isHashOf(claimText(payload, f.BodyHash), r.Body):
		return v.Refuse(BadSignature, "The token is genuine, but its %s is not the hash of this body.", f.BodyHash)
	}
	if address := r.Origin + r.URI; f.URLClaim != "" && claimText(payload, f.URLClaim) != address ||
		f.URLHashClaim != "" && !isHashOf(claimText(payload, f.URLHashClaim), []byte(address)) {
		return v.Refuse(BadSignature, "The token is genuine, but was made for another URL. Check public_url.")
	}
	if f.BodyHash == "" {
		// A bearer token serves many events, and a retry may have another.
		payload = nil
	}
	v.SetContent(Message{Head: payload, Body: r.Body})
	return ""
}

// claimText takes a name and not a path, since a claim's name may have dots in it.
func claimText(payload []byte, name string) string {
	return skim.TextOf(gjson.GetBytes(payload, gjson.Escape(name)))
}

// isHashOf reports whether text is the SHA-256 of content, in hex or either kind of base64.
func isHashOf(text string, content []byte) bool {
	sum := sha256.Sum256(content)
	return bytes.Equal(Hex.DecodeKey(text), sum[:]) || bytes.Equal(Base64.DecodeKey(text), sum[:])
}

// Sign makes a token that lives five minutes, with each claim's first value. If
// the token is the body, its other claims are what the body held.
func (f JWTFormat) Sign(s Signer, r *Request) error {
	e := s.engine
	claims := map[string]json.RawMessage{}
	if f.Body && (json.Unmarshal(r.Body, &claims) != nil || claims == nil) {
		return errors.New("the scheme's body is a token, so the event must be a JSON object of claims")
	}
	set := func(name, text string) { claims[name] = json.RawMessage(QuoteJSON(text)) }
	hashOf := func(content []byte) string {
		sum := sha256.Sum256(content)
		return cmp.Or(e.scheme.Signature.Encoding, Hex).encode(sum[:])
	}
	set("jti", s.ID())
	for name, values := range f.Claims {
		if len(values) > 0 {
			set(name, values[0])
		} else if claims[name] == nil {
			set(name, s.ID())
		}
	}
	for name, setting := range f.Pins {
		set(name, e.Setting(setting))
	}
	for name, at := range map[string]time.Time{"iat": s.Now, "nbf": s.Now, "exp": s.Now.Add(defaultTolerance)} {
		claims[name] = json.RawMessage(Unix.Format(at))
	}
	address := sha256.Sum256([]byte(r.Origin + r.URI))
	set(f.BodyHash, hashOf(r.Body))
	set(f.URLClaim, r.Origin+r.URI)
	set(f.URLHashClaim, hex.EncodeToString(address[:]))
	delete(claims, "")
	payload, err := json.Marshal(claims)
	if err != nil {
		return err
	}
	token, err := s.signJWS(payload)
	if err != nil {
		return err
	}
	if f.Body {
		r.Body = []byte(token)
	} else {
		e.signatureHeader.replace(r.Header, e.scheme.Signature.Prefix+token)
	}
	return nil
}
