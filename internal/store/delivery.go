package store

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// DefaultQueue is the name of a queue that was given none.
const DefaultQueue = "default"

// InlineQueue has the events that an inline gate has delivered and kept, and their replays. No
// configured queue can have this name.
const InlineQueue = "inline"

// State is where a delivery stands.
type State uint8

// The values are stored.
const (
	// Pending is waiting for an attempt, or in the middle of one.
	Pending State = iota + 1
	// Dead is a dead letter, which is no longer retried.
	Dead
	// Delivered was accepted by the receiver, and keeps its event for a replay.
	Delivered
	// Finished was accepted and needs its event no longer. It is in no list and counts against no
	// limit. It lasts only while another queue keeps the event, to say that this one has had it, or has
	// handed it to another gate.
	Finished
)

// String is the name that logs and operators use.
func (s State) String() string {
	switch s {
	case Pending:
		return "pending"
	case Dead:
		return "dead"
	case Delivered, Finished:
		return "delivered"
	}
	return ""
}

// Lane puts pending deliveries in order: of those in one queue that share a lane, only the first by
// Since, and then by sequence number, is ready. Zero is no lane.
type Lane uint64

// Group is the unit of fairness within a queue. Groups take turns, and each can be throttled and
// limited by itself. Zero is a group like any other.
type Group uint64

// GroupOf returns a tenant's group, which is zero for a gate without tenants.
func GroupOf(tenant string) Group {
	if tenant == "" {
		return 0
	}
	return Group(LaneOf(tenant, ""))
}

// LaneOf returns the lane of a tenant's events about one subject. It is never zero. Two subjects that
// collide merely wait for each other.
func LaneOf(tenant, subject string) Lane {
	var scratch [256]byte
	sum := sha256.Sum256(appendText(appendText(scratch[:0], tenant), subject))
	return Lane(binary.BigEndian.Uint64(sum[:]) | 1)
}

// Delivery is one event in one queue. A store replaces it as a whole and never changes a field.
// Times are kept in whole microseconds.
type Delivery struct {
	// Version is a new [Token] at every write. A step names the version that it replaces.
	Version Token
	State   State
	// Since is when the delivery entered its state. In a new event's deliveries it is zero, which stands
	// for the event's arrival, and which a store reports as that.
	Since time.Time
	// Due is when a pending delivery may be taken, or when a delivered one expires. In a finished one, it
	// is when the delivery was handed on, if its receiver had not accepted it.
	Due   time.Time
	Lane  Lane
	Group Group
	// Size is what the delivery counts against its state's limit. See [Delivery.Measure].
	Size int64

	// A store never looks at the rest.

	// Attempts counts those spent since the delivery last became pending.
	Attempts int
	// Replays counts how often an operator has made it pending again.
	Replays int
	// Hastened means that the end of an outage has already cut its backoff short once, or must not.
	Hastened bool
	// Bury asks that it become a dead letter if the attempt under way fails.
	Bury bool
	// Drop asks that it be deleted when the attempt under way ends.
	Drop Drop
	// PausedFor is time since Since that does not count towards its age, beyond the queue's Pauses.
	PausedFor time.Duration
	// History has up to HistoryLimit attempts, oldest first, across replays.
	History []Attempt
}

// Drop is an operator's wish to delete a delivery that was in flight.
type Drop uint8

// The values are stored.
const (
	Stay Drop = iota
	DropOnly
	// DropAndForget also makes the event's id new again, unless the attempt succeeds.
	DropAndForget
)

// HistoryLimit is how many attempts a delivery keeps.
const HistoryLimit = 20

const (
	// indexBytes is about what a store spends on indexing a delivery.
	indexBytes = 600
	// prepaidHistory is counted from the start, so that even in a full queue there is room to
	// record the latest attempt.
	prepaidHistory = 400
)

// Measure sets Size to all that the delivery keeps stored. Each queue counts the whole event, since
// any one of them may be the last to need it.
func (d *Delivery) Measure(event *Summary) {
	var history int
	for i := range d.History {
		history += d.History[i].size()
	}
	texts := len(event.Tenant) + len(event.ID) + len(event.Type) + len(event.DeliveryID) + len(event.Subject)
	d.Size = event.Size + int64(texts+indexBytes+max(history, prepaidHistory))
}

// Attempt is one try at a delivery.
type Attempt struct {
	At       time.Time
	Duration time.Duration
	// Status is the receiver's, or 0 if it gave none.
	Status int
	// Reason is the code for a failure, and is empty for a success.
	Reason string
	// Reply is an excerpt of the receiver's answer, which need not be valid text.
	Reply string
	// Probe marks a try that was made while the receiver was down.
	Probe bool
	// Free marks a failure that spent no attempt, because the receiver did no work.
	Free bool
}

// size is at least the length of the stored form.
func (a *Attempt) size() int { return 32 + len(a.Reason) + len(a.Reply) }

// Entry is a delivery as a store reports it, with its event's summary.
type Entry struct {
	Seq   Seq
	Queue string
	Summary
	Delivery
	// Owner has the lease, which runs out at Until. Both are zero if there is no lease.
	Owner Token
	Until time.Time
	// Blocked marks a pending delivery, not leased, that waits behind another in its lane.
	Blocked bool
	// Damaged means that the summary or the delivery fails its checksum. See [DecodeEntry].
	Damaged bool
}

// Settings are what a queue's nodes and operators agree on through the store. A store keeps them
// sealed, and looks only at the version. They outlast the queue's deliveries.
type Settings struct {
	// Version is zero for a queue that has never had settings, and a new [Token] at every write.
	Version Token
	// Pauses are the queue's recent pauses, oldest first. It is paused if the last has no end.
	Pauses []Pause
	// LaneRule names the rule by which the pending deliveries were given their lanes.
	LaneRule string
}

// Pause is a time in which a queue made no deliveries, and its events did not age.
type Pause struct{ From, Until time.Time }

// Paused reports whether the queue is paused.
func (s *Settings) Paused() bool {
	return len(s.Pauses) > 0 && s.Pauses[len(s.Pauses)-1].Until.IsZero()
}
