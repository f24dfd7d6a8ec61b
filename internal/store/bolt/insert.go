package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Insert implements [store.Events]. A BestEffort insertion is as durable as any, but is refused sooner.
func (g *gate) Insert(in *store.Insertion) (answer store.Inserted, refusal error) {
	buffer := joined.Get().(*[]byte)
	defer joined.Put(buffer)
	// All that needs no transaction is done here, since callers run side by side and transactions do not.
	digest, summary, chunks := in.Event.Digest(g.name), in.Event.Encode(), chunksOf(&in.Event.Request, buffer)
	err := g.store.write(len(in.Event.Request.Body), func(c *change) {
		var replaced *event
		if replaced, answer = c.admit(g, in, digest); answer.Result != store.Stored {
			refusal = nil
		} else if refusal = c.refusalOf(in); refusal == nil {
			c.remove(g, replaced)
			answer.Seq = c.nextSeq(in.Seq)
			c.add(g, &event{seq: answer.Seq, gate: g.name, digest: digest, summary: summary}, chunks, in.Placements)
		}
	})
	if err == nil {
		err = refusal
	}
	if err != nil {
		return store.Inserted{}, err
	}
	return answer, nil
}

// spareRoom is what BestEffort insertions leave free, for the ids and events that must not be refused.
const spareRoom = 64 << 20

var errLowOnRoom = fmt.Errorf("%w: the disk is nearly full", store.ErrNoRoomToKeep)

// refusalOf returns why a new event may not be stored, or nil.
func (c *change) refusalOf(in *store.Insertion) error {
	if c.refusal != nil || !in.BestEffort {
		return c.refusal
	}
	s := c.store
	if c.room == 0 {
		c.room = roomOnDisk(s.handle) + s.freeBytes()
	}
	if c.room < spareRoom+in.Event.Size || isFull(s.writeErr) || c.now.Before(s.historyFrom) {
		return errLowOnRoom
	}
	return nil
}

// admit tests an insertion's conditions. If they hold, it also returns the event to replace, if any.
func (c *change) admit(g *gate, in *store.Insertion, digest store.Digest) (*event, store.Inserted) {
	old, err := eventWith(c.tx, digest, c.seqOf(g, digest))
	if !errors.Is(err, store.ErrNotFound) {
		c.check(err)
	}
	remembered := c.remembers(digest)
	switch {
	case old != nil && !old.is(in.Replaces):
		answer := store.Inserted{Result: store.Exists, IsRemembered: remembered}
		for _, d := range old.deliveries {
			answer.Existing = append(answer.Existing, c.entry(g, old, d))
		}
		return nil, answer
	case remembered && !in.EvenIfRemembered:
		return nil, store.Inserted{Result: store.Remembered}
	case !c.reserveID(digest):
		return nil, store.Inserted{Result: store.Claimed}
	}

	usages, allFit := make([]store.Usage, len(in.Placements)), true
	for i := range in.Placements {
		p := &in.Placements[i]
		q := g.lockedQueue(p.Queue)
		var freed charge
		if old != nil {
			freed = c.chargeOf(q, old, old.in(p.Queue))
		}
		usage, fits := c.fits(q, freed, &p.Delivery, p.Limit)
		usages[i], allFit = usage, allFit && fits
	}
	if !allFit {
		return nil, store.Inserted{Result: store.Full, Usage: usages}
	}
	return old, store.Inserted{Result: store.Stored}
}

// is reports whether entries are all of the event's deliveries, unchanged, and none is pending.
func (e *event) is(entries []store.Entry) bool {
	return len(entries) == len(e.deliveries) && !slices.ContainsFunc(e.deliveries, func(d *delivery) bool {
		return d.State == store.Pending || !slices.ContainsFunc(entries, func(entry store.Entry) bool {
			return entry.Seq == e.seq && entry.Queue == d.queue && entry.Version == d.Version
		})
	})
}

// nextSeq numbers a new event, which may wish for the number that it had in another store.
func (c *change) nextSeq(wish store.Seq) store.Seq {
	seq, cursor := wish, c.tx.Bucket(eventsBucket).Cursor()
	if wish == 0 {
		seq = max(c.store.lastSeq+1, store.SeqAt(time.Now()))
	}
	for ; seq <= c.store.lastSeq; seq++ {
		if key, _ := cursor.Seek(numberKey(seq)); !bytes.HasPrefix(key, numberKey(seq)) {
			break
		}
	}
	c.store.lastSeq = max(c.store.lastSeq, seq)
	return seq
}

// add stores a new event.
func (c *change) add(g *gate, e *event, chunks [][]byte, placements []store.Placement) {
	c.grows = true
	c.wrote(putRequest(c.writer, e.seq, chunks))
	c.wrote(c.append(eventsBucket, summaryKey(e), e.summary))
	for i := range placements {
		p := &placements[i]
		c.setDelivery(g.lockedQueue(p.Queue), p.Queue, e, &p.Delivery, false)
	}
	c.moveKey(g, e, nowhere)
}

// remove deletes an event, unless it is nil, with all its deliveries.
func (c *change) remove(g *gate, e *event) {
	if e != nil {
		place := e.keyPlace()
		c.clearDeliveries(g, e)
		c.moveKey(g, e, place)
	}
}
