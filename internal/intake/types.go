package intake

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/webhookgate/caddy-webhookgate/internal/wildcard"
)

// Types says which types of event a gate or a queue wants. The zero value wants all.
type Types struct{ patterns *[]string }

// TypesMatching returns the types that match any of the patterns, in which * stands for any run of
// characters. With no patterns, that is all of them.
func TypesMatching(patterns []string) Types {
	if len(patterns) == 0 {
		return Types{}
	}
	return Types{&patterns}
}

// typeMistakes are the marks of other syntaxes in a pattern, each with what to write instead. Spaces alone are
// no such mark, since GitLab has types such as "Push Hook".
var typeMistakes = []struct {
	mark   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^$`), "it is empty"},
	{regexp.MustCompile(`^\pZ|\pZ$|[\pC\x{FFFD}]|[^\PZ ]`), "it has a stray space or an invisible character"},
	{regexp.MustCompile(`\{(env|file|vars|http)\.`), "placeholders are not replaced here, so write the types out, or use {$NAME} in a Caddyfile"},
	{regexp.MustCompile(`^!`), "a pattern cannot exclude, so list the types that you want"},
	{regexp.MustCompile(`[\\^]|\$$`), "it is not a regular expression, and only * is special"},
	{regexp.MustCompile(`.#$`), "a comment needs a space before its #"},
	{
		regexp.MustCompile(`[,;|\[\]{}"\x60“”„]|^['‘’]|['‘’]$|\w[./]\S+ .*\w[./]\S`),
		"give each pattern by itself, with only spaces between them, and write * for such punctuation in a type",
	},
}

// CheckTypes refuses a pattern that was evidently meant as something else. It would match no event, and so
// the gate would acknowledge and ignore the very events that it was meant to pass on.
func CheckTypes(patterns []string) error {
	for _, pattern := range patterns {
		for _, mistake := range typeMistakes {
			if mistake.mark.MatchString(pattern) {
				return fmt.Errorf("types %q is not a plain pattern: %s", pattern, mistake.advice)
			}
		}
	}
	return nil
}

// want reports whether the event, or any item of it if it is a batch, is of a wanted type. A type
// that could not be read is wanted, because it might be any.
func (t Types) want(event *Event) bool {
	if t.patterns == nil {
		return true
	}
	matches := func(name string) bool {
		return name == "" || slices.ContainsFunc(*t.patterns, func(pattern string) bool { return wildcard.Match(pattern, name) })
	}
	return matches(event.Type) || slices.ContainsFunc(event.OtherTypes, matches)
}
