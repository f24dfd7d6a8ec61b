package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// writers is how many events are inserted at once, and so can share a sync.
	writers = 128
	// An inline delivery of the same id is waited for, since it may yet fail.
	claimWait, claimPoll = 2 * store.LeaseLength, 100 * time.Millisecond
	// rememberRandom is how long a repeated restore recognises an event whose id is random. Nothing else
	// remembers such an id, so the event would come back after its delivery.
	rememberRandom = 30 * 24 * time.Hour
)

// addEvents pauses a queue before it gains a delivery, so that nothing goes out before its lane is whole
// and the operator has looked. A queue that gains nothing keeps running.
func (m *merger) addEvents(ctx context.Context) error {
	all := len(m.events)
	m.events = slices.DeleteFunc(m.events, func(v *event) bool { return v.expired(m.Store.Gate(v.gate).Now()) })
	m.merged.Expired = all - len(m.events)
	for _, v := range m.events {
		for i := range v.deliveries {
			if _, err := m.settingsOf(Queue{v.gate, v.deliveries[i].queue}); err != nil {
				return err
			}
		}
	}

	// The insertion would find a known event too, but only after the pause.
	known := make([]bool, len(m.events))
	err := sideBySide(len(m.events), writers, func(i int) (err error) {
		if v := m.events[i]; slices.ContainsFunc(v.queuesToPause(), func(q Queue) bool { return !m.settings[q].Paused() }) {
			known[i], err = knows(m.Store.Gate(v.gate), v.summary.Key)
		}
		return err
	})
	for i, v := range m.events {
		for _, q := range v.queuesToPause() {
			if err == nil && !known[i] {
				err = m.pause(q)
			}
		}
	}
	if err != nil {
		return err
	}

	added := make([]bool, len(m.events))
	err = sideBySide(len(m.events), writers, func(i int) (err error) {
		if !known[i] {
			added[i], err = m.insert(ctx, m.events[i])
		}
		return err
	})
	m.merged.Events = countTrue(added)
	if err != nil {
		return err
	}
	m.merged.Known = len(m.events) - m.merged.Events
	return m.rememberRandomIDs()
}

// expired reports whether none of the event's deliveries would keep it.
func (v *event) expired(now time.Time) bool {
	return !v.undelivered() && !slices.ContainsFunc(v.deliveries, func(d delivery) bool { return d.State == store.Delivered && d.Due.After(now) })
}

func (v *event) undelivered() bool {
	return slices.ContainsFunc(v.deliveries, func(d delivery) bool { return d.State == store.Pending || d.State == store.Dead })
}

// queuesToPause returns the queues that gain a delivery with the event. An inline gate has no queue that
// an operator could resume, and its only pending deliveries are replays that one has asked for.
func (v *event) queuesToPause() (queues []Queue) {
	for i := range v.deliveries {
		if d := &v.deliveries[i]; d.State != store.Finished && d.queue != store.InlineQueue {
			queues = append(queues, Queue{v.gate, d.queue})
		}
	}
	return queues
}

// knows reports whether a gate has the event or remembers its id. In this order, it cannot miss an event
// that is delivered meanwhile.
func knows(g store.Gate, key store.Key) (bool, error) {
	if _, err := g.Find(key); !errors.Is(err, store.ErrNotFound) {
		return err == nil, err
	}
	until, err := g.Remembered(key)
	return !until.IsZero(), err
}

// insert reports false if the store has the event's id. It sets no limits, because these events have been
// acknowledged, and a queue that is over its max_size is the lesser harm.
func (m *merger) insert(ctx context.Context, v *event) (added bool, err error) {
	request, err := store.DecodeRequest(v.request)
	if err != nil {
		return false, err
	}
	g := m.Store.Gate(v.gate)
	in := store.Insertion{Event: &store.Event{Summary: v.summary, Request: *request}, Seq: v.seq, BestEffort: !v.undelivered()}
	in.Event.Size = request.SealedSize()
	for _, d := range v.deliveries {
		in.Placements = append(in.Placements, store.Placement{Queue: d.queue, Delivery: m.adapt(v.gate, &in.Event.Summary, d, g.Now())})
	}
	for began := time.Now(); ; {
		answer, err := g.Insert(&in)
		if errors.Is(err, store.ErrNoRoomToKeep) {
			return false, withoutRoom(g, v, err)
		}
		if err != nil || answer.Result != store.Claimed {
			return answer.Result == store.Stored, err
		}
		if time.Since(began) > claimWait || !sleep.For(claimPoll, ctx.Done()) {
			return false, fmt.Errorf("a copy of %q is being delivered inline by gate %s", v.summary.ID, v.gate)
		}
	}
}

// withoutRoom returns the error that ends a restore at a delivered event which does not fit, or nil if the
// store already knows the event. Leaving it out unasked would be for good, since its id comes next.
func withoutRoom(g store.Gate, v *event, refusal error) error {
	if known, err := knows(g, v.summary.Key); known || err != nil {
		return err
	}
	return fmt.Errorf("%w; make room, or give --skip-delivered to restore all the rest", refusal)
}

// adapt returns a delivery as its new queue must have it. Since stays, and with it the place in the lane.
func (m *merger) adapt(gate string, summary *store.Summary, d delivery, now time.Time) store.Delivery {
	settings := m.settings[Queue{gate, d.queue}]
	order, configured := m.Gates[gate][d.queue]
	if !configured {
		// A worker that comes later changes the lanes only if its order differs from the stored rule.
		order = queue.Order(settings.LaneRule)
	}
	d.Version, d.Lane = store.NewToken(), order.Lane(summary)
	if d.State == store.Pending {
		// The time in the backup counts as a pause. Otherwise an old backup's events would get one try each.
		d.PausedFor = max(0, d.PausedFor+queue.Age(&d.Delivery, settings.Pauses, now)-d.age)
	}
	d.Measure(summary)
	return d.Delivery
}

func (m *merger) rememberRandomIDs() error {
	byGate := map[string][]store.RememberedID{}
	for _, v := range m.events {
		if v.summary.IsRandom() {
			until := m.Store.Gate(v.gate).Now().Add(rememberRandom)
			byGate[v.gate] = append(byGate[v.gate], store.RememberedID{Digest: v.summary.Digest(v.gate), Until: until})
		}
	}
	for gate, list := range byGate {
		if err := m.Store.Gate(gate).RememberAll(list); err != nil {
			return err
		}
	}
	return nil
}
