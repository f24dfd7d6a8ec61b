// Package localfile keeps what a node must remember across a restart and cannot trust its store with, in
// small JSON files in Caddy's data folder.
//
// The gate must work without that folder, so a file that cannot be read or written is no error. It only
// means that less is remembered.
package localfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// Kind says what a file is about, and starts its name.
type Kind string

const (
	// Store files show that a store has been in use, so that an empty one is not taken for a new one. None is
	// ever deleted, since its store may be that of another Caddy with the same data folder.
	Store Kind = "store"
	// Notify files have what a URL has been told.
	Notify Kind = "notify"
)

// File has one value. It is not safe for concurrent use, and the zero value keeps nothing.
type File[T any] struct {
	path    string
	content []byte
}

func fileName(kind Kind, subject string) string {
	return fmt.Sprintf("%s-%.8x.json", kind, sha256.Sum256([]byte(subject)))
}

// Open returns the file about a subject, and what it says. If folder is empty, nothing is kept.
func Open[T any](folder string, kind Kind, subject string) (f *File[T], value T) {
	if f = new(File[T]); folder == "" {
		return f, value
	}
	f.path = filepath.Join(folder, fileName(kind, subject))
	f.content, _ = os.ReadFile(f.path)
	if read := new(T); json.Unmarshal(f.content, read) == nil {
		value = *read
	}
	return f, value
}

// Write replaces what the file says. It touches the disk only if that has changed.
func (f *File[T]) Write(value T) {
	if content, _ := json.Marshal(value); f.path != "" && !bytes.Equal(content, f.content) {
		f.content = content
		_ = os.MkdirAll(filepath.Dir(f.path), 0o700)
		_ = os.WriteFile(f.path, content, 0o600)
	}
}
