package bolt

import (
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// loadQueues fills memory from the file.
func (s *Store) loadQueues(tx *bbolt.Tx) error {
	var filed int
	err := eachIndexedEvent(tx, func(e *event) {
		g := s.gate(e.gate)
		if s.lastSeq = e.seq; e.keyPlace() == inMemory {
			g.keys[e.digest] = e.seq
		} else {
			filed++
		}
		for _, d := range e.deliveries {
			if q := g.queue(d.queue); d.State == store.Pending {
				q.replace(e.seq, newPending(e.seq, &d.Delivery), false)
				s.pending++
			} else {
				q.tallies[d.State].add(1, d.Size)
			}
		}
	})
	if err == nil {
		err = s.loadLeftovers(tx, filed)
	}
	if err != nil {
		return err
	}
	s.loadJournal(tx)
	err = eachSettings(tx, func(gate, queue string, settings store.Settings) error {
		s.gate(gate).queue(queue).settings = settings
		return nil
	})
	if err != nil {
		return err
	}
	return s.loadDelays(tx)
}

func eachEvent(tx *bbolt.Tx, visit func(*event) error) (err error) {
	cursor := tx.Bucket(eventsBucket).Cursor()
	for key, value := cursor.First(); key != nil && err == nil; {
		var e *event
		if e, key, value, err = scanEvent(cursor, key, value); err == nil {
			err = visit(e)
		}
	}
	return err
}

// eachIndexedEvent is eachEvent, and also checks that the file's indexes agree with its events. A
// damaged page number can lead to an intact page of an earlier transaction, which checkPages accepts,
// and only such a disagreement gives that away. A key too many is no disagreement, but a leftover.
func eachIndexedEvent(tx *bbolt.Tx, visit func(*event)) error {
	var events, listed int
	err := eachEvent(tx, func(e *event) error {
		if !isIndexed(tx, e) {
			return damagedIndex(e.seq)
		}
		events++
		for _, d := range e.deliveries {
			if d.State != store.Pending {
				listed += 2
			}
		}
		visit(e)
		return nil
	})
	if err == nil && (events != countRequests(tx) || listed != tx.Bucket(listsBucket).Stats().KeyN) {
		return fmt.Errorf("%w: it has bodies or index entries of events that are missing", store.ErrDamaged)
	}
	return err
}

// isIndexed reports whether the other buckets have all that they should of an event.
func isIndexed(tx *bbolt.Tx, e *event) bool {
	lists := tx.Bucket(listsBucket)
	for _, d := range e.deliveries {
		if d.State == store.Pending {
			continue
		}
		if seqKey, sinceKey := e.listKeys(d); lists.Get(seqKey) == nil || lists.Get(sinceKey) == nil {
			return false
		}
	}
	place := e.keyPlace()
	return (place == inMemory || place == inFile && filedSeq(tx, e.digest) == e.seq) && tx.Bucket(requestsBucket).Get(numberKey(e.seq)) != nil
}

func eachSettings(tx *bbolt.Tx, visit func(gate, queue string, settings store.Settings) error) error {
	return tx.Bucket(settingsBucket).ForEach(func(key, sealed []byte) error {
		d := store.Open(key)
		gate, queue := d.Text(), d.Text()
		if err := d.Close(); err != nil {
			return err
		}
		return visit(gate, queue, store.DecodeSettings(sealed))
	})
}

// loadDelays passes over a damaged delay, since the receiver can ask for it again.
func (s *Store) loadDelays(tx *bbolt.Tx) error {
	return tx.Bucket(delaysBucket).ForEach(func(key, _ []byte) error {
		d := store.Open(key[numberSize:])
		gate, name, throttle := d.Text(), d.Text(), store.Throttle{Group: store.Group(d.Int()), Until: store.FromMicros(d.Int())}
		if d.Close() == nil {
			s.gate(gate).queue(name).throttle(throttle)
		}
		return nil
	})
}
