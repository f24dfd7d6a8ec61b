package store

import (
	"sync"
	"time"
)

const (
	// longestYield bounds the wait after one batch, since a batch may have been held up by a stalled store.
	longestYield = 2 * time.Second
	// yieldPoll is how often a waiting batch asks whether the store is still busy.
	yieldPoll = 2 * time.Millisecond
)

// Pacer is how a store implements [Events.Yield]. A store does one thing at a time, and a batch of a bulk
// change takes as long as several of the senders' writes. Left alone, the two would alternate, and senders
// would get a fraction of their rate.
//
// The batches of all bulk changes take turns, so that several get no more time than one.
type Pacer struct {
	// Percent is how much of the time the batches get while the store is busy.
	Percent int
	// Busy reports whether others are writing. It is told when the last batch ended.
	Busy func(since time.Time) bool

	mu sync.Mutex
	// ended is when the last batch did, and next is when another may start however busy the store is.
	ended, next time.Time
}

// Yield runs batch in its turn.
func (p *Pacer) Yield(batch func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for time.Now().Before(p.next) && p.Busy(p.ended) {
		time.Sleep(min(yieldPoll, time.Until(p.next)))
	}
	began := time.Now()
	batch()
	p.ended = time.Now()
	p.next = p.ended.Add(min(p.ended.Sub(began)*time.Duration(100-p.Percent)/time.Duration(p.Percent), longestYield))
}
