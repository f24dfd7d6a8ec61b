package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// answerElsewhere starts a node that takes nothing from the queue, and returns what makes it have an answer.
func (s *rig) answerElsewhere() func(tenant string) {
	other := s.newReceiver()
	n := &node{Gate: s.Gate, rig: s, done: make(chan struct{})}
	n.Worker = NewWorker(Config{Policy: s.policy, Store: s.Gate, Receiver: other, Observer: s})
	s.nodes = append(s.nodes, n)
	go func() {
		defer close(n.done)
		n.shareAnswersUntilStopped()
	}()
	return func(tenant string) {
		lease, result, now := new(store.Lease), accepted, time.Now()
		lease.Group, result.At = store.GroupOf(tenant), now
		other.observe(&s.policy, lease, &result, now, now)
	}
}

func TestStuckEventsAreNoOutageWhileAnotherNodeHasAnswers(t *testing.T) {
	for _, tenants := range [][]string{{""}, {"a", "b"}} {
		t.Run(fmt.Sprint(tenants), func(t *testing.T) {
			withRig(t, policyWith(func(p *Policy) { p.Tenants = len(tenants) > 1 }), func(t *testing.T, s *rig) {
				s.answerWith(func(name string) Result {
					if keyOf(name).ID == "good" {
						return accepted
					}
					return status(503)
				})
				for _, id := range []string{"bad", "good"} {
					for _, tenant := range tenants {
						s.add(tenant + "/" + id)
					}
					time.Sleep(5 * time.Second)
				}
				answer, before := s.answerElsewhere(), s.seen()
				answerFor := func(minutes int) {
					for range minutes {
						for _, tenant := range tenants {
							answer(tenant)
						}
						time.Sleep(time.Minute)
					}
				}
				answerFor(20)
				after := s.seen()
				if tries := len(after.tries) - len(before.tries); len(after.changes) > len(before.changes) || tries > 30*len(tenants) {
					t.Fatalf("%d tries, and the announcements %v", tries, after.changes)
				}

				// Once no node has an answer, the receiver is down, until any of them has one.
				time.Sleep(2 * time.Hour)
				s.expectDown(true)
				answerFor(1)
				s.expectDown(false)
			})
		})
	}
}

func TestQuestionsAreFewAndLapse(t *testing.T) {
	r, p, now := new(Receiver), policyWith(withTenants), time.Now()
	for _, tenant := range numbered("t", 2*maxQuestions) {
		lease, result := new(store.Lease), status(503)
		lease.Group = store.GroupOf(tenant)
		r.observe(&p, lease, &result, now, now)
	}
	questions := map[store.Group]question{}
	if r.askAndAnswer(questions, now); len(questions) != maxQuestions || questions[anyTenant].Until == 0 {
		t.Errorf("%d questions, and for the whole queue %+v", len(questions), questions[anyTenant])
	}
	if new(Receiver).askAndAnswer(questions, now.Add(2*questionLife)); len(questions) > 0 {
		t.Errorf("%d questions are left", len(questions))
	}
}

func TestANodeThatNeverHasAnAnswerLearnsThatItsEventIsStuck(t *testing.T) {
	withRig(t, defaults(), func(t *testing.T, s *rig) {
		s.answerAll(status(503))
		s.add("bad")
		time.Sleep(time.Minute)
		s.expectDown(true)
		answer := s.answerElsewhere()
		for range 10 {
			answer("")
			_, err := s.Exchange(s.policy.Name, &store.Exchange{Now: s.Now(), Throttles: []store.Throttle{{Probing: store.Off}}})
			s.must(err)
			time.Sleep(time.Minute)
		}
		if s.expectDown(false); len(s.seen().changes) != 2 {
			t.Errorf("the announcements are %v", s.seen().changes)
		}
	})
}

func TestThousandsOfTenantsAllLearnOfAnotherNodesAnswers(t *testing.T) {
	here, other, p, now := new(Receiver), new(Receiver), policyWith(withTenants), time.Now()
	tenants := numbered("t", 4000)
	for _, tenant := range tenants {
		lease, refused, answered := new(store.Lease), status(503), accepted
		lease.Group, answered.At = store.GroupOf(tenant), now
		here.observe(&p, lease, &refused, now, now)
		other.observe(&p, lease, &answered, now, now)
	}
	questions := map[store.Group]question{}
	here.askAndAnswer(questions, now)
	other.askAndAnswer(questions, now)
	here.learn(questions)
	for _, tenant := range tenants {
		if at := here.answeredAt[store.GroupOf(tenant)]; at.UnixMilli() != now.UnixMilli() {
			t.Fatalf("the latest answer for %s seems to be from %v", tenant, at)
		}
	}
}
