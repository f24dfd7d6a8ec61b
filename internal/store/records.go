package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Encode returns the stored form.
func (s *Summary) Encode() []byte {
	e := make(Encoder, 0, 48+len(s.Tenant)+len(s.ID)+len(s.Type)+len(s.DeliveryID)+len(s.Subject))
	return e.Text(s.Tenant).Text(s.ID).Text(s.Type).Text(s.DeliveryID).Text(s.Subject).Int(s.Received.UnixNano()).Int(s.Size).Seal()
}

// DecodeSummary undoes [Summary.Encode].
func DecodeSummary(sealed []byte) (Summary, error) {
	d := Open(sealed)
	s := Summary{
		Key: Key{Tenant: d.Text(), ID: d.Text()}, Type: d.Text(), DeliveryID: d.Text(), Subject: d.Text(),
		Received: time.Unix(0, d.Int()), Size: d.Int(),
	}
	return s, d.Close()
}

// Seal returns the stored form in three parts, to be stored one after the other. The second is the
// body itself, which can be too large to copy.
func (r *Request) Seal() [3][]byte {
	const usualHead = 1024
	head := r.appendHead(make(Encoder, 0, usualHead))
	sum := crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, r.Body)
	return [3][]byte{head, r.Body, binary.BigEndian.AppendUint32(nil, sum)}
}

// AppendSealed appends the stored form in one piece.
func (r *Request) AppendSealed(buffer []byte) []byte {
	whole := append(r.appendHead(buffer), r.Body...)
	return binary.BigEndian.AppendUint32(whole, crc32.Checksum(whole[len(buffer):], castagnoli))
}

// appendHead appends all that precedes the body's bytes.
func (r *Request) appendHead(head Encoder) Encoder {
	head = head.Text(r.Method).Text(r.Host).Text(r.URI).Text(r.RemoteAddr).Bool(r.TLS).Int(int64(len(r.Header)))
	for name, values := range r.Header {
		head = head.Text(name).Int(int64(len(values)))
		for _, value := range values {
			head = head.Text(value)
		}
	}
	return head.Int(int64(len(r.Body)))
}

// SealedSize returns the length of the stored form, without building it.
func (r *Request) SealedSize() int64 {
	var scratch [binary.MaxVarintLen64]byte
	number := func(n int) int { return binary.PutVarint(scratch[:], int64(n)) }
	text := func(length int) int { return number(length) + length }
	size := text(len(r.Method)) + text(len(r.Host)) + text(len(r.URI)) + text(len(r.RemoteAddr)) + number(1) + number(len(r.Header))
	for name, values := range r.Header {
		size += text(len(name)) + number(len(values))
		for _, value := range values {
			size += text(len(value))
		}
	}
	return int64(size + text(len(r.Body)) + crc32.Size)
}

// DecodeRequest undoes [Request.Seal]. The body shares sealed's memory.
func DecodeRequest(sealed []byte) (*Request, error) {
	d := Open(sealed)
	// A request has dozens of short texts. They share one allocation, and so do the lists of values.
	const usualTexts = 512
	var texts strings.Builder
	texts.Grow(usualTexts)
	text := func() string {
		from := texts.Len()
		texts.Write(d.Bytes())
		return texts.String()[from:]
	}
	r := &Request{Method: text(), Host: text(), URI: text(), RemoteAddr: text(), TLS: d.Bool()}
	names := d.Count()
	r.Header = make(http.Header, min(names, 64))
	values := make([]string, 0, min(names, 64))
	for range names {
		name, from := text(), len(values)
		for range d.Count() {
			values = append(values, text())
		}
		r.Header[name] = slices.Clip(values[from:])
	}
	r.Body = d.Bytes()
	if err := d.Close(); err != nil {
		return nil, err
	}
	return r, nil
}

// deliveryHeadSize is the length of the part of a stored delivery that a store may read for itself:
//
//	version (8 bytes), state (1), since (8), due (8), size (8), lane (8), group (8)
//
// All are big-endian. Since, due and size are float64, the only wide number that Redis's Lua has,
// and the times are Unix microseconds or zero.
const deliveryHeadSize = 49

// Micros returns t in Unix microseconds, or 0 for the zero time.
func Micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// FromMicros undoes [Micros].
func FromMicros(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// Encode returns the stored form.
func (d *Delivery) Encode() []byte {
	wide := func(n int64) uint64 { return math.Float64bits(float64(n)) }
	head := append(binary.BigEndian.AppendUint64(make([]byte, 0, 2*deliveryHeadSize), uint64(d.Version)), byte(d.State))
	for _, field := range [...]uint64{wide(Micros(d.Since)), wide(Micros(d.Due)), wide(d.Size), uint64(d.Lane), uint64(d.Group)} {
		head = binary.BigEndian.AppendUint64(head, field)
	}
	e := Encoder(head).Int(int64(d.Attempts)).Int(int64(d.Replays)).Bool(d.Hastened).Int(d.wishes()).Int(int64(d.PausedFor)).Int(int64(len(d.History)))
	for _, a := range d.History {
		e = e.Int(a.At.UnixNano()).Int(int64(a.Duration)).Int(int64(a.Status)).Text(a.Reason).Text(a.Reply).Bool(a.Probe).Bool(a.Free)
	}
	return e.Seal()
}

// wishes packs Bury and Drop into one stored number.
func (d *Delivery) wishes() int64 {
	if d.Bury {
		return int64(d.Drop)<<1 | 1
	}
	return int64(d.Drop) << 1
}

// DecodeDelivery undoes [Delivery.Encode], for the event with this sequence number.
func DecodeDelivery(seq Seq, sealed []byte) (Delivery, error) {
	d := Open(sealed)
	if len(d.rest) < deliveryHeadSize || State(sealed[8]) < Pending || State(sealed[8]) > Finished {
		return Delivery{}, ErrDamaged
	}
	field := func(n int) uint64 { return binary.BigEndian.Uint64(sealed[9+8*n:]) }
	wide := func(n int) int64 { return int64(math.Float64frombits(field(n))) }
	d.rest = d.rest[deliveryHeadSize:]
	delivery := Delivery{
		Version: VersionOf(sealed), State: State(sealed[8]), Since: FromMicros(wide(0)), Due: FromMicros(wide(1)), Size: wide(2),
		Lane: Lane(field(3)), Group: Group(field(4)),
		Attempts: int(d.Int()), Replays: int(d.Int()), Hastened: d.Bool(),
	}
	wishes := d.Int()
	delivery.Bury, delivery.Drop, delivery.PausedFor = wishes&1 != 0, Drop(wishes>>1), time.Duration(d.Int())
	if delivery.Since.IsZero() {
		delivery.Since = seq.Time()
	}
	for range d.Count() {
		delivery.History = append(delivery.History, Attempt{
			At: time.Unix(0, d.Int()), Duration: time.Duration(d.Int()), Status: int(d.Int()), Reason: d.Text(), Reply: d.Text(), Probe: d.Bool(), Free: d.Bool(),
		})
	}
	return delivery, d.Close()
}

// VersionOf returns the version of a stored delivery or of stored settings, damaged or not. It is the
// first eight bytes, or 1 if they are missing or all zero, so that a step can name any damaged record.
func VersionOf(sealed []byte) Token {
	if len(sealed) < 8 {
		return 1
	}
	return max(Token(binary.BigEndian.Uint64(sealed)), 1)
}

const damagedIDPrefix = "damaged-"

// DecodeEntry puts an entry together from its stored parts, either of which may be damaged or missing.
// It leaves the lease and Blocked to the store.
//
// In place of a damaged summary, the entry has only an id made from the sequence number. In place of a
// damaged delivery, it has only a version and the state listed, under which the store found it.
func DecodeEntry(seq Seq, queue string, listed State, summary, delivery []byte) Entry {
	entry := Entry{Seq: seq, Queue: queue}
	var err error
	if entry.Summary, err = DecodeSummary(summary); err != nil {
		entry.Damaged, entry.Summary = true, Summary{Key: Key{ID: fmt.Sprint(damagedIDPrefix, int64(seq))}, Received: seq.Time()}
	}
	if entry.Delivery, err = DecodeDelivery(seq, delivery); err != nil {
		entry.Damaged, entry.Delivery = true, Delivery{Version: VersionOf(delivery), State: listed, Since: seq.Time()}
	}
	return entry
}

// DamagedSeq returns the sequence number in an id that [DecodeEntry] made up, or 0.
func DamagedSeq(id string) Seq {
	digits, madeUp := strings.CutPrefix(id, damagedIDPrefix)
	if seq, err := strconv.ParseInt(digits, 10, 54); madeUp && err == nil {
		return Seq(seq)
	}
	return 0
}

// Encode returns the stored form, which starts with the version as a delivery's does.
func (s *Settings) Encode() []byte {
	e := Encoder(binary.BigEndian.AppendUint64(nil, uint64(s.Version))).Text(s.LaneRule).Int(int64(len(s.Pauses)))
	for _, pause := range s.Pauses {
		e = e.Int(Micros(pause.From)).Int(Micros(pause.Until))
	}
	return e.Seal()
}

// DecodeSettings undoes [Settings.Encode]. Empty input gives the zero value. Damaged settings may have
// been a pause, so they read as one: an operator sees it, and resuming mends them.
func DecodeSettings(sealed []byte) Settings {
	if len(sealed) == 0 {
		return Settings{}
	}
	d := Open(sealed)
	d.rest = d.rest[min(8, len(d.rest)):]
	s := Settings{Version: VersionOf(sealed), LaneRule: d.Text()}
	for range d.Count() {
		s.Pauses = append(s.Pauses, Pause{From: FromMicros(d.Int()), Until: FromMicros(d.Int())})
	}
	if d.Close() != nil {
		return Settings{Version: s.Version, Pauses: []Pause{{From: time.UnixMicro(1)}}}
	}
	return s
}
