package shared

import (
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
)

const historySweepInterval = time.Minute

// KeepHistories gives the configured gates their limits, and then deletes what is beyond them until stopping
// is closed. The history of any other gate in the store lasts until it expires.
func (s *Store) KeepHistories(configured map[string]history.Limits, stopping <-chan struct{}) {
	for name, limits := range configured {
		s.State(name).History.SetLimits(limits)
	}
	for {
		// A failing store is reported elsewhere, and the next sweep makes up for this one.
		names, _ := s.Gates()
		for _, name := range names {
			_, kept := configured[name]
			if isClosed(stopping) || s.State(name).History.Sweep(!kept) != nil {
				break
			}
		}
		if !sleep.For(historySweepInterval, stopping) {
			return
		}
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// closeHistories writes all gates' last notes side by side, so that a store that is away costs one timeout.
func (s *Store) closeHistories() {
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.gates))
	s.mu.Unlock()
	var closing sync.WaitGroup
	for _, name := range names {
		closing.Go(func() {
			if err := s.State(name).History.Close(); err != nil {
				s.log.Warn("closing the store with the latest history unwritten", zap.String("gate", name), zap.Error(err))
			}
		})
	}
	closing.Wait()
}
