package queue

import (
	"cmp"
	"errors"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// longestSweepGap is how long a worker goes without sweeping when it knows of nothing that will expire.
const longestSweepGap = time.Minute

// Sweep deletes the expired kept events of a queue that has left the configuration, and so has no worker.
func Sweep(events store.Events, queue string) error {
	_, err := (&sweeper{events: events, policy: &Policy{Name: queue}, stopped: func() bool { return false }}).sweepKept()
	return err
}

// sweeper deletes what a queue keeps beyond its policy. Several may work on one queue at once.
type sweeper struct {
	events  store.Events
	policy  *Policy
	stopped func() bool
}

// sweepUntilStopped sweeps when something expires or an event has been kept, at most once a second.
func (w *Worker) sweepUntilStopped() {
	p := &w.policy
	s := sweeper{events: w.store, policy: p, stopped: w.stopped}
	// Whatever is kept or dies after one sweep, on any node, expires no sooner than this.
	gap := min(longestSweepGap, cmp.Or(p.KeepDelivered, longestSweepGap), cmp.Or(p.KeepDead, longestSweepGap))
	var due time.Time
	for sleep.For(pollInterval, w.stop) {
		now := w.store.Now()
		if !w.kept.Swap(false) && now.Before(due) {
			continue
		}
		nextKept, keptErr := s.sweepKept()
		nextDead, deadErr := s.sweepDead()
		// Run reports a failing store.
		if due = now; errors.Join(keptErr, deadErr) == nil {
			due = now.Add(gap)
		}
		for _, next := range [...]time.Time{nextKept, nextDead} {
			if !next.IsZero() && next.Before(due) {
				due = next
			}
		}
	}
}

// sweepKept lets go of the delivered events that have expired or exceed max_size, and returns when the
// next will expire.
func (s *sweeper) sweepKept() (next time.Time, err error) {
	p := s.policy
	expiry := func(entry *store.Entry) time.Time {
		// Events are swept oldest first, so those kept under a longer keep_delivered would hold up the rest.
		if shortened := entry.Since.Add(p.KeepDelivered); p.KeepDelivered > 0 && shortened.Before(entry.Due) {
			return shortened
		}
		return entry.Due
	}
	return s.sweep(store.Delivered, expiry, func(entry *store.Entry) store.Step {
		step := rewrite(entry)
		enter(step.To, store.Finished, s.events.Now())
		step.To.Measure(&entry.Summary)
		return step
	})
}

// sweepDead does the same for the dead letters that are older than keep_dead.
func (s *sweeper) sweepDead() (next time.Time, err error) {
	if s.policy.KeepDead == 0 {
		return time.Time{}, nil
	}
	expiry := func(entry *store.Entry) time.Time { return entry.Since.Add(s.policy.KeepDead) }
	return s.sweep(store.Dead, expiry, func(entry *store.Entry) store.Step { return store.Step{Seq: entry.Seq, Version: entry.Version} })
}

// sweep ends the deliveries that have been in a state longest, up to the first that may stay.
func (s *sweeper) sweep(state store.State, expiry func(*store.Entry) time.Time, end func(*store.Entry) store.Step) (next time.Time, err error) {
	// There is often nothing to do, which one delivery is enough to show.
	page := store.Page{Queue: s.policy.Name, State: state, LongestFirst: true, Limit: 1}
	for ; next.IsZero() && !s.stopped(); page.Limit = amendPageSize {
		entries, err := s.events.List(page)
		if err != nil || len(entries) == 0 {
			return time.Time{}, err
		}
		// This comes after the list, so that what another node sweeps in between is not swept twice over.
		excess, err := s.excess(state)
		if err != nil {
			return time.Time{}, err
		}
		exchange := store.Exchange{Now: s.events.Now()}
		for i := range entries {
			entry := &entries[i]
			if expires := expiry(entry); excess <= 0 && expires.After(exchange.Now) {
				next = expires
				break
			}
			excess -= entry.Delivery.Size
			exchange.Steps = append(exchange.Steps, end(entry))
		}
		write := func() { _, err = s.events.Exchange(page.Queue, &exchange) }
		// Kept events expire as fast as senders bring new ones, so their sweep cannot afford to yield.
		if state == store.Dead && len(exchange.Steps) == amendPageSize {
			s.events.Yield(write)
		} else if len(exchange.Steps) > 0 {
			write()
		}
		if err != nil {
			return time.Time{}, err
		}
	}
	return next, nil
}

// excess returns how many bytes must go for lack of room. Only kept events ever do.
func (s *sweeper) excess(state store.State) (int64, error) {
	if state != store.Delivered || s.policy.MaxSize == 0 {
		return 0, nil
	}
	backlog, err := s.events.Backlog(s.policy.Name)
	return backlog.DeliveredBytes - s.policy.MaxSize, err
}
