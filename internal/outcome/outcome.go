// Package outcome is the vocabulary for how a request ended: the outcomes, the reasons with their
// statuses and explanations, and the one [Record] that the log, the metrics and the console read.
//
// The names are public. Senders see them in responses and operators alert on them, so none may
// change. They come from fixed sets, which makes them safe as metric labels.
package outcome

import (
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Outcome is what became of a request. Its name is the value of the Webhook-Gate response header.
type Outcome uint8

// The outcomes, in the order in which they are shown.
const (
	// Undecided is the zero value, and has the empty name.
	Undecided Outcome = iota
	// Delivered means that the receiver accepted the event.
	Delivered
	// Queued means that the event is durably stored, and will be delivered in the background.
	Queued
	// Observed is for a request that an observing gate would have let through. It is only logged.
	Observed
	// Duplicate means that the event was delivered or queued before.
	Duplicate
	// Ignored means that the event is authentic, but of a type that nothing behind the gate wants.
	Ignored
	// Handshake means that the request was a sender's check of the endpoint, and not an event.
	Handshake
	// Rejected means that the request was not authentic or not acceptable. Sending it again will not help.
	Rejected
	// Failed means that the event was authentic, but the receiver did not accept it.
	Failed
	// Retry means that the gate could not take the request just now.
	Retry
)

var names = [...]string{"", "delivered", "queued", "observed", "duplicate", "ignored", "handshake", "rejected", "failed", "retry"}

// All lists every outcome but Undecided, in order.
var All = [...]Outcome{Delivered, Queued, Observed, Duplicate, Ignored, Handshake, Rejected, Failed, Retry}

func (o Outcome) String() string { return names[o] }

// Result is how a request, or one attempt at a queued event, ended.
type Result struct {
	Outcome Outcome
	// Reason is set for Rejected, Failed and Retry.
	Reason Reason
	// Status is the receiver's, or 0 if it gave none.
	Status int
	// Seq is the sequence number under which this request stored its event, if it did.
	Seq store.Seq
	// Err is what went wrong, for the log. A delivered event can have one too, if recording it failed.
	Err error
}

// Refusal returns the result of a request that the gate itself turns away.
func Refusal(why Reason, err error) Result { return Result{Outcome: Of(why), Reason: why, Err: err} }

// Record is all that is known of one request, or of one attempt at a queued event. It is made
// once, when the request ends, and nothing changes it afterwards.
type Record struct {
	Result
	Began time.Time
	Took  time.Duration
	// Repeats503 marks a further 503 for a queued event, at a time when its queue is not probing.
	Repeats503 bool

	// Authentic marks an event whose signature verified. For any other request, Tenant is only what
	// a stranger asked for, and ID, DeliveryID and Type are empty.
	Authentic                    bool
	Tenant, ID, DeliveryID, Type string
	// Subject and the body's Size are for the history. The subject may be personal data, so it is not logged.
	Subject string
	Size    int64
	// UnknownTenant marks a refused request for a tenant that has no keys, whatever it was refused for.
	UnknownTenant bool
	// Forwarded marks a request that an observing gate passed on. Its Result is only the verdict.
	Forwarded bool
	// Queue is set for an attempt at a queued event.
	Queue string
	// Key is the fingerprint of the key that verified the request, if one did.
	Key string
	// Skew is how long before its arrival the request was signed. It is known only if HasSkew.
	Skew    time.Duration
	HasSkew bool
}
