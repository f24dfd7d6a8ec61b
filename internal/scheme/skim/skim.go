// Package skim finds a few strings and numbers in a JSON text, in one pass that ends as soon as it can.
//
// A path is names and array positions with dots between them, such as data.items.0.id. It must have
// none of gjson's escapes, wildcards or queries. The answer is then the one that gjson gives, on which
// stored ids depend: of two members with one name the first counts, and a text that is cut short or
// malformed gives what can be found in it. Nothing is validated, so a body that no signature covers
// belongs in package strict.
package skim

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// step is one part of a path.
type step struct {
	name string
	// position is what the name means in an array, and negative if it is no number.
	position int
}

func appendSteps(steps []step, path string) []step {
	for name := range strings.SplitSeq(path, ".") {
		next := step{name, -1}
		if name != "" && '0' <= name[0] && name[0] <= '9' {
			if position, err := strconv.Atoi(name); err == nil {
				next.position = position
			}
		}
		steps = append(steps, next)
	}
	return steps
}

// path is one place in which an answer may be.
type path struct {
	steps []step
	// answer is the index of the answer that the path gives.
	answer int
}

// pathSet has a bit for each path of a walk.
type pathSet uint64

const pathsPerWalk = 64

// A Query asks several questions of a text at once. The zero value asks none.
type Query struct{ paths []path }

// NewQuery takes the paths of each question, of which the first that has a text gives the answer.
// Empty paths are left out.
func NewQuery(questions ...[]string) Query {
	var q Query
	for answer, alternatives := range questions {
		for _, text := range alternatives {
			if text != "" {
				q.paths = append(q.paths, path{appendSteps(nil, text), answer})
			}
		}
	}
	return q
}

// IsEmpty reports whether the query has no path, and so needs no text.
func (q Query) IsEmpty() bool { return len(q.paths) == 0 }

// Find puts the answer to each question, as [Text] gives it, at the question's index. The answers
// must be empty at first.
func (q Query) Find(text []byte, answers []string) {
	for rest := q.paths; len(rest) > 0; {
		some := rest[:min(len(rest), pathsPerWalk)]
		find(text, some, answers)
		rest = rest[len(some):]
	}
}

// Text returns a copy of the string or number at a path, or "". A number keeps its digits, which a
// float would round into another event's.
func Text(text []byte, at string) string {
	var room [8]step
	var answer [1]string
	find(text, []path{{steps: appendSteps(room[:0], at)}}, answer[:])
	return answer[0]
}

// TextOf is [Text] for a value that gjson has found.
func TextOf(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

// find gives the answers that are still empty.
func find(text []byte, paths []path, answers []string) {
	var open pathSet
	for i, p := range paths {
		if answers[p.answer] == "" {
			open |= 1 << i
		}
	}
	w := walk{text: text, paths: paths, answers: answers, wanted: open}
	if w.run(); !w.malformed {
		return
	}
	// What a malformed text means is left to gjson, so that it cannot depend on which paths are asked together.
	for i := range open.each {
		answers[paths[i].answer] = ""
	}
	for i := range open.each {
		if answer := &answers[paths[i].answer]; *answer == "" {
			*answer = TextOf(gjson.GetBytes(text, paths[i].String()))
		}
	}
}

func (p path) String() string {
	var text []byte
	for _, s := range p.steps {
		text = append(append(text, s.name...), '.')
	}
	return string(text[:len(text)-1])
}
