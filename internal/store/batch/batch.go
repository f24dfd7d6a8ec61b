// Package batch lets concurrent callers share one expensive step, such as a round trip to Redis or
// a sync of the embedded file.
//
// Batches run one at a time, in the order in which they were started, and each operation runs
// exactly once. The package starts no goroutine. It adds no delay on an idle server, and at most two
// milliseconds on a busy one, where the batches grow by themselves.
package batch

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// longestWait bounds the time for which a batch waits to grow. Waiting for the batch before counts
	// towards it, so where Run is slow, nothing is added.
	longestWait = 2 * time.Millisecond
	// awaitedPercent is the share of the recent callers that a batch waits for. The rest keep the
	// processors busy while it runs.
	awaitedPercent = 80
	// mostAwaited operations leave each so small a share of the step that waiting for more gains nothing.
	mostAwaited = 24
	// lull is the pause after which the last batch no longer says anything about the load.
	lull = 50 * time.Millisecond
)

// Batcher groups operations. A caller that finds no batch to join starts one, and runs it on its
// own goroutine once the batch before is done. Those who arrive during that wait join it. The exported
// fields must be set before the first call of Do, after which only [Batcher.SetLimit] may change one.
type Batcher[Op any] struct {
	// Run does the work and leaves each result in its op. Calls never overlap.
	Run func(ops []Op)
	// Limit is the size at which a batch admits no more callers.
	Limit int
	// WorthWaitingFor is the smallest size that a batch waits to reach. Waiting saves CPU when a call of Run
	// costs far more than an operation in it. With zero, no batch waits.
	WorthWaitingFor int
	// Remote means that Run waits while another process does the work. A large batch then starts without
	// letting more callers in, so that the two processes work side by side.
	Remote bool

	mu sync.Mutex
	// waiting has the batches that have not started, oldest first. Callers may join the last.
	waiting []*group[Op]
	// last is closed when the newest batch is done.
	last chan struct{}
	// unfinished counts the batches that are running or waiting to.
	unfinished int
	// lastSize is that of the last batch to start.
	lastSize int
	// lastEnded is when Run last returned.
	lastEnded time.Time
	// crowded means that the last batch had several ops or had to wait, which is the sign of load.
	crowded bool
}

// group is one batch.
type group[Op any] struct {
	ops []Op
	// done is closed when Run has returned.
	done chan struct{}
	// grown is closed when the batch reaches the size that it awaits, if it awaits one.
	grown   chan struct{}
	awaited int
}

// SetLimit changes Limit while the batcher is in use. Batches are never split, so one may end up larger.
// A waiting batch that is now too small absorbs those behind it, until it has reached the limit.
func (b *Batcher[Op]) SetLimit(limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Limit = limit
}

// Do returns once op has been run.
func (b *Batcher[Op]) Do(op Op) {
	b.mu.Lock()
	if n := len(b.waiting); n > 0 && len(b.waiting[n-1].ops) < b.Limit {
		joined := b.waiting[n-1]
		if joined.ops = append(joined.ops, op); len(joined.ops) == joined.awaited {
			close(joined.grown)
		}
		b.mu.Unlock()
		<-joined.done
		return
	}
	opened, previous, waited := time.Now(), b.last, b.unfinished > 0
	if !waited && opened.Sub(b.lastEnded) > lull {
		b.lastSize, b.crowded = 0, false
	}
	led := &group[Op]{ops: append(make([]Op, 0, 2*b.lastSize), op), done: make(chan struct{})}
	b.unfinished++
	b.waiting, b.last = append(b.waiting, led), led.done
	b.mu.Unlock()
	// This is deferred so that a panic in Run does not block every later batch.
	defer func() {
		b.mu.Lock()
		b.unfinished--
		b.lastEnded = time.Now()
		b.mu.Unlock()
		close(led.done)
	}()

	if waited {
		<-previous
	}
	b.mu.Lock()
	if len(b.waiting) == 0 || b.waiting[0] != led {
		// An earlier batch has absorbed this one, and has run its ops.
		b.mu.Unlock()
		return
	}
	for len(b.waiting) > 1 && len(led.ops) < b.Limit {
		led.ops = append(led.ops, b.waiting[1].ops...)
		b.waiting = slices.Delete(b.waiting, 1, 2)
	}
	b.awaitCallers(led, opened.Add(longestWait))
	b.yieldToCallers(led)
	b.lastSize, b.crowded = len(led.ops), len(led.ops) > 1 || waited
	b.waiting = slices.Delete(b.waiting, 0, 1)
	b.mu.Unlock()
	b.Run(led.ops)
}

// awaitCallers lets a batch grow to what the present load should fill at once. The callers of the batch
// before and those who have joined this one were all under way together, so their number measures that
// load. It needs the mutex, and gives it up while it waits.
func (b *Batcher[Op]) awaitCallers(led *group[Op], deadline time.Time) {
	expected := min((b.lastSize+len(led.ops))*awaitedPercent/100, mostAwaited, b.Limit)
	if b.WorthWaitingFor == 0 || expected < b.WorthWaitingFor || expected <= len(led.ops) || !time.Now().Before(deadline) {
		return
	}
	led.awaited, led.grown = expected, make(chan struct{})
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-led.grown:
	case <-time.After(time.Until(deadline)):
	}
}

// yieldToCallers lets in the goroutines that are runnable and about to call Do, for as long as that makes
// the batch grow. On an idle server there are none, and yielding would only cost the waking of another
// thread. It needs the mutex, and gives it up while it yields.
func (b *Batcher[Op]) yieldToCallers(led *group[Op]) {
	for size := 0; (b.crowded || len(led.ops) > 1) && size < len(led.ops) && len(b.waiting) == 1; {
		if size = len(led.ops); b.Remote && size >= mostAwaited {
			return
		}
		b.mu.Unlock()
		runtime.Gosched()
		b.mu.Lock()
	}
}
