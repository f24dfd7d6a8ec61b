package scheme

import (
	"net/http"
	"strings"
)

// maxPublicSignatures bounds the public-key checks that one request can cause
// for each key. A rotation needs two.
const maxPublicSignatures = 4

// readSignatures collects the entries of the signature header.
func (v *Verification) readSignatures(h http.Header) Reason {
	present := false
	for _, name := range v.engine.signatureHeader {
		if v.engine.commaAfterLabel {
			present = v.readLabelled(h[name]) || present
			continue
		}
		for _, list := range h[name] {
			present = present || list != ""
			if !v.readList(list) {
				return MalformedHeader
			}
		}
	}
	switch {
	case !present:
		return MissingHeader
	case len(v.macs)+len(v.publicSignatures) == 0:
		return MalformedHeader
	}
	return ""
}

// readList collects the entries of one text. It reports false for a time that
// contradicts an earlier entry.
func (v *Verification) readList(list string) bool {
	for separator := v.engine.scheme.Signature.Separator; list != ""; {
		entry := list
		if list = ""; separator != "" {
			entry, list, _ = strings.Cut(entry, separator)
		}
		if !v.readEntry(strings.TrimSpace(entry)) {
			return false
		}
	}
	return true
}

func (v *Verification) readEntry(entry string) bool {
	if t := v.engine.scheme.Timestamp; t != nil && t.First && v.timestamp == "" {
		v.timestamp = entry
		return true
	}
	if timestamp, ok := strings.CutPrefix(entry, v.engine.timePrefix); ok && v.engine.timePrefix != "" {
		agrees := v.timestamp == "" || v.timestamp == timestamp
		v.timestamp = timestamp
		return agrees
	}
	// Senders are not consistent about the case of a label such as sha512=.
	if prefix := v.engine.scheme.Signature.Prefix; len(entry) > len(prefix) && strings.EqualFold(entry[:len(prefix)], prefix) {
		v.addSignature(entry[len(prefix):], !v.engine.primitive.sharedSecret())
	}
	return true
}

// readLabelled collects entries such as "v1,<signature>", and reports whether
// the lines hold any text. HTTP lets a proxy or an adapter split a header into
// lines at each comma, and join lines with a comma and a space. A signature is
// therefore whatever word follows its label, however the two are divided.
func (v *Verification) readLabelled(lines []string) (present bool) {
	label, publicLabel := strings.TrimSuffix(v.engine.scheme.Signature.Prefix, ","), strings.TrimSuffix(v.engine.publicPrefix, ",")
	previous := ""
	for _, line := range lines {
		present = present || line != ""
		for word, rest := cutWord(line); word != ""; word, rest = cutWord(rest) {
			switch previous {
			case "":
			case label:
				v.addSignature(word, !v.engine.primitive.sharedSecret())
			case publicLabel:
				v.addSignature(word, true)
			}
			previous = word
		}
	}
	return present
}

// cutWord returns the first run of bytes without a comma, space or tab, and what follows it.
func cutWord(text string) (word, rest string) {
	start := 0
	for i := range len(text) {
		if c := text[i]; c > ',' || c != ',' && c != ' ' && c != '\t' {
			continue
		} else if i > start {
			return text[start:i], text[i:]
		}
		start = i + 1
	}
	return text[start:], ""
}

func (v *Verification) addSignature(text string, public bool) {
	switch {
	case !public:
		v.macs = append(v.macs, text)
	case len(v.publicSignatures) < maxPublicSignatures:
		v.publicSignatures = append(v.publicSignatures, text)
	}
}
