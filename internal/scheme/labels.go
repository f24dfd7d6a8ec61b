package scheme

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme/skim"
)

// Subject says where an event names what it is about, such as a customer. It may be unsigned, so it
// must never decide an id, a tenant or a limit.
type Subject struct {
	// Paths in the body's JSON. The first that is present gives the subject.
	JSON []string `json:"json,omitempty"`

	// A request header.
	Header string `json:"header,omitempty"`
}

// RecordedSubject returns a sender's subject as a gate records it: cut if it is long, and printable.
func RecordedSubject(sent string) string { return label(sent) }

func (v *Verification) eventSubject(r *Request, found *findings) string {
	e := v.engine
	if !e.formQuery.IsEmpty() {
		found.add(e.formQuery, e.scheme.traits.FormJSON(v.document(r)))
	}
	return label(cmp.Or(found[foundSubject], e.subjectHeader.First(r.Header)))
}

// otherTypes returns the types of a batch's items, apart from the event's own. A type path that goes
// through position 0 of an array is taken to be that of a batch's first item.
func (v *Verification) otherTypes(r *Request) (types []string) {
	t := v.engine.scheme.Type
	if !v.engine.readsBatches || t == nil || !StartsAsJSON(v.document(r)) {
		return nil
	}
	list, member, isBatch := strings.Cut("."+t.JSON+".", ".0.")
	if !isBatch {
		return nil
	}
	items := gjson.ParseBytes(jsonIn(v.document(r)))
	if list != "" {
		items = items.Get(list[1:])
	}
	add := func(name string) {
		if name != v.verdict.Type && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	// So many types make a filter pointless, and the unknown type that is added below matches any.
	const most = 64
	items.ForEach(func(_, item gjson.Result) bool {
		if member != "" {
			item = item.Get(strings.TrimSuffix(member, "."))
		}
		add(label(skim.TextOf(item)))
		return len(types) < most
	})
	// A compressed body is read only in part, and is then cut at a comma.
	if len(types) == most || bytes.HasSuffix(v.document(r), []byte(",")) {
		add("")
	}
	return types
}

func (v *Verification) eventType(r *Request, found *findings) string {
	return label(cmp.Or(found[foundType], v.engine.typeHeader.First(r.Header)))
}

// label makes a sender's text safe for a header, a log or a terminal.
func label(text string) string {
	if len(text) <= maxLabelBytes && printable(text) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = unicode.ReplacementChar
		}
		if safe.Len()+len(string(r)) > maxLabelBytes {
			break
		}
		safe.WriteRune(r)
	}
	return strings.TrimSpace(safe.String())
}
