// Package wildcard matches the patterns by which gates, queues and operators choose types of event.
//
// A pattern must fit the whole text, and case counts. Every pattern is valid, and matching never
// backtracks, so a type that a sender chose cannot make it slow.
package wildcard

import "strings"

// Match reports whether text fits pattern, in which * stands for any run of characters and every other
// character for itself.
func Match(pattern, text string) bool {
	literal, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return text == literal
	}
	text, fits := strings.CutPrefix(text, literal)
	for fits {
		if literal, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(text, literal)
		}
		_, text, fits = strings.Cut(text, literal)
	}
	return false
}
