package skim

import (
	"bytes"
	"math/bits"
)

// The functions in this file take the index of a value's first byte. They return the index after its
// last, or -1 if the value is malformed.

func numberEnd(text []byte, i int) int {
	for ; i < len(text); i++ {
		switch c := text[i]; {
		case '0' <= c && c <= '9', c == '-', c == '+', c == '.', c == 'e', c == 'E':
		case c <= ' ', c == ',', c == '}', c == ']':
			return i
		default:
			return -1
		}
	}
	return i
}

func stringEnd(text []byte, i int) int {
	for i++; ; i++ {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return -1
		}
		if i += n; !isEscaped(text, i) {
			return i + 1
		}
	}
}

// isEscaped reports whether an odd number of backslashes precedes a byte within a string.
func isEscaped(text []byte, i int) (escaped bool) {
	for ; text[i-1] == '\\'; i-- {
		escaped = !escaped
	}
	return escaped
}

// containerEnd takes an object or an array, which may be cut short by the end of the text. It works
// on the masks of a block at a time, as simdjson does, because a branch at each quote is too slow.
func containerEnd(text []byte, i int) int {
	depth := 0
	// These carry over from one block to the next: all bits within a string, and one after a backslash.
	var inString, escapesNext uint64
	for ; i < len(text); i += blockSize {
		quotes, backslashes, openers, closers := masks(text[i:])
		if inString != 0 && quotes == 0 {
			// A long string is left to a faster search.
			n := bytes.IndexByte(text[i:], '"')
			if n < 0 {
				break
			}
			if i, escapesNext = i+n, 0; isEscaped(text, i) {
				escapesNext = 1
			}
			quotes, backslashes, openers, closers = masks(text[i:])
		}
		escaped := escapesNext
		escapesNext = 0
		for rest := backslashes &^ escaped; rest != 0; {
			first := rest & -rest
			escaped, escapesNext = escaped|first<<1, first>>(blockSize-1)
			rest &^= first | first<<1
		}
		quoted := runningParity(quotes&^escaped) ^ inString
		if backslashes&^quoted != 0 {
			return -1
		}
		inString = -(quoted >> (blockSize - 1))
		openers, closers = openers&^quoted, closers&^quoted
		for ; closers != 0; closers &= closers - 1 {
			before := closers&-closers - 1
			if depth--; depth+bits.OnesCount64(openers&before) == 0 {
				return i + bits.TrailingZeros64(closers) + 1
			}
		}
		depth += bits.OnesCount64(openers)
	}
	return len(text)
}

// runningParity sets each bit at or below which an odd number of bits is set.
func runningParity(mask uint64) uint64 {
	mask ^= mask << 1
	mask ^= mask << 2
	mask ^= mask << 4
	mask ^= mask << 8
	mask ^= mask << 16
	return mask ^ mask<<32
}

const (
	blockSize = 64
	// laneSize is the number of bytes whose four masks fit side by side in one word.
	laneSize = 16
)

// classes gives a byte's bit in the lane of its class, for each of four neighbouring positions.
// Parentheses count as brackets because they do for gjson.
var classes = func() (table [4][256]uint64) {
	for lane, members := range []string{`"`, `\`, `{[(`, `}])`} {
		for position := range table {
			for _, c := range members {
				table[position][c] = 1 << (lane*laneSize + position)
			}
		}
	}
	return table
}()

// masks returns a bit for each of a text's first 64 bytes that is of a class.
func masks(text []byte) (quotes, backslashes, openers, closers uint64) {
	if len(text) < blockSize {
		var padded [blockSize]byte
		copy(padded[:], text)
		text = padded[:]
	}
	b, t := (*[blockSize]byte)(text), &classes
	four := func(i int) uint64 { return t[0][b[i]] | t[1][b[i+1]] | t[2][b[i+2]] | t[3][b[i+3]] }
	w0 := four(0) | four(4)<<4 | four(8)<<8 | four(12)<<12
	w1 := four(16) | four(20)<<4 | four(24)<<8 | four(28)<<12
	w2 := four(32) | four(36)<<4 | four(40)<<8 | four(44)<<12
	w3 := four(48) | four(52)<<4 | four(56)<<8 | four(60)<<12
	// Each word has a lane of each class, and two rounds of swaps give each class a word.
	const evenLanes, lowHalf = 0x0000ffff0000ffff, 0x00000000ffffffff
	w0, w1 = swap(w0, w1, laneSize, evenLanes)
	w2, w3 = swap(w2, w3, laneSize, evenLanes)
	w0, w2 = swap(w0, w2, 2*laneSize, lowHalf)
	w1, w3 = swap(w1, w3, 2*laneSize, lowHalf)
	return w0, w1, w2, w3
}

// swap exchanges the bits of b that are in the mask with those of a that lie shift places higher.
func swap(a, b uint64, shift uint, mask uint64) (uint64, uint64) {
	differing := (a>>shift ^ b) & mask
	return a ^ differing<<shift, b ^ differing
}
