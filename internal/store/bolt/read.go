package bolt

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// entry has all that the file tells of a delivery.
func (e *event) entry(d *delivery) store.Entry {
	return store.DecodeEntry(e.seq, d.queue, d.State, e.summary, d.sealed)
}

// entry adds what memory tells.
func (g *gate) entry(e *event, d *delivery) store.Entry {
	entry := e.entry(d)
	if d.State != store.Pending {
		return entry
	}
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	q := g.queue(d.queue)
	if p := q.get(e.seq); p != nil {
		entry.Owner, entry.Until, entry.Blocked = q.leases[e.seq].owner, store.FromMicros(q.leases[e.seq].until), q.blocked(p)
	}
	return entry
}

// Queues implements [store.Events].
func (g *gate) Queues() ([]string, error) {
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	return g.queuesInUse(), nil
}

func (g *gate) queuesInUse() (names []string) {
	for name, q := range g.queues {
		if q.tallies[store.Pending].count+q.tallies[store.Dead].count+q.tallies[store.Delivered].count > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Backlog implements [store.Events].
func (g *gate) Backlog(name string) (store.Backlog, error) {
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	q := g.queues[name]
	if q == nil {
		return store.Backlog{}, nil
	}
	waiting, dead, delivered := q.tallies[store.Pending], q.tallies[store.Dead], q.tallies[store.Delivered]
	backlog := store.Backlog{
		Pending: waiting.count, Leased: int64(len(q.leases)), Dead: dead.count, Delivered: delivered.count,
		PendingBytes: waiting.bytes, DeadBytes: dead.bytes, DeliveredBytes: delivered.bytes,
		Settings: *copyOf(&q.settings),
	}
	if oldest, ok := q.bySince.Min(); ok {
		backlog.Oldest = store.FromMicros(oldest.since)
	}
	return backlog, nil
}

// Find looks in memory both before and after it has opened its view of the file, since a key can move
// between the two in either direction.
func (g *gate) Find(key store.Key) ([]store.Entry, error) {
	s, digest := g.store, key.Digest(g.name)
	recall := func() store.Seq {
		s.mu.Lock()
		defer s.mu.Unlock()
		return cmp.Or(g.keys[digest], s.moving[digest])
	}
	before := recall()
	entries, err := g.entries(func(tx *bbolt.Tx) (e *event, err error) {
		for _, seq := range [...]store.Seq{before, filedSeq(tx, digest), recall()} {
			if e, err = eventWith(tx, digest, seq); !errors.Is(err, store.ErrNotFound) {
				break
			}
		}
		return e, err
	})
	if errors.Is(err, store.ErrNotFound) && recall() != 0 {
		// The transaction under way has deleted the event from the file, and memory does not have the id
		// that it may remember yet. An empty write waits for it, and its failure would not change the answer.
		_ = s.write(0, func(*change) {})
	}
	return entries, err
}

// LookUp implements [store.Events].
func (g *gate) LookUp(keys []store.Key) (known []store.Known, err error) {
	known = make([]store.Known, len(keys))
	for i, key := range keys {
		if known[i].Entries, err = g.Find(key); err == nil || errors.Is(err, store.ErrNotFound) {
			known[i].Remembered, err = g.Remembered(key)
		}
		if err != nil {
			return nil, err
		}
	}
	return known, nil
}

// Get implements [store.Events].
func (g *gate) Get(seq store.Seq) ([]store.Entry, error) {
	return g.entries(func(tx *bbolt.Tx) (*event, error) { return readEvent(tx, g.name, seq) })
}

func (g *gate) entries(read func(*bbolt.Tx) (*event, error)) (entries []store.Entry, err error) {
	err = g.store.view(func(tx *bbolt.Tx) error {
		e, err := read(tx)
		if err != nil {
			return err
		}
		entries = e.entries(g.entry)
		return nil
	})
	return entries, err
}

// List implements [store.Events].
func (g *gate) List(page store.Page) (entries []store.Entry, err error) {
	before := cmp.Or(page.Before, math.MaxInt64)
	start := page.After + 1
	if page.NewestFirst {
		start = before - 1
	}
	err = g.store.view(func(tx *bbolt.Tx) error {
		seqs := g.pendingFrom(page, start)
		if page.State != store.Pending {
			seqs = g.listedFrom(tx, page, start)
		}
		for seq := range seqs {
			if len(entries) >= page.Limit || seq <= page.After || seq >= before {
				break
			}
			// Memory and the file differ while a write is under way, so the file has the last word.
			e, err := readEvent(tx, g.name, seq)
			if errors.Is(err, store.ErrNotFound) {
				continue
			} else if err != nil {
				return err
			}
			if d := e.in(page.Queue); d != nil && d.State == page.State {
				entries = append(entries, g.entry(e, d))
			}
		}
		return nil
	})
	return entries, err
}

// pendingFrom walks memory in the page's order. It takes the mutex for one delivery at a time, so that
// the caller may read the file in between.
func (g *gate) pendingFrom(page store.Page, start store.Seq) iter.Seq[store.Seq] {
	next := func(from *pending) (p *pending) {
		g.store.mu.Lock()
		defer g.store.mu.Unlock()
		switch q := g.queues[page.Queue]; {
		case q == nil:
		case page.LongestFirst:
			p = firstFrom(q.bySince, from)
		case page.NewestFirst:
			q.bySeq.Descend(from, func(found *pending) bool {
				p = found
				return false
			})
		default:
			p = firstFrom(q.bySeq, from)
		}
		return p
	}
	stride := store.Seq(1)
	if page.NewestFirst {
		stride = -1
	}
	return func(yield func(store.Seq) bool) {
		p := next(&pending{seq: start, since: math.MinInt64})
		for p != nil && yield(p.seq) {
			p = next(&pending{seq: p.seq + stride, since: p.since})
		}
	}
}

// listedFrom walks one of the file's lists in the page's order.
func (g *gate) listedFrom(tx *bbolt.Tx, page store.Page, start store.Seq) iter.Seq[store.Seq] {
	return func(yield func(store.Seq) bool) {
		cursor := tx.Bucket(listsBucket).Cursor()
		prefix, advance := listPrefix(g.name, page.Queue, page.State, bySeq), cursor.Next
		var key []byte
		switch {
		case page.LongestFirst:
			prefix = listPrefix(g.name, page.Queue, page.State, bySince)
			key, _ = cursor.Seek(prefix)
		case page.NewestFirst:
			// The list by Since follows this one, so unless both are empty there is a key to step back from.
			cursor.Seek(appendNumber(prefix, start+1))
			advance = cursor.Prev
			key, _ = advance()
		default:
			key, _ = cursor.Seek(appendNumber(prefix, start))
		}
		for bytes.HasPrefix(key, prefix) && yield(seqAt(key[len(key)-numberSize:])) {
			key, _ = advance()
		}
	}
}

// EventsAfter implements [store.Copying]. All gates' events are in one bucket, so it passes over those of
// the others.
func (g *gate) EventsAfter(after store.Seq, limit int) (events [][]store.Entry, err error) {
	for more := true; more && len(events) < limit && err == nil; {
		err = g.store.view(func(tx *bbolt.Tx) (err error) {
			cursor := tx.Bucket(eventsBucket).Cursor()
			key, value := cursor.Seek(numberKey(after + 1))
			for count := 0; key != nil && count < readAtOnce && len(events) < limit; count++ {
				var e *event
				if e, key, value, err = scanEvent(cursor, key, value); err != nil {
					return err
				}
				if after = e.seq; e.gate == g.name {
					events = append(events, e.entries(g.entry))
				}
			}
			more = key != nil
			return nil
		})
	}
	return events, err
}

func (e *event) entries(entry func(*event, *delivery) store.Entry) []store.Entry {
	entries := make([]store.Entry, len(e.deliveries))
	for i, d := range e.deliveries {
		entries[i] = entry(e, d)
	}
	return entries
}
