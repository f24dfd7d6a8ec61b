package intake

import (
	"errors"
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

// strayMark finds what lists, quotations, placeholders, comments and regular expressions are written with,
// and what cannot be seen. A space within a pattern passes, since GitLab has types such as "Push Hook",
// unless it parts two names such as `invoice.paid`.
var strayMark = regexp.MustCompile(`[,;|\[\]{}"\x60“”„\\^\pC\x{FFFD}]|[^\PZ ]|^[ !'‘’]|[ $#'‘’]$|\w[./]\S+ .*\w[./]\S+`)

// CheckTypes refuses a pattern that was evidently meant as something else. It would match no event, and so
// the gate would acknowledge and ignore the very events that it was meant to pass on.
func CheckTypes(patterns []string) error {
	for _, pattern := range patterns {
		if pattern == "" {
			return errors.New("types has an empty pattern")
		} else if mark := strayMark.FindString(pattern); mark != "" {
			return fmt.Errorf("types %q would match nothing, because of %q; patterns are plain text with only spaces between them, "+
				"and no placeholders but a Caddyfile's {$NAME}; if a type really has such a mark, write * for it", pattern, mark)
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
