package queue

import (
	"errors"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// moveTime bounds one call's moves to another gate, each of which waits for its own durable writes.
const moveTime = time.Second

// MoveToQueue replays deliveries in another queue of their gate, and takes them out of their own. The
// event stays stored once, and each delivery keeps its history.
//
// Like [MoveToGate], it adds before it removes. If the first queue takes a delivery between the two
// writes, both queues deliver it, whereas the other order could lose it.
func MoveToQueue(events store.Events, to *Policy, entries []store.Entry) ([]error, error) {
	copies := slices.Clone(entries)
	for i := range copies {
		copies[i].Queue = to.Name
	}
	results, err := change(events, copies, func(i int, e *store.Entry, now time.Time) (store.Step, error) {
		return store.Step{Seq: e.Seq, To: to.renewed(e, now, i), Limit: to.limit()}, movable(e, now)
	})
	if err != nil {
		return nil, err
	}
	var moved []store.Entry
	for i := range entries {
		if results[i] == nil {
			moved = append(moved, entries[i])
		}
	}
	_, err = change(events, moved, func(_ int, e *store.Entry, now time.Time) (store.Step, error) {
		if e.State == store.Delivered || e.State == store.Finished {
			return replace(e, finished(e, now), store.Limit{}, now)
		}
		return replace(e, nil, store.Limit{}, now)
	})
	return results, err
}

// Destination is the gate that [MoveToGate] gives events to.
type Destination struct {
	Events store.Events
	Queues []*Policy
}

// MoveToGate stores the events of deliveries in another gate, one by one so that they keep their
// order, and then ends the deliveries. The first gate remembers each id for the time given, since a
// copy from the sender would otherwise be delivered again. If time or room runs out, the answer
// covers only the first entries.
func MoveToGate(events store.Events, to Destination, remember time.Duration, entries []store.Entry) ([]error, error) {
	began := time.Now()
	var results []error
	for i := range entries {
		err := to.add(events, &entries[i])
		if err == nil {
			_, err = change(events, entries[i:i+1], func(_ int, e *store.Entry, now time.Time) (store.Step, error) {
				step, err := replace(e, finished(e, now), store.Limit{}, now)
				if !e.IsRandom() {
					step.Remember = remember
				}
				return step, err
			})
		}
		results = append(results, err)
		skipped := slices.ContainsFunc([]error{store.ErrNotFound, store.ErrDamaged, ErrInFlight, ErrDuplicate}, func(cause error) bool { return errors.Is(err, cause) })
		if err != nil && !skipped || time.Since(began) > moveTime {
			break
		}
	}
	return results, nil
}

// add stores the event of e, which belongs to the gate from.
func (d Destination) add(from store.Events, e *store.Entry) error {
	if err := movable(e, from.Now()); err != nil {
		return err
	}
	// A batch is read up to a second before its last move, in which time a worker can finish with a delivery.
	current, err := from.Get(e.Seq)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(current, func(c store.Entry) bool { return c.Queue == e.Queue && c.State == e.State }) {
		return store.ErrNotFound
	}
	if existing, err := d.Events.Find(e.Key); err == nil {
		return d.addToStored(e, existing)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	request, err := ReadRequest(from, e)
	if err != nil {
		return err
	}
	admission, err := admit(d.Events, &store.Event{Summary: e.Summary, Request: *request}, d.Queues, e)
	if errors.Is(err, ErrClaimed) || err == nil && !admission.Queued {
		return ErrDuplicate
	}
	return err
}

// addToStored deals with an id that the gate already has. It may belong to a different event, which
// must stay as it is. The same event is there if another of its deliveries was moved before, and then
// the queues that lack it get it.
func (d Destination) addToStored(e *store.Entry, existing []store.Entry) error {
	result, stored := ErrDuplicate, existing[0]
	if !stored.Received.Equal(e.Received) {
		return result
	}
	for _, p := range d.Queues {
		if slices.ContainsFunc(existing, func(other store.Entry) bool { return other.Queue == p.Name }) {
			continue
		}
		stored.Queue, stored.Delivery = p.Name, store.Delivery{Replays: e.Replays}
		results, err := change(d.Events, []store.Entry{stored}, func(i int, e *store.Entry, now time.Time) (store.Step, error) {
			return store.Step{Seq: e.Seq, To: p.renewed(e, now, i), Limit: p.limit()}, nil
		})
		if err != nil {
			return err
		}
		if result = results[0]; result != nil {
			break
		}
	}
	return result
}

// ReadRequest returns the request of e's event, or [store.ErrNotFound] or [store.ErrDamaged].
func ReadRequest(events store.Events, e *store.Entry) (*store.Request, error) {
	sealed, err := events.ReadRequest(e.Seq, make([]byte, 0, e.Summary.Size))
	if err != nil {
		return nil, err
	}
	return store.DecodeRequest(sealed)
}

func movable(e *store.Entry, now time.Time) error {
	switch {
	case e.Damaged:
		return store.ErrDamaged
	case InFlight(e, now):
		return ErrInFlight
	}
	return nil
}

// HandedOn reports whether a delivery went to another gate before its own receiver had accepted it. An empty
// history would not show that by itself, since a full disk leaves out the record of a success.
func HandedOn(e *store.Entry) bool {
	return e.State == store.Finished && !e.Due.IsZero() && len(e.History) == 0
}

// finished returns what stays of a delivery that has been handed on, while another queue keeps its
// event. Without it, a copy from the sender would give this queue the event again.
func finished(e *store.Entry, now time.Time) *store.Delivery {
	to := &store.Delivery{Version: store.NewToken(), State: store.Finished, Since: now, Group: e.Group, Attempts: e.Attempts, Replays: e.Replays}
	if undelivered(e) || HandedOn(e) {
		to.Due = now
	} else {
		to.History = e.History
		enter(to, store.Finished, now)
	}
	to.Measure(&e.Summary)
	return to
}
