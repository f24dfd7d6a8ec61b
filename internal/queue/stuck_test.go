package queue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func TestEventsThatAreStuckOn503AreNoOutage(t *testing.T) {
	for _, order := range []Order{BySubject, Unordered} {
		for _, stuck := range []int{1, 40} {
			t.Run(fmt.Sprint(order, stuck), func(t *testing.T) {
				withRig(t, policyWith(func(p *Policy) { p.Order = order }), func(t *testing.T, s *rig) {
					s.answerBad(status(503))
					s.add(numbered("bad@", stuck)...)
					// Until another event has passed, this is just what an outage looks like.
					time.Sleep(2 * time.Minute)
					s.add("first@good")
					time.Sleep(time.Duration(stuck+2) * time.Second)
					s.expectState(store.Delivered, "first@good")

					before := s.seen()
					for _, name := range numbered("evt@good", 10) {
						time.Sleep(time.Minute)
						s.add(name)
						time.Sleep(4 * attemptTakes)
						s.expectState(store.Delivered, name)
					}
					after := s.seen()
					if tries := len(after.tries) - len(before.tries); tries > 10+15*stuck || len(after.changes) > len(before.changes) || s.node.receiver.Down() {
						t.Errorf("%d tries in ten minutes; the receiver was announced down: %v", tries, after.changes)
					}

					// A real outage is still one, and the stuck events do not get in the way of its end.
					s.answerAll(status(503))
					s.add("during@outage")
					time.Sleep(5 * time.Minute)
					if !s.node.receiver.Down() {
						t.Error("the outage was missed")
					}
					s.answerBad(status(503))
					time.Sleep(5 * time.Second)
					s.expectState(store.Delivered, "during@outage")
				})
			})
		}
	}
}

func TestAReceiverThatReturnsForAMomentCostsNoMoreAttempts(t *testing.T) {
	withRig(t, policyWith(func(p *Policy) { p.MaxAttempts = 1 }), func(t *testing.T, s *rig) {
		s.answerAll(status(503))
		s.add(numbered("evt", 40)...)
		time.Sleep(2 * time.Minute)
		s.returnForAMoment("lucky")
		s.expectBacklog(36, 4)
		s.answerAll(accepted)
		time.Sleep(3 * time.Minute)
		s.expectBacklog(0, 4)
	})
}

// returnForAMoment has the receiver, which is down, accept the events with these names and no others.
func (s *rig) returnForAMoment(lucky ...string) {
	s.answerWith(func(name string) Result {
		if slices.Contains(lucky, name) {
			return accepted
		}
		return status(503)
	})
	s.add(lucky...)
	time.Sleep(2 * time.Minute)
	s.expectState(store.Delivered, lucky...)
}

func TestEventsThatOnlyLookedStuckDrainWhenTheOutageEnds(t *testing.T) {
	for _, noticed := range []bool{true, false} {
		t.Run(fmt.Sprint("noticed ", noticed), func(t *testing.T) {
			withRig(t, defaults(), func(t *testing.T, s *rig) {
				s.answerAll(status(503))
				s.add(numbered("evt", 20)...)
				time.Sleep(time.Minute)
				s.returnForAMoment("lucky")
				time.Sleep(20 * time.Minute)
				if noticed {
					s.add("new")
					time.Sleep(10 * time.Second)
					s.expectDrainOnReturn()
					return
				}
				// With nothing new to send, only a retry can show that the receiver is back.
				s.answerAll(accepted)
				for s.backlog().Pending == 20 {
					time.Sleep(time.Second)
				}
				s.expectDrainOnReturn()
			})
		})
	}
}

func TestTheEndOfAnOutageKeepsToARetryAfter(t *testing.T) {
	withRig(t, defaults(), func(t *testing.T, s *rig) {
		asked := status(503)
		asked.RetryAfter = time.Hour
		s.answerAll(asked)
		names := numbered("evt", 5)
		s.add(names...)
		time.Sleep(time.Minute)
		s.answerAll(accepted)
		s.add("new")
		time.Sleep(time.Minute)
		s.expectTries(1, names...)
	})
}

func TestTenantsShareTheCostOfAnOutageInWhichTheirEventsLookStuck(t *testing.T) {
	var r Receiver
	p, now, spent := policyWith(func(p *Policy) { p.Tenants = true }), time.Now(), 0
	observe := func(tenant int, result Result, history ...store.Attempt) *Result {
		lease := new(store.Lease)
		lease.Group, lease.History, result.At = store.GroupOf(fmt.Sprint(tenant)), history, now
		r.observe(&p, lease, &result, now, now)
		return &result
	}
	earlier := status(503).Attempt
	earlier.At = now.Add(-time.Minute)
	for tenant := range 20 {
		observe(tenant, accepted)
	}
	for tenant := range 20 {
		if !observe(tenant, status(503), earlier).Free {
			spent++
		}
	}
	if spent != failuresUntilDown-1 {
		t.Errorf("the outage cost %d attempts", spent)
	}
}

func TestAReplayedEventIsNotStuckOnItsEarlier503s(t *testing.T) {
	withRig(t, policyWith(func(p *Policy) { p.RetryFor = 10 * time.Minute }), func(t *testing.T, s *rig) {
		s.answerAll(status(503))
		s.add("evt")
		time.Sleep(time.Second)
		s.returnForAMoment("lucky")
		time.Sleep(10 * time.Minute)
		s.expectState(store.Dead, "evt")

		dead := s.event("evt")
		s.change("evt", func(d *store.Delivery) { *d = *s.policy.renewed(&dead, s.Now(), 0) })
		time.Sleep(time.Minute)
		if !s.node.receiver.Down() {
			t.Error("the outage was missed")
		}
		s.expectDrainOnReturn()
	})
}

func TestAFirst503AmongStuckEventsIsNotRetriedAtOnce(t *testing.T) {
	withRig(t, defaults(), func(t *testing.T, s *rig) {
		s.answerAll(status(503))
		s.add(numbered("evt", 3)...)
		time.Sleep(5 * time.Second)
		s.returnForAMoment("lucky")
		s.add("new")
		time.Sleep(time.Second / 2)
		s.expectTries(1, "new")
	})
}
