package keys

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestSpellsTermAgreesWithARegularExpression(t *testing.T) {
	terms, fillers := append(strings.Fields(secretTerms), senderWords()...), strings.Fields(fillerWords)
	words := slices.Concat(terms, fillers)
	anyWord := `(?:` + strings.Join(words, "|") + `)*`
	want := regexp.MustCompile(`^` + anyWord + `(?:` + strings.Join(terms, "|") + `)` + anyWord + `$`)
	for _, word := range words {
		if isFillerWord(word) != slices.Contains(fillers, word) || spellsTerm(word) != want.MatchString(word) {
			t.Errorf("%q is misjudged", word)
		}
	}
	g := generator{rand.New(rand.NewPCG(1, 4))}
	for range 500 {
		text := ""
		for range g.IntN(5) {
			from := [][]string{terms, fillers, fillers, {"s", "d", "e", "x"}}[g.IntN(4)]
			text += from[g.IntN(len(from))]
		}
		if got := spellsTerm(text); got != want.MatchString(text) {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
