package queue

import (
	"errors"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// job is one lease, from its take until its end is recorded. While it runs, its settlement belongs to
// its own goroutine, and otherwise to Run.
type job struct {
	lease store.Lease
	taken time.Time
	// second marks a lease on an event that this process is still busy with under a lease that it lost.
	second bool
	// recorded is the state in which its end left the delivery.
	recorded store.State
	settlement
}

// newJob copies the lease, so that a slow attempt does not keep the requests of a whole take in memory.
func newJob(lease *store.Lease) *job {
	j := &job{lease: *lease}
	j.settlement = settlementOf(&j.lease.Entry)
	return j
}

// releaseOf returns the job that ends a lease which has run out.
func releaseOf(entry *store.Entry) *job {
	j := newJob(&store.Lease{Entry: *entry})
	if j.expired = true; entry.Damaged {
		j.result = damage(store.ErrDamaged)
	}
	return j
}

// start hands a new lease to a goroutine.
func (w *Worker) start(lease *store.Lease, taken time.Time) {
	j := newJob(lease)
	j.taken, j.second = taken, !w.receiver.busy.add(lease.Seq)
	// While a change of order spreads, nodes with the old configuration still admit events by theirs.
	order := w.policy.Order
	j.relane = w.settings.LaneRule == string(order) && !lease.Damaged && lease.Lane != order.Lane(&lease.Summary)
	w.running[j] = true
	select {
	case w.idle <- j:
	default:
		go w.work(j)
	}
}

func (w *Worker) work(j *job) {
	for ; j != nil; j = <-w.idle {
		switch {
		case j.second:
			// Keeping this lease until the earlier result is recorded keeps other nodes from the event too.
			for !w.receiver.busy.add(j.lease.Seq) && (!w.stopped() || !w.exiting()) {
				time.Sleep(storeRetry)
			}
		case j.lease.Damaged:
			j.result = damage(store.ErrDamaged)
		case !j.relane:
			w.attempt(j)
		}
		w.finished <- j
	}
}

// attempt delivers a leased event. It leaves the job without a result if it cannot start.
func (w *Worker) attempt(j *job) {
	request, payload, err := w.load(&j.lease)
	switch {
	case errors.Is(err, body.ErrCancelled):
		return
	case errors.Is(err, store.ErrDamaged), errors.Is(err, store.ErrNotFound):
		// A request is also missing if its event was just dropped, and then the step will change nothing.
		j.result = damage(err)
		return
	case err != nil:
		w.observer.ReadFailed(&j.lease, err)
		j.delay = pollInterval
		return
	case j.lease.Request == nil && (w.paused.Load() || w.receiver.delays(j.lease.Group, w.store.Now())):
		// Loading a request can take long, and a pause or a 429 that came meanwhile applies to this event too.
		payload.Free()
		return
	}
	result := w.deliver(&store.Event{Summary: j.lease.Summary, Request: *request}, payload, deliver.Try{Attempt: j.lease.Attempts + 1, Replay: j.lease.Replays})
	if j.result = &result; result.Await == nil {
		payload.Free()
		return
	}
	go func(late Result) {
		accepted := late.Await()
		if payload.Free(); accepted {
			w.recordLate(j, &Result{Attempt: store.Attempt{At: late.At, Duration: time.Since(late.At)}, Timeout: late.Timeout})
		}
	}(result)
}

// load returns a lease's request and its body, which the caller must free.
func (w *Worker) load(lease *store.Lease) (request *store.Request, payload *body.Body, err error) {
	read := func(buffer []byte) (content []byte, err error) {
		sealed := lease.Request
		if sealed == nil {
			if sealed, err = w.store.ReadRequest(lease.Seq, buffer); err != nil {
				return nil, err
			}
		}
		if request, err = store.DecodeRequest(sealed); err != nil {
			return nil, err
		}
		return request.Body, nil
	}
	if lease.Summary.Size > store.SmallRequest {
		payload, err = body.Load(lease.Summary.Size, w.bufferMemory, w.stop, read)
		return request, payload, err
	}
	content, err := read(nil)
	return request, body.Of(content), err
}

// recordLate records a success that came after its attempt had timed out, and so after its lease. A
// script may outlast the worker too, so this does not go through Run. If the store keeps failing, the
// event is retried as after any timeout.
func (w *Worker) recordLate(j *job, success *Result) {
	p, found := &w.policy, w.observe(j, success)
	var next store.State
	record := func() error {
		entries, err := w.store.Get(j.lease.Seq)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(entry store.Entry) bool { return entry.Queue != p.Name })
		return amend(w.store, p.Name, entries, found.throttles, func(entry *store.Entry) (store.Step, bool) {
			step := rewrite(entry)
			step.To.Attempts = max(step.To.Attempts, j.lease.Attempts+1)
			step.Remember = p.markDelivered(entry, step.To, &success.Attempt, w.store.Now())
			next = step.To.State
			return step, undelivered(entry)
		})
	}
	for began := time.Now(); time.Since(began) < max(success.Timeout, stopPatience); time.Sleep(storeRetry) {
		if err := record(); err == nil || errors.Is(err, store.ErrNotFound) {
			w.report(&j.lease, success, next, 0)
			// The event may have been the head of a lane.
			w.Wake()
			return
		}
	}
}
