package problem

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Facts is what one node knows at one moment.
type Facts struct {
	Now time.Time
	// Store has no NotDurable unless the configuration has a queue.
	Store store.Health
	// Unrestored is nil unless an embedded file was left behind.
	Unrestored *Unrestored
	Gates      []Gate
}

// Unrestored is an embedded file with ids or events that the store in use never got.
type Unrestored struct {
	Path string
	// Since is when the file was last written.
	Since time.Time
	// HasIDs and HasEvents say what it has. Both are false if Unreadable says why that is not known.
	HasIDs, HasEvents bool
	Unreadable        error
}

func (u *Unrestored) contents() string {
	switch {
	case u.Unreadable != nil:
		return "cannot be read (" + u.Unreadable.Error() + "), and may have ids or events"
	case u.HasIDs && u.HasEvents:
		return "has ids and events"
	case u.HasEvents:
		return "has events"
	}
	return "has ids"
}

// Gate is a gate in the configuration, or one that has left it and still has events.
type Gate struct {
	Name    string
	Tenants bool
	// WorksWithoutStore marks a gate that forwards events while the store is down.
	WorksWithoutStore bool
	KeyFaults         []keys.Fault
	// HasTenant reports whether a tenant still has keys. It is asked only about a tenant with a problem.
	HasTenant func(name string) bool
	// Evidence is nil for a gate that has left the configuration.
	Evidence *Evidence
	Queues   []Queue
}

// Queue is one of a gate's queues.
type Queue struct {
	Name string
	// Removed marks a queue that has left the configuration, and Recovery has the commands that move its events.
	Removed  bool
	Recovery []string
	// NeedsPause says that those commands fill one queue of another gate. Unless that gate is paused, it can
	// finish an event and then refuse it for its next queue.
	NeedsPause bool
	MaxSize    int64
	// Backlog is nil while the store is down.
	Backlog *store.Backlog
	// FirstDeath is when the oldest dead letter died.
	FirstDeath time.Time
	// OldestAttempt is the latest attempt at the oldest pending event, if it has had one.
	OldestAttempt *store.Attempt
}

// serves reports whether evidence about a tenant, or with no name about the whole gate, still applies.
func (g Gate) serves(tenant string) bool { return tenant == "" || g.HasTenant(tenant) }

// queueing reports whether the gate stores its events before it answers.
func (g Gate) queueing() bool {
	return slices.ContainsFunc(g.Queues, func(q Queue) bool { return !q.Removed && q.Name != store.InlineQueue })
}

// Ready reports whether the node can take events, which it can while any of its gates does. Taking it
// out of service for one gate's sake would cost the others their events too. The facts need no backlogs.
func Ready(facts Facts) bool {
	return slices.ContainsFunc(facts.Gates, func(g Gate) bool {
		keyless := slices.ContainsFunc(g.KeyFaults, func(fault keys.Fault) bool {
			// A failed fetch is the sender's outage, or a stranger's doing, and no other node would fare better.
			return fault.Tenant == "" && fault.Keys == 0 && fault.Kind != keys.FetchFailed
		})
		hasStore := facts.Store.Down == "" || slices.Contains(facts.Store.Spared, g.Name)
		return !keyless && (hasStore || g.WorksWithoutStore) && (facts.Store.NotDurable == "" || !g.queueing())
	})
}
