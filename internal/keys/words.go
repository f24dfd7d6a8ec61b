package keys

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file tells what people write from what generators produce.

const (
	// maxWordLength is that of the longest words in common use. More letters are several words.
	maxWordLength = 20
	// maxFillerWords is the length of a long placeholder. A longer sentence may be a passphrase.
	maxFillerWords = 7
	// maxDigits is the length of a date. A longer number may be what makes a secret hard to guess.
	maxDigits = 8
)

var (
	consonant = regexp.MustCompile(`[b-df-hj-np-tv-xz]`)
	year      = regexp.MustCompile(`\b20\d\d\b`)
	// smallAlphanumeric matches what a generator without capitals or punctuation produces.
	smallAlphanumeric = regexp.MustCompile(`^[a-z0-9]+$`)
	// unspeakable matches letters that no word has: no vowel, or six consonants in a row.
	unspeakable = regexp.MustCompile(`^[b-df-hj-np-tv-xz]+$|[b-df-hj-np-tv-xz]{6}`)
)

const digits = "0123456789"

// pieces splits text at the blanks and the punctuation that separate words.
func pieces(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`_-.,:/'’"()!?`, c) })
}

// letterRuns splits text at everything but letters.
func letterRuns(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) })
}

func isNumber(text string) bool { return len(text) <= maxDigits && strings.Trim(text, digits) == "" }

// isOneCase reports text whose letters, after the first, are all small or all capitals.
func isOneCase(text string) bool {
	_, first := utf8.DecodeRuneInString(text)
	return text == strings.ToUpper(text) || text[first:] == strings.ToLower(text[first:])
}

// isTerm reports one or more stock words, as in "old", "GitHub" or "webhookSecret". Three letters
// in mixed case spell such a word by chance too often to count.
func isTerm(letters string) bool {
	return (len(letters) > 4 || isOneCase(letters)) && spellsTerm(strings.ToLower(letters))
}

// isWord reports letters that could be a word of three letters or more.
func isWord(text string) bool {
	length := utf8.RuneCountInString(text)
	if length < 3 || strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) }) {
		return false
	}
	return length <= maxWordLength && isOneCase(text) && !unspeakable.MatchString(strings.ToLower(text)) || isTerm(text)
}

// lettersInWords counts the bytes of text that are in words.
func lettersInWords(text string) (count int) {
	for _, run := range letterRuns(text) {
		if isWord(run) {
			count += len(run)
		}
	}
	return count
}

// isProse reports text that consists of words and numbers, whatever separates them. Most of its
// letters must be in real words, not in abbreviations.
func isProse(text string) bool {
	inWords, inOthers := 0, 0
	for _, piece := range pieces(text) {
		letters := strings.TrimRight(piece, digits)
		switch {
		case !isNumber(piece[len(letters):]):
			return false
		case isWord(letters):
			inWords += len(letters)
		case isFillerWord(letters):
		case len(letters) <= 3 && isOneCase(letters) && strings.Join(letterRuns(letters), "") == letters:
			inOthers += len(letters)
		default:
			return false
		}
	}
	return inWords > inOthers
}

// mentionsSecrets reports text with a stock word in it.
func mentionsSecrets(text string) bool {
	return slices.ContainsFunc(pieces(text), func(piece string) bool { return isTerm(strings.TrimRight(piece, digits)) })
}

// isFiller reports text made of stock words alone, such as "changeme123" or "your-secret-here".
func isFiller(text string) bool {
	words := pieces(text)
	joined := strings.Join(words, "")
	letters := strings.Join(strings.FieldsFunc(joined, unicode.IsDigit), "")
	return len(words) <= maxFillerWords && len(joined)-len(letters) <= maxDigits && isTerm(letters)
}

// isWordOrTwo reports text that is a heading or a piece of a passphrase sooner than a whole one.
func isWordOrTwo(text string) bool {
	runs := letterRuns(text)
	if len(runs) > 2 || !isProse(text) || !unicode.IsLetter([]rune(text)[0]) || strings.Trim(text, digits+"abcdef") == "" {
		return false
	}
	if mentionsSecrets(text) && len(text) <= maxWordLength {
		return true
	}
	// A short random secret in small letters can pass for a word, but it seldom has a word's share of
	// vowels or its pairs of letters. A capital or a separator shows a person's hand, in any language.
	letters := strings.ToLower(strings.Join(runs, ""))
	return len(text)-lettersInWords(text) <= 6 && len(consonant.FindAllString(letters, -1))*4 <= len(letters)*3 &&
		(!smallAlphanumeric.MatchString(text) || hasUsualPairs(letters))
}

// usualFollowers gives, for each letter from a to z, the letters that often follow it in a word.
var usualFollowers = [26]string{
	"bcdfgiklmnprstuvwxy", "abeilorsuy", "acehiklortuy", "adegilorsuy", "abcdefgilmnopqrstvwxy", "aefilortuy", "aeghilnorsu",
	"aeiortuy", "abcdefgklmnoprstvxz", "aeou", "aeins", "adeilostuvy", "abeimopsuy", "acdefgiklnostuvy", "abcdfgiklmnoprstuvwx",
	"aehiloprstuy", "u", "abcdefgiklmnoprstuvy", "acehiklmopstuwy", "acehilorstuwy", "abcdefgilmnprst", "aeio", "aehinors",
	"aceipt", "eimnopst", "aeio",
}

// hasUsualPairs reports whether letters from a to z follow each other as in words. More than half
// of all pairs are unusual. A few are allowed, because they turn up where two words are joined.
func hasUsualPairs(letters string) bool {
	const lettersPerUnusualPair = 8
	unusual := 0
	for i := 1; i < len(letters); i++ {
		if strings.IndexByte(usualFollowers[letters[i-1]-'a'], letters[i]) < 0 {
			unusual++
		}
	}
	return unusual <= len(letters)/lettersPerUnusualPair
}

// isRemark reports a sentence in which at least half of the words that carry meaning are stock
// words, or that has one of them and a date.
func isRemark(text string) bool {
	if !strings.Contains(text, " ") || !isProse(text) {
		return false
	}
	terms, others := 0, 0
	for _, run := range letterRuns(text) {
		if isTerm(run) {
			terms++
		} else if len(run) > 1 && !isFillerWord(run) {
			others++
		}
	}
	return terms > 0 && (terms >= others && terms > 1 || terms > others || year.MatchString(text))
}
