package admin

import (
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// withHealth is a store that reports the given health.
type withHealth struct {
	store.Store
	health store.Health
}

func (s withHealth) Health() store.Health { return s.health }

func TestADismissalHidesNoResetOfAnotherStore(t *testing.T) {
	t.Parallel()
	onsets := new(problem.Onsets)
	serviceOn := func(location string, reset time.Time) *Service {
		r := newBulkRig(t)
		return &Service{Store: withHealth{r.Store, store.Health{Location: location, Reset: reset}}, Onsets: onsets, Audit: func(Change) {}}
	}
	first, second := serviceOn("first", time.Now()), serviceOn("second", time.Now().Add(-time.Hour))
	if _, err := first.Dismiss(t.Context(), DismissRequest{Problem: string(problem.StoreReset)}); err != nil || !first.health().Reset.IsZero() {
		t.Fatalf("the reset still shows, with %v", err)
	}
	if second.health().Reset.IsZero() {
		t.Error("after a reload onto another store, that store's reset is hidden")
	}
}
