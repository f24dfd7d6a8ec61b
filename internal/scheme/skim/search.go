package skim

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"encoding/hex"
)

// nameSearch tells, without regard to a text's structure, that no member in it can have some name.
// When in doubt, it says that one may.
type nameSearch struct {
	// disguised is whether the text may spell a letter as an escape. It is set once checked is.
	checked, disguised bool
	// absent is the last name that was not found. Alternative paths often share it.
	absent string
}

func (s *nameSearch) mayHaveAll(text []byte, steps []step) bool {
	for _, step := range steps {
		if s.disguised || step.position >= 0 || !isWord(step.name) || step.name != s.absent && opensString(text, step.name) {
			continue
		}
		if s.absent = step.name; !s.checked {
			s.checked, s.disguised = true, mayEscapeWordByte(text)
		}
		return s.disguised
	}
	return true
}

// isWord reports whether a name has only characters that no usual encoder escapes.
func isWord(name string) bool {
	for i := range len(name) {
		if !isWordByte(name[i]) {
			return false
		}
	}
	return name != ""
}

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_'
}

const (
	// A text is searched in stretches. The first are short, because a search often ends in them.
	firstStretch, stretch = 256, 2048
	// stride is how many places are tested at once.
	stride = 32
)

// mayEscapeWordByte looks for an escape such as \u0061. Backslashes and the letter u can both be
// common, so it looks for neighbours that differ as those two do, which vector instructions find.
func mayEscapeWordByte(text []byte) bool {
	// Among more candidates than these, it is quicker to give up and walk the text.
	candidates := 8 + len(text)/64
	var differences [stretch]byte
	for {
		first := bytes.IndexByte(text, '\\')
		if first < 0 || len(text)-first < len(`\u0061`) {
			return false
		}
		text = text[first:]
		size := subtle.XORBytes(differences[:], text[:min(len(text), stretch)], text[1:])
		for i := 0; ; i++ {
			n := bytes.IndexByte(differences[i:size], '\\'^'u')
			if n < 0 {
				break
			}
			if i, candidates = i+n, candidates-1; candidates < 0 || startsWithEscapedWordByte(text[i:]) {
				return true
			}
		}
		text = text[size:]
	}
}

func startsWithEscapedWordByte(text []byte) bool {
	digits, ok := bytes.CutPrefix(text, []byte(`\u00`))
	if !ok || len(digits) < 2 {
		return false
	}
	var code [1]byte
	_, err := hex.Decode(code[:], digits[:2])
	return err == nil && isWordByte(code[0])
}

// opensString reports whether a word follows a quote anywhere. It works inwards from both ends of
// the text, where wanted members mostly are.
func opensString(text []byte, word string) bool {
	for low, high, size := 0, len(text), firstStretch; low < high; size = stretch {
		head := min(low+size, high)
		tail := max(high-size, head)
		if opensStringIn(text, low, head, word) || opensStringIn(text, tail, high, word) {
			return true
		}
		low, high = head, tail
	}
	return false
}

// opensStringIn does not use bytes.Index, which goes a byte at a time when the first byte is as
// common as a quote.
func opensStringIn(text []byte, from, to int, word string) bool {
	count := min(to, len(text)-len(word)) - from
	if count <= 0 {
		return false
	}
	text = text[from : from+count+len(word)]
	if count > firstStretch && !hasEachByte(text, word) {
		return false
	}
	for i := 0; i < count; i += stride {
		i += misses(text[i:], word)
		for at := i; at < min(i+stride, count); at++ {
			if text[at] == '"' && string(text[at+1:at+1+len(word)]) == word {
				return true
			}
		}
	}
	return false
}

// hasEachByte quickly rules out a stretch within a long string, and one that lacks a rare letter.
func hasEachByte(text []byte, word string) bool {
	has := bytes.IndexByte(text, '"') >= 0
	for i := 0; has && i < len(word); i++ {
		has = bytes.IndexByte(text, word[i]) >= 0
	}
	return has
}

// misses returns the length of the leading strides in which a quote and the word's first and last
// bytes are nowhere in place.
func misses(text []byte, word string) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	size, load := len(word), binary.LittleEndian
	first, last := ones*uint64(word[0]), ones*uint64(word[size-1])
	i := 0
	for ; i+size+stride <= len(text); i += stride {
		starts, ends := (*[stride + 1]byte)(text[i:]), (*[stride]byte)(text[i+size:])
		// A byte of x is zero where all three are in place, and subtracting one then sets its high bit.
		hits := func(at int) uint64 {
			x := (load.Uint64(starts[at:]) ^ ones*'"') | (load.Uint64(starts[at+1:]) ^ first) | (load.Uint64(ends[at:]) ^ last)
			return (x - ones) &^ x
		}
		if (hits(0)|hits(8)|hits(16)|hits(24))&highs != 0 {
			break
		}
	}
	return i
}
