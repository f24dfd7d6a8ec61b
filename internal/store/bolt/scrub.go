package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"go.etcd.io/bbolt"
)

const (
	// scrubTime and scrubPages bound one part of a scrub, since writes wait behind it. The pages count
	// because the next commit's sync has to write them out.
	scrubTime  = 10 * time.Millisecond
	scrubPages = 256
)

// errClosing ends a chore that would hold up Close.
var errClosing = errors.New("the store is closing")

// Scrub implements [store.Store] by overwriting the free pages with zeros. bbolt writes whole pages from
// clean buffers, so a page that is in use has nothing deleted in it, and one pass is enough however pages
// are reused meanwhile. Nothing refers to a free page, so a crash does no harm, and no room is needed.
//
// The leftovers are deleted first, and that does need room. If it fails, the bodies are cleared all the same.
func (s *Store) Scrub() error {
	indexErr := s.deleteLeftovers()
	if err := s.scrubFreePages(); err != nil {
		return fmt.Errorf("clearing the free pages of %s: %w", s.path, err)
	} else if indexErr != nil {
		return fmt.Errorf("clearing the index of %s: %w", s.path, indexErr)
	}
	return nil
}

func (s *Store) scrubFreePages() error {
	s.tidying.Lock()
	defer s.tidying.Unlock()
	err := s.betweenWrites(func() error {
		if err := s.keepName(); err != nil {
			return err
		}
		return removeDrafts(s.path)
	})
	for next := 0; next >= 0 && err == nil; {
		err = s.betweenWrites(func() (err error) {
			next, err = s.scrubFrom(next)
			return err
		})
		if s.isClosing() {
			err = errClosing
		}
	}
	return err
}

// scrubFrom clears some pages durably, and returns the number of the next one, or -1 at the end of the file.
func (s *Store) scrubFrom(first int) (next int, err error) {
	// After a failed sync, a crash could go back to a transaction that uses the pages which are now free.
	if _, err := s.transact(nil); err != nil {
		return 0, err
	}
	// So may a reader of an earlier transaction. Those that start after this wait see the latest.
	s.swapping.Lock()
	handle := s.handle
	s.swapping.Unlock()

	var cleared int
	// Only a write transaction may consult the list of free pages.
	_, err = s.update(func(tx *bbolt.Tx) (bool, error) {
		size, began := tx.DB().Info().PageSize, time.Now()
		page, zeros := make([]byte, size), make([]byte, size)
		for next = first; next == first || cleared < scrubPages && time.Since(began) < scrubTime; next++ {
			// There is no information on the pages past the last one in use, where a failed commit may have written.
			if info, err := tx.Page(next); err != nil {
				return false, err
			} else if info != nil && info.Type != "free" {
				continue
			}
			at := int64(next) * int64(size)
			n, err := handle.ReadAt(page, at)
			if err != nil && !errors.Is(err, io.EOF) {
				return false, err
			} else if n == 0 {
				next = -1
				break
			}
			// A page that was never written may take no room on the disk, and should stay that way.
			if !bytes.Equal(page[:n], zeros[:n]) {
				cleared++
				if _, err := handle.WriteAt(zeros[:n], at); err != nil {
					return false, err
				}
			}
		}
		return false, nil
	})
	// The last sync covers zeros that an earlier scrub wrote and failed to sync.
	if err == nil && (cleared > 0 || next < 0) {
		err = s.around(s.db.Sync)
	}
	return next, err
}
