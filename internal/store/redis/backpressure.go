package redis

import (
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// mostInserts bounds a batch of insertions.
	mostInserts = 64
	// A round counts if it settles at least fewestSteps deliveries, and is brisk if it is shorter than briskRound.
	// That is thousands of deliveries a second, so neither the receiver nor the way to Redis holds them back.
	// With smaller or slower rounds, senders would wait and the deliveries would gain nothing.
	fewestSteps = 12
	briskRound  = 2500 * time.Microsecond
	// briskFor is how long a queue is taken to be brisk after such a round. On a busy machine, rounds vary widely.
	briskFor = 50 * time.Millisecond
	// longestRound is how long after its start a round is still waited for.
	longestRound = 5 * time.Millisecond
	// oldestHeld is the age beyond which an insertion is not held, so that no number of senders is kept waiting.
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
// It delays only answers, and only those of a full batch, so senders who do not outrun the queue never wait. It is
// off while several queues are busy, since their rounds already fill each other's gaps.
type backpressure struct {
	mu sync.Mutex
	// The present round is that of this queue, which may have this many leases.
	queue  string
	leases int
	began  time.Time
	// over is closed at the end of the present round. It is made when it is first needed.
	over       chan struct{}
	briskUntil time.Time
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
		b.briskUntil = time.Time{}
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

// holdFor is asked before a batch is sent, given its size and when its first insertion arrived. It also returns
// the size that later batches may reach.
func (b *backpressure) holdFor(size int, arrived time.Time) (_ hold, limit int) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.After(b.briskUntil) || now.Sub(arrived) > oldestHeld || b.leases > mostInserts {
		return hold{}, mostInserts
	} else if size < b.leases {
		return hold{}, b.leases
	}
	if b.over == nil {
		b.over = make(chan struct{})
	}
	return hold{b.over, b.began.Add(longestRound)}, b.leases
}

func (h hold) wait() {
	if h.over != nil {
		sleep.For(time.Until(h.until), h.over)
	}
}
