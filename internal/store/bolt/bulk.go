package bolt

import (
	"sync"
	"time"
)

// The file has one writer at a time. A batch of a bulk change takes as long as several of the senders'
// transactions. Left alone, the two would alternate, and senders would get a fraction of their rate.
const (
	// bulkPercent is how much of the time the batches get while others are writing.
	bulkPercent = 40
	// longestYield bounds the wait after one batch, since a batch may have been held up by a stalled disk.
	longestYield = 2 * time.Second
	// lull is how long the file must go without a write for the wait to end early.
	lull = 2 * time.Millisecond
)

// bulk has the batches of all bulk changes take turns, so that several get no more time than one.
type bulk struct {
	sync.Mutex
	// ended is when the last batch did, and next is when another may start whatever else is being written.
	ended, next time.Time
}

// Yield implements [store.Events].
func (g *gate) Yield(batch func()) { g.store.yield(batch) }

func (s *Store) yield(batch func()) {
	b := &s.bulk
	b.Lock()
	defer b.Unlock()
	for time.Now().Before(b.next) && s.isWritingSince(b.ended) {
		time.Sleep(min(lull, time.Until(b.next)))
	}
	began := time.Now()
	batch()
	b.ended = time.Now()
	b.next = b.ended.Add(min(b.ended.Sub(began)*(100-bulkPercent)/bulkPercent, longestYield))
}

// isWritingSince reports whether a write is under way, or has just ended and did so after since.
func (s *Store) isWritingSince(since time.Time) bool {
	if s.busySince.Load() != nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committedAt.After(since) && time.Since(s.committedAt) < lull
}
