package bolt

import (
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Exchange writes first, and then takes from memory. Another caller's take may come between the two,
// and is then no different from one that came before, since what a step changes is pinned meanwhile.
func (g *gate) Exchange(name string, x *store.Exchange) (*store.Exchanged, error) {
	s, answer := g.store, &store.Exchanged{Steps: make([]store.Stepped, len(x.Steps))}
	s.mu.Lock()
	q := g.queue(name)
	// Throttles and renewals take effect at once, so that a stalled or failing disk neither lets more
	// requests reach a receiver that has asked for a delay, nor costs running attempts their leases.
	for _, throttle := range x.Throttles {
		q.throttle(throttle)
	}
	// A step that asks whether a lease has run out must see it as it was before this exchange.
	renewLater := slices.ContainsFunc(x.Steps, func(step store.Step) bool { return step.IfExpired })
	if !renewLater {
		q.renewAll(x)
	}
	s.mu.Unlock()

	var err error
	known := x.SettingsVersion
	if len(x.Steps) > 0 || x.NewSettings != nil || slices.ContainsFunc(x.Throttles, delays) {
		err = s.writeInParts(len(x.Steps), func(c *change, from, to int) {
			if from == 0 {
				known, answer.Settings = x.SettingsVersion, nil
				if stored := c.settingsOf(q); stored.Version != known {
					answer.Settings = copyOf(&stored)
				} else if x.NewSettings != nil {
					known = x.NewSettings.Version
					c.setSettings(g, name, q, x.NewSettings)
				}
			}
			for i := from; i < to; i++ {
				answer.Steps[i] = c.step(g, name, &x.Steps[i], store.Micros(x.Now))
			}
			for _, throttle := range x.Throttles {
				if delays(throttle) {
					c.keepDelay(g, name, throttle)
				}
			}
		})
	}

	s.mu.Lock()
	if renewLater {
		q.renewAll(x)
	}
	if answer.Settings != nil || q.settings.Version != known {
		answer.Settings = copyOf(&q.settings)
	}
	if err == nil && x.Take != nil {
		q.answerTake(x, answer)
	}
	s.mu.Unlock()

	if err == nil && len(answer.Leases)+len(answer.Expired) > 0 {
		err = s.view(func(tx *bbolt.Tx) error { return g.readTaken(tx, name, answer) })
	}
	if err != nil {
		return nil, err
	}
	return answer, nil
}

// writeInParts writes the steps from 0 to count in one transaction, unless the disk is too full for that.
// Deleting an event copies its neighbours' pages, so many deletions at once can need more than the whole
// reserve. They are then made in order and fewer at a time, and each part frees the room for the next.
func (s *Store) writeInParts(count int, run func(c *change, from, to int)) error {
	for from, most := 0, count; ; {
		to := min(from+most, count)
		err := s.write(0, func(c *change) { run(c, from, to) })
		switch {
		case isFull(err) && to-from > 1:
			most = (to - from + 3) / 4
		case err != nil || to == count:
			return err
		default:
			from = to
		}
	}
}

func delays(t store.Throttle) bool { return !t.Until.IsZero() }

// copyOf returns settings that share no memory with the original, and have times as the file keeps them.
func copyOf(settings *store.Settings) *store.Settings {
	if settings.Version == 0 {
		return &store.Settings{}
	}
	return new(store.DecodeSettings(settings.Encode()))
}

func (q *queue) renewAll(x *store.Exchange) {
	for _, ref := range x.Renew {
		q.renew(ref, store.Micros(x.LeaseUntil))
	}
}

// answerTake makes the take, and fills in as much of the answer as memory knows.
func (q *queue) answerTake(x *store.Exchange, answer *store.Exchanged) {
	now, until := store.Micros(x.Now), store.Micros(x.LeaseUntil)
	taken := q.leasesWhere(func(l lease) bool { return l.owner == x.Take.Owner })
	for _, seq := range taken {
		q.renew(store.LeaseRef{Seq: seq, Owner: x.Take.Owner}, until)
	}
	if answer.Settings == nil {
		var next int64
		taken, next = q.take(x.Take, now, until, taken)
		answer.Next = store.FromMicros(next)
	}
	leased := func(seq store.Seq) store.Entry {
		return store.Entry{Seq: seq, Owner: q.leases[seq].owner, Until: store.FromMicros(q.leases[seq].until)}
	}
	answer.Leases = slices.Grow(answer.Leases, len(taken))
	for _, seq := range taken {
		answer.Leases = append(answer.Leases, store.Lease{Entry: leased(seq), Probing: q.groups[q.get(seq).group].probing})
	}
	for _, seq := range q.leasesWhere(func(l lease) bool { return l.until < now }) {
		answer.Expired = append(answer.Expired, leased(seq))
	}
	answer.Pending = q.tallies[store.Pending].count
}

// readTaken completes the answer's entries from the file. The file is ahead of memory while a step is
// being synced, so a delivery may be pending no longer, and is then left out.
func (g *gate) readTaken(tx *bbolt.Tx, name string, answer *store.Exchanged) (failure error) {
	complete := func(entry *store.Entry) {
		e, err := readEvent(tx, g.name, entry.Seq)
		if err == nil && e.in(name) != nil {
			owner, until := entry.Owner, entry.Until
			*entry = e.entry(e.in(name))
			entry.Owner, entry.Until = owner, until
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			failure = err
		}
	}
	for i := range answer.Leases {
		l := &answer.Leases[i]
		// A damaged summary gives no size, so the request might be a large one.
		if complete(&l.Entry); l.Summary.Size > 0 && l.Summary.Size <= store.SmallRequest {
			l.Request = appendRequest(nil, tx, l.Seq)
		}
	}
	for i := range answer.Expired {
		complete(&answer.Expired[i])
	}
	answer.Leases = slices.DeleteFunc(answer.Leases, func(l store.Lease) bool { return l.State != store.Pending })
	answer.Expired = slices.DeleteFunc(answer.Expired, func(e store.Entry) bool { return e.State != store.Pending })
	return failure
}

// step makes one step if its conditions hold.
func (c *change) step(g *gate, name string, step *store.Step, now int64) store.Stepped {
	e, err := readEvent(c.tx, g.name, step.Seq)
	if err != nil {
		if !errors.Is(err, store.ErrNotFound) {
			c.check(err)
		}
		return store.Stepped{Result: store.Gone}
	}
	q, old := g.lockedQueue(name), e.in(name)
	switch {
	case old == nil && (step.Version != 0 || step.Owner != 0):
		return store.Stepped{Result: store.Gone}
	case old != nil && step.To != nil && old.Version == step.To.Version:
		return store.Stepped{Result: store.Applied}
	case old != nil && (old.Version != step.Version || !c.pinIfLeaseIs(q, step, now)):
		return store.Stepped{Result: store.Changed, Current: new(c.entry(g, e, old))}
	}
	if usage, fits := c.fits(q, c.chargeOf(q, e, old), step.To, step.Limit); !fits {
		return store.Stepped{Result: store.NoRoom, Usage: usage}
	}

	to := step.To
	// A finished delivery would be deleted with its event straight away, unless another queue keeps that.
	if to != nil && to.State == store.Finished && !e.isNeededBeyond(name) {
		to = nil
	}
	// On a full disk the few free pages are needed to drain the queue, so the history does not grow.
	if to != nil && old != nil && len(to.History) > 0 && diskIsFull(c.tx) {
		to = new(*to)
		to.History = old.History
	}
	place := e.keyPlace()
	c.setDelivery(q, name, e, to, step.KeepLease)
	c.moveKey(g, e, place)
	c.remember(g, e.digest, step.Remember)
	if step.Forget {
		c.forget(e.digest)
	}
	return store.Stepped{Result: store.Applied}
}

// pinIfLeaseIs reports whether the delivery's lease is as the step requires. If so, no take can give it
// a new one before the transaction is over.
func (c *change) pinIfLeaseIs(q *queue, step *store.Step, now int64) bool {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	current := c.leaseOf(q, step.Seq)
	if current.owner != step.Owner || step.IfExpired && (current.owner == 0 || current.until >= now) {
		return false
	}
	if p := q.get(step.Seq); p != nil && !q.leased(p) {
		q.pin(p, true)
		c.finally = append(c.finally, func() {
			if q.get(step.Seq) == p {
				q.pin(p, false)
			}
		})
	}
	return true
}

func (c *change) settingsOf(q *queue) store.Settings {
	if settings := c.settings[q]; settings != nil {
		return *settings
	}
	return q.settings
}

func (c *change) setSettings(g *gate, name string, q *queue, settings *store.Settings) {
	stored := copyOf(settings)
	c.settings[q] = stored
	c.wrote(c.put(settingsBucket, queueKey(g.name, name), stored.Encode()))
	c.landed = append(c.landed, func() { q.settings = *stored })
}

// keepDelay stores a group's delay under its end, so that pruning finds those that are over at the front.
func (c *change) keepDelay(g *gate, name string, t store.Throttle) {
	until := store.Micros(t.Until)
	delay := store.Encoder(nil).Text(g.name).Text(name).Int(int64(t.Group)).Int(until).Seal()
	c.wrote(c.put(delaysBucket, append(numberKey(until), delay...), []byte{}))
}
