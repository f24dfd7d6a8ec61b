package keys

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/preset"
)

// The rules in this file must not refuse random punctuation, in which any short pattern turns up
// sooner or later. So none goes by punctuation alone: each also needs words, or a key in a form
// that senders issue, which chance does not produce. Each cause completes "the value …".

// minSecretLength is the fewest characters that a forger must have to guess.
const minSecretLength = 10

const (
	labelled = `(v1a?,)?(whsec_|whpk_|whsk_|polar_whs_|pdl_ntfset_|sk_live_|sk_test_)[\w+/=-]+`
	issued   = `(` + labelled + `|[0-9a-f-]{20,}|[0-9A-F-]{20,}|[\w-]{32,}|[[:alnum:]+/]{32,}={0,2}|[[:alnum:]+/]{22}==)`
	wrapping = "([\"'`,;:.<>()\\[\\]{}“”‘’]|\\\\[rn])"
)

var (
	labelledKey = regexp.MustCompile(`^` + labelled + `$`)
	// issuedKey matches the forms of secret that no person types: labelled, hex, or long base64.
	issuedKey = regexp.MustCompile(`^` + issued + `$`)
	// wrappedKey matches such a key with a piece of the syntax that it was copied from.
	wrappedKey = regexp.MustCompile(`^` + wrapping + `+` + issued + wrapping + `*$|^` + issued + wrapping + `+$|` +
		`^b?["'][\w+/=-]{10,}["'][,;]?$|^["'][[:alnum:]]{20,}$|^[[:alnum:]]{20,}["']$|^` + issued + `#[a-z]+$`)
	// plainKey matches a shorter key. Random punctuation has such a run now and then, so it counts
	// only together with another sign.
	plainKey      = regexp.MustCompile(`^[[:alnum:]]{16,}$`)
	keyCharacters = regexp.MustCompile(`^(v1a?,)?[\w+/=-]+$`)
	base64Text    = regexp.MustCompile(`^[[:alnum:]+/]+={0,2}$`)
	// version is what Supabase shows before each key in its list.
	version = regexp.MustCompile(`(^|\|)v1a?,`)

	// assignment matches the start of a line of shell, .env, INI, YAML or JSON. Its groups are a
	// keyword, the name, the separator and the rest.
	assignment = regexp.MustCompile(`^((?i:export|set|env|const|var|let) +|\$env:)?[{\s]*["']?([A-Za-z_][\w.-]*)["']?(\s*=\s*|\s*:\s+|:$|":)(.*)$`)
	// camelHump matches where the second word of a name such as apiVersion starts.
	camelHump = regexp.MustCompile(`([a-z]{3})([A-Z][a-z]{2})`)
	// markup matches a list item, a quotation or a comment in a syntax that files here do not have.
	markup = regexp.MustCompile(`^([[:punct:]•]+|REM|rem)\s|^<!--|^<\w+>.*</\w+>$|^\[?\{\s*"\w+"\s*:|^\["[\w+/=-]{10,}"|^` + "```")
	// enclosed matches a section's header, a template's variable and the like.
	enclosed = regexp.MustCompile(`^(?:\$?[\[{(<]+|%|/\*+|__|\$)(.+?)(?:[\]})>]+|%|\*/|__)$|^\$(\w+)$`)
	// remarkMarker matches what sets a remark off from the text before it.
	remarkMarker = regexp.MustCompile(`^(#|//|;|--?|/\*|<-+|\(|\[)\s*`)

	// reference matches the address of a secret in a file or a vault, or of the hook itself.
	reference = regexp.MustCompile(`^([a-z]{2,}://|vault:|arn:aws:|ENC\[|\$ANSIBLE_VAULT|[A-Z]:\\\w+\\)`)
	date      = regexp.MustCompile(`^\d{4}[-/.]\d\d[-/.]\d\d([T ][\d:.+Z-]+)?$`)
	pathStart = regexp.MustCompile(`^(~|\.\.?)?/`)
	// masked matches a secret as a dashboard or a manual shows it, with its characters left out.
	masked = regexp.MustCompile(`^[xX0*._-]+$|^[\w+/=-]*(\*{4,}|\.{3}|…|[•●]+|x{10,}|X{10,})[\w+/=-]{0,6}$`)
)

// strayText says how a value shows that it holds more than the secret, or something else from
// the file that it was copied from. It returns "" if it does not.
func (r reader) strayText(text string) string {
	switch {
	case strings.Contains(text, "\r"):
		return "has a carriage return inside it: save the file with LF or CRLF line ends"
	case !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\uFFFD"):
		return "is not UTF-8 text: save it as UTF-8"
	case strings.ContainsFunc(text, isInvisible):
		return "has an invisible character or an unusual space inside it: type or copy it again"
	case r.isGenerated(text):
		return ""
	case isAssignment(text):
		return "is a setting such as NAME=value or name: value: keep only the secret, without a name, and remove other settings"
	case markup.MatchString(text) || isEnclosed(text) || r.isComment(text, false) && text[0] != '#':
		return "is a comment, a heading, a list item, JSON or a variable that was not filled in: keep only the secret, and start remarks with #"
	case hasRemark(text):
		return "has a remark after it: put that on a line of its own, after #"
	case wrappedKey.MatchString(text):
		return "has a stray quote, bracket or other punctuation at one end: remove it"
	case hasKeyAmongText(version.ReplaceAllString(text, "")):
		return "holds a key and other text: write each secret alone on its line"
	}
	return ""
}

// guessable says why a stranger could guess a key. It returns "" if we see no reason.
func (r reader) guessable(key scheme.Key) string {
	part, length, shared := r.engine.SecretPart(key)
	switch {
	case !shared:
		return ""
	case length < minSecretLength:
		return fmt.Sprintf("gives a key of under %d characters, which can be guessed (a label, Bearer or a user name does not count): "+
			"remove it if it is no secret, or else change it at the sender to a longer one", minSecretLength)
	case masked.MatchString(part) || isFiller(part) || isRule(part):
		return "is a placeholder or an ornament that anyone could guess: use the real secret, and if this is it, change it at the sender"
	case reference.MatchString(part) || pathStart.MatchString(part) && isProse(part):
		return "is a URL or a path, not a secret: give the secret itself, or name its file with secret_file"
	// A gate whose only key is wrong refuses every event, which gets noticed. Beside a good key
	// nothing would be noticed, so less doubt is enough.
	case r.hasOtherKeys && (isWordOrTwo(part) || isRemark(part) || isSequence(part) || date.MatchString(part)):
		return "reads like a word, a date or a remark beside the other secrets, and could be guessed: remove it, or start its line with #"
	}
	return ""
}

// isGenerated reports a secret that WooCommerce generated. Those alone have spaces among random
// punctuation, so they can look like any syntax. One is a character short if it had a space at
// an end, and a line that adds a name or a remark to one is too long.
func (r reader) isGenerated(text string) bool {
	const length = preset.WooCommerceSecretLength
	if r.engine == nil || r.engine.Name() != "woocommerce" || len(text) != length && len(text) != length-1 {
		return false
	}
	symbols := []rune(strings.Map(func(c rune) rune {
		if !strings.ContainsRune("!@#$%^&*()[]{}<>~`+=,.;:/?|", c) {
			return -1
		}
		return c
	}, text))
	slices.Sort(symbols)
	return len(slices.Compact(symbols)) >= 4 && !strings.ContainsAny(text, `"'\`) && lettersInWords(text) < len(text)*2/3
}

// isAssignment reports a line that gives a value to a name. Random punctuation often has an =
// after a few letters, so the name or the value must show that it is not random.
func isAssignment(text string) bool {
	match := assignment.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	keyword, name, separator, rest := match[1], match[2], match[3], strings.Trim(match[4], `"',;`)
	words := camelHump.ReplaceAllString(name, "$1 $2")
	switch {
	case keyword != "":
		return true
	case strings.Trim(rest, "=") == "":
		// This may be base64 with its padding.
		return isProse(words)
	case mentionsSecrets(words), variableName.MatchString(name) && len(name) >= 2 && plainKey.MatchString(rest):
		return true
	case isProse(words) && (strings.Contains(separator, " ") || len(name) >= 8 && (strings.Contains(name, "_") || keyCharacters.MatchString(rest))):
		return true
	}
	return isOneCase(name) && (issuedKey.MatchString(rest) || reference.MatchString(rest) || isProse(name) && (isProse(rest) || isNumber(rest)))
}

// isEnclosed reports words or a key in brackets.
func isEnclosed(text string) bool {
	match := enclosed.FindStringSubmatch(text)
	return match != nil && (isProse(match[1]+match[2]) || strings.HasPrefix(text, "{{ ") || strings.HasPrefix(text, "$(") && strings.Contains(text, " "))
}

// hasRemark reports words after a secret. A passphrase has words after its first too, so the
// remark must be set off by a marker, or be about secrets and follow something that is no word.
func hasRemark(text string) bool {
	for i, c := range text {
		if !unicode.IsSpace(c) {
			continue
		}
		head, tail := text[:i], strings.TrimSpace(text[i:])
		marker := remarkMarker.FindString(tail)
		remark := tail[len(marker):]
		headIsKey := len(head) >= minSecretLength && !strings.Contains(head, " ") && !isProse(head)
		// Dashes and brackets are at home in a passphrase, and the markers of comments are not.
		commented := marker != "" && strings.Contains("#/;", marker[:1])
		switch {
		case headIsKey && (marker != "" && (keyCharacters.MatchString(head) || isProse(remark)) || mentionsSecrets(remark)),
			commented && (strings.HasSuffix(marker, " ") || mentionsSecrets(remark)),
			marker != "" && isFiller(strings.Trim(remark, ")]")):
			return true
		}
	}
	return false
}

// hasKeyAmongText reports a line with two keys on it, or with a key and its caption.
func hasKeyAmongText(text string) bool {
	fields := strings.FieldsFunc(text, func(c rune) bool { return unicode.IsSpace(c) || c == ',' })
	plainKeys := 0
	for _, field := range fields {
		if len(fields) == 1 || isProse(field) {
			continue
		} else if issuedKey.MatchString(field) {
			return true
		} else if plainKey.MatchString(field) {
			plainKeys++
		}
	}
	// Some shells' echo prints its -n.
	return plainKeys > 1 || plainKeys == 1 && (mentionsSecrets(text) || fields[0] == "-n")
}

// wholeBase64 reports text that is base64 of a length that an encoder gives. Such text can start
// with //, whereas a key that was commented out with // is two characters too long.
func wholeBase64(text string) bool {
	return len(text)%4 == 0 && len(text) >= 20 && base64Text.MatchString(text) && !isProse(text)
}

// couldBeSecret reports a comment that is one long run of characters and not words.
func couldBeSecret(line string) bool {
	return len(line) >= minSecretLength && !strings.Contains(line, " ") && !isProse(line[1:]) && !isRule(line) &&
		!labelledKey.MatchString(strings.TrimLeft(line, "#;/-"))
}

// isSequence reports one character repeated, or a run along the alphabet or the keyboard.
func isSequence(text string) bool {
	return strings.Trim(text, text[:1]) == "" || strings.Contains("01234567890123456789 abcdefghijklmnopqrstuvwxyz qwertyuiopasdfghjkl", text)
}

// isRule reports a line such as ----------, which is drawn with a few kinds of punctuation.
func isRule(text string) bool {
	characters := []rune(text)
	slices.Sort(characters)
	return len(slices.Compact(characters)) <= 4 && !strings.ContainsFunc(text, func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) })
}
