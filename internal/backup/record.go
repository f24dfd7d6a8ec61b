// Package backup copies what a store holds to a file, and merges such a file into a store.
//
// A backup is a stream of records (record.go) in checksummed frames (stream.go). It is the same for
// either store. [Write] makes one from a store that is in use. [Open] reads one, or an embedded file as
// if it were one, and cuts it into batches. Each batch is a small backup in its own right, which [Merge]
// applies. So the command reads the file and the running gate writes the store, and neither holds more
// than a batch of events.
//
// Whatever is interrupted or repeated, an id never gets ahead of its event. An id without its event
// would make the sender's next copy a duplicate, although some queue never had it. Write and
// [File.Batches] each order their work by that rule.
//
// [Leftovers] notices an embedded file that a move to Redis has left behind.
package backup

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// kind says what a frame holds. The values are stored.
type kind byte

const (
	endKind kind = iota
	pauseKind
	eventKind
	idsKind
	blockKind
	damageKind
)

// record is one item of a backup.
type record interface {
	kind() kind
	encode(store.Encoder) store.Encoder
	// decode may keep references to the decoder's bytes.
	decode(*store.Decoder) error
}

// source passes records to emit until that fails. A record is valid only during the call.
type source func(emit func(record) error) error

func decodeRecord(k kind, sealed []byte) (record, error) {
	var r record
	switch k {
	case pauseKind:
		r = new(pause)
	case eventKind:
		r = new(event)
	case idsKind:
		r = new(ids)
	case blockKind:
		r = new(block)
	case damageKind:
		r = new(Damage)
	default:
		return nil, store.ErrDamaged
	}
	d := store.Open(sealed)
	if err := r.decode(&d); err != nil {
		return nil, err
	}
	return r, d.Close()
}

// Queue names a queue.
type Queue struct {
	Gate  string `json:"gate"`
	Queue string `json:"queue"`
}

// pause says that a queue was paused.
type pause struct {
	Queue
	since time.Time
}

func (*pause) kind() kind { return pauseKind }

func (p *pause) encode(e store.Encoder) store.Encoder {
	return e.Text(p.Gate).Text(p.Queue.Queue).Int(store.Micros(p.since))
}

func (p *pause) decode(d *store.Decoder) error {
	*p = pause{Queue{d.Text(), d.Text()}, store.FromMicros(d.Int())}
	return nil
}

// emitPause emits nothing for a queue that is not paused.
func emitPause(emit func(record) error, q Queue, settings store.Settings) error {
	if !settings.Paused() {
		return nil
	}
	return emit(&pause{q, settings.Pauses[len(settings.Pauses)-1].From})
}

// event is an event with all its deliveries. Leases are left out, since they belong to running nodes.
type event struct {
	gate       string
	seq        store.Seq
	summary    store.Summary
	deliveries []delivery
	// request is sealed.
	request []byte
}

type delivery struct {
	store.Delivery
	queue string
	// age is how much of its retry_for a pending delivery had used.
	age time.Duration
}

func (*event) kind() kind { return eventKind }

func (v *event) encode(e store.Encoder) store.Encoder {
	e = e.Text(v.gate).Int(int64(v.seq)).Bytes(v.summary.Encode()).Int(int64(len(v.deliveries)))
	for i := range v.deliveries {
		d := &v.deliveries[i]
		e = e.Text(d.queue).Int(int64(d.age)).Bytes(d.Encode())
	}
	return e.Bytes(v.request)
}

func (v *event) decode(d *store.Decoder) (err error) {
	v.gate, v.seq = d.Text(), store.Seq(d.Int())
	if v.summary, err = store.DecodeSummary(d.Bytes()); err != nil {
		return err
	}
	for range d.Count() {
		next := delivery{queue: d.Text(), age: time.Duration(d.Int())}
		if next.Delivery, err = store.DecodeDelivery(v.seq, d.Bytes()); err != nil {
			return err
		}
		v.deliveries = append(v.deliveries, next)
	}
	v.request = d.Bytes()
	return nil
}

// pauses has the pauses of each queue, by which its deliveries aged.
type pauses map[Queue][]store.Pause

// emitEvent emits what can be saved of an event as it stood at now, and notes any damage.
func (p pauses) emitEvent(emit func(record) error, gate string, entries []store.Entry, request []byte, now time.Time) error {
	first := &entries[0]
	damage := &Damage{Gate: gate, Tenant: first.Tenant, ID: first.ID}
	if _, err := store.DecodeRequest(request); err != nil || first.Damaged && store.DamagedSeq(first.ID) == first.Seq {
		damage.Lost = true
		return emit(damage)
	}
	saved := &event{gate: gate, seq: first.Seq, summary: first.Summary, request: request}
	for i := range entries {
		entry := &entries[i]
		next := delivery{Delivery: entry.Delivery, queue: entry.Queue}
		if entry.Damaged {
			// Its state cannot be trusted, so an operator must decide whether to send it.
			next.State, next.Group = store.Dead, store.GroupOf(entry.Tenant)
		} else if entry.State == store.Pending {
			next.age = queue.Age(&entry.Delivery, p[Queue{gate, entry.Queue}], now)
		}
		saved.deliveries = append(saved.deliveries, next)
	}
	if slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Damaged }) {
		if err := emit(damage); err != nil {
			return err
		}
	}
	return emit(saved)
}

// ids has some remembered ids. gate is empty if their store did not know whose they are.
type ids struct {
	gate string
	list []store.RememberedID
}

func (*ids) kind() kind { return idsKind }

func (r *ids) encode(e store.Encoder) store.Encoder {
	e = e.Text(r.gate).Int(int64(len(r.list)))
	for i := range r.list {
		e = e.Bytes(r.list[i].Digest[:]).Int(r.list[i].Until.Unix())
	}
	return e
}

func (r *ids) decode(d *store.Decoder) error {
	r.gate = d.Text()
	for range d.Count() {
		digest := d.Bytes()
		if len(digest) != len(store.Digest{}) {
			return store.ErrDamaged
		}
		r.list = append(r.list, store.RememberedID{Digest: store.Digest(digest), Until: time.Unix(d.Int(), 0)})
	}
	return nil
}

// block is a piece of a gate's history.
type block struct {
	gate string
	store.Block
}

func (*block) kind() kind { return blockKind }

func (b *block) encode(e store.Encoder) store.Encoder {
	return e.Text(b.gate).Int(int64(b.ID)).Int(int64(b.Version)).Bytes(b.Index).Bytes(b.Notes)
}

func (b *block) decode(d *store.Decoder) error {
	*b = block{d.Text(), store.Block{ID: store.Seq(d.Int()), Version: store.Token(d.Int()), Index: d.Bytes(), Notes: d.Bytes()}}
	return nil
}

// Damage names an event that was damaged in its store.
type Damage struct {
	Gate   string `json:"gate"`
	Tenant string `json:"tenant,omitempty"`
	ID     string `json:"id"`
	// Lost says that the event is left out. Otherwise only a delivery was damaged, and is now a dead letter.
	Lost bool `json:"lost"`
}

func (*Damage) kind() kind { return damageKind }

func (r *Damage) encode(e store.Encoder) store.Encoder {
	return e.Text(r.Gate).Text(r.Tenant).Text(r.ID).Bool(r.Lost)
}

func (r *Damage) decode(d *store.Decoder) error {
	*r = Damage{Gate: d.Text(), Tenant: d.Text(), ID: d.Text(), Lost: d.Bool()}
	return nil
}

// maxNamedDamage keeps a file that is damaged all over from filling memory and the screen.
const maxNamedDamage = 100

// Contents counts what a backup holds.
type Contents struct {
	Events        int `json:"events"`
	IDs           int `json:"ids"`
	HistoryBlocks int `json:"history_blocks"`
	// Damaged counts the events that were damaged in their store, and Damage names the first of them.
	Damaged int      `json:"damaged"`
	Damage  []Damage `json:"damage,omitempty"`
}

// count reads all of records, and reports the count so far after each.
func count(records source, progress func(Contents)) (c Contents, err error) {
	err = records(func(r record) error {
		switch r := r.(type) {
		case *event:
			c.Events++
		case *ids:
			c.IDs += len(r.list)
		case *block:
			c.HistoryBlocks++
		case *Damage:
			if c.Damaged++; c.Damaged <= maxNamedDamage {
				c.Damage = append(c.Damage, *r)
			}
		}
		progress(c)
		return nil
	})
	return c, err
}
