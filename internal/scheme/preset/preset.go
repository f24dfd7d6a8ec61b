// Package preset describes the senders that a gate knows by name.
//
// An ordinary sender is one row in the senders_*.go file of its first letter, or in
// senders_standard.go if it follows Standard Webhooks. A row is a [scheme.Scheme],
// the [scheme.Traits] that a custom scheme cannot state, and a few words for the
// manual. A sender that signs what no description can express also has a
// [scheme.Format], in formats.go or a file of its own.
//
// A preset's defaults must never lose an honest event. Its id rule may not give
// two events one id, and its tolerance must admit the sender's last retry. Where
// a fact about the sender is unconfirmed, the row takes the choice that is safe
// either way. A long tolerance lets no replay through, because an id is remembered
// for longer than its time is accepted.
package preset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

// sender is one row of the tables.
type sender struct {
	scheme.Scheme
	scheme.Traits

	// The rest is wording for [Guarantees], with names in backquotes.

	// title is the sender's name as people write it, and evidence is where the
	// way that it signs was confirmed.
	title, evidence string
	// signs and identifies replace the wording that is derived from the scheme.
	signs, identifies string
	// unsigned lists what a receiver might wrongly take to be signed. A header
	// with the type or delivery id is added by itself, unless it is marked as signed.
	unsigned                   string
	signsDeliveryID, signsType bool
	note                       string
	// likelyID is the JSON path of what is thought to be the event's id. The preset
	// does not rely on it, and the manual offers it.
	likelyID string
}

// tables are built anew at each use, so that no caller can change another's preset.
var tables = []func() []sender{
	sendersAToB, sendersC, sendersDToF, sendersGToL, sendersMToO, sendersPToR, sendersS, sendersTToZ,
	standardSenders, keyedSenders,
}

// senders returns the rows of all tables in alphabetical order.
func senders() []*sender {
	var all []*sender
	for _, table := range tables {
		rows := table()
		for i := range rows {
			all = append(all, &rows[i])
		}
	}
	slices.SortFunc(all, func(a, b *sender) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// All returns every preset but [Trusted], in alphabetical order.
func All() []scheme.Scheme {
	rows := senders()
	all := make([]scheme.Scheme, len(rows))
	for i, s := range rows {
		all[i] = s.WithTraits(s.Traits)
	}
	return all
}

// Names returns every name that [Lookup] knows, in alphabetical order.
func Names() []string {
	names := []string{Trusted}
	for _, s := range senders() {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

// Lookup returns the preset with the given name. Its error suggests a name that
// is close.
func Lookup(name string) (scheme.Scheme, error) {
	s, err := find(name)
	if err != nil {
		return scheme.Scheme{}, err
	}
	return s.WithTraits(s.Traits), nil
}

func find(name string) (sender, error) {
	if name == Trusted {
		return trusted(), nil
	}
	for _, table := range tables {
		rows := table()
		for i := range rows {
			if rows[i].Name == name {
				return rows[i], nil
			}
		}
	}
	var names, titled []string
	for _, s := range append(senders(), new(trusted())) {
		names = append(names, s.Name)
		if s.isCalled(name) {
			titled = append(titled, s.Name)
		}
	}
	if name == "custom" {
		return sender{}, errors.New("custom is not a preset: it is described in a gate's own block, as docs/custom-schemes.md shows")
	}
	if nearest := cmp.Or(strings.Join(titled, " or "), scheme.Nearest(name, append(names, "custom"))); nearest != "" {
		return sender{}, fmt.Errorf("unknown scheme %q: did you mean %s?", name, nearest)
	}
	// The word is not repeated: it may be a secret written where the scheme belongs.
	return sender{}, fmt.Errorf("unknown scheme: `caddy webhook schemes` lists all %d", len(names))
}

// isCalled reports whether word is in the sender's name or title, as WhatsApp is in Meta's.
func (s sender) isCalled(word string) bool {
	words := strings.FieldsFunc(s.Name+" "+s.title, func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.ContainsFunc(words, func(other string) bool { return strings.EqualFold(other, word) })
}
