package redis

import (
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// mostInserts is the full size of a batch of insertions.
	mostInserts = 64
	// A round counts if it settles at least fewestSteps deliveries, and is brisk if it is shorter than briskRound.
	// That is thousands of deliveries a second, so neither the receiver nor the way to Redis holds them back.
	// With smaller or slower rounds, senders would wait and the deliveries would gain nothing.
	fewestSteps = 12
	briskRound  = 2500 * time.Microsecond
	// briskFor is how long a queue is taken to be brisk after such a round, and to be busy after any round that counts.
	// On a busy machine, rounds vary widely.
	briskFor = 50 * time.Millisecond
	// longestRound is how long after its start a round is still waited for.
	longestRound = 5 * time.Millisecond
	// oldestHeld is the age beyond which an insertion ends the backpressure, so that neither many senders nor a slow
	// Redis can make it last.
	oldestHeld = 25 * time.Millisecond
)

// backpressure keeps a flood of new events from starving the deliveries of earlier ones.
//
// A queue works in rounds, from one exchange to the next: the node waits for Redis, and then Redis waits for
// the deliveries. A flood stretches each round, because every sender is served in between. The backlog grows,
// and later drains with the machine half idle. So while a queue is brisk and has more to deliver, the gate answers
// one round's worth of insertions in each round. Those senders' next requests are then verified while Redis runs
// the exchange, and stored while the deliveries are made.
//
// It holds the answers of a full batch, and with them the batches behind it, so senders who do not outrun the queue
// never wait. It is off while several queues are busy, since their rounds already fill each other's gaps.
type backpressure struct {
	mu sync.Mutex
	// The present round is that of this queue, which may have this many leases.
	queue  string
	leases int
	began  time.Time
	// over is closed at the end of the present round. It is made when it is first needed.
	over       chan struct{}
	briskUntil time.Time
	// sharedUntil is how long another queue is taken to be busy too.
	sharedUntil time.Time
}

// beginRound is told of each exchange that is about to be sent.
func (b *backpressure) beginRound(queue string, e *store.Exchange) {
	if e.Take == nil || len(e.Steps) < fewestSteps {
		return
	}
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if queue != b.queue {
		b.sharedUntil = now.Add(briskFor)
	} else if now.Sub(b.began) < briskRound {
		b.briskUntil = now.Add(briskFor)
	}
	b.queue, b.leases, b.began = queue, e.Take.MaxLeases, now
	b.endRound()
}

// lift is for a queue that had less to deliver than it had room for. It may be waiting for the very events
// whose answers are held.
func (b *backpressure) lift() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.began, b.briskUntil = time.Time{}, time.Time{}
	b.endRound()
}

func (b *backpressure) endRound() {
	if b.over != nil {
		close(b.over)
		b.over = nil
	}
}

// hold is how long a batch's answers wait. The zero value does not wait.
type hold struct {
	over  <-chan struct{}
	until time.Time
}

// applies takes the time at which a batch's first insertion arrived. It needs the mutex.
func (b *backpressure) applies(arrived time.Time) bool {
	now := time.Now()
	return now.Before(b.briskUntil) && now.After(b.sharedUntil) && now.Sub(arrived) <= oldestHeld && b.leases <= mostInserts
}

// holdFor is asked before a batch is sent, given its size and when its first insertion arrived.
func (b *backpressure) holdFor(size int, arrived time.Time) hold {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size < b.leases || !b.applies(arrived) {
		return hold{}
	}
	if b.over == nil {
		b.over = make(chan struct{})
	}
	return hold{b.over, b.began.Add(longestRound)}
}

// limitAfter is asked when a batch is done, and returns the size that the next may have. After a slow batch that is
// the full size, so those who waited behind it share one round trip, as they would have without backpressure.
func (b *backpressure) limitAfter(arrived time.Time) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.applies(arrived) {
		return b.leases
	}
	return mostInserts
}

func (h hold) wait() {
	if h.over != nil {
		sleep.For(time.Until(h.until), h.over)
	}
}
