package admin

import (
	"context"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// dismissedReset has the time of the latest reset that an operator has dismissed.
const dismissedReset store.TimeMemo = "dismissed-reset"

// DismissRequest names the problem to dismiss.
type DismissRequest struct {
	Problem string `param:"problem"`
}

func (DismissRequest) isRequest() {}

// Dismissed is the answer to Dismiss.
type Dismissed struct {
	Problem problem.Code `json:"problem"`
	// Since is when the store was found to have lost data.
	Since time.Time `json:"since"`
}

// Dismiss ends the problem store_reset on all nodes, until the store loses data again. Every other problem
// ends when its cause does, and so cannot be dismissed.
func (s *Service) Dismiss(_ context.Context, req DismissRequest) (Dismissed, error) {
	if problem.Code(req.Problem) != problem.StoreReset {
		return Dismissed{}, fail(BadRequest, "only %s can be dismissed; any other problem ends when its cause does", problem.StoreReset)
	}
	reset := s.Store.Health().Reset
	if reset.IsZero() {
		return Dismissed{}, fail(NotFound, "this node has not seen the store lose data, so there is nothing to dismiss")
	}
	if err := dismissedReset.Advance(s.Store, reset); err != nil {
		return Dismissed{}, err
	}
	s.Audit(Change{Action: "dismiss"})
	return Dismissed{problem.StoreReset, reset.UTC()}, nil
}

// health is the store's, less a reset that has been dismissed.
func (s *Service) health() store.Health {
	health := s.Store.Health()
	if health.Reset.IsZero() {
		return health
	}
	var dismissed time.Time
	if health.Down == "" || health.Readable {
		dismissed, _ = dismissedReset.Read(s.Store) // if it fails, what the store last said stands
	}
	if !health.Reset.After(s.Onsets.LatestDismissal(health.Location, dismissed)) {
		health.Reset = time.Time{}
	}
	return health
}
