package store

import (
	"errors"
	"time"
)

// Memos are small facts on which the nodes of a fleet agree, such as which problems have been
// announced. A store keeps each under a name, and looks only at its version.
type Memos interface {
	// ReadMemo returns the zero Memo if there is none of that name.
	ReadMemo(name string) (Memo, error)
	// WriteMemo replaces a memo, or deletes it if Value is empty, provided that its version is still
	// replaces. That is zero if there is none. The write also counts as made if the memo already has the
	// new version, which means that it was sent twice.
	WriteMemo(name string, memo Memo, replaces Token) (made bool, err error)
}

// Memo is one fact, of some hundred kilobytes at most.
type Memo struct {
	// Version is a new [Token] at every write.
	Version Token
	Value   []byte
}

// TimeMemo names a memo that says when something last happened.
type TimeMemo string

// maxMemoRounds bounds the tries at a memo that other nodes keep changing meanwhile.
const maxMemoRounds = 16

// Read returns the zero time if the memo was never advanced.
func (name TimeMemo) Read(memos Memos) (time.Time, error) {
	memo, err := memos.ReadMemo(string(name))
	return memo.time(), err
}

// Advance sets the memo to a time, or to just after the one that it has if that is later. So it always
// changes, whatever the nodes' clocks say.
func (name TimeMemo) Advance(memos Memos, to time.Time) error {
	for range maxMemoRounds {
		old, err := memos.ReadMemo(string(name))
		if err != nil {
			return err
		}
		if !to.After(old.time()) {
			to = old.time().Add(time.Nanosecond)
		}
		value := to.UTC().AppendFormat(nil, time.RFC3339Nano)
		if made, err := memos.WriteMemo(string(name), Memo{Version: NewToken(), Value: value}, old.Version); made || err != nil {
			return err
		}
	}
	return errors.New("a memo keeps changing")
}

func (m Memo) time() time.Time {
	t, _ := time.Parse(time.RFC3339Nano, string(m.Value)) // a missing or damaged memo has the zero time
	return t
}
