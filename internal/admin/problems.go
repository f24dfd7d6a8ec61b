package admin

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Problems lists what is wrong now, the most urgent first. It is the Problems of a whole [Status],
// without the cost of the rest.
func (s *Service) Problems() []problem.Problem {
	// A survey fails only for a name that is unknown, and this one names nothing.
	_, facts, _ := s.survey(StatusRequest{})
	return s.problems(StatusRequest{}, facts)
}

// Ready reports whether this node can take events. It asks the store for nothing but its health.
func (s *Service) Ready() bool {
	facts := problem.Facts{Store: s.Store.Health()}
	for i := range s.Gates {
		facts.Gates = append(facts.Gates, s.Gates[i].facts())
	}
	return problem.Ready(facts)
}

func (s *Service) problems(req StatusRequest, facts problem.Facts) []problem.Problem {
	list := problem.List(facts)
	s.Onsets.Date(list, facts.Now, req.Gate+req.Queue == "" && facts.Store.Down == "")
	return slices.DeleteFunc(list, func(p problem.Problem) bool { return req.Tenant != "" && p.Tenant != "" && p.Tenant != req.Tenant })
}

// survey gathers what is known of the store, and of the gates that req names. The gates and their facts are
// in the same order. A store that fails is one of the facts.
func (s *Service) survey(req StatusRequest) (gates []Gate, facts problem.Facts, err error) {
	facts = problem.Facts{Now: time.Now().UTC(), Store: s.health()}
	if !slices.ContainsFunc(s.Gates, func(g Gate) bool { return s.runsQueues(g.Name) }) {
		// An inline gate works on a store that is not durable, so without a queue there is no fault.
		facts.Store.NotDurable = ""
	}
	if s.Unrestored != nil && facts.Store.Down == "" {
		facts.Unrestored = s.Unrestored()
	}
	// A store that is only full still has its backlogs to show, and they tell the operator what to do.
	readable := facts.Store.Down == "" || facts.Store.Readable
	if readable {
		if gates, err = s.scope(req.Gate, req.Queue); err != nil && AsError(err).Code != StoreFailed {
			return nil, facts, err
		} else if err != nil {
			facts.Store.Down, readable = AsError(err).Message, false
		}
	}
	if !readable {
		if gates = s.configured(req.Gate); req.Gate != "" && len(gates) == 0 {
			return nil, facts, unknownGate(req.Gate, s.configured(""))
		}
		if gates, err = withQueue(gates, req.Queue); err != nil {
			return nil, facts, err
		}
	}
	for i := range gates {
		gate := gates[i].facts()
		// Each call to a store that is down waits for a timeout, so after one failure it is not asked again.
		for j := 0; j < len(gate.Queues) && readable; j++ {
			if err := s.readQueue(gate.Name, &gate.Queues[j]); err != nil {
				facts.Store.Down, readable = AsError(err).Message, false
			}
		}
		facts.Gates = append(facts.Gates, gate)
	}
	return gates, facts, nil
}

// runsQueues reports whether the configuration has the named gate store its events before it answers.
func (s *Service) runsQueues(gate string) bool {
	return slices.ContainsFunc(s.configuredQueues(gate), func(q Queue) bool { return q.Name != store.InlineQueue })
}

// facts returns what is known of the gate without asking the store.
func (g *Gate) facts() problem.Gate {
	facts := problem.Gate{Name: g.Name, Tenants: g.Tenants, HasTenant: g.HasTenant, WorksWithoutStore: g.Observe || g.ForwardsOnStoreError}
	if g.Activity != nil {
		facts.Evidence = &g.Activity.Evidence
	}
	if g.KeyFaults != nil {
		facts.KeyFaults = g.KeyFaults()
	}
	for _, q := range g.Queues {
		queue := problem.Queue{Name: q.Name, Removed: q.removed()}
		if !q.removed() {
			queue.MaxSize = q.Policy.MaxSize
		}
		facts.Queues = append(facts.Queues, queue)
	}
	return facts
}

// readQueue fills in what the store knows of a queue. A healthy one takes a single call.
func (s *Service) readQueue(gate string, q *problem.Queue) error {
	events := s.Store.Gate(gate)
	backlog, err := events.Backlog(q.Name)
	if err != nil {
		return err
	}
	q.Backlog = &backlog
	if q.Removed {
		q.Recovery, q.NeedsPause = s.recovery(gate, q.Name, &backlog)
		return nil
	}
	oldest := func(state store.State) (entry store.Entry) {
		// This only adds detail to a problem, which is listed without it if the store fails just now.
		if entries, _ := events.List(store.Page{Queue: q.Name, State: state, LongestFirst: true, Limit: 1}); len(entries) > 0 {
			entry = entries[0]
		}
		return entry
	}
	if backlog.Dead > 0 {
		q.FirstDeath = oldest(store.Dead).Since
	}
	if backlog.Pending > 0 && (backlog.Settings.Paused() || time.Since(backlog.Oldest) >= problem.OldBacklog) {
		if history := oldest(store.Pending).History; len(history) > 0 {
			q.OldestAttempt = &history[len(history)-1]
		}
	}
	return nil
}
