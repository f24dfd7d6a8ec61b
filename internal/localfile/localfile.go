// Package note keeps what a node must remember across a restart and cannot trust its store with, in small
// JSON files in Caddy's data folder.
//
// The gate must work without that folder, so a note that cannot be read or written is no error. It only
// means that less is remembered.
package note

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// Kind says what a note is about, and starts its file's name.
type Kind string

const (
	// Store notes show that a store has been in use, so that an empty one is not taken for a new one. None is
	// ever deleted, since its store may be that of another Caddy with the same data folder.
	Store Kind = "store"
	// Notify notes have what a URL has been told.
	Notify Kind = "notify"
)

// Note is one file. It is not safe for concurrent use, and the zero value keeps nothing.
type Note[T any] struct {
	path    string
	content []byte
}

func fileName(kind Kind, subject string) string {
	return fmt.Sprintf("%s-%.8x.json", kind, sha256.Sum256([]byte(subject)))
}

// Open returns the note about a subject, and what it says. If folder is empty, the note keeps nothing.
func Open[T any](folder string, kind Kind, subject string) (n *Note[T], value T) {
	if n = new(Note[T]); folder == "" {
		return n, value
	}
	n.path = filepath.Join(folder, fileName(kind, subject))
	n.content, _ = os.ReadFile(n.path)
	if read := new(T); json.Unmarshal(n.content, read) == nil {
		value = *read
	}
	return n, value
}

// Write replaces what the note says. It touches the disk only if that has changed.
func (n *Note[T]) Write(value T) {
	if content, _ := json.Marshal(value); n.path != "" && !bytes.Equal(content, n.content) {
		n.content = content
		_ = os.MkdirAll(filepath.Dir(n.path), 0o700)
		_ = os.WriteFile(n.path, content, 0o600)
	}
}
