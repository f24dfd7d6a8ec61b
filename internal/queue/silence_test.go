package queue

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func (s *rig) expectDown(want bool) {
	s.t.Helper()
	if changes := s.seen().changes; s.node.receiver.Down() != want || changes[len(changes)-1] != want {
		s.t.Fatalf("down is not %t, after the announcements %v", want, changes)
	}
}

// expectProbesFor lets time pass, in which each node is to make one probe in each gap.
func (s *rig) expectProbesFor(d time.Duration) {
	s.t.Helper()
	before := len(s.seen().tries)
	time.Sleep(d)
	if tries, want := len(s.seen().tries)-before, int(d/stuckProbeGap); tries < want*3/4 || tries > 2*want*len(s.nodes) {
		s.t.Errorf("%d tries in %s, want about %d", tries, d, want)
	}
}

func TestAnOutageInWhichAllEventsLookStuckShowsAndEndsPromptly(t *testing.T) {
	for _, c := range []struct{ events, moments, nodes int }{{1, 1, 1}, {1, 3, 1}, {20, 1, 1}, {20, 3, 1}, {5, 1, 2}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			withRig(t, defaults(), func(t *testing.T, s *rig) {
				s.answerAll(status(503))
				names := numbered("evt", c.events)
				s.add(names...)
				time.Sleep(time.Minute)
				for i, lucky := range numbered("lucky", c.moments) {
					s.returnForAMoment(lucky)
					time.Sleep(stuckPatience << i)
					s.expectDown(true)
				}
				if c.nodes > 1 {
					other := s.newReceiver()
					other.noteAnswer(s.event("evt0").Group, time.Now())
					s.start(other)
				}
				time.Sleep(10 * time.Minute)
				spent := s.spentBy(names)
				if s.expectProbesFor(5 * time.Minute); s.spentBy(names) != spent {
					t.Error("the probes spent attempts")
				}
				s.answerAll(accepted)
				time.Sleep(stuckProbeGap + 2*time.Second)
				s.expectBacklog(0, 0)
				if s.node.receiver.Down() {
					t.Error("the receiver is still down")
				}
			})
		})
	}
}

func TestProbingWithStuckEventsHoldsUpNoOtherEvent(t *testing.T) {
	for _, stuck := range []int{1, 40} {
		t.Run(fmt.Sprint(stuck), func(t *testing.T) {
			withRig(t, defaults(), func(t *testing.T, s *rig) {
				s.answerBad(status(503))
				s.add(numbered("bad", stuck)...)
				time.Sleep(time.Second)
				s.add("first")
				for _, round := range numbered("round", 2) {
					// This is long enough for the probes to push all earlier attempts out of one event's history.
					time.Sleep(15 * time.Minute)
					s.expectDown(true)
					s.add(numbered(round, s.policy.Concurrency-1)...)
					time.Sleep(2 * attemptTakes)
					s.expectBacklog(stuck, 0)
					s.expectDown(false)
				}
			})
		})
	}
}

func TestStuckEventsOfOneTenantDoNotMakeTheReceiverDown(t *testing.T) {
	for _, tenants := range []int{1, 12} {
		t.Run(fmt.Sprint(tenants), func(t *testing.T) {
			withRig(t, policyWith(withTenants), func(t *testing.T, s *rig) {
				s.answerWith(func(name string) Result {
					if keyOf(name).ID == "lucky" {
						return accepted
					}
					return status(503)
				})
				for _, tenant := range numbered("t", tenants) {
					s.add(tenant + "/evt")
					time.Sleep(time.Second)
					s.add(tenant + "/lucky")
					time.Sleep(3 * time.Second)
				}
				time.Sleep(10 * time.Minute)
				s.expectProbesFor(5 * time.Minute)
				if down := s.node.receiver.Down(); down != (tenants > 1) || down != slices.Contains(s.seen().changes, true) {
					t.Errorf("down is %t, after the announcements %v", down, s.seen().changes)
				}
				s.answerAll(accepted)
				time.Sleep(stuckProbeGap + 2*time.Second)
				s.expectBacklog(0, 0)
			})
		})
	}
}

func TestStuckEventsKeepTheirBackoffWhileOthersPass(t *testing.T) {
	withRig(t, defaults(), func(t *testing.T, s *rig) {
		const stuck, minutes = 40, 60
		s.answerBad(status(503))
		s.add(numbered("bad", stuck)...)
		for _, name := range numbered("evt", minutes) {
			s.add(name)
			time.Sleep(time.Minute)
		}
		// The backoff alone leads to about 14 tries in an hour. Each answer may cost one more.
		if tries := len(s.seen().tries) - minutes; tries > 16*stuck+minutes {
			t.Errorf("the stuck events were tried %d times", tries)
		}
	})
}

func TestStuckEventsInAQuietQueueRaiseFewAlarms(t *testing.T) {
	withRig(t, defaults(), func(t *testing.T, s *rig) {
		s.answerBad(status(503))
		s.add(numbered("bad", 5)...)
		time.Sleep(time.Minute)
		for _, name := range numbered("evt", 18) {
			s.add(name)
			time.Sleep(10 * time.Minute)
		}
		// The first outage, and then the silences that are reported after 2, 4 and 8 minutes.
		if changes := s.seen().changes; len(changes) > 2*4 {
			t.Errorf("the announcements are %v", changes)
		}
		s.answerAll(status(503))
		s.add("new")
		time.Sleep(10 * time.Second)
		s.expectDown(true)
	})
}

func TestProbingWithAStuckEventEndsAtRetryFor(t *testing.T) {
	withRig(t, policyWith(func(p *Policy) { p.RetryFor = 20 * time.Minute }), func(t *testing.T, s *rig) {
		s.answerBad(status(503))
		s.add("bad")
		time.Sleep(time.Second)
		s.add("good")
		time.Sleep(19 * time.Minute)
		s.expectDown(true)
		time.Sleep(2 * time.Minute)
		if s.expectBacklog(0, 1); s.node.receiver.Down() {
			t.Error("the receiver is still down")
		}
	})
}
