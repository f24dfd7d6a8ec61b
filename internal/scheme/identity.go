package scheme

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

const (
	maxIDBytes    = 128
	maxLabelBytes = 128
	// hashBytes is how much of a SHA-256 an id keeps.
	hashBytes = 20

	// The prefixes of the ids that the gate makes up.
	contentKind  = "content-"
	deliveryKind = "delivery-"
	hashedKind   = "hashed-"
	// randomKind is for the events that nothing identifies, which the store gives a random id.
	randomKind = "random-"
)

// eventID applies the id rule to a verified request. Stores hold these ids across
// upgrades, so to change how one is made lets every stored event repeat once.
func (v *Verification) eventID(r *Request, found *findings) string {
	e := v.engine
	rule, id := e.scheme.ID, v.id
	switch {
	case rule.Off:
		return ""
	case rule.JSON != "":
		id = found.scopedID()
	case e.idSigned:
		id = e.idHeader.First(r.Header)
	case rule.Header != "":
		return v.deliveryID(r, e.idHeader)
	}
	switch unique := e.scheme.traits.Unique; {
	case id != "":
		return senderID(id)
	case e.signsNothing() && !rule.Content:
		// No time or id sets two honest events apart, and a hash would stop
		// no replayer: whoever can repeat a request can make a new one.
		return ""
	case unique == nil || !unique.Unconditional() && !unique.holdsFor(v.document(r)):
		return v.deliveryID(r, e.deliveryHeader)
	}
	v.digest.Reset()
	v.signed.writeTo(v.digest)
	if v.signedInPart {
		return v.madeUpID(deliveryKind)
	}
	return v.madeUpID(contentKind)
}

// deliveryID ties the unsigned id in a header to the content, so that a replayer
// cannot use up another event's id. Without that header, an event has no id.
func (v *Verification) deliveryID(r *Request, names HeaderNames) string {
	e, delivery := v.engine, names.First(r.Header)
	if delivery == "" {
		return ""
	}
	// Some senders give one id and body to several types, so the type counts too.
	v.text = v.text[:0]
	for _, text := range [...]string{delivery, e.typeHeader.First(r.Header)} {
		v.text = append(binary.AppendUvarint(v.text, uint64(len(text))), text...)
	}
	v.digest.Reset()
	v.digest.Write(v.text)
	if e.scheme.hasPart(PartTimestamp) {
		// Without the time, a retry that was signed afresh is still recognised.
		v.digest.Write(v.signed.Body)
	} else {
		v.signed.writeTo(v.digest)
	}
	return v.madeUpID(deliveryKind)
}

// madeUpID finishes the digest, and returns it as an id of the given kind.
func (v *Verification) madeUpID(kind string) string {
	v.sum = v.digest.Sum(v.sum[:0])
	v.text = hex.AppendEncode(append(v.text[:0], kind...), v.sum[:hashBytes])
	return string(v.text)
}

// senderID returns a signed id as it is, unless it is unfit for a header or
// could be taken for one of the gate's own.
func senderID(id string) string {
	if len(id) > maxIDBytes || !printable(id) || looksMadeUp(id) {
		return hashedKind + hashText(id)
	}
	return id
}

func looksMadeUp(id string) bool {
	kind := id[:max(0, len(id)-2*hashBytes)]
	return kind == contentKind || kind == deliveryKind || kind == hashedKind || kind == randomKind
}

// printable reports whether text is ASCII without spaces or control characters.
func printable(text string) bool {
	for i := range len(text) {
		if text[i] <= ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func hashText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:hashBytes])
}
