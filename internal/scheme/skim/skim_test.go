package skim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// writer makes JSON texts from so few names that paths often meet them, and duplicates are common.
type writer struct{ *rand.Rand }

var (
	names     = []string{"id", "type", "data", "a", "0", "1", "full_name", "a/b", "é"}
	spellings = []string{`\u0069d`, `typ\u0065`, `full\u005Fname`, `a\/b`, `\u00e9`, `ids`, ``, `i\"d`}
	pieces    = []string{`\"`, `\\`, `\\\\`, `\n`, `\u003c`, `\ud83d\ude00`, `{`, `}`, `[`, `]`, `(`, `,`, `:`, `é`, ` `, `id`, `\"id\":1`}
	scalars   = []string{`null`, `true`, `false`, `0`, `-1.50e+3`, `9007199254740993`, `""`}
	damage    = []string{`"`, `\`, `{`, `}`, `[`, `]`, `(`, `)`, `,`, `:`, `NaN`, `-Infinity`, "\x00", `\q`, `\u00`, `x`, ` `, ``}
)

func (w writer) pick(from []string) string { return from[w.IntN(len(from))] }

func (w writer) space() string { return w.pick([]string{"", "", "", " ", "\r\n\t  "}) }

func (w writer) value(depth int) string {
	switch kind := w.IntN(8); {
	case kind < 3 && depth > 0:
		return w.container(depth - 1)
	case kind < 5:
		return w.pick(scalars)
	}
	text := strconv.Itoa(w.IntN(1000))
	for range w.IntN(5) {
		text += w.pick(pieces)
		if w.IntN(8) == 0 {
			text += strings.Repeat(w.pick([]string{"x", `\\`, "}"}), w.IntN(1<<w.IntN(13)))
		}
	}
	return `"` + text + `"`
}

func (w writer) container(depth int) string {
	brackets, items := w.pick([]string{"{}", "{}", "[]"}), make([]string, w.IntN(7))
	for i := range items {
		if items[i] = w.space() + w.value(depth) + w.space(); brackets == "{}" {
			name := w.pick(names)
			if w.IntN(20) == 0 {
				name = w.pick(spellings)
			}
			items[i] = w.space() + `"` + name + `"` + w.space() + ":" + items[i]
		}
	}
	return brackets[:1] + strings.Join(items, ",") + w.space() + brackets[1:]
}

func (w writer) paths(most int) []string {
	paths := make([]string, 1+w.IntN(most))
	for i := range paths {
		for paths[i] = w.pick(names); w.IntN(2) == 0; {
			paths[i] += "." + w.pick(names)
		}
	}
	return paths
}

// compare fails unless every answer is gjson's, and returns how many are not empty.
func compare(t *testing.T, text []byte, questions ...[]string) (found int) {
	t.Helper()
	answers := make([]string, len(questions))
	NewQuery(questions...).Find(text, answers)
	for i, paths := range questions {
		first := ""
		for _, path := range paths {
			want := TextOf(gjson.GetBytes(text, path))
			if got := Text(text, path); got != want {
				t.Fatalf("%s in %q: got %q, want %q", path, text, got, want)
			}
			first = cmp.Or(first, want)
		}
		if answers[i] != first {
			t.Fatalf("question %d of %q in %q: got %q, want %q", i, questions, text, answers[i], first)
		} else if first != "" {
			found++
		}
	}
	return found
}

func TestAnswersAreThoseOfGJSON(t *testing.T) {
	rounds := 6000
	if testing.Short() {
		rounds = 1500
	}
	w, found := writer{rand.New(rand.NewPCG(1, 2))}, 0
	for round := range rounds {
		text, most := w.space()+w.container(3), 3
		if round%100 == 0 {
			most = 2 * pathsPerWalk
		}
		questions := [][]string{w.paths(1), w.paths(most), w.paths(most)}
		found += compare(t, []byte(text), questions...)
		compare(t, []byte(text[:w.IntN(len(text))]), questions...)
		for range 3 {
			at := w.IntN(len(text))
			text = text[:at] + w.pick(damage) + text[at+w.IntN(2):]
			compare(t, []byte(text), questions...)
		}
	}
	if found < rounds/4 {
		t.Errorf("only %d answers were not empty, so the texts test too little", found)
	}
}

// Leaving everything to gjson would give the right answers too, but slowly.
func TestValidTextsAreNotLeftToGJSON(t *testing.T) {
	w := writer{rand.New(rand.NewPCG(3, 4))}
	for range 2000 {
		text := []byte(w.container(3))
		if !json.Valid(text) {
			t.Fatalf("%q is not JSON", text)
		} else if end := containerEnd(append(text, `,"}":[]}`...), 0); end != len(text) {
			t.Fatalf("%q ends at %d, not at %d", text, len(text), end)
		}
		pass := walk{text: text, paths: NewQuery(w.paths(1)).paths, answers: []string{""}, wanted: 1, plausible: 1}
		if pass.run(); pass.malformed {
			t.Fatalf("%q was taken for malformed", text)
		}
	}
}

func TestANameIsFoundAtEveryOffset(t *testing.T) {
	const size = 2*firstStretch + 3*stretch
	filler := strings.Repeat(`"tape\n",`, size)
	for _, member := range []string{`"type":7`, `"t\u0079pe":7`} {
		for at := range size {
			text := []byte(filler[:at] + member + filler[at:size])
			if !new(nameSearch).mayHaveAll(text, appendSteps(nil, "type")) {
				t.Fatalf("%s was missed at %d", member, at)
			}
		}
	}
	if new(nameSearch).mayHaveAll([]byte(filler+`"\u003c\u00e9 type"`), appendSteps(nil, "tape.0.type")) {
		t.Error("a name that the text lacks was not ruled out")
	}
}

// Random texts seldom or never have these forms.
func TestOddTextsGiveTheAnswersOfGJSON(t *testing.T) {
	for _, text := range []string{
		"\uFEFF" + `{"id":1}`, "\x01\v" + `{"id":1}`, `x{"id":1}`, `{"a":1}{"id":2}`, `{"a":1,}"id":2`, `{"id":"","id":"b"}`, `{"id":null,"id":2}`,
		`{"x":0,"id\q":1}`, `{"x":0,"id\u":1}`, `{"x":0,"\u0069\u0064":1}`, `{"x":0,"\U0069d":1}`, `{"x":0,"i\u+064":1}`, "{\"x\":0,\"id\x01\\n\":1}",
		`{"id":"\ud83d"}`, "{\"id\":\"a\tb\xff\"}", "{\"id\":\"a\tb\\n\"}", `{"id":1.}`, `{"id":-}`, `{"id":+1}`, `{"id":1"x"}`, `{"x":nullx,"id":1}`,
		`{"a":[],"a":[{"id":1}]}`, `{"a":{"0":{"id":1}}}`, `{"a":[,{"id":1}]}`, `[0,7]`, `{"01":1,"1":2}`, `{"a.0.id":1}`, `{"$id":1,"a:b-c":2}`,
	} {
		compare(t, []byte(text), []string{"id"}, []string{"a.0.id", "01", "99999999999999999999"}, []string{"$id", "a:b-c"})
	}
}

func TestAnswersDoNotAliasTheText(t *testing.T) {
	text, answers := []byte(`{"a":"x","b":12,"c":"\n"}`), make([]string, 3)
	NewQuery([]string{"a"}, []string{"b"}, []string{"c"}).Find(text, answers)
	if clear(text); !slices.Equal(answers, []string{"x", "12", "\n"}) {
		t.Errorf("got %q", answers)
	}
}

func FuzzAnswersAreThoseOfGJSON(f *testing.F) {
	f.Add([]byte(`{"data":{"x":NaN},"id":"a","a":[{"id":1},"\"]"],"type":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		compare(t, text, []string{"id"}, []string{"data.id", "a.0.id", "1"}, []string{"type"})
	})
}

// BenchmarkFind compares a query with gjson, on bodies of several shapes that do not repeat themselves.
func BenchmarkFind(b *testing.B) {
	w := writer{rand.New(rand.NewPCG(5, 6))}
	words := strings.Fields("id amount currency created status description metadata url quantity price tax_rates name email period plan livemode")
	record := func() string {
		members := make([]string, 3+w.IntN(8))
		for i := range members {
			members[i] = fmt.Sprintf(`"%s":%s`, w.pick(words), w.pick([]string{
				`null`, `false`, strconv.Itoa(w.IntN(1e6)), fmt.Sprintf(`"%s_%x"`, w.pick(words), w.Uint64()),
				fmt.Sprintf(`"https://example.com/%s/%d"`, w.pick(words), w.IntN(1e4)), fmt.Sprintf(`[[%d,%d],{"%s":"a"}]`, w.IntN(99), w.IntN(1e4), w.pick(words)),
			}))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	shapes := []struct {
		name, open, closing string
		item                func() string
	}{
		{"records", `"lines":[`, `{}]`, func() string { return record() + "," }},
		{"flat", ``, `"n":1`, func() string { return fmt.Sprintf(`"%s%d":"%x",`, w.pick(words), w.IntN(1e4), w.Uint32()) }},
		{"string", `"file":["`, `"]`, func() string { return w.pick(words) + w.pick([]string{" ", " ", " ", `\n`}) }},
	}
	const wanted = `"type":"invoice.paid","customer":"cus_1"`
	paths := []string{"type", "customer"}
	query := NewQuery(paths[:1], paths[1:])
	for _, size := range []int{2 << 10, 1 << 20} {
		for _, shape := range shapes {
			filler := []byte(shape.open)
			for len(filler) < size {
				filler = append(filler, shape.item()...)
			}
			for _, place := range [][2]string{{"first", wanted + ",%s"}, {"last", "%s," + wanted}, {"absent", "%s"}, {"elsewhere", `%s,"x":{` + wanted + "}"}} {
				text := fmt.Appendf(nil, "{"+place[1]+"}", string(filler)+shape.closing)
				name := fmt.Sprintf("%d/%s/%s/", size, shape.name, place[0])
				b.Run(name+"skim", func(b *testing.B) {
					for b.Loop() {
						query.Find(text, make([]string, 2))
					}
				})
				b.Run(name+"gjson", func(b *testing.B) {
					for b.Loop() {
						gjson.GetManyBytes(text, paths...)
					}
				})
			}
		}
	}
}
