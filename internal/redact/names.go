package redact

import (
	"encoding/base64"
	"regexp"
	"strings"
	"sync"
)

var (
	credentialName = regexp.MustCompile(`(?i)auth|cookie|token|secret|passw|passphrase|credential|session|bearer|jwt|key($|[^a-z])|(^|[^a-z])(pass|pwd)($|[^a-z])`)
	// ordinaryWords contain a part of credentialName and mean something else: an author, or a key in
	// the sense of a name. A key of any other kind is taken for a credential.
	ordinaryWords = regexp.MustCompile(`(?i)author(s|ity|ed)?($|[^a-z])|` +
		`(^|[^a-z])(event|idempotency|dedupe?|partition|ordering|sort|cache|message|object|issue|topic|public)[-_.]?key|key[-_.]?id($|[^a-z])`)
	// aboutCredential ends a name whose value describes a credential and is not one.
	aboutCredential = regexp.MustCompile(`(?i)[-_.](type|algo|algorithm|version|expires|expiry)$`)

	// A header with one of these names can look like a credential too, but it proves or names only one
	// request, and `verify` needs it.
	harmlessHeader = regexp.MustCompile(`(?i)signature|hmac|timestamp|idempotency`)
	// A code or signature in a URL is the same for every request, so it is a credential there.
	credentialInURL = regexp.MustCompile(`(?i)^(code|sig)$|signature`)

	// word is as long as "authentication" at most.
	word = regexp.MustCompile(`^([A-Za-z][a-z]{0,13}|[A-Z]{1,14})$`)
)

func namesCredential(name string) bool {
	return credentialName.MatchString(ordinaryWords.ReplaceAllString(name, " ")) && !aboutCredential.MatchString(name)
}

// judgedHeaders has the answers of secretHeader, since the patterns are slow and an export meets the same few
// names in every event. Senders choose the names, so their number and length are bounded.
var judgedHeaders = struct {
	sync.Mutex
	secret map[string]bool
}{secret: map[string]bool{}}

const maxJudged, longestJudged = 1024, 128

func secretHeader(name string) bool {
	judgedHeaders.Lock()
	secret, judged := judgedHeaders.secret[name]
	judgedHeaders.Unlock()
	if judged {
		return secret
	}
	if secret = namesCredential(name) && !harmlessHeader.MatchString(name); len(name) <= longestJudged {
		judgedHeaders.Lock()
		defer judgedHeaders.Unlock()
		if len(judgedHeaders.secret) >= maxJudged {
			clear(judgedHeaders.secret)
		}
		// The name may be part of a larger string, which it must not keep alive.
		judgedHeaders.secret[strings.Clone(name)] = secret
	}
	return secret
}

func secretParameter(name string) bool {
	return namesCredential(name) || credentialInURL.MatchString(name)
}

// basicLogin returns the user and password that text stands for, or as much of them as it holds if it
// was cut short. It returns "" for text that is no login.
func basicLogin(text string) string {
	// The decoder returns what it read before an error.
	login, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if strings.ContainsFunc(string(login), func(r rune) bool { return r < ' ' || r == '\uFFFD' }) {
		return ""
	}
	return string(login)
}

// secretsIn returns the parts of a credential header that a reply might quote by themselves: the token
// of "Bearer token", a Basic password, or a cookie's value. The words around them are no secret.
func secretsIn(value string) (secrets []string) {
	if kind, token, ok := strings.Cut(value, " "); ok && word.MatchString(kind) {
		value, secrets = token, []string{token}
		if _, password, ok := strings.Cut(basicLogin(token), ":"); ok && strings.EqualFold(kind, "basic") {
			secrets = append(secrets, password)
		}
	}
	for pair := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(" ;,", r) }) {
		name, content, _ := strings.Cut(strings.TrimRight(pair, "="), "=")
		if content == "" {
			name, content = "", name
		}
		if content = strings.Trim(content, `"`); namesCredential(name) || !word.MatchString(content) {
			secrets = append(secrets, content)
		}
	}
	return secrets
}
