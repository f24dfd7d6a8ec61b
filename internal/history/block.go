package history

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// index is what a reader knows of a block without reading its notes.
type index struct {
	id      store.Seq
	version store.Token
	size    int64
	// damaged means that none of the fields below is known.
	damaged bool

	// writer names the run of a node that wrote the block. Its blocks follow each other in order of id,
	// and only its last can grow.
	writer store.Token
	// notes counts the blank ones too.
	notes int
	// first and last bound the times of the arrivals, and are zero if there is none.
	first, last store.Seq
	expires     store.Seq
	// busyAt is when the block was written, if its writer was to write again within [FlushInterval].
	busyAt store.Seq
	// gap, if it has a cause, is a time that the history does not know of. A block that has such a gap and
	// no notes is a marker: it says why there is nothing before it.
	gap Gap
	// hashes has four bytes for each distinct id, delivery id and subject, in order.
	hashes []byte
}

func (x *index) isMarker() bool { return !x.damaged && x.notes == 0 }

// end returns the time from which the history is whole without this block.
func (x *index) end() store.Seq {
	if x.isMarker() {
		return store.SeqAt(x.gap.Until)
	}
	return max(cmp.Or(x.last, x.id)+1, store.Seq(store.Micros(x.gap.Until)))
}

// hash leaves out the tenant, so that an id can be found without it.
func hash(text string) uint32 { return uint32(xxhash.Sum64String(text)) }

// seal returns the block with these notes, under a new version. It works out the fields of x that
// follow from the notes, and keeps the others.
func seal(x index, notes []Note) store.Block {
	x.first, x.last = 0, 0
	hashes := make([]uint32, 0, 3*len(notes))
	body := make(store.Encoder, 0, 128*len(notes)).Int(int64(len(notes)))
	previous := x.id
	for i := range notes {
		n := &notes[i]
		if body = body.Int(int64(n.Kind)); n.Kind == blank {
			continue
		}
		body = body.Int(int64(n.At - previous)).Text(n.Tenant).Text(n.ID).
			Int(int64(max(slices.Index(storedOutcomes[:], n.Outcome), 0))).Text(string(n.Reason)).Int(int64(n.Status)).Int(n.Took.Microseconds())
		previous = n.At
		if n.Kind == Arrival {
			body = body.Bool(n.Stored).Text(n.DeliveryID).Text(n.Type).Text(n.Subject).Int(n.Size).Int(int64(n.Repeats))
			if x.last = max(x.last, n.At); x.first == 0 || n.At < x.first {
				x.first = n.At
			}
		} else {
			body = body.Text(n.Queue).Int(int64(n.Next))
		}
		for _, text := range [...]string{n.ID, n.DeliveryID, n.Subject} {
			if text != "" {
				hashes = append(hashes, hash(text))
			}
		}
	}
	slices.Sort(hashes)
	packed := make([]byte, 0, 4*len(hashes))
	for _, sum := range slices.Compact(hashes) {
		packed = binary.BigEndian.AppendUint32(packed, sum)
	}
	head := store.Encoder(nil).Int(int64(x.writer)).Int(int64(len(notes))).Int(int64(x.first)).Int(int64(x.last)).Int(int64(x.expires)).
		Int(int64(x.busyAt)).Text(string(x.gap.Cause)).Int(store.Micros(x.gap.From)).Int(store.Micros(x.gap.Until))
	return store.Block{ID: x.id, Version: store.NewToken(), Index: head.Bytes(packed).Seal(), Notes: body.Seal()}
}

func decodeIndex(block *store.Block) index {
	d := store.Open(block.Index)
	x := index{
		id: block.ID, version: block.Version, size: block.Size,
		writer: store.Token(d.Int()), notes: int(d.Int()), first: store.Seq(d.Int()), last: store.Seq(d.Int()), expires: store.Seq(d.Int()),
		busyAt: store.Seq(d.Int()),
		gap:    Gap{Cause: Cause(d.Text()), From: store.FromMicros(d.Int()).UTC(), Until: store.FromMicros(d.Int()).UTC()},
		hashes: d.Bytes(),
	}
	if d.Close() != nil {
		return index{id: block.ID, version: block.Version, size: block.Size, damaged: true}
	}
	return x
}

func decodeNotes(block *store.Block) ([]Note, error) {
	d := store.Open(block.Notes)
	notes, previous := make([]Note, d.Count()), block.ID
	for i := range notes {
		n := &notes[i]
		if n.Kind = Kind(d.Int()); n.Kind == blank {
			continue
		}
		n.At, n.Tenant, n.ID = previous+store.Seq(d.Int()), d.Text(), d.Text()
		previous = n.At
		ending := uint64(d.Int())
		if n.Kind > Bury || ending >= uint64(len(storedOutcomes)) {
			return nil, store.ErrDamaged
		}
		n.Outcome, n.Reason, n.Status, n.Took = storedOutcomes[ending], outcome.Reason(d.Text()), int(d.Int()), time.Duration(d.Int())*time.Microsecond
		if n.Kind == Arrival {
			n.Stored, n.DeliveryID, n.Type, n.Subject, n.Size, n.Repeats = d.Bool(), d.Text(), d.Text(), d.Text(), d.Int(), int(d.Int())
		} else {
			n.Queue, n.Next = d.Text(), store.State(d.Int())
		}
	}
	if err := d.Close(); err != nil {
		return nil, err
	}
	return notes, nil
}
