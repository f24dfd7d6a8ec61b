package queue

import (
	"fmt"
	"strings"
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
		s.answerWith(func(name string) Result {
			if strings.HasPrefix(name, "evt") {
				return status(503)
			}
			return accepted
		})
		s.add("lucky")
		time.Sleep(2 * time.Minute)
		s.expectState(store.Delivered, "lucky")
		s.expectBacklog(36, 4)
		s.answerAll(accepted)
		time.Sleep(3 * time.Minute)
		s.expectBacklog(0, 4)
	})
}
