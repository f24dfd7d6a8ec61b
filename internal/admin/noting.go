package admin

import (
	"errors"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// History returns the history of a gate, which need not be in the configuration.
func (s *Service) History(gate string) *history.History {
	if own := s.ownHistory(gate); own != nil {
		return own
	}
	return history.New(s.Store.Gate(gate))
}

// ownHistory returns nil unless this node can write the gate's history.
func (s *Service) ownHistory(gate string) *history.History {
	if g := s.configuredGate(gate); g != nil {
		return g.History
	}
	if s.RemovedHistory == nil {
		return nil
	}
	return s.RemovedHistory(gate)
}

// notebook takes the notes of one gate. It discards them if it has no history.
type notebook struct{ history *history.History }

// notebook continues the history of a removed gate, where an event that left without a note could pass for
// delivered. It starts none, since the gate may have had history_size off.
func (s *Service) notebook(gate string) notebook {
	if s.configuredGate(gate) == nil {
		if blocks, _, err := s.Store.Gate(gate).ListBlocks(0, 1); err == nil && len(blocks) == 0 {
			return notebook{}
		}
	}
	return notebook{s.ownHistory(gate)}
}

// note tells the history what an operator did to an event's delivery in a queue. began is from before the
// change, so that the note sorts before any attempt that follows from it.
func (n notebook) note(kind history.Kind, began time.Time, queue string, event *store.Summary) {
	note := history.Note{Kind: kind, At: store.SeqAt(began), Key: event.Key, Queue: queue}
	if kind == history.Arrival {
		note.Outcome, note.DeliveryID, note.Type, note.Subject = outcome.Queued, event.DeliveryID, event.Type, event.Subject
	}
	if n.history != nil {
		n.history.Add(note)
	}
}

// noting returns a planner whose actions leave a note of each delivery that they change.
func (s *Service) noting(plan planner) planner {
	return func(source Gate, from string) (action, error) {
		act, err := plan(source, from)
		apply := act.apply
		act.apply = func(entries []store.Entry, to []*queue.Policy) ([]error, error) {
			notes, began := s.notebook(source.Name), time.Now()
			results, err := apply(entries, to)
			for i, result := range results {
				if result == nil || errors.Is(result, queue.ErrDeferred) {
					s.noteAction(&act, began, source.Name, notes, &entries[i])
				}
			}
			return results, err
		}
		return act, err
	}
}

func (s *Service) noteAction(act *action, began time.Time, gate string, notes notebook, entry *store.Entry) {
	switch {
	case len(act.target.Queues) == 0:
		notes.note(history.Drop, began, entry.Queue, &entry.Summary)
	case act.moves:
		notes.note(history.Move, began, entry.Queue, &entry.Summary)
	}
	if act.moves && act.target.Name != gate {
		notes = s.notebook(act.target.Name)
		notes.note(history.Arrival, began, "", &entry.Summary)
	}
	for _, q := range act.target.Queues {
		notes.note(history.Replay, began, q.Name, &entry.Summary)
	}
}
