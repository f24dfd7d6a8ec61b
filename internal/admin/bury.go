package admin

import (
	"context"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Buried is the answer to Bury.
type Buried struct {
	Ref
	// Deferred says that an attempt is under way, and that the delivery dies only if it fails.
	Deferred bool `json:"deferred"`
	Confirmation
}

// Bury makes a pending delivery a dead letter, which frees those that wait behind it.
func (s *Service) Bury(ctx context.Context, req EventChangeRequest) (Buried, error) {
	return once(ctx, s, "bury", req, func() (Buried, error) { return s.bury(ctx, req) })
}

func (s *Service) bury(ctx context.Context, req EventChangeRequest) (Buried, error) {
	match, err := s.find(ctx, req.Ref)
	if err != nil {
		return Buried{}, vanished(err, req.Confirm, req.ID)
	}
	entry, err := match.delivery(func(e *store.Entry) bool { return e.State == store.Pending })
	if err != nil {
		return Buried{}, err
	}
	if err := match.unchanged(req.Confirm, entry); err != nil {
		return Buried{}, err
	} else if entry == nil {
		return Buried{}, fail(Conflict, "%q is not pending, so there is nothing to bury", match.ID)
	}
	events := s.Store.Gate(match.Gate)
	buried := Buried{Ref: match.in(entry.Queue), Deferred: queue.InFlight(entry, events.Now())}
	if req.DryRun {
		buried.Confirm = match.confirmationOf(entry)
		return buried, nil
	}
	began := time.Now()
	if buried.Deferred, err = queue.Bury(events, *entry); err != nil {
		return Buried{}, match.refusal(err)
	}
	s.notebook(match.Gate).note(history.Bury, began, entry.Queue, &entry.Summary)
	s.wake(match.Gate, entry.Queue)
	s.Audit(Change{Action: "bury", Gate: match.Gate, Queue: entry.Queue, Tenant: match.Tenant, ID: match.ID, Events: 1})
	return buried, nil
}
