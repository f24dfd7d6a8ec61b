package queue

import (
	"errors"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// An operator's change takes deliveries of one queue, as the store reported them, and answers for each
// with nil or with why it was left as it is: [store.ErrNotFound] if it has left the state in which it
// was seen, [store.ErrDamaged], [ErrNoRoom], or one of these. Up to a thousand at a time leave room for senders.
var (
	ErrInFlight  = errors.New("the event is being delivered")
	ErrDuplicate = errors.New("the other gate or queue already has the event")
)

// ErrDeferred is no refusal. It says that a delivery is dropped when the attempt under way ends.
var ErrDeferred = errors.New("the event is dropped when its attempt ends")

const (
	// maxChangeRounds bounds the tries at a record that workers keep changing meanwhile.
	maxChangeRounds = 8
	// maxPauses bounds a queue's settings, which travel with every answer that reports them.
	maxPauses = 32
)

// Replay puts dead and delivered deliveries at the back of their lanes, in the order given and with a
// fresh budget, and makes pending ones due now. It leaves events and ids as they are.
func Replay(events store.Events, p *Policy, entries []store.Entry) ([]error, error) {
	return change(events, entries, func(i int, e *store.Entry, now time.Time) (store.Step, error) {
		if e.Damaged {
			return store.Step{}, store.ErrDamaged
		}
		if e.State != store.Pending {
			return replace(e, p.renewed(e, now, i), store.Limit{Bytes: p.MaxSize}, now)
		}
		to := e.Delivery
		to.Version, to.Bury, to.Drop = store.NewToken(), false, store.Stay
		if to.Due.After(now) {
			to.Due = now
		}
		return replace(e, &to, store.Limit{}, now)
	})
}

// renewed returns e as a pending delivery of this queue with a fresh budget. Its place in a batch
// becomes its place in its lane.
func (p *Policy) renewed(e *store.Entry, now time.Time, place int) *store.Delivery {
	to := &store.Delivery{
		Version: store.NewToken(), State: store.Pending, Since: now.Add(time.Duration(place) * time.Microsecond), Due: now,
		Lane: p.Order.Lane(&e.Summary), Group: store.GroupOf(e.Tenant), Replays: e.Replays + 1, History: e.History,
	}
	to.Measure(&e.Summary)
	return to
}

// Drop removes deliveries. It forgets an event's id too, unless another queue has delivered the event
// or still has it, because the sender's next copy would then reach that queue a second time.
//
// An attempt that is under way cannot be called back, and must keep its place in its lane. Such a delivery
// is marked, and answered with [ErrDeferred]. If the attempt then succeeds, the id is remembered.
func Drop(events store.Events, entries []store.Entry) ([]error, error) {
	alone, err := inOneQueue(events, entries)
	if err != nil {
		return nil, err
	}
	deferred := make([]bool, len(entries))
	results, err := change(events, entries, func(i int, e *store.Entry, now time.Time) (store.Step, error) {
		if deferred[i] = InFlight(e, now); deferred[i] {
			step := rewrite(e)
			if step.KeepLease, step.To.Drop = true, store.DropOnly; alone[i] {
				step.To.Drop = store.DropAndForget
			}
			return step, nil
		}
		step, err := replace(e, nil, store.Limit{}, now)
		step.Forget = alone[i]
		return step, err
	})
	for i := range results {
		if results[i] == nil && deferred[i] {
			results[i] = ErrDeferred
		}
	}
	return results, err
}

// inOneQueue reports for each entry whether it is its event's only delivery.
func inOneQueue(events store.Events, entries []store.Entry) ([]bool, error) {
	alone, keys := make([]bool, len(entries)), make([]store.Key, len(entries))
	for i := range entries {
		keys[i] = entries[i].Key
	}
	known, err := events.LookUp(keys)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		all := known[i].Entries
		// An event whose summary is damaged is listed under a key that is not its own.
		if len(all) == 0 || all[0].Seq != entries[i].Seq {
			if all, err = events.Get(entries[i].Seq); err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
		}
		alone[i] = len(all) == 1
	}
	return alone, nil
}

// Bury makes a pending delivery a dead letter, even if the dead letters are full. An attempt that is
// under way cannot be called back, so the delivery is then marked to die if that attempt fails, and
// deferred is true.
func Bury(events store.Events, entry store.Entry) (deferred bool, err error) {
	results, err := change(events, []store.Entry{entry}, func(_ int, e *store.Entry, now time.Time) (store.Step, error) {
		switch {
		case e.State != store.Pending:
			return store.Step{}, store.ErrNotFound
		case e.Damaged:
			return store.Step{}, store.ErrDamaged
		}
		to := e.Delivery
		to.Version = store.NewToken()
		if deferred = InFlight(e, now); deferred {
			to.Bury = true
			return store.Step{Seq: e.Seq, Version: e.Version, Owner: e.Owner, To: &to, KeepLease: true}, nil
		}
		enter(&to, store.Dead, now)
		return replace(e, &to, store.Limit{}, now)
	})
	if err != nil {
		return false, err
	}
	return deferred, results[0]
}

// InFlight reports whether an attempt at e is under way. A lease that has run out belongs to a node
// that was killed, or to a queue that no node works on, so it does not count.
func InFlight(e *store.Entry, now time.Time) bool { return e.Owner != 0 && !e.Until.Before(now) }

// replace returns the step that puts to in the place of e, which must not be in flight.
func replace(e *store.Entry, to *store.Delivery, limit store.Limit, now time.Time) (store.Step, error) {
	if InFlight(e, now) {
		return store.Step{}, ErrInFlight
	}
	return store.Step{Seq: e.Seq, Version: e.Version, Owner: e.Owner, IfExpired: e.Owner != 0, To: to, Limit: limit}, nil
}

// change makes the step that decide returns for each entry. A worker may touch a delivery between the
// reading and the step; as long as the delivery has not left its state, even to return to it, it is
// then decided again.
func change(events store.Events, entries []store.Entry, decide func(i int, e *store.Entry, now time.Time) (store.Step, error)) ([]error, error) {
	entries = slices.Clone(entries)
	results, open := make([]error, len(entries)), make([]int, len(entries))
	for i := range open {
		open[i] = i
	}
	for range maxChangeRounds {
		exchange := store.Exchange{Now: events.Now()}
		var asked []int
		for _, i := range open {
			var step store.Step
			if step, results[i] = decide(i, &entries[i], exchange.Now); results[i] == nil {
				exchange.Steps, asked = append(exchange.Steps, step), append(asked, i)
			}
		}
		if len(asked) == 0 {
			break
		}
		answer, err := events.Exchange(entries[0].Queue, &exchange)
		if err != nil {
			return nil, err
		}
		open = nil
		for n, i := range asked {
			switch stepped := answer.Steps[n]; {
			case stepped.Result == store.Applied:
			case stepped.Result == store.NoRoom:
				results[i] = ErrNoRoom
			case stepped.Result == store.Changed && exchange.Steps[n].Version == 0:
				results[i] = ErrDuplicate
			case stepped.Result == store.Changed && stepped.Current.State == entries[i].State && stepped.Current.Since.Equal(entries[i].Since):
				entries[i], results[i], open = *stepped.Current, ErrInFlight, append(open, i)
			default:
				results[i] = store.ErrNotFound
			}
		}
	}
	return results, nil
}

// SetPaused pauses a queue on all nodes, or resumes it. Doing either twice changes nothing.
func SetPaused(events store.Events, queue string, paused bool) error {
	backlog, err := events.Backlog(queue)
	if err != nil {
		return err
	}
	stored := backlog.Settings
	for range maxChangeRounds {
		if stored.Paused() == paused {
			return nil
		}
		now, next := events.Now(), stored
		next.Version, next.Pauses = store.NewToken(), slices.Clone(stored.Pauses)
		if paused {
			next.Pauses = shorten(append(next.Pauses, store.Pause{From: now}))
		} else if last := &next.Pauses[len(next.Pauses)-1]; now.After(last.From) {
			last.Until = now
		} else {
			// The clock has been set back, and a pause of negative length would age the events.
			last.Until = last.From
		}
		answer, err := events.Exchange(queue, &store.Exchange{Now: now, SettingsVersion: stored.Version, NewSettings: &next})
		if err != nil || answer.Settings == nil {
			return err
		}
		stored = *answer.Settings
	}
	return errors.New("the queue's settings keep changing")
}

// shorten merges the oldest pauses, by moving the first up against the second. Their total length
// stays, and no delivery overlaps them less than before, so none grows older by it.
func shorten(pauses []store.Pause) []store.Pause {
	for len(pauses) > maxPauses {
		pauses[1].From = pauses[1].From.Add(-pauses[0].Until.Sub(pauses[0].From))
		pauses = pauses[1:]
	}
	return pauses
}
