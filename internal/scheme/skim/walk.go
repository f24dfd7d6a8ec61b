package skim

import (
	"bytes"
	"math/bits"

	"github.com/tidwall/gjson"
)

// each yields the index of each path in the set.
func (s pathSet) each(yield func(int) bool) {
	for s != 0 && yield(bits.TrailingZeros64(uint64(s))) {
		s &= s - 1
	}
}

// walk is one pass over a text. It enters only the objects and arrays that lie on a wanted path. Its
// methods that read take the index at which to start, and return the one at which to go on, which is
// the text's length if the walk is over.
type walk struct {
	text    []byte
	paths   []path
	answers []string
	// wanted are the paths that could still change an answer.
	wanted pathSet
	// plausible are the paths whose names have been seen somewhere in the text.
	plausible pathSet
	names     nameSearch
	malformed bool
}

func (w *walk) run() {
	if i := w.skipSpace(0); i < len(w.text) && isOpener(w.text[i]) {
		w.container(i, 0, w.wanted)
	}
}

func isOpener(c byte) bool { return c == '{' || c == '[' }

func (w *walk) skipSpace(i int) int {
	text := w.text
	for i < len(text) && text[i] <= ' ' {
		i++
	}
	return i
}

// unexpected ends the walk. A text that merely stops is not malformed, since callers cut long ones.
func (w *walk) unexpected(i int) int {
	w.malformed = w.malformed || i < len(w.text)
	return len(w.text)
}

func (w *walk) has(i int, c byte) bool { return i < len(w.text) && w.text[i] == c }

// container reads an object or an array, to which the given paths have led in depth steps.
func (w *walk) container(i, depth int, paths pathSet) int {
	isObject, closer := w.text[i] == '{', byte(']')
	if isObject {
		closer = '}'
	}
	if i = w.skipSpace(i + 1); w.has(i, closer) {
		return i + 1
	}
	for position := 0; ; position++ {
		var name []byte
		if isObject {
			name, i = w.name(i)
		}
		var ending, passing pathSet
		for p := range (paths & w.wanted).each {
			steps := w.paths[p].steps
			switch step := &steps[depth]; {
			case isObject && step.name != string(name), !isObject && step.position != position:
			case depth == len(steps)-1:
				ending |= 1 << p
			default:
				passing |= 1 << p
			}
		}
		switch i = w.skipSpace(w.value(i, depth+1, ending, passing)); {
		case w.wanted == 0:
			return len(w.text)
		case w.has(i, closer):
			return i + 1
		case !w.has(i, ','):
			return w.unexpected(i)
		}
		i = w.skipSpace(i + 1)
	}
}

// name reads a member up to its value.
func (w *walk) name(i int) (name []byte, next int) {
	if !w.has(i, '"') {
		return nil, w.unexpected(i)
	}
	// Names are short, so a plain loop finds the end of one sooner than a call would.
	text, end := w.text, i+1
	for end < len(text) && text[end] != '"' && text[end] != '\\' {
		end++
	}
	if w.has(end, '"') {
		name, end = text[i+1:end], end+1
	} else if end = stringEnd(text, i); end >= 0 {
		name = []byte(unquote(text[i:end]))
	} else {
		return nil, len(text)
	}
	if i = w.skipSpace(end); !w.has(i, ':') {
		return nil, w.unexpected(i)
	}
	return name, w.skipSpace(i + 1)
}

// value reads a value at which some paths end, and through which others pass.
func (w *walk) value(i, depth int, ending, passing pathSet) int {
	if i == len(w.text) || ending|passing == 0 && !w.isWorthGoingOn() {
		return len(w.text)
	}
	w.wanted &^= ending
	var end int
	switch c := w.text[i]; {
	case isOpener(c) && passing != 0:
		return w.container(i, depth, passing)
	case isOpener(c) && w.wanted == 0:
		return len(w.text)
	case isOpener(c):
		if end = containerEnd(w.text, i); end < 0 {
			return w.unexpected(i)
		}
	case c == '"':
		if end = stringEnd(w.text, i); end < 0 {
			return len(w.text)
		} else if ending != 0 {
			w.answer(ending, unquote(w.text[i:end]))
		}
	case c == '-' || '0' <= c && c <= '9':
		if end = numberEnd(w.text, i); end < 0 {
			return w.unexpected(i)
		} else if ending != 0 {
			w.answer(ending, string(w.text[i:end]))
		}
	case bytes.HasPrefix(w.text[i:], []byte("null")), bytes.HasPrefix(w.text[i:], []byte("true")):
		return i + len("null")
	case bytes.HasPrefix(w.text[i:], []byte("false")):
		return i + len("false")
	default:
		return w.unexpected(i)
	}
	return end
}

// answer takes the text at which paths end. It outranks the later paths of the same question.
func (w *walk) answer(paths pathSet, text string) {
	if text == "" {
		return
	}
	for p := range paths.each {
		answer := w.paths[p].answer
		w.answers[answer] = text
		for later := p + 1; later < len(w.paths) && w.paths[later].answer == answer; later++ {
			w.wanted &^= 1 << later
		}
	}
}

// isWorthGoingOn gives up the paths that the text cannot have, until it meets one that it may have.
// Searching for a name is several times as fast as walking to the end to learn that it is absent.
func (w *walk) isWorthGoingOn() bool {
	for w.wanted&w.plausible == 0 && w.wanted != 0 {
		p := bits.TrailingZeros64(uint64(w.wanted))
		if w.names.mayHaveAll(w.text, w.paths[p].steps) {
			w.plausible |= 1 << p
		} else {
			w.wanted &^= 1 << p
		}
	}
	return w.wanted != 0
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	return gjson.Parse(string(quoted)).Str
}
