package bolt

import (
	"cmp"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// change is one transaction, which several operations share. Memory is brought up to date only when
// it is over, so its maps hold what the operations so far have changed, for the later ones to see.
//
// Only a change alters the ids, the keys, the settings and the tallies in memory, and changes run one at
// a time, so it reads those without the mutex.
type change struct {
	*writer
	store *Store
	now   time.Time
	// refusal, unless it is nil, is why no new event is stored.
	refusal error
	// room is the free bytes of the file and its disk, once an operation has asked.
	room int64
	// err is the first failure, and fails the whole transaction.
	err error
	// dirty marks a change that has something to commit, and grows one that adds what a full disk may refuse.
	dirty, grows bool

	// ids and keys have zero for what has been removed.
	ids        map[store.Digest]notedID
	keys       map[store.Digest]store.Seq
	settings   map[*queue]*store.Settings
	deliveries map[deliveryRef]written
	// reserved has the ids that this change counts in the store's writing.
	reserved map[store.Digest]bool
	// bytes has the differences from the sums in memory.
	bytes map[sum]int64

	// These run under the mutex when the transaction is over: landed if the file has it, and then finally
	// in any case.
	landed, finally []func()
}

type deliveryRef struct {
	queue *queue
	seq   store.Seq
}

// written is a delivery that a change has written. Its pending is nil unless it is pending.
type written struct {
	*pending
	keptLease bool
}

// sum names the bytes of one queue's deliveries in a state or, if state is zero, of one group's pending ones.
type sum struct {
	queue *queue
	state store.State
	group store.Group
}

func (c *change) check(err error) { c.err = cmp.Or(c.err, err) }

// wrote notes the result of writing to the transaction.
func (c *change) wrote(err error) {
	c.dirty = true
	c.check(err)
}

// seqOf returns where to look for the event with a digest, or 0.
func (c *change) seqOf(g *gate, digest store.Digest) store.Seq {
	if seq, changed := c.keys[digest]; changed {
		return seq
	}
	if seq := g.keys[digest]; seq != 0 {
		return seq
	}
	return filedSeq(c.tx, digest)
}

// leaseOf needs the mutex.
func (c *change) leaseOf(q *queue, seq store.Seq) lease {
	if w, changed := c.deliveries[deliveryRef{q, seq}]; changed && !w.keptLease {
		return lease{}
	}
	return q.leases[seq]
}

// entry reports a delivery as the operations so far have left it.
func (c *change) entry(g *gate, e *event, d *delivery) store.Entry {
	entry := g.entry(e, d)
	if w, changed := c.deliveries[deliveryRef{g.lockedQueue(d.queue), e.seq}]; changed && !w.keptLease {
		entry.Owner, entry.Until = 0, time.Time{}
	}
	return entry
}

// charge is what a delivery adds to its queue's sums. The zero value is that of no delivery.
type charge struct {
	state store.State
	group store.Group
	size  int64
}

// chargeOf takes a pending delivery's charge from memory, which knows what was counted even if the
// record has been damaged since.
func (c *change) chargeOf(q *queue, e *event, d *delivery) charge {
	if d == nil {
		return charge{}
	} else if d.State != store.Pending {
		return charge{state: d.State, size: d.Size}
	}
	w, changed := c.deliveries[deliveryRef{q, e.seq}]
	if !changed {
		c.store.mu.Lock()
		w.pending = q.get(e.seq)
		c.store.mu.Unlock()
	}
	if w.pending == nil {
		return charge{}
	}
	return charge{store.Pending, w.group, w.size}
}

// in returns the part of the charge that falls on one state.
func (ch charge) in(state store.State) int64 {
	if ch.state != state {
		return 0
	}
	return ch.size
}

// fits reports whether to, in place of a delivery with the old charge, keeps the queue within limit.
func (c *change) fits(q *queue, old charge, to *store.Delivery, limit store.Limit) (store.Usage, bool) {
	if to == nil || to.State == store.Finished {
		return store.Usage{}, true
	}
	held := func(state store.State) int64 { return q.tallies[state].bytes + c.bytes[sum{queue: q, state: state}] }
	usage := store.Usage{PendingBytes: held(store.Pending), DeadBytes: held(store.Dead), GroupBytes: c.bytes[sum{queue: q, group: to.Group}]}
	c.store.mu.Lock()
	if g := q.groups[to.Group]; g != nil {
		usage.GroupBytes += g.bytes
	}
	c.store.mu.Unlock()

	added := charge{to.State, to.Group, to.Size}
	rise := func(state store.State) int64 { return added.in(state) - old.in(state) }
	groupRise := added.in(store.Pending)
	if old.group == to.Group {
		groupRise = rise(store.Pending)
	}
	within := func(held, rise, limit int64) bool { return limit == 0 || rise <= 0 || held+rise <= limit }
	return usage, within(held(to.State), rise(to.State), limit.Bytes) &&
		within(usage.GroupBytes, groupRise, limit.GroupBytes) &&
		within(usage.PendingBytes+usage.DeadBytes, rise(store.Pending)+rise(store.Dead), limit.UndeliveredBytes)
}

// count adds a charge to the sums, or with a sign of -1 takes it off them.
func (c *change) count(q *queue, ch charge, sign int64) {
	if ch.state == 0 {
		return
	}
	c.bytes[sum{queue: q, state: ch.state}] += sign * ch.size
	if ch.state == store.Pending {
		// Memory's sums of pending deliveries follow from queue.replace.
		c.bytes[sum{queue: q, group: ch.group}] += sign * ch.size
		c.landed = append(c.landed, func() { c.store.pending += sign })
	} else {
		c.landed = append(c.landed, func() { q.tallies[ch.state].add(sign, ch.size) })
	}
}

// setDelivery makes to, which may be nil, the event's delivery in a queue. The caller then calls moveKey.
func (c *change) setDelivery(q *queue, name string, e *event, to *store.Delivery, keepLease bool) {
	c.count(q, c.chargeOf(q, e, e.in(name)), -1)
	c.wrote(e.writeDelivery(c.writer, name, to))
	ref, w := deliveryRef{q, e.seq}, written{}
	if to != nil {
		c.count(q, charge{to.State, to.Group, to.Size}, 1)
		if to.State == store.Pending {
			earlier, changed := c.deliveries[ref]
			w = written{newPending(e.seq, &e.in(name).Delivery), keepLease && (!changed || earlier.keptLease)}
		}
	}
	c.deliveries[ref] = w
	c.landed = append(c.landed, func() { q.replace(ref.seq, w.pending, w.keptLease) })
}

func (c *change) clearDeliveries(g *gate, e *event) {
	for len(e.deliveries) > 0 {
		name := e.deliveries[0].queue
		c.setDelivery(g.lockedQueue(name), name, e, nil, false)
	}
}

// moveKey moves an event's key from where it was to where its deliveries need it. If they need it
// nowhere, the event is deleted.
func (c *change) moveKey(g *gate, e *event, from keyPlace) {
	to, digest, seq := e.keyPlace(), e.digest, e.seq
	if to == from {
		return
	}
	switch from {
	case inFile:
		c.landed = append(c.landed, func() { c.store.leftovers = append(c.store.leftovers, digest) })
		c.keepFindable(digest, seq)
	case inMemory:
		c.landed = append(c.landed, func() { delete(g.keys, digest) })
	case nowhere:
	}
	c.keys[digest] = seq
	switch to {
	case inFile:
		c.wrote(c.put(keysBucket, e.digest[:], numberKey(seq)))
	case inMemory:
		c.landed = append(c.landed, func() { g.keys[digest] = seq })
	case nowhere:
		c.keys[digest] = 0
		c.clearDeliveries(g, e)
		c.wrote(c.delete(eventsBucket, summaryKey(e)))
		c.wrote(deleteRequest(c.writer, seq))
	}
}

// keepFindable covers the time in which the file has a change to an event and memory does not have it yet.
func (c *change) keepFindable(digest store.Digest, seq store.Seq) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moving[digest] = seq
	c.finally = append(c.finally, func() { delete(s.moving, digest) })
}
