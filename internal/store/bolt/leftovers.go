package bolt

import (
	"bytes"
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// The keys bucket is in order of digest, so events that are replayed or deleted together have their keys on
// as many different pages. Deleting each key with its step would rewrite a page for each event. So the key
// stays behind as a leftover, and every few seconds the leftovers are deleted in order of digest, many
// to a page.
//
// A key in the file is therefore only a hint, and the event that it leads to has the last word. Nothing
// depends on a leftover being deleted, and those that a process leaves are found again on opening.

// leftoverPages and leftoversAtOnce bound one transaction, since requests wait behind it. The pages fit
// in one part of the reserve.
const leftoverPages, leftoversAtOnce = 64, 2048

// eventWith returns the event with a sequence number if it has this digest, or else store.ErrNotFound.
// The number in a leftover can have gone to another event, which was restored.
func eventWith(tx *bbolt.Tx, digest store.Digest, seq store.Seq) (*event, error) {
	if seq == 0 {
		return nil, store.ErrNotFound
	}
	e, err := eventAt(tx, seq)
	if err == nil && e.digest != digest {
		return nil, store.ErrNotFound
	}
	return e, err
}

// isLeftover reports whether the file has a key that no event needs there. The key of an event that
// cannot be read is left alone.
func isLeftover(tx *bbolt.Tx, digest store.Digest, seq store.Seq) bool {
	e, err := eventWith(tx, digest, seq)
	return seq != 0 && (errors.Is(err, store.ErrNotFound) || err == nil && e.keyPlace() != inFile)
}

// loadLeftovers looks for leftovers if the file has more keys than its events need.
func (s *Store) loadLeftovers(tx *bbolt.Tx, needed int) error {
	keys := tx.Bucket(keysBucket)
	if keys.Stats().KeyN == needed {
		return nil
	}
	return keys.ForEach(func(key, value []byte) error {
		if len(key) == digestSize && len(value) == numberSize && isLeftover(tx, store.Digest(key), seqAt(value)) {
			s.leftovers = append(s.leftovers, store.Digest(key))
		}
		return nil
	})
}

// pruneLeftovers is the chore. It waits for a full disk to have room again, since the few free pages are
// needed to drain the queues. After an error the next tick tries again.
func (s *Store) pruneLeftovers() {
	s.mu.Lock()
	full := isFull(s.writeErr)
	s.mu.Unlock()
	if !full {
		_ = s.deleteLeftovers()
	}
}

// deleteLeftovers deletes all that there are at the time of the call. It takes turns with bulk changes, and if
// it falls behind them, its next call finds more keys on each page.
func (s *Store) deleteLeftovers() error {
	s.deletingLeftovers.Lock()
	defer s.deletingLeftovers.Unlock()
	s.mu.Lock()
	digests := s.leftovers
	s.leftovers = nil
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.leftovers = append(s.leftovers, digests...)
	}()

	slices.SortFunc(digests, func(a, b store.Digest) int { return bytes.Compare(a[:], b[:]) })
	for pages := int64(leftoverPages); len(digests) > 0; {
		if s.isClosing() {
			return errClosing
		}
		var done int
		var err error
		s.bulk.Yield(func() { err = s.write(0, func(c *change) { done = c.deleteLeftovers(digests, pages) }) })
		switch {
		case err == nil:
			digests = digests[done:]
		case isFull(err) && pages > 1:
			pages /= 4
		default:
			return err
		}
	}
	return nil
}

// deleteLeftovers goes through the first digests until it has changed about so many pages, and returns how
// many it has dealt with. An event may need its key again by now, so each is checked.
func (c *change) deleteLeftovers(digests []store.Digest, pages int64) (done int) {
	// bbolt makes a node of each page that it changes.
	changed := func() int64 {
		stats := c.tx.Stats()
		return stats.GetNodeCount()
	}
	for most := changed() + pages; done < min(len(digests), leftoversAtOnce) && changed() < most; done++ {
		if digest := &digests[done]; isLeftover(c.tx, *digest, filedSeq(c.tx, *digest)) {
			c.wrote(c.delete(keysBucket, digest[:]))
		}
	}
	return done
}
