package bolt

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// numberSize is the length of a number in a key.
const numberSize = 8

// numberKey is big-endian, so that keys sort as their numbers do.
func numberKey[N ~int64](n N) []byte { return appendNumber(make([]byte, 0, 64), n) }

func appendNumber[N ~int64](key []byte, n N) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(n))
}

func seqAt(key []byte) store.Seq { return store.Seq(binary.BigEndian.Uint64(key)) }

// summaryKey sorts before the keys of the event's deliveries. It has the gate and the digest, so that
// an event whose summary is damaged can still be found, remembered and deleted.
func summaryKey(e *event) []byte {
	return append(numberKey(e.seq), make(store.Encoder, 0, 56).Bool(false).Text(e.gate).Bytes(e.digest[:]).Seal()...)
}

func deliveryKey(seq store.Seq, queue string) []byte {
	return append(numberKey(seq), make(store.Encoder, 0, 56).Bool(true).Text(queue).Seal()...)
}

// event is an event as the file has it, apart from its request. Its bytes are valid only inside the
// transaction that read them.
type event struct {
	seq     store.Seq
	gate    string
	digest  store.Digest
	summary []byte
	// deliveries are in order of queue.
	deliveries []*delivery
}

// delivery is a stored delivery. If sealed is damaged, the decoded fields are what the lists tell.
type delivery struct {
	queue  string
	sealed []byte
	store.Delivery
}

// readEvent returns store.ErrNotFound unless the gate has such an event.
func readEvent(tx *bbolt.Tx, gate string, seq store.Seq) (*event, error) {
	e, err := eventAt(tx, seq)
	if err == nil && e.gate != gate {
		return nil, store.ErrNotFound
	}
	return e, err
}

// eventAt is readEvent for an event of any gate.
func eventAt(tx *bbolt.Tx, seq store.Seq) (*event, error) {
	cursor, prefix := tx.Bucket(eventsBucket).Cursor(), numberKey(seq)
	key, value := cursor.Seek(prefix)
	if !bytes.HasPrefix(key, prefix) {
		return nil, store.ErrNotFound
	}
	e, _, _, err := scanEvent(cursor, key, value)
	return e, err
}

// scanEvent reads the event whose first key and value the cursor has just returned, and returns the
// pair that follows it. Only a damaged key is an error.
func scanEvent(cursor *bbolt.Cursor, key, value []byte) (e *event, nextKey, nextValue []byte, err error) {
	e, prefix := &event{seq: seqAt(key), summary: value}, key[:numberSize]
	d := store.Open(key[numberSize:])
	isDelivery := d.Bool()
	e.gate = d.Text()
	copy(e.digest[:], d.Bytes())
	if d.Close() != nil || isDelivery {
		return nil, nil, nil, damagedIndex(e.seq)
	}
	for key, value = cursor.Next(); bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		d := store.Open(key[numberSize:])
		isDelivery, queue := d.Bool(), d.Text()
		if d.Close() != nil || !isDelivery {
			return nil, nil, nil, damagedIndex(e.seq)
		}
		e.set(queue, e.decodeDelivery(cursor.Bucket().Tx(), queue, value))
	}
	return e, key, value, nil
}

func damagedIndex(seq store.Seq) error {
	return fmt.Errorf("%w: the index of event %d is not intact", store.ErrDamaged, seq)
}

// decodeDelivery falls back on the lists for a damaged delivery. They have every delivery that is not
// pending, so one that they lack is pending.
func (e *event) decodeDelivery(tx *bbolt.Tx, queue string, sealed []byte) *delivery {
	decoded, err := store.DecodeDelivery(e.seq, sealed)
	if err == nil {
		return &delivery{queue, sealed, decoded}
	}
	decoded = store.Delivery{Version: store.VersionOf(sealed), State: store.Pending, Since: e.seq.Time()}
	for state := store.Dead; state <= store.Finished; state++ {
		if listed := tx.Bucket(listsBucket).Get(appendNumber(listPrefix(e.gate, queue, state, bySeq), e.seq)); listed != nil {
			d := store.Open(listed)
			decoded.State, decoded.Since, decoded.Size = state, store.FromMicros(d.Int()), d.Int()
		}
	}
	return &delivery{queue, sealed, decoded}
}

func (e *event) search(queue string) (int, bool) {
	return slices.BinarySearchFunc(e.deliveries, queue, func(d *delivery, queue string) int { return strings.Compare(d.queue, queue) })
}

// in returns the event's delivery in a queue, or nil.
func (e *event) in(queue string) *delivery {
	if at, found := e.search(queue); found {
		return e.deliveries[at]
	}
	return nil
}

// set makes d, which may be nil, the delivery in a queue. It does not touch the file.
func (e *event) set(queue string, d *delivery) {
	at, found := e.search(queue)
	if found {
		e.deliveries = slices.Delete(e.deliveries, at, at+1)
	}
	if d != nil {
		e.deliveries = slices.Insert(e.deliveries, at, d)
	}
}

// keyPlace is where an event's key is indexed.
type keyPlace uint8

const (
	// nowhere is for an event that no delivery needs, and that therefore does not exist.
	nowhere keyPlace = iota
	inFile
	// inMemory is for an event with a pending delivery. Claim needs those without reading the file, and
	// a key by digest would make each insert dirty a page of its own.
	inMemory
)

func (e *event) keyPlace() keyPlace {
	place := nowhere
	for _, d := range e.deliveries {
		if d.State == store.Pending {
			return inMemory
		} else if d.State != store.Finished {
			place = inFile
		}
	}
	return place
}

// isNeededBeyond reports whether any other queue keeps the event.
func (e *event) isNeededBeyond(queue string) bool {
	return slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.queue != queue && d.State != store.Finished })
}

// listOrder names one of the two lists that a queue has for each state.
type listOrder byte

const (
	bySeq listOrder = iota
	bySince
)

// listPrefix starts every key of one list. It has a hash in place of the names, so that the prefix of
// one queue never starts that of another, and long names cost nothing.
func listPrefix(gate, queue string, state store.State, order listOrder) []byte {
	sum := sha256.Sum256(make(store.Encoder, 0, 128).Text(gate).Text(queue))
	return append(sum[:numberSize], byte(state), byte(order))
}

// listKeys returns the two keys under which a delivery that is not pending is listed.
func (e *event) listKeys(d *delivery) (seqKey, sinceKey []byte) {
	return appendNumber(listPrefix(e.gate, d.queue, d.State, bySeq), e.seq),
		appendNumber(appendNumber(listPrefix(e.gate, d.queue, d.State, bySince), store.Micros(d.Since)), e.seq)
}

// writeDelivery makes to, which may be nil, the event's delivery in a queue, in the file and in e.
func (e *event) writeDelivery(w *writer, queue string, to *store.Delivery) (err error) {
	if old := e.in(queue); old != nil && old.State != store.Pending {
		seqKey, sinceKey := e.listKeys(old)
		err = errors.Join(w.delete(listsBucket, seqKey), w.delete(listsBucket, sinceKey))
	}
	if to == nil {
		e.set(queue, nil)
		return errors.Join(err, w.delete(eventsBucket, deliveryKey(e.seq, queue)))
	}
	d := &delivery{queue, to.Encode(), *to}
	if d.Since.IsZero() {
		d.Since = e.seq.Time()
	}
	e.set(queue, d)
	if d.State != store.Pending {
		seqKey, sinceKey := e.listKeys(d)
		err = errors.Join(err, w.append(listsBucket, seqKey, store.Encoder(nil).Int(store.Micros(d.Since)).Int(d.Size).Seal()), w.append(listsBucket, sinceKey, []byte{}))
	}
	return errors.Join(err, w.put(eventsBucket, deliveryKey(e.seq, queue), d.sealed))
}

// filedSeq returns the number that the file has under a digest, or 0. It may be a leftover.
func filedSeq(tx *bbolt.Tx, digest store.Digest) store.Seq {
	if value := tx.Bucket(keysBucket).Get(digest[:]); len(value) == numberSize {
		return seqAt(value)
	}
	return 0
}

// queueKey is sealed, since bbolt has no checksums and a damaged name would pass for another queue's.
func queueKey(gate, queue string) []byte { return store.Encoder(nil).Text(gate).Text(queue).Seal() }
