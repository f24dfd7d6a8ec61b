// Package admin implements every operation on running gates once, for the admin API, the commands
// and the console.
//
// An operation is a method of [Service] that takes a [Request] and returns a result. An [Operation]
// gives it a route, from which come both the handler in [NewAPI] and the call by a [Client]. To add
// one, write its request and its method, and list it in api.go.
//
// A list or a bulk action does a bounded amount of work in one call and returns a cursor, so the
// server keeps nothing between calls; [Repeat] follows an action's cursors. Every change is reported to
// Service.Audit, and [AsError] gives every failure a [Code].
//
// Whatever asks before it acts makes a dry run, shows its count, and sends its Confirm with the real
// request; [Confirmation] says what that promises. Afterwards, [Progress.Remarks] words all that the count
// alone would hide, and the fields behind it name what a page can link to.
//
// Credentials in headers, URLs and replies are hidden. All other text that senders and receivers
// chose is returned as it came, and must be escaped for wherever it is shown. The package
// authenticates nobody and does not import Caddy.
package admin

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// Service operates on the gates of one configuration. It keeps no state of its own.
type Service struct {
	Store store.Store
	Gates []Gate
	// Audit is told of every change that an operation makes.
	Audit func(Change)
	// Onsets has the start times of problems. Without it, one whose start is not stored seems new each time.
	Onsets *problem.Onsets
	// Unrestored, if it is not nil, returns the embedded file that this store's users left behind, or nil.
	Unrestored func() *problem.Unrestored
	// RemovedHistory, if it is not nil, returns this node's own history of a gate that has left the configuration.
	RemovedHistory func(gate string) *history.History
}

// Gate is what operations need to know of a configured gate.
type Gate struct {
	Name, Scheme     string
	Tenants, Observe bool
	// ForwardsOnStoreError says that the gate delivers events while the store is down.
	ForwardsOnStoreError bool
	// CredentialHeaders carry the secret itself.
	CredentialHeaders []string
	Keys              func() []KeyUse
	KeyFaults         func() []keys.Fault
	// HasTenant reports whether a tenant has keys.
	HasTenant func(name string) bool
	Verifier  Verifier
	Activity  *activity.Activity
	// History is this node's own, with the notes that it has yet to write. Read it through [Service.History].
	History *history.History
	// Remember is how long the gate keeps the id of a delivered event.
	Remember time.Duration
	// Queues is empty for a gate that delivers inline or, if it keeps events, has [store.InlineQueue] alone.
	Queues []Queue
	// Intake stores the events that are moved here. Unlike Service.Store, it refuses them while a
	// reload is leaving the store.
	Intake store.Events

	// removed marks a gate that has left the configuration and still has events in the store.
	// Only its Name and Queues are set.
	removed bool
}

// Queue is one of a gate's queues. One that has left the configuration and still has deliveries in
// the store has only its Name.
type Queue struct {
	Name   string
	Policy *queue.Policy
	// HasTypes says that the queue wants only some types of event.
	HasTypes     bool
	Wake         func()
	ReceiverDown func() bool
}

func (q *Queue) removed() bool { return q.Policy == nil }

// Change is an entry for the audit log. ID is empty unless one event was named.
type Change struct {
	Action, Gate, Queue, Tenant, ID, To, ToQueue string
	Events                                       int
}

func (g *Gate) mayHaveEvents() bool { return len(g.Queues) > 0 }

// queueing reports whether the configuration has the gate store its events before it delivers them.
func (g *Gate) queueing() bool {
	return slices.ContainsFunc(g.Queues, func(q Queue) bool { return !q.removed() && q.Name != store.InlineQueue })
}

// queue returns nil if the gate has no queue of that name.
func (g *Gate) queue(name string) *Queue {
	if i := slices.IndexFunc(g.Queues, func(q Queue) bool { return q.Name == name }); i >= 0 {
		return &g.Queues[i]
	}
	return nil
}

// wake needs a gate whose queues are all in the configuration.
func (g *Gate) wake() {
	for _, q := range g.Queues {
		q.Wake()
	}
}

// wake makes a queue's worker on this node, if there is one, look at the store.
func (s *Service) wake(gate, name string) {
	for _, q := range s.configuredQueues(gate) {
		if q.Name == name {
			q.Wake()
		}
	}
}
