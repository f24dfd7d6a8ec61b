package queue

import (
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// yieldCounter counts the batches that yield to other writes.
type yieldCounter struct {
	store.Events
	yields int
}

func (c *yieldCounter) Yield(batch func()) {
	c.yields++
	c.Events.Yield(batch)
}

func TestSweepingManyDeadLettersYieldsToSenders(t *testing.T) {
	withRig(t, policyWith(func(p *Policy) { p.MaxAttempts = 1 }), func(t *testing.T, s *rig) {
		s.answerAll(status(500))
		s.add(numbered("evt", amendPageSize+10)...)
		time.Sleep(10 * time.Minute)
		s.stop()
		counter := &yieldCounter{Events: s.Gate}
		s.policy.KeepDead = time.Second
		_, err := (&sweeper{events: counter, policy: &s.policy, stopped: func() bool { return false }}).sweepDead()
		if left := s.backlog(); err != nil || left.Dead+left.Pending > 0 || counter.yields != 1 {
			t.Errorf("the sweep yielded %d times and left %+v, %v", counter.yields, left, err)
		}
	})
}
