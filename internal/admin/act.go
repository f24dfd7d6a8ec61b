package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/webhookgate/caddy-webhookgate/internal/backup"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// action is a replay, a move or a drop of one queue's deliveries.
type action struct {
	name string
	// target is the gate that gets the events, with only the queues that grow. It has none for a drop.
	target Gate
	// moves says that the target is not the deliveries' own queue.
	moves bool
	// oneByOne says that apply writes each event by itself, which keeps no sender waiting.
	oneByOne bool
	// apply takes a policy for each of the target's queues. It may answer for only the first entries,
	// if it runs out of time or room.
	apply func(entries []store.Entry, to []*queue.Policy) ([]error, error)
}

// planner makes the action for the deliveries of one queue.
type planner func(source Gate, from string) (action, error)

// policies returns those of the target's queues.
func (a *action) policies() []*queue.Policy {
	policies := make([]*queue.Policy, len(a.target.Queues))
	for i, q := range a.target.Queues {
		policies[i] = q.Policy
	}
	return policies
}

// Replay queues events again: where they are, or in the gate req.To, or in the queue req.ToQueue. With
// req.ID it acts on that event. Otherwise it takes one step through those that match: see Progress.Next.
// The events of an inline gate go to its own receiver again. See [Confirmation] for asking first.
func (s *Service) Replay(ctx context.Context, req ActionRequest) (Progress, error) {
	return s.act(ctx, "replay", req, func(source Gate, from string) (action, error) {
		if req.To != "" && req.To != source.Name {
			return s.moveToGate(source, req)
		}
		events, to := s.Store.Gate(source.Name), cmp.Or(req.ToQueue, from)
		if q := source.queue(from); to == from && (q == nil || q.removed()) {
			return action{}, s.nowhereToReplay(source.Name, from)
		}
		target, err := s.queueing(source.Name, to)
		act := action{name: "replay", target: target, moves: to != from}
		act.apply = func(entries []store.Entry, to []*queue.Policy) ([]error, error) {
			if act.moves {
				return queue.MoveToQueue(events, to[0], entries)
			}
			return queue.Replay(events, to[0], entries)
		}
		return act, err
	})
}

func (s *Service) nowhereToReplay(gate, from string) error {
	if queues := s.configuredQueues(gate); len(queues) > 0 {
		return fail(WhichTarget, "queue %s of gate %s is not in this configuration; name the queue that is to get its events: %s",
			from, gate, strings.Join(queueNames(queues), ", "))
	}
	if len(s.configured(gate)) > 0 {
		return fail(Conflict, "gate %s has no queue and no keep_delivered in this configuration, so it replays nothing; "+
			"add one, or replay any events that it has to another gate", gate)
	}
	return fail(Conflict, "gate %s has no queue in this configuration; replay its events to a gate that has one", gate)
}

func (s *Service) moveToGate(source Gate, req ActionRequest) (action, error) {
	if queues := s.configuredQueues(req.To); len(queues) == 1 {
		// An inline gate's replays count as a queue only where they are named.
		req.ToQueue = cmp.Or(req.ToQueue, queues[0].Name)
	}
	target, err := s.queueing(req.To, req.ToQueue)
	if err != nil {
		return action{}, err
	}
	// A stored event has only the first type of a batch, so the gate cannot tell which queues want it.
	if len(target.Queues) > 1 && slices.ContainsFunc(target.Queues, func(q Queue) bool { return q.HasTypes }) {
		return action{}, fail(WhichTarget, "the queues of gate %s take different types; name the one that is to get the events: %s",
			target.Name, strings.Join(queueNames(target.Queues), ", "))
	}
	remember := source.Remember
	if source.removed {
		remember = target.Remember
	}
	return action{name: "replay", target: target, moves: true, oneByOne: true, apply: func(entries []store.Entry, to []*queue.Policy) ([]error, error) {
		return queue.MoveToGate(backup.MovingFrom(s.Store, source.Name), queue.Destination{Events: target.Intake, Queues: to}, remember, entries)
	}}, nil
}

// Drop deletes deliveries, which it chooses as Replay does. [queue.Drop] says when it forgets an id.
func (s *Service) Drop(ctx context.Context, req ActionRequest) (Progress, error) {
	if req.To != "" || req.ToQueue != "" {
		return Progress{}, fail(BadRequest, "only a replay can go to another gate or queue")
	}
	return s.act(ctx, "drop", req, func(source Gate, _ string) (action, error) {
		return action{name: "drop", apply: func(entries []store.Entry, _ []*queue.Policy) ([]error, error) {
			return queue.Drop(s.Store.Gate(source.Name), entries)
		}}, nil
	})
}

// act finds the deliveries, and applies to them the action that plan makes for their queue.
func (s *Service) act(ctx context.Context, name string, req ActionRequest, plan planner) (Progress, error) {
	plan = s.noting(plan)
	return once(ctx, s, name, req, func() (Progress, error) {
		switch {
		case req.ID == "":
			return s.actOnMany(ctx, req, plan)
		case req.isBulk() || req.Cursor != "":
			return Progress{}, fail(BadRequest, "give an id or filters, not both")
		}
		return s.actOnOne(ctx, req, plan)
	})
}

func (s *Service) actOnOne(ctx context.Context, req ActionRequest, plan planner) (Progress, error) {
	match, err := s.find(ctx, req.Ref())
	if err != nil {
		return Progress{}, vanished(err, req.Confirm, req.ID)
	}
	// A queue that has finished with the event is meant only if it is named.
	entry, err := match.delivery(func(e *store.Entry) bool { return e.State != store.Finished || req.Queue != "" })
	if err != nil {
		return Progress{}, err
	}
	if err := match.unchanged(req.Confirm, entry); err != nil {
		return Progress{}, err
	} else if entry == nil {
		return Progress{}, notKept(match)
	}
	act, err := plan(match.gate, entry.Queue)
	if err != nil {
		return Progress{}, err
	}
	event := newEvent(match.Gate, entry)
	progress := Progress{Gate: match.Gate, Queue: entry.Queue, State: event.State, Done: 1}
	if req.DryRun {
		progress.Sample, progress.Confirm = []Event{event}, match.confirmationOf(entry)
		return progress, nil
	}

	results, err := act.apply([]store.Entry{*entry}, act.policies())
	if err == nil {
		err = results[0]
	}
	if errors.Is(err, queue.ErrDeferred) {
		progress.Deferred = 1
	} else if err != nil {
		return Progress{}, match.refusal(err)
	}
	s.changed(act, Change{Gate: match.Gate, Queue: entry.Queue, Tenant: match.Tenant, ID: match.ID, Events: 1})
	progress.Waits = s.waits(act.target, []store.Entry{*entry})
	return progress, nil
}

// changed records an action in the audit log, and wakes the workers that may have new work.
func (s *Service) changed(act action, change Change) {
	change.Action = act.name
	if act.moves {
		change.ToQueue = strings.Join(queueNames(act.target.Queues), ",")
		if act.target.Name != change.Gate {
			change.To = act.target.Name
		}
	}
	act.target.wake()
	// A delivery that left its lane may have freed the next one.
	s.wake(change.Gate, change.Queue)
	s.Audit(change)
}
