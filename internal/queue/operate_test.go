package queue_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
)

// operating is one gate of a real embedded store, with no worker.
type operating struct {
	store.Gate
	db *bolt.Store
	t  *testing.T
}

func newOperating(t *testing.T) operating {
	db, err := bolt.OpenScratch(filepath.Join(t.TempDir(), "gate.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return operating{db.Gate("first"), db, t}
}

func roomyQueue(name string) *queue.Policy {
	return &queue.Policy{Name: name, Order: queue.BySubject, MaxSize: 1 << 20}
}

func (o operating) check(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

// add admits an event about the subject that all of them share, and reports whether it was queued.
func (o operating) add(id string, queues ...*queue.Policy) bool {
	o.t.Helper()
	admission, err := queue.Admit(o, &store.Event{
		Summary: store.Summary{Key: store.Key{ID: id}, Subject: "customer", Received: time.Now()},
		Request: store.Request{Method: "POST", Body: []byte("body of " + id)},
	}, queues)
	o.check(err)
	return admission.Queued
}

// in returns the events' deliveries in one queue.
func (o operating) in(name string, ids ...string) (found []store.Entry) {
	o.t.Helper()
	for _, id := range ids {
		entries, err := o.Find(store.Key{ID: id})
		o.check(err)
		found = append(found, slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Queue != name })...)
	}
	return found
}

// take leases what is ready, for a time that may be negative.
func (o operating) take(name string, lease time.Duration) (ids []string) {
	o.t.Helper()
	now := o.Now().Add(time.Second)
	answer, err := o.Exchange(name, &store.Exchange{Now: now, LeaseUntil: now.Add(lease), Take: &store.Take{Owner: store.NewToken(), Most: 9, MaxLeases: 9}})
	o.check(err)
	for _, lease := range answer.Leases {
		ids = append(ids, lease.ID)
	}
	return ids
}

// settle does to a delivery what a worker does after an attempt.
func (o operating) settle(name, id string, state store.State) {
	o.t.Helper()
	e := o.in(name, id)[0]
	to := e.Delivery
	to.Version, to.State, to.Due, to.Attempts = store.NewToken(), state, o.Now().Add(time.Hour), e.Attempts+1
	to.History = append(to.History, store.Attempt{At: o.Now()})
	step := store.Step{Seq: e.Seq, Version: e.Version, Owner: e.Owner, To: &to}
	if state == store.Delivered || state == store.Finished {
		step.Remember = time.Hour
	}
	_, err := o.Exchange(name, &store.Exchange{Now: o.Now(), Steps: []store.Step{step}})
	o.check(err)
}

// answers returns a check of a change's answer for each entry.
func (o operating) answers(want ...error) func([]error, error) {
	return func(got []error, err error) {
		o.t.Helper()
		if err != nil || !slices.EqualFunc(got, want, errors.Is) {
			o.t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
}

// has checks all that the gate keeps under an id.
func (o operating) has(id, want string) {
	o.t.Helper()
	var got []string
	entries, _ := o.Find(store.Key{ID: id})
	for _, e := range entries {
		got = append(got, fmt.Sprint(e.Queue, ":", e.State))
	}
	if until, _ := o.Remembered(store.Key{ID: id}); !until.IsZero() {
		got = append(got, "remembered")
	}
	if strings.Join(got, " ") != want {
		o.t.Errorf("%s is %q, want %q", id, got, want)
	}
}

func TestAReplayGoesToTheBackOfItsLaneWithAFreshBudget(t *testing.T) {
	o, p := newOperating(t), roomyQueue("q")
	for _, id := range []string{"dead", "kept", "waiting"} {
		o.add(id, p)
	}
	o.settle("q", "dead", store.Dead)
	o.settle("q", "kept", store.Delivered)
	before := o.in("q", "kept", "dead")
	o.answers(nil, nil)(queue.Replay(o, p, before))
	for i, e := range o.in("q", "kept", "dead") {
		if e.Attempts != 0 || e.Replays != 1 || len(e.History) != 1 || e.Seq != before[i].Seq || e.Summary != before[i].Summary {
			t.Errorf("replayed as %+v", e)
		}
	}
	o.has("kept", "q:pending remembered")
	for _, next := range []string{"waiting", "kept", "dead"} {
		if taken := o.take("q", time.Minute); !slices.Equal(taken, []string{next}) {
			t.Fatalf("took %v, want %s", taken, next)
		}
		o.settle("q", next, store.Finished)
	}
}

func TestReplayingAPendingDeliveryOnlyMakesItDue(t *testing.T) {
	o, p := newOperating(t), roomyQueue("q")
	o.add("first", p)
	o.add("second", p)
	// The operator read the delivery before a worker's attempt at it failed.
	stale := o.in("q", "first")
	o.settle("q", "first", store.Pending)
	o.answers(nil)(queue.Replay(o, p, stale))
	if taken, e := o.take("q", time.Minute), o.in("q", "first")[0]; !slices.Equal(taken, []string{"first"}) || e.Attempts != 1 || e.Replays != 0 {
		t.Errorf("took %v, of which the first is %+v", taken, e)
	}
	o.settle("q", "first", store.Delivered)
	o.answers(store.ErrNotFound)(queue.Replay(o, p, stale))
	o.answers(queue.ErrNoRoom)(queue.Replay(o, &queue.Policy{Name: "q", MaxSize: 1}, o.in("q", "first")))
}

func TestOnlyALiveLeaseKeepsAnOperatorOff(t *testing.T) {
	o, live, lapsed := newOperating(t), roomyQueue("live"), roomyQueue("lapsed")
	o.add("a", live, lapsed)
	beforeTheLease := o.in("live", "a")
	o.take("live", time.Minute)
	o.take("lapsed", -time.Minute)
	o.answers(queue.ErrDeferred)(queue.Drop(o, beforeTheLease))
	o.answers(queue.ErrInFlight)(queue.Replay(o, live, o.in("live", "a")))
	o.answers(queue.ErrInFlight)(queue.MoveToQueue(o, roomyQueue("new"), o.in("live", "a")))
	o.answers(nil)(queue.Drop(o, o.in("lapsed", "a")))
	o.has("a", "live:pending")
}

func TestADropForgetsTheIDOnlyIfNoOtherQueueHasHadTheEvent(t *testing.T) {
	o, a, b := newOperating(t), roomyQueue("a"), roomyQueue("b")
	for _, id := range []string{"finished", "kept"} {
		o.add(id, a, b)
		o.settle("a", id, store.Dead)
	}
	o.settle("b", "finished", store.Finished)
	o.settle("b", "kept", store.Delivered)
	o.answers(nil, nil)(queue.Drop(o, o.in("a", "finished", "kept")))
	o.has("finished", "remembered")
	o.has("kept", "b:delivered remembered")
	o.answers(nil)(queue.Drop(o, o.in("b", "kept")))
	o.has("kept", "")
}

func TestBuryingFreesALaneOrWaitsForTheAttempt(t *testing.T) {
	o, p := newOperating(t), roomyQueue("q")
	o.add("stuck", p)
	o.add("next", p)
	if deferred, err := queue.Bury(o, o.in("q", "stuck")[0]); deferred || err != nil {
		t.Fatal(deferred, err)
	}
	o.has("stuck", "q:dead")
	beforeTheLease := o.in("q", "next")[0]
	if taken := o.take("q", time.Minute); !slices.Equal(taken, []string{"next"}) {
		t.Fatalf("took %v", taken)
	}
	deferred, err := queue.Bury(o, beforeTheLease)
	if e := o.in("q", "next")[0]; !deferred || err != nil || !e.Bury || e.State != store.Pending || !queue.InFlight(&e, o.Now()) {
		t.Errorf("got %v, %v and %+v", deferred, err, e)
	}
}

func TestAMoveToAnotherQueueKeepsTheEventAndItsHistory(t *testing.T) {
	o, old, renamed := newOperating(t), roomyQueue("old"), roomyQueue("new")
	o.add("a", old)
	o.add("both", old, renamed)
	o.settle("old", "a", store.Dead)
	before := o.in("old", "a", "both")
	o.answers(queue.ErrNoRoom)(queue.MoveToQueue(o, &queue.Policy{Name: "new", MaxSize: 1}, before[:1]))
	o.has("a", "old:dead")
	o.answers(nil, queue.ErrDuplicate)(queue.MoveToQueue(o, renamed, before))
	o.has("a", "new:pending")
	o.has("both", "new:pending old:pending")
	if e := o.in("new", "a")[0]; e.Seq != before[0].Seq || len(e.History) != 1 || e.Attempts != 0 || !e.Blocked {
		t.Errorf("moved as %+v", e)
	}
}

func TestAMoveToAnotherGateLeavesTheIDRemembered(t *testing.T) {
	o, a, b := newOperating(t), roomyQueue("a"), roomyQueue("b")
	other, random := operating{o.db.Gate("second"), o.db, t}, store.RandomID()
	for _, id := range []string{"moved", "taken", random} {
		o.add(id, a, b)
	}
	other.add("taken", b)
	for _, p := range []*queue.Policy{a, b} {
		to := queue.Destination{Events: other, Queues: []*queue.Policy{p}}
		o.answers(nil, queue.ErrDuplicate, nil)(queue.MoveToGate(o, to, time.Hour, o.in(p.Name, "moved", "taken", random)))
		if o.add("moved", a, b) {
			t.Errorf("after %s was moved, the first gate took a copy", p.Name)
		}
	}
	o.has("moved", "remembered")
	o.has("taken", "a:pending b:pending")
	o.has(random, "")
	other.has("moved", "a:pending b:pending")
	other.has("taken", "b:pending")
	if request, err := queue.ReadRequest(other, &other.in("a", "moved")[0]); err != nil || string(request.Body) != "body of moved" {
		t.Errorf("the other gate has %+v, %v", request, err)
	}
}

// steppedClock is a gate whose clock a test sets.
type steppedClock struct {
	store.Events
	now time.Time
}

func (c *steppedClock) Now() time.Time { return c.now }

func TestManyPausesKeepTheirTotalInAShortList(t *testing.T) {
	o := newOperating(t)
	clock := &steppedClock{o, o.Now()}
	const pauses = 40
	for range pauses {
		for _, paused := range []bool{true, true, false, false} {
			o.check(queue.SetPaused(clock, "q", paused))
			clock.now = clock.now.Add(time.Minute)
		}
	}
	backlog, err := o.Backlog("q")
	o.check(err)
	var total time.Duration
	for _, pause := range backlog.Settings.Pauses {
		total += pause.Until.Sub(pause.From)
	}
	if kept := len(backlog.Settings.Pauses); total != pauses*2*time.Minute || kept >= pauses || backlog.Settings.Paused() {
		t.Errorf("%d pauses last %v", kept, total)
	}
}
