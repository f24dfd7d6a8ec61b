package keys

import (
	"strings"
	"sync"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme/preset"
)

const (
	// secretTerms are the words with which people name a secret, remark on one, or stand in for one.
	secretTerms = `secret secrets key keys token tokens password passphrase passwd webhook webhooks hook hooks signing signature hmac api
		auth authorization bearer shared client endpoint name value string credential credentials old new current previous next
		former legacy primary secondary backup rotate rotated rotates rotating rotation expire expired expires revoked
		deprecated disabled remove removed delete deleted unused needed required optional prod production staging dev
		development test testing live sandbox local default example sample dummy fake demo temp temporary change changed changes
		replace replaced replaces insert enter paste fill generate generated random placeholder redacted todo tbd fixme insecure
		undefined null nil none empty unset missing unknown configured provided sensitive hidden object true false edit file
		managed ansible terraform error found system security secure`
	// fillerWords join those terms, and say nothing by themselves.
	fillerWords = `a an the my your our me it is this that here goes to be in on of for from with by at as and or not no only while until
		after before please super very top long some set put use used do yet real actual`
)

// wordKind is what a run of small letters is among the stock words. Each kind outranks those before it.
type wordKind uint8

const (
	unknownWord wordKind = iota
	fillerWord
	termWord
)

// stockWords has the filler words, the terms and the senders' names, which count as terms. It also
// has the start of each as an unknown word, so that a search can tell when to stop.
var stockWords = sync.OnceValue(func() map[string]wordKind {
	kinds := map[string]wordKind{}
	add := func(kind wordKind, words ...string) {
		for _, word := range words {
			for end := range len(word) {
				kinds[word[:end]] = max(kinds[word[:end]], unknownWord)
			}
			kinds[word] = max(kinds[word], kind)
		}
	}
	add(fillerWord, strings.Fields(fillerWords)...)
	add(termWord, strings.Fields(secretTerms)...)
	add(termWord, senderWords()...)
	return kinds
})

func senderWords() (words []string) {
	for _, p := range preset.All() {
		// A name such as x is too likely to be part of a random secret.
		if sender, _, _ := strings.Cut(p.Name, "-"); len(sender) > 2 {
			words = append(words, sender)
		}
	}
	return words
}

func isFillerWord(letters string) bool { return stockWords()[strings.ToLower(letters)] == fillerWord }

// spellsTerm reports whether text is stock words run together, of which at least one is a term.
func spellsTerm(text string) bool {
	kinds := stockWords()
	// best has the highest kind of word in any way to split the text up to each place.
	best := make([]wordKind, len(text)+1)
	best[0] = fillerWord
	for start := range len(text) {
		for end := start + 1; best[start] != unknownWord && end <= len(text); end++ {
			kind, isStart := kinds[text[start:end]]
			if !isStart {
				break
			} else if kind != unknownWord {
				best[end] = max(best[end], best[start], kind)
			}
		}
	}
	return best[len(text)] == termWord
}
