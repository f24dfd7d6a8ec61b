package bolt

import (
	"cmp"
	"math"

	"github.com/tidwall/btree"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// pending is what memory holds of a pending delivery. There can be millions, so it has no pointers.
// Times are Unix microseconds. The trees sort by its fields, so a change replaces it.
type pending struct {
	seq              store.Seq
	since, due, size int64
	lane             store.Lane
	group            store.Group
	// pinned keeps it from being taken while a step on it is on the way to the disk.
	pinned bool
}

func newPending(seq store.Seq, d *store.Delivery) *pending {
	return &pending{seq: seq, since: store.Micros(d.Since), due: store.Micros(d.Due), size: d.Size, lane: d.Lane, group: d.Group}
}

// lease says who has a delivery or an id, and until when, in Unix microseconds.
type lease struct {
	owner store.Token
	until int64
}

// group exists while it has a pending delivery or a throttle.
type group struct {
	id              store.Group
	pending, leases int
	bytes           int64
	probing         bool
	delayed, served int64
	// turn is the group's place in the tree that has it, which is in, if any does.
	turn int64
	in   *btree.BTreeG[*group]
}

// tally counts a queue's deliveries in one state.
type tally struct{ count, bytes int64 }

// queue is what memory holds of one queue. The store's mutex guards it.
type queue struct {
	settings store.Settings
	tallies  [store.Finished + 1]tally

	// bySeq and bySince have all pending deliveries, and byLane has those with a lane.
	bySeq, bySince, byLane *btree.BTreeG[*pending]
	// ready sorts by group, and then in the order of taking.
	ready  *btree.BTreeG[*pending]
	leases map[store.Seq]lease

	groups map[store.Group]*group
	// turns has the groups with a ready delivery. idle has those with only a throttle, by its end.
	turns, idle *btree.BTreeG[*group]
	// nextLease is when a take's Interval allows another lease.
	nextLease int64
	// pivot is for searching the trees, which would make each new one an allocation.
	pivot pending
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func newQueue() *queue {
	longer := func(a, b *pending) bool { return a.since < b.since || a.since == b.since && a.seq < b.seq }
	sooner := func(a, b *group) bool { return a.turn < b.turn || a.turn == b.turn && a.id < b.id }
	return &queue{
		bySeq:   newTree(func(a, b *pending) bool { return a.seq < b.seq }),
		bySince: newTree(longer),
		byLane:  newTree(func(a, b *pending) bool { return a.lane < b.lane || a.lane == b.lane && longer(a, b) }),
		ready: newTree(func(a, b *pending) bool {
			return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.due, b.due), cmp.Compare(a.seq, b.seq)) < 0
		}),
		leases: map[store.Seq]lease{},
		groups: map[store.Group]*group{},
		turns:  newTree(sooner),
		idle:   newTree(sooner),
	}
}

// firstFrom returns the first item that is not before pivot, or nil.
func firstFrom[T any](tree *btree.BTreeG[*T], pivot *T) (first *T) {
	tree.Ascend(pivot, func(item *T) bool {
		first = item
		return false
	})
	return first
}

// pivotAt returns p as a pivot, which is valid until the next call.
func (q *queue) pivotAt(p pending) *pending {
	q.pivot = p
	return &q.pivot
}

func (q *queue) get(seq store.Seq) *pending {
	p, _ := q.bySeq.Get(q.pivotAt(pending{seq: seq}))
	return p
}

// head returns the first delivery of a lane, or nil.
func (q *queue) head(lane store.Lane) *pending {
	if lane == 0 {
		return nil
	}
	if p := firstFrom(q.byLane, q.pivotAt(pending{lane: lane, since: math.MinInt64})); p != nil && p.lane == lane {
		return p
	}
	return nil
}

// firstReady returns the delivery of a group that is to be taken next, or nil.
func (q *queue) firstReady(id store.Group) *pending {
	if p := firstFrom(q.ready, q.pivotAt(pending{group: id, due: math.MinInt64})); p != nil && p.group == id {
		return p
	}
	return nil
}

func (q *queue) group(id store.Group) *group {
	g := q.groups[id]
	if g == nil {
		g = &group{id: id}
		q.groups[id] = g
	}
	return g
}

func (q *queue) leased(p *pending) bool { return q.leases[p.seq].owner != 0 }

func (q *queue) blocked(p *pending) bool { return p.lane != 0 && !q.leased(p) && q.head(p.lane) != p }

// replace makes to, which may be nil, the pending delivery of an event.
func (q *queue) replace(seq store.Seq, to *pending, keepLease bool) {
	old := q.get(seq)
	if old != nil {
		q.bySeq.Delete(old)
		q.bySince.Delete(old)
		q.byLane.Delete(old)
		q.ready.Delete(old)
		q.count(old, -1)
	}
	if to == nil || !keepLease {
		delete(q.leases, seq)
	}
	if to != nil {
		overtaken := q.head(to.lane)
		q.bySeq.Load(to)
		q.bySince.Load(to)
		if to.lane != 0 {
			q.byLane.Set(to)
		}
		q.count(to, 1)
		q.refresh(to)
		q.refresh(overtaken)
	}
	if old != nil {
		q.refresh(q.head(old.lane))
		q.reschedule(q.group(old.group))
	}
}

// count adds a delivery to the sums, or with a sign of -1 takes it off them.
func (q *queue) count(p *pending, sign int) {
	g := q.group(p.group)
	g.pending += sign
	g.bytes += int64(sign) * p.size
	if q.leased(p) {
		g.leases += sign
	}
	q.tallies[store.Pending].add(int64(sign), p.size)
}

func (t *tally) add(sign, size int64) {
	t.count += sign
	t.bytes += sign * size
}

// refresh puts p, unless it is nil, among the ready deliveries or takes it out, as its condition requires.
func (q *queue) refresh(p *pending) {
	if p == nil {
		return
	}
	if p.pinned || q.leased(p) || q.blocked(p) {
		q.ready.Delete(p)
	} else {
		q.ready.Set(p)
	}
	q.reschedule(q.group(p.group))
}

func (q *queue) pin(p *pending, pinned bool) {
	p.pinned = pinned
	q.refresh(p)
}

// reschedule works out a group's turn anew, and forgets a group that has nothing left to keep.
func (q *queue) reschedule(g *group) {
	turn, in := g.delayed, q.idle
	switch first := q.firstReady(g.id); {
	case first != nil:
		turn, in = max(first.due, g.delayed, g.served), q.turns
	case g.pending > 0:
		in = nil
	case g.delayed == 0 && !g.probing:
		in = nil
		delete(q.groups, g.id)
	default:
		g.served = 0
	}
	if in == g.in && turn == g.turn {
		return
	}
	if g.in != nil {
		g.in.Delete(g)
	}
	if g.turn, g.in = turn, in; in != nil {
		in.Set(g)
	}
}

func (q *queue) throttle(t store.Throttle) {
	g := q.group(t.Group)
	g.delayed = max(g.delayed, store.Micros(t.Until))
	if t.Probing != store.Unchanged {
		g.probing = t.Probing == store.On
	}
	q.reschedule(g)
}

// renew never shortens a lease, since an exchange that waited for the disk brings an old time.
func (q *queue) renew(ref store.LeaseRef, until int64) {
	if current, leased := q.leases[ref.Seq]; leased && current.owner == ref.Owner {
		q.leases[ref.Seq] = lease{ref.Owner, max(current.until, until)}
	}
}
