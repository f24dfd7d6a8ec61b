package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// Status is the condition of a store and its gates.
type Status struct {
	Time time.Time `json:"time"`
	// Problems is what is wrong now, the most urgent first.
	Problems []problem.Problem `json:"problems"`
	Store    StoreStatus       `json:"store"`
	Gates    []GateStatus      `json:"gates"`
}

// StoreStatus is a store.Health. All but Kind and Location are empty when all is well.
type StoreStatus struct {
	Kind       string    `json:"kind"`
	Location   string    `json:"location"`
	Down       string    `json:"down,omitempty"`
	Readable   bool      `json:"-"`
	Spared     []string  `json:"-"`
	Reset      time.Time `json:"reset,omitzero"`
	MayEvict   string    `json:"may_evict,omitempty"`
	NotDurable string    `json:"not_durable,omitempty"`
}

// Modes of a gate.
const (
	Inline   = "inline"
	Queueing = "queue"
	Observe  = "observe"
	// Removed is a gate that has left the configuration and still has events. Scripts read the
	// value, which is why it differs from the name.
	Removed = "retired"
)

// GateStatus is one gate's condition. Backlog covers all nodes; the rest, this one.
type GateStatus struct {
	Name    string `json:"name"`
	Scheme  string `json:"scheme,omitempty"`
	Mode    string `json:"mode"`
	Tenants bool   `json:"tenants,omitempty"`
	// Outcomes counts requests since CountingSince.
	Outcomes      map[string]int64 `json:"outcomes,omitempty"`
	CountingSince time.Time        `json:"counting_since,omitzero"`
	// Minutes has the last hour's minutes that had requests, oldest first.
	Minutes []activity.Minute `json:"minutes,omitempty"`
	// Backlog is the sum of the queues' backlogs, and is paused if all the configured ones are. It is
	// nil while the store is down, and for an inline gate with no stored events.
	Backlog *Backlog `json:"backlog,omitempty"`
	// ReceiverDown is true if it is for any queue.
	ReceiverDown bool          `json:"receiver_down,omitempty"`
	Queues       []QueueStatus `json:"queues,omitempty"`
	Keys         []KeyUse      `json:"keys,omitempty"`
}

// QueueStatus is one queue's condition.
type QueueStatus struct {
	Name string `json:"name"`
	// Removed marks a queue that has left the configuration and still has events.
	Removed bool `json:"removed,omitempty"`
	// Backlog is nil while the store is down.
	Backlog *Backlog `json:"backlog,omitempty"`
	// ReceiverDown is true while this node takes the receiver to be down, which it never does during a pause.
	ReceiverDown bool `json:"receiver_down,omitempty"`
	// Recovery has the commands that move a removed queue's undelivered events to one that runs.
	Recovery []string `json:"recovery,omitempty"`
}

// Stranded counts the undelivered events that nothing in this configuration will deliver.
func (q QueueStatus) Stranded() int64 {
	if !q.Removed || q.Backlog == nil {
		return 0
	}
	return q.Backlog.Pending + q.Backlog.Dead
}

// Backlog sums up stored deliveries.
type Backlog struct {
	// Pending includes Delivering.
	Pending      int64     `json:"pending"`
	Delivering   int64     `json:"delivering"`
	Dead         int64     `json:"dead"`
	Delivered    int64     `json:"delivered"`
	PendingBytes int64     `json:"pending_bytes"`
	DeadBytes    int64     `json:"dead_bytes"`
	Oldest       time.Time `json:"oldest,omitzero"`
	Paused       bool      `json:"paused"`
	MaxSize      int64     `json:"max_size,omitempty"`
}

// KeyUse says when a key last verified a request on this node.
type KeyUse struct {
	Tenant      string `json:"tenant,omitempty"`
	Fingerprint string `json:"fingerprint"`
	// Source is where the key came from, such as "{env.NAME}" or "/etc/keys, line 3".
	Source string `json:"source,omitempty"`
	// LastMatch is zero if the key has verified nothing since its gate's CountingSince.
	LastMatch time.Time `json:"last_match,omitzero"`
}

// Plain reports whether the gate has at most the queue without a name, or that of its replays, so that
// there is no need to speak of its queues by name.
func (g GateStatus) Plain() bool {
	return len(g.Queues) == 0 || len(g.Queues) == 1 && (g.Queues[0].Name == store.DefaultQueue || g.Queues[0].Name == store.InlineQueue)
}

// Status reports on the gates and queues that req names, or on all, and on the keys of req.Tenant, or of all.
// A store that fails is part of the report.
func (s *Service) Status(_ context.Context, req StatusRequest) (Status, error) {
	return s.status(req, true)
}

// Overview is the status of all gates without their keys, whose cost grows with the number of tenants.
func (s *Service) Overview() (Status, error) { return s.status(StatusRequest{}, false) }

func (s *Service) status(req StatusRequest, withKeys bool) (Status, error) {
	gates, facts, err := s.survey(req)
	if err != nil {
		return Status{}, err
	}
	status := Status{Time: facts.Now, Problems: s.problems(req, facts), Store: StoreStatus(facts.Store), Gates: []GateStatus{}}
	for i := range gates {
		report := s.describe(&gates[i], facts.Now)
		report.addQueues(&gates[i], facts.Gates[i].Queues)
		if withKeys && !gates[i].removed {
			report.Keys = slices.DeleteFunc(gates[i].Keys(), func(key KeyUse) bool { return req.Tenant != "" && key.Tenant != req.Tenant })
		}
		status.Gates = append(status.Gates, report)
	}
	return status, nil
}

func (s *Service) describe(gate *Gate, now time.Time) GateStatus {
	report := GateStatus{Name: gate.Name, Mode: Removed}
	if !gate.removed {
		report = GateStatus{
			Name: gate.Name, Scheme: gate.Scheme, Mode: Inline, Tenants: gate.Tenants,
			Outcomes: gate.Activity.Totals(), CountingSince: gate.Activity.Began(), Minutes: gate.Activity.LastHour(now),
		}
	}
	switch {
	case s.runsQueues(gate.Name):
		report.Mode = Queueing
	case gate.Observe:
		report.Mode = Observe
	}
	return report
}

// addQueues reports on each of the gate's queues, and on their sum. facts is in the order of gate.Queues.
func (g *GateStatus) addQueues(gate *Gate, facts []problem.Queue) {
	sum, known := &Backlog{Paused: gate.queueing()}, true
	for i, q := range facts {
		report := QueueStatus{Name: q.Name, Removed: q.Removed, Recovery: q.Recovery, ReceiverDown: !q.Removed && gate.Queues[i].ReceiverDown()}
		if b := q.Backlog; b == nil {
			known = false
		} else {
			report.Backlog = &Backlog{
				Pending: b.Pending, Dead: b.Dead, Delivered: b.Delivered,
				PendingBytes: b.PendingBytes, DeadBytes: b.DeadBytes, Oldest: b.Oldest.UTC(), MaxSize: q.MaxSize,
			}
			if paused := b.Settings.Paused(); !q.Removed {
				report.Backlog.Delivering, report.Backlog.Paused = b.Leased, paused
				report.ReceiverDown, sum.Paused = report.ReceiverDown && !paused, sum.Paused && paused
			}
			sum.add(report.Backlog)
		}
		g.Queues, g.ReceiverDown = append(g.Queues, report), g.ReceiverDown || report.ReceiverDown
	}
	if known && len(g.Queues) > 0 {
		g.Backlog = sum
	}
}

func (b *Backlog) add(other *Backlog) {
	b.Pending += other.Pending
	b.Delivering += other.Delivering
	b.Dead += other.Dead
	b.Delivered += other.Delivered
	b.PendingBytes += other.PendingBytes
	b.DeadBytes += other.DeadBytes
	b.MaxSize += other.MaxSize
	if b.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(b.Oldest) {
		b.Oldest = other.Oldest
	}
}

// recovery leaves the target for the operator to fill in, since only they know whether the queue was
// renamed, and to what. betweenQueues says that the commands name a queue of another gate.
func (s *Service) recovery(gate, queue string, backlog *store.Backlog) (commands []string, betweenQueues bool) {
	target := "--to GATE"
	switch {
	case s.runsQueues(gate):
		target = "--to-queue QUEUE"
	case slices.ContainsFunc(s.Gates, func(g Gate) bool { return len(g.Queues) > 1 }):
		// A gate alone means all of its queues, and the receivers of the others may have had the events.
		target, betweenQueues = "--to GATE --to-queue QUEUE", true
	}
	for i, count := range []int64{backlog.Pending, backlog.Dead} {
		if count > 0 {
			commands = append(commands, fmt.Sprintf("caddy webhook replay --gate %s --queue %s --state %s %s", gate, queue, allStates[i], target))
		}
	}
	return commands, betweenQueues
}
