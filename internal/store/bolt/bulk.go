package bolt

import "time"

const (
	// bulkPercent is how much of the time the batches of bulk changes get while others are writing.
	bulkPercent = 40
	// lull is how long the file must go without a write for a batch to stop waiting.
	lull = 2 * time.Millisecond
)

// Yield implements [store.Events].
func (g *gate) Yield(batch func()) { g.store.bulk.Yield(batch) }

// isWritingSince reports whether a write is under way, or has just ended and did so after since.
func (s *Store) isWritingSince(since time.Time) bool {
	if s.busySince.Load() != nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committedAt.After(since) && time.Since(s.committedAt) < lull
}
