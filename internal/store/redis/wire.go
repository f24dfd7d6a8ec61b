package redis

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// errReply means that a script's reply did not have the shape that its caller expects.
var errReply = fmt.Errorf("%w: a script gave an unexpected reply", store.ErrDamaged)

// packer builds what a script reads with struct.unpack. Passing an argument costs Redis about as
// much as running a command, so many values travel as one.
type packer []byte

// number appends a `d`, which holds any count, size or time in microseconds exactly.
func (p packer) number(n int64) packer { return p.word(math.Float64bits(float64(n))) }

// word appends a `c8`, for the 64-bit values that a script only compares.
func (p packer) word(n uint64) packer { return binary.BigEndian.AppendUint64(p, n) }

// count appends an `I4`.
func (p packer) count(n int) packer { return binary.BigEndian.AppendUint32(p, uint32(n)) }

// text appends an `I4c0`.
func (p packer) text(s string) packer { return append(p.count(len(s)), s...) }

// flag appends a `B`.
func (p packer) flag(set bool) packer {
	if set {
		return append(p, 1)
	}
	return append(p, 0)
}

func (p packer) limit(l store.Limit) packer {
	return p.number(l.Bytes).number(l.GroupBytes).number(l.UndeliveredBytes)
}

// placeSize is the length of what lua/deliveries.lua calls PLACE, which follows a delivery's version.
const versionSize, placeSize = 8, 41

// delivery appends the stored form as text does, which is empty for nil.
func (p packer) delivery(d *store.Delivery) packer {
	if d == nil {
		return p.count(0)
	}
	sealed := d.Encode()
	return append(append(p.count(placeSize+len(sealed)), sealed[versionSize:][:placeSize]...), sealed...)
}

// eventHeadSize is the length of what lua/events.lua calls EVENT.
const eventHeadSize = 32

// event appends an event's value in the summaries hash. Its upload is zero unless the request is in chunks.
func (p packer) event(digest store.Digest, size int64, upload store.Token, summary []byte) packer {
	return append(append(p, digest[:]...).number(size).word(uint64(upload)), summary...)
}

// unpacker reads what a packer or a script packed. Past the end it gives zeros, so that a record that
// was cut short is found damaged by its checksum.
type unpacker []byte

func (u *unpacker) bytes(n int) []byte {
	n = min(n, len(*u))
	taken := (*u)[:n]
	*u = (*u)[n:]
	return taken
}

func (u *unpacker) unsigned(width int) (n uint64) {
	for _, b := range u.bytes(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (u *unpacker) number() int64 { return int64(math.Float64frombits(u.unsigned(8))) }

// reply reads the elements of a script's reply in order. One that is missing or of another type reads
// as zero and sets the error, so a caller reads all that it expects and then checks once.
type reply struct {
	rest []any
	err  *error
}

func element[T int64 | string | []any](r *reply) T {
	value, ok := r.peek().(T)
	if !ok {
		*r.err = cmp.Or(*r.err, errReply)
	}
	r.skip()
	return value
}

func (r *reply) peek() any {
	if len(r.rest) == 0 {
		return nil
	}
	return r.rest[0]
}

func (r *reply) skip()         { r.rest = r.rest[min(1, len(r.rest)):] }
func (r *reply) number() int64 { return element[int64](r) }
func (r *reply) text() string  { return element[string](r) }
func (r *reply) list() reply   { return reply{element[[]any](r), r.err} }

// atList reports whether the next element is a list, which is how the scripts give unusual answers.
func (r *reply) atList() bool {
	_, ok := r.peek().([]any)
	return ok
}

func (r *reply) atText() bool {
	_, ok := r.peek().(string)
	return ok
}

func (r *reply) usage() store.Usage {
	numbers := r.list()
	return store.Usage{PendingBytes: numbers.number(), DeadBytes: numbers.number(), GroupBytes: numbers.number()}
}

// entry reads the three elements that start with what lua/events.lua calls ENTRY.
func (r *reply) entry() store.Entry {
	u := unpacker(r.text())
	seq, listed, blocked := store.Seq(u.number()), store.State(u.unsigned(1)), u.unsigned(1) == 1
	owner, until := store.Token(u.unsigned(8)), store.FromMicros(u.number())
	event, delivery := unpacker(r.text()), unpacker(r.text())
	event.bytes(eventHeadSize)
	delivery.bytes(placeSize)
	entry := store.DecodeEntry(seq, string(u), listed, event, delivery)
	entry.Owner, entry.Until, entry.Blocked = owner, until, blocked
	return entry
}

// peekEvent returns the value in the summaries hash that the next entry has.
func (r reply) peekEvent() string {
	r.skip()
	return r.text()
}

// entries reads all the elements that are left.
func (r *reply) entries() []store.Entry {
	var entries []store.Entry
	for len(r.rest) > 0 {
		entries = append(entries, r.entry())
	}
	return entries
}

// byQueue sorts an event's deliveries.
func byQueue(entries []store.Entry) []store.Entry {
	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Queue, b.Queue) })
	return entries
}
