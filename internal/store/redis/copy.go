package redis

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// These bound one script, to a few milliseconds of Redis's time.
const idsAtOnce, eventsAtOnce = 2000, 200

// shardCount is how many sorted sets a gate's ids are spread over.
const shardCount = 1 << 16

// EventsAfter implements [store.Copying].
func (g *Gate) EventsAfter(after store.Seq, limit int) (events [][]store.Entry, err error) {
	for len(events) < limit {
		most, r := min(limit-len(events), eventsAtOnce), reply{err: &err}
		r.rest, err = g.operate("after", seqField(max(after, 0)), most).Slice()
		after = store.Seq(r.number())
		for len(r.rest) > 0 {
			deliveries := r.list()
			events = append(events, byQueue(deliveries.entries()))
		}
		if err != nil {
			return nil, err
		} else if after == 0 {
			break
		}
	}
	return events, nil
}

// RememberAll implements [store.Copying].
func (g *Gate) RememberAll(ids []store.RememberedID) error {
	g.listSoon()
	for some := range slices.Chunk(ids, idsAtOnce) {
		var packed packer
		for _, id := range some {
			packed = append(packed, id.Digest[:]...).number(id.Until.Add(time.Second - 1).Unix())
		}
		if err := g.operate("remember", []byte(packed)).Err(); err != nil {
			return err
		}
	}
	return nil
}

// EachID implements [store.Store]. The documented user may not run SCAN, so it tries every shard's name.
// It repeats a read that fails, since its caller could only start again from the beginning.
func (s *Store) EachID(gates []string, visit func(gate string, ids []store.RememberedID) error) error {
	names, err := store.Retry(context.Background(), s.Gates)
	if err != nil {
		return err
	}
	names = append(names, gates...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for shard := int64(0); shard < shardCount; {
			from := shard
			ids, err := store.Retry(context.Background(), func() (ids []store.RememberedID, err error) {
				ids, shard, err = s.Gate(name).idsFrom(from)
				return ids, err
			})
			if err == nil && len(ids) > 0 {
				err = visit(name, ids)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// idsFrom returns the ids of some shards, and the number of the next shard.
func (g *Gate) idsFrom(shard int64) (ids []store.RememberedID, next int64, err error) {
	r := reply{err: &err}
	r.rest, err = g.operate("ids", shard, idsAtOnce).Slice()
	for next = r.number(); len(r.rest) > 0; {
		head, members := r.text(), r.list()
		for len(members.rest) > 0 {
			var id store.RememberedID
			copy(id.Digest[copy(id.Digest[:], head):], members.text())
			expiry, _ := strconv.ParseFloat(members.text(), 64) // Redis wrote it
			id.Until = time.Unix(int64(expiry), 0)
			ids = append(ids, id)
		}
	}
	return ids, next, err
}

// Scrub implements [store.Store]. Redis's files are its own to rewrite.
func (*Store) Scrub() error { return nil }

// listSoon adds the gate to the set of gates, so that a backup finds its ids after it has left the config,
// even if it never had an event or history. No sender waits for that, and the next call repeats a failure.
func (g *Gate) listSoon() {
	if g.listed.Load() || g.listed.Swap(true) {
		return
	}
	go func() {
		g.listed.Store(g.store.quick.SAdd(context.Background(), g.store.gatesKey(), g.name).Err() == nil)
	}()
}
