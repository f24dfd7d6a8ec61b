// Package store defines what a gate keeps, and the contract that each store fulfils.
//
// A gate keeps ids, to drop replays, and events, to deliver them later. An event is what a sender
// sent. A delivery is one event in one queue, and has a state:
//
//	id:        new → claimed → remembered        delivery:  pending → delivered → finished
//	                    └────→ new                            ↑  └──→ dead    │
//	                                                          └──────────┴────┘ replay
//
// A store holds no policy. It offers conditional steps ("if the delivery is still this version, make
// it that") and one atomic take, and package queue decides which step to make. For deliveries it
// does not even have a clock: every request says what time it is.
//
// # Invariants
//
//   - An event, its key and all its deliveries are written in one atomic step, which is durable when
//     Insert returns.
//   - A gate has at most one event for each key.
//   - An event's sequence number, summary and request never change. The request is stored once.
//   - An event exists exactly as long as one of its deliveries is pending, dead or delivered.
//   - An id counts as done while it is remembered, and while its event has a pending delivery.
//   - A pending delivery is in exactly one of three conditions: leased, blocked behind an earlier one
//     in its lane, or ready. Only a ready one is ever taken.
//   - A lease ends only by a step. One that has run out is reported, and otherwise stays as it is.
//   - A damaged record costs that record alone. It is reported as damaged, and steps work on it.
//   - Every write is safe to repeat, because an error can hide a success.
//
// Methods take no context. Each has its own short deadline, and none may be cut off by a sender that
// hangs up. All may be called concurrently.
package store

import (
	"errors"
	"time"
)

// FormatVersion is the layout that this build writes. A store migrates an older one, and refuses a
// newer one.
const FormatVersion = 2

var (
	// ErrNotFound means that no such event is stored.
	ErrNotFound = errors.New("no such event")
	// ErrNotDurable means that the store cannot promise to keep what it is given.
	ErrNotDurable = errors.New("the store is not durable")
)

// Store is the embedded file or a Redis.
type Store interface {
	Memos
	// Gate returns the part of the store that belongs to one gate. The handle lives as long as the
	// store, so name must come from the configuration or from Gates.
	Gate(name string) Gate
	// Gates names, in order, every gate that may have stored events or history, configured or not.
	Gates() ([]string, error)
	// EachID calls visit with all remembered ids, a few thousand at a time, until it returns an error. It
	// misses none that is remembered throughout the call. It covers the gates that are named and those
	// of Gates, and may cover others. gate is empty where the store does not know whose the ids are.
	EachID(gates []string, visit func(gate string, ids []RememberedID) error) error
	// Scrub returns once nothing that was deleted before the call is left in the store's own file, if it
	// has one. The store stays in use meanwhile.
	Scrub() error
	// Health asks the store how it is doing. It answers within a few seconds whatever the store does, and
	// is cheap enough to be asked every second.
	Health() Health
	Close() error
}

// Health is a store's condition. Its texts contain no credentials.
type Health struct {
	// Kind is "embedded" or "redis".
	Kind string
	// Location is a file's path or a server's address.
	Location string
	// Down says why the store cannot take a write, and is empty when it can. It does not depend on a
	// sender having tried: a store that is away, stalled, full, read-only, too old or gone is down.
	Down string
	// Readable says that the store, though it is down, still answers reads promptly, as a full one does.
	Readable bool
	// Spared names the gates in use whose part of the store still takes writes, though another part is down.
	Spared []string
	// Reset is when the store was last found to have lost data that it had, or the zero time.
	Reset time.Time
	// MayEvict names the setting under which remembered ids can vanish early, if there is one.
	MayEvict string
	// NotDurable names the setting that makes queueing gates answer 503, if there is one.
	NotDurable string
}

// Gate is one gate's ids, events and history.
type Gate interface {
	IDs
	Events
	Journal
	Copying
}

// IDs drops replays.
type IDs interface {
	// Claim takes a lease on key, for an inline delivery. Its owner renews it by claiming again.
	Claim(key Key, owner Token, lease time.Duration) (Claim, error)
	// Commit ends any lease on key, whoever owns it, and remembers the id. It never shortens the
	// time for which an id is remembered.
	Commit(key Key, remember time.Duration) error
	// Release ends the lease on key if owner has it.
	Release(key Key, owner Token) error
	// Remembered returns when the id will be forgotten, or the zero time if it is unknown.
	Remembered(key Key) (time.Time, error)
	// Forget makes a remembered id new again, and reports whether it was remembered.
	Forget(key Key) (bool, error)
}

// Claim is the answer to claiming an id.
type Claim uint8

const (
	// Acquired means that the caller has the lease.
	Acquired Claim = iota + 1
	// InFlight means that someone else has it.
	InFlight
	// Done means that the id is remembered, or that its event has a pending delivery.
	Done
)

// Events keeps events and their deliveries.
type Events interface {
	// Now returns the time by the clock that all nodes on this store share. Every time that is passed
	// to the store is by this clock. It is cheap, and falls back on the node's own clock.
	Now() time.Time
	// Insert stores an event if the insertion's conditions hold. An answer of Stored, Exists or
	// Remembered is durable, and otherwise the error is ErrNotDurable. It keeps no reference to its argument.
	Insert(*Insertion) (Inserted, error)
	// Exchange changes and takes one queue's deliveries, in one atomic step. Its steps succeed even on
	// a full store, so that a queue can always drain. A full disk may leave History as it was, and may have
	// the steps written in order but not all at once.
	Exchange(queue string, exchange *Exchange) (*Exchanged, error)
	// Yield runs one batch of a bulk change. If such batches would keep other writes waiting, the store first
	// gives those their share of its time. The batch must not call Yield.
	Yield(batch func())

	// Queues names, in order, each queue that has a pending, dead or delivered delivery.
	Queues() ([]string, error)
	// Backlog sums up a queue, which need not exist.
	Backlog(queue string) (Backlog, error)
	// List returns a page of a queue's deliveries in one state. Only an empty page is the end.
	List(Page) ([]Entry, error)
	// Find returns the deliveries of the event with this key, in order of queue, or ErrNotFound.
	// Once it misses an event that a step has deleted, Remembered knows what that step did to the id.
	Find(Key) ([]Entry, error)
	// Get is Find by sequence number.
	Get(Seq) ([]Entry, error)
	// ReadRequest appends an event's sealed request to buffer, for [DecodeRequest], or returns
	// ErrNotFound. Given room for Summary.Size bytes, it needs little other memory.
	ReadRequest(seq Seq, buffer []byte) ([]byte, error)

	// LookUp answers for each key as Find and then [IDs.Remembered] would, in few round trips.
	LookUp([]Key) ([]Known, error)
	// ReadRequests returns each event's sealed request in few round trips, or nil where ReadRequest
	// would return ErrNotFound or finds that event damaged. The caller chooses no more events than it has memory for.
	ReadRequests([]Seq) ([][]byte, error)
}

// Known is what a gate has under one key.
type Known struct {
	// Entries is empty unless the event is stored.
	Entries []Entry
	// Remembered is when the id will be forgotten, or the zero time.
	Remembered time.Time
}

// Backlog sums up one queue.
type Backlog struct {
	// Pending includes Leased, which counts the leases that have run out too.
	Pending, Leased, Dead, Delivered        int64
	PendingBytes, DeadBytes, DeliveredBytes int64
	// Oldest is the earliest Since of the pending deliveries, or the zero time.
	Oldest   time.Time
	Settings Settings
}

// Page selects some of one queue's deliveries in one state, which is not Finished.
type Page struct {
	Queue string
	State State
	// After and Before are exclusive bounds on the sequence number. Zero is no bound.
	After, Before Seq
	// NewestFirst reverses the order, which is by sequence number.
	NewestFirst bool
	// LongestFirst asks for those that have been in the state longest, by Since and then by sequence
	// number. It excludes the three fields above.
	LongestFirst bool
	Limit        int
}

// LeaseLength is how long a killed node keeps its events from the others.
const LeaseLength = 15 * time.Second

// RenewInterval is how often a lease of this length is renewed. Two renewals in a row may fail,
// and the third still comes in time.
func RenewInterval(lease time.Duration) time.Duration { return lease * 4 / 15 }
