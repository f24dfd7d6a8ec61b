package redis

import "time"

const (
	// bulkPercent is how much of the time the batches of bulk changes get while senders are served. Reading
	// the next batch keeps Redis busy for a part of the rest.
	bulkPercent = 33
	// lull is how long this node must go without serving a sender for a batch to stop waiting. It outlasts
	// the reading of a batch, which holds senders up.
	lull = 25 * time.Millisecond
)

// Yield implements [store.Events]. A node knows only of its own senders, which behind a load balancer is enough.
func (g *Gate) Yield(batch func()) { g.store.bulk.Yield(batch) }

// served notes that a call for senders has ended.
func (s *Store) served() { s.servedAt.Store(int64(time.Since(s.opened))) }

func (s *Store) isServing(time.Time) bool {
	at := time.Duration(s.servedAt.Load())
	return at != 0 && time.Since(s.opened)-at < lull
}
