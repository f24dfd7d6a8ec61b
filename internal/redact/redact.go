// Package redact hides credentials in the requests, replies and errors that operators are shown.
//
// A credential is recognised by the name of its header or URL parameter, or by being the login of
// a URL. It is replaced by [Hidden] in a copy, so what is stored and delivered never changes.
// Signatures in headers stay, because each proves only one request and an operator needs them to
// learn why that request failed. A request's body is searched only if its sender puts the secret there.
package redact

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/webhookgate/caddy-webhookgate/internal/excerpt"
)

// Hidden stands in for a credential. It is valid in a header and in a URL.
const Hidden = "REDACTED"

var (
	// quotedLogin has the header's name if that is quoted too, the kind of login, and what follows it.
	quotedLogin   = regexp.MustCompile(`(?i)(authorization\W{1,6})?\b(bearer|basic) +([\w.~+/=-]{7,}[\w~+/=-])`)
	userinfo      = regexp.MustCompile(`(://)([^/?#\s]+)@`)
	parameter     = regexp.MustCompile(`([?&;])([^?&;=\s]+)=([^&\s"<>]+)`)
	parameterName = regexp.MustCompile(`([^?;=]+)=`)
)

// shortestEcho keeps a trivial value, such as "1", from being blanked all over a reply.
const shortestEcho = 6

// Redactor takes the credentials out of one request, and then out of replies that quote it.
// It remembers what it hid, so each request needs its own. The zero value is ready to use.
type Redactor struct {
	// CredentialHeaders are hidden even if their names look harmless.
	CredentialHeaders []string
	// CredentialPath is where a JSON body holds the secret, if it does.
	CredentialPath string

	seen, inBody []string
}

// Text hides the credentials of any URLs in a text that belongs to no request, such as an error.
func Text(text string) string { return new(Redactor).URLs(text) }

// Header returns a copy of header with its credentials hidden.
func (h *Redactor) Header(header http.Header) http.Header {
	shown := make(http.Header, len(header))
	for name, values := range header {
		secret := secretHeader(name) || slices.ContainsFunc(h.CredentialHeaders, func(known string) bool { return strings.EqualFold(known, name) })
		for _, value := range values {
			if secret {
				h.seen = append(append(h.seen, value), secretsIn(value)...)
				value = Hidden
			}
			shown[name] = append(shown[name], h.URLs(value))
		}
	}
	return shown
}

// URLs hides the logins and token-like query values of any URLs in text, and changes no other
// byte, since some senders sign the URL.
func (h *Redactor) URLs(text string) string {
	// Both patterns are slow, and each needs one of these characters, which most headers lack.
	if !strings.ContainsAny(text, "@?&;") {
		return text
	}
	text = userinfo.ReplaceAllString(text, "${1}"+Hidden+"@")
	return parameter.ReplaceAllStringFunc(text, func(pair string) string {
		name, value, _ := strings.Cut(pair, "=")
		if !secretParameter(unescaped(name[1:])) {
			// The value may itself be a URL.
			if inner := unescaped(value); !userinfo.MatchString(inner) && !hasSecretParameter(inner) {
				return pair
			}
		}
		h.seen = append(h.seen, value, unescaped(value))
		return name + "=" + Hidden
	})
}

// Parameter hides the value of the named parameter in a URL, however the name is spelled and whatever
// the value holds.
func Parameter(address, name string) string {
	pairs := strings.Split(address, "&")
	for i, pair := range pairs {
		for _, at := range parameterName.FindAllStringSubmatchIndex(pair, -1) {
			if strings.EqualFold(unescaped(pair[at[2]:at[3]]), name) {
				pairs[i] = pair[:at[1]] + Hidden
				break
			}
		}
	}
	return strings.Join(pairs, "&")
}

// Query hides all of a query but its parameters' names, for a gate whose secret travels there. A sender that is
// refused may have put the secret under any name, or under none.
func Query(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		// What looks like a name without a value may be a secret in base64, with its padding.
		if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
			pairs[i] = name + "=" + Hidden
		} else if pair != "" {
			pairs[i] = Hidden
		}
	}
	return strings.Join(pairs, "&")
}

func hasSecretParameter(text string) bool {
	names := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("?&;", r) })
	return slices.ContainsFunc(names, func(pair string) bool {
		name, _, isPair := strings.Cut(pair, "=")
		return isPair && secretParameter(name)
	})
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// Reply hides what Header, URLs and Body have hidden, wherever reply repeats it. Only the start of a
// reply is kept, so it may also end in the middle of a credential.
func (h *Redactor) Reply(reply string) string {
	if start, cut := strings.CutSuffix(reply, excerpt.Mark); cut {
		return h.reply(start, true) + excerpt.Mark
	}
	return h.reply(reply, false)
}

func (h *Redactor) reply(reply string, cut bool) string {
	for _, secret := range h.inBody {
		reply = hideEscaped(strings.ReplaceAll(reply, secret, Hidden), secret, cut)
	}
	reply = h.members(reply)
	for _, secret := range h.seen {
		if len(secret) >= shortestEcho {
			reply = strings.ReplaceAll(reply, secret, Hidden)
		}
	}
	for _, secret := range h.seen {
		for n := min(len(secret), len(reply)); n >= shortestEcho; n-- {
			// A whole reply may well end in a word with which a credential happens to start.
			if start, ends := strings.CutSuffix(reply, secret[:n]); ends && (cut || !word.MatchString(secret[:n])) {
				reply = start + Hidden
				break
			}
		}
	}
	// A credential that the gate itself added, with sign or header_up, is not in the stored request
	// and so was never seen. A reply that quotes one can only be recognised by its form.
	return Text(quotedLogin.ReplaceAllStringFunc(reply, hideLogin))
}

// hideLogin leaves alone a phrase such as "Basic validation" or "Bearer authentication".
func hideLogin(phrase string) string {
	parts := quotedLogin.FindStringSubmatch(phrase)
	inHeader, kind, text := parts[1] != "", parts[2], parts[3]
	prose := word.MatchString(text)
	if strings.EqualFold(kind, "basic") {
		// A Basic login is base64, which words that are joined by hyphens or slashes are not.
		words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("-/.", r) })
		prose = !slices.ContainsFunc(words, func(w string) bool { return !word.MatchString(w) }) && !strings.Contains(basicLogin(text), ":")
	}
	if prose && !inHeader {
		return phrase
	}
	return strings.TrimSuffix(phrase, text) + Hidden
}
