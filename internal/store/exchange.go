package store

import "time"

// Exchange is all that a caller has to say about one queue, in one round trip. Its parts are applied
// in the order of these fields. Up to a thousand small steps at a time leave room for other callers.
type Exchange struct {
	// Now is the time, from [Events.Now].
	Now time.Time

	// SettingsVersion is the version of the queue's settings that the caller knows. If the stored one
	// differs, NewSettings and Take are left out, and the answer has the stored settings. That is how a
	// pause reaches every node before its next take. Such an answer to a take still has Expired and
	// Pending, and its Next is zero.
	SettingsVersion Token
	// NewSettings, if it is not nil, replaces the settings.
	NewSettings *Settings

	// Steps concern different deliveries.
	Steps     []Step
	Throttles []Throttle

	// Renew extends leases to LeaseUntil, each if its owner still has it, whether or not it has run out.
	// It never shortens one.
	Renew []LeaseRef
	// LeaseUntil is also the end of the new leases.
	LeaseUntil time.Time
	// Take is nil to take nothing.
	Take *Take
}

// LeaseRef names a lease.
type LeaseRef struct {
	Seq   Seq
	Owner Token
}

// Step replaces, adds or removes one delivery, if it is still as the caller last saw it.
type Step struct {
	Seq Seq
	// Version must be the delivery's. It is zero to add a delivery to an event that has none in this queue.
	Version Token
	// Owner must have the lease. It is zero if there must be no lease.
	Owner Token
	// IfExpired adds the condition that there is a lease, and that its end is before Now.
	IfExpired bool
	Limit     Limit

	// To is the new delivery, with a new version, or nil to remove it. If that leaves the event no delivery
	// that is pending, dead or delivered, the event is deleted.
	To *Delivery
	// KeepLease leaves the lease in place, for a delivery that stays pending. Otherwise it ends.
	KeepLease bool
	// Remember, if it is positive, remembers the event's id for that long, as [IDs.Commit] does.
	Remember time.Duration
	// Forget makes the event's id new again.
	Forget bool
}

// Stepped is the answer to a [Step]. Unless it is Applied, the step has changed nothing.
type Stepped struct {
	Result StepResult
	// Current is set for Changed.
	Current *Entry
	// Usage is set for NoRoom.
	Usage Usage
}

// StepResult says that a step was made, or else which condition was the first to fail.
type StepResult uint8

const (
	// Applied means that the step was made. It is also the answer if the delivery already has To's
	// version, which means that the same step was made before.
	Applied StepResult = iota + 1
	// Gone means that the event does not exist, or that the step names a version or an owner and the
	// event has no delivery in this queue. It is also the answer when a step that deleted the event is sent again.
	Gone
	// Changed means that the version or the lease is not as the step requires.
	Changed
	// NoRoom means that the limit would be passed.
	NoRoom
)

// Throttle restricts the taking of one group's deliveries, on all nodes. A group's throttle is
// forgotten by a take that finds the group with no pending delivery and its delay over.
type Throttle struct {
	Group Group
	// Until delays the group: nothing of it is taken before then. It never shortens an earlier delay.
	Until time.Time
	// Probing changes whether the group is limited to one lease at a time.
	Probing Switch
}

// Switch sets or clears a flag, or leaves it as it is.
type Switch uint8

// The zero value leaves the flag alone.
const (
	Unchanged Switch = iota
	On
	Off
)

// Take leases ready deliveries that are due.
//
// Groups take turns. A group's turn is the latest of three times: when its first ready delivery is due,
// when its delay ends, and the Now of the last take that served it (which is forgotten once it has no
// pending delivery). The take visits the groups whose turn is not after Now, in order of turn and then of
// group, and goes round them again and again in that order. At each visit, it leases the group's
// first ready delivery, by Due and then by sequence number, if that is due and the limits allow.
type Take struct {
	// Owner will own the new leases, and is a new token for each exchange. After an error the same one
	// must be used again: any leases that it already has are renewed and returned first, by sequence
	// number, whatever the limits and the settings' version say, and count towards Most.
	Owner Token
	// Most is how many deliveries are wanted. With zero, the take only reports.
	Most int
	// MaxLeases bounds the queue's leases, on all nodes together.
	MaxLeases int
	// Share, unless it is zero, keeps one group from taking all of MaxLeases. A group that already has a
	// lease gets another only if it would then have at most Share times as many as would be left free.
	Share int

	// Interval, unless it is zero, spaces the leases of all nodes. The queue keeps the time of its next
	// lease, which is first lowered to Now plus Interval if it is later. A lease needs that time not to be
	// after Now, and then advances it by Interval, starting from Now if it lay more than Slack behind.
	Interval, Slack time.Duration
}

// SmallRequest is the size of the largest request that may come with its lease. Larger ones are
// fetched with [Events.ReadRequest], so that they hold up nothing else.
const SmallRequest = 64 << 10

// Lease is a delivery to attempt.
type Lease struct {
	Entry
	// Request is the sealed request, for [DecodeRequest]. It is nil for one above SmallRequest, and
	// may be nil for any other. It must not be changed, since other queues' leases may have the same bytes.
	Request []byte
	// Probing says that the group is limited to one lease at a time.
	Probing bool
}

// Exchanged is the answer to an [Exchange].
type Exchanged struct {
	// Settings are the stored ones if the caller's version was not theirs, and are otherwise nil.
	Settings *Settings
	// Steps has an element for each step.
	Steps []Stepped

	// The rest is set only if there was a Take.

	Leases []Lease
	// Expired has the deliveries whose leases have run out, by sequence number.
	Expired []Entry
	// Next is when taking may again give something without any other change: the earliest turn that is
	// after Now, or the time of the next lease if Interval stopped the take. It is zero if there is no such time.
	Next time.Time
	// Pending counts the queue's pending deliveries.
	Pending int64
}
