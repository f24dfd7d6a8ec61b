package bolt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// errFileGone marks the one loss that the store can mend by itself.
var errFileGone = errors.New("has been deleted or moved")

// checkName returns store.ErrNotDurable unless the path still leads to the open file. Writes
// to a file that has lost its name succeed, but a restart would find none of them.
func checkName(path string, open fs.FileInfo) error {
	if surelyLeadsTo(path, open) {
		return nil
	}
	found, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %s %w", store.ErrNotDurable, path, errFileGone)
	case err != nil:
		return fmt.Errorf("%w: %w", store.ErrNotDurable, err)
	case !os.SameFile(found, open):
		return fmt.Errorf("%w: %s has been replaced by another file; move that one away to keep what this process has stored, or restart to use it", store.ErrNotDurable, path)
	}
	return nil
}

// keepName is checkName, but writes a file that is gone back under its name. Another file in its place
// is left alone, since that may be a backup that was put there on purpose, or another process's store.
// Only the batch that is running may call it.
func (s *Store) keepName() error {
	if s.renamed != "" {
		if err := syncFolder(s.renamed); err != nil {
			return fmt.Errorf("%w: %w", store.ErrNotDurable, err)
		}
		s.renamed = ""
	}
	lost := checkName(s.path, s.info)
	if !errors.Is(lost, errFileGone) {
		return lost
	}
	var other file
	err := createFile(s.path, func(draft string) error {
		err := s.view(func(tx *bbolt.Tx) error { return tx.CopyFile(draft, 0o600) })
		if err != nil {
			return err
		}
		// The copy is opened, and so locked, before it has the name under which another process could find it.
		if other, err = openFile(draft, false); err != nil {
			return err
		}
		return other.db.Sync()
	})
	if err == nil {
		err = checkName(s.path, other.info)
	}
	if err == nil {
		s.swapping.Lock()
		other, s.file = s.file, other
		s.swapping.Unlock()
	}
	// This is the old file if the copy has taken its place, and otherwise the copy. Neither is needed.
	if other.db != nil {
		_ = other.db.Close()
	}
	if err != nil {
		return fmt.Errorf("%w, and writing it back failed: %w", lost, err)
	}
	return nil
}

// draftName returns a new name beside path, for a file that is to take its place.
func draftName(path string) string { return path + "." + rand.Text() }

// removeDrafts deletes the drafts that a crash has left, beside path and beside what it links to.
func removeDrafts(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	for _, path := range []string{path, target} {
		isDraft := regexp.MustCompile("^" + regexp.QuoteMeta(filepath.Base(path)) + `\.[A-Z2-7]{26}$`)
		entries, failure := os.ReadDir(filepath.Dir(path))
		err = errors.Join(err, failure)
		for _, entry := range entries {
			if isDraft.MatchString(entry.Name()) {
				err = errors.Join(err, os.Remove(filepath.Join(filepath.Dir(path), entry.Name())))
			}
		}
	}
	return err
}
