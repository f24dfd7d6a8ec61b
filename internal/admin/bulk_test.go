package admin

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// bulkRig is a service on a real embedded store. Gates a and b have queues that no worker drains,
// and any other name that is given events is a removed gate.
type bulkRig struct {
	*Service
	t       *testing.T
	changes []Change
}

func newBulkRig(t *testing.T) *bulkRig {
	db, err := bolt.OpenScratch(filepath.Join(t.TempDir(), "gate.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	r := &bulkRig{t: t}
	r.Service = &Service{Store: db, Audit: func(change Change) { r.changes = append(r.changes, change) }}
	for _, name := range []string{"a", "b"} {
		r.Gates = append(r.Gates, Gate{Name: name, Intake: db.Gate(name), Queues: []Queue{idleQueue(store.DefaultQueue)}, Activity: activity.New(), Keys: func() []KeyUse { return nil }})
	}
	return r
}

func idleQueue(name string) Queue {
	return Queue{Name: name, Policy: &queue.Policy{Name: name, MaxSize: 1 << 30}, Wake: func() {}, ReceiverDown: func() bool { return false }}
}

// add gives all of a gate's queues events of one type and size, in order.
func (r *bulkRig) add(gate, kind string, ids ...string) {
	r.t.Helper()
	to := action{target: Gate{Queues: r.configuredQueues(gate)}}
	if len(to.target.Queues) == 0 {
		to.target.Queues = []Queue{idleQueue(store.DefaultQueue)}
	}
	for _, id := range ids {
		event := &store.Event{
			Summary: store.Summary{Key: store.Key{ID: id}, Type: kind, Received: time.Now()},
			Request: store.Request{Method: "POST", Body: make([]byte, 1000)},
		}
		if queued, err := queue.Admit(r.Store.Gate(gate), event, to.policies()); !queued.Queued || err != nil {
			r.t.Errorf("queueing %s: %v, %v", id, queued, err)
		}
	}
}

// atOnce calls add with each number below count. The writes share syncs, and so take a fraction of the time.
func atOnce(count int, add func(i int)) {
	var adding sync.WaitGroup
	for i := range count {
		adding.Go(func() { add(i) })
	}
	adding.Wait()
}

// addMany adds events whose ids are the numbers below count, in no order.
func (r *bulkRig) addMany(gate, kind string, count int) {
	atOnce(count, func(i int) { r.add(gate, kind, strconv.Itoa(i)) })
}

func (r *bulkRig) list(gate string) []store.Entry {
	r.t.Helper()
	entries, err := r.Store.Gate(gate).List(store.Page{Queue: store.DefaultQueue, State: store.Pending, Limit: MaxLimit})
	if err != nil {
		r.t.Fatal(err)
	}
	return entries
}

// expect checks a gate's pending events, oldest first.
func (r *bulkRig) expect(gate string, want ...string) {
	r.t.Helper()
	var got []string
	for _, entry := range r.list(gate) {
		got = append(got, entry.ID)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("gate %s has %v, want %v", gate, got, want)
	}
}

// repeat runs an action until it ends or finds the queue full.
func (r *bulkRig) repeat(step Step, req ActionRequest) Progress {
	r.t.Helper()
	total, err := Repeat(r.t.Context(), step, req, func(total, _ Progress) bool { return !total.Full })
	if err != nil {
		r.t.Fatal(err)
	}
	return total
}

func TestABulkDropTakesItsMatchesInBatchesAndSparesLaterArrivals(t *testing.T) {
	r := newBulkRig(t)
	r.add("a", "keep", "kept")
	r.add("b", "junk", "other")
	r.addMany("a", "junk", batchSize+3)
	req := ActionRequest{Filter: Filter{Gate: "a", State: "pending", Type: "junk"}, DryRun: true}
	counted := r.repeat(r.Drop, req)
	if counted.Done != batchSize+3 || len(counted.Sample) != sampleSize || len(r.changes) != 0 {
		t.Fatalf("the dry run gave %+v and made the changes %v", counted, r.changes)
	}

	r.add("a", "junk", "late")
	req.DryRun, req.Cursor = false, counted.Start
	if total := r.repeat(r.Drop, req); total.Done != counted.Done || total.Next != "" {
		t.Errorf("got %+v", total)
	}
	r.expect("a", "kept", "late")
	r.expect("b", "other")
	if want := []Change{{Action: "drop", Gate: "a", Queue: "default", Events: batchSize}, {Action: "drop", Gate: "a", Queue: "default", Events: 3}}; !slices.Equal(r.changes, want) {
		t.Errorf("audited %v", r.changes)
	}
}

func TestAMoveKeepsOrderAndLeavesWhatTheOtherGateKnows(t *testing.T) {
	r := newBulkRig(t)
	r.add("removed", "", "3", "known", "1", "2")
	r.add("b", "", "known")
	total := r.repeat(r.Replay, ActionRequest{Filter: Filter{Gate: "removed", State: "pending"}, To: "b"})
	if total.Done != 3 || !maps.Equal(total.Skipped, map[string]int{"duplicate": 1}) {
		t.Errorf("got %+v", total)
	}
	r.expect("removed", "known")
	// The moved events keep their times of arrival.
	r.expect("b", "3", "1", "2", "known")
}

func TestABulkReplayLeavesRoomForSendersAndGoesOnOnceTheQueueDrains(t *testing.T) {
	r := newBulkRig(t)
	r.add("a", "", "1", "2", "3", "4", "5", "6")
	r.Gates[1].Queues[0].Policy.MaxSize = 5*r.list("a")[0].Delivery.Size + 100
	req := ActionRequest{Filter: Filter{Gate: "a", State: "pending"}, To: "b"}
	first := r.repeat(r.Replay, req)
	if !first.Full || first.Done != 4 {
		t.Fatalf("got %+v", first)
	}
	r.expect("b", "1", "2", "3", "4")

	r.repeat(r.Drop, ActionRequest{Filter: Filter{Gate: "b", State: "pending"}})
	req.Cursor = first.Next
	if rest := r.repeat(r.Replay, req); rest.Done != 2 || rest.Next != "" {
		t.Errorf("then got %+v", rest)
	}
	r.expect("a")
	r.expect("b", "5", "6")
}

func TestAnEventTooLargeForTheHeadroomGoesAlone(t *testing.T) {
	r := newBulkRig(t)
	r.add("a", "", "large")
	size, req := r.list("a")[0].Delivery.Size, ActionRequest{Filter: Filter{Gate: "a", State: "pending"}, To: "b"}
	r.Gates[1].Queues[0].Policy.MaxSize = size + 50
	if total := r.repeat(r.Replay, req); total.Done != 1 || total.Full {
		t.Errorf("got %+v", total)
	}
	r.expect("b", "large")
}

func TestAnUnclearBulkActionChangesNothing(t *testing.T) {
	r := newBulkRig(t)
	r.add("a", "junk", "1")
	for req, want := range map[ActionRequest]Code{
		{Filter: Filter{Gate: "a"}}:                            BadRequest,
		{Filter: Filter{Gate: "a", State: "pending", ID: "1"}}: BadRequest,
		{Filter: Filter{Gate: "a", State: "pending"}, To: "b"}: BadRequest,
		{Filter: Filter{State: "pending"}}:                     WhichGate,
		{Filter: Filter{Gate: "c", State: "pending"}}:          UnknownGate,
	} {
		if _, err := r.Drop(t.Context(), req); err == nil || AsError(err).Code != want {
			t.Errorf("%+v: got %v, want %s", req, err, want)
		}
	}
	// Without a state, an action takes only dead letters.
	if total := r.repeat(r.Drop, ActionRequest{Filter: Filter{Gate: "a", Type: "junk"}}); total.Done != 0 || total.State != "dead" {
		t.Errorf("got %+v", total)
	}
	r.expect("a", "1")
}

func TestRepeatReportsWhatWasDoneBeforeAStepFailed(t *testing.T) {
	r := newBulkRig(t)
	r.addMany("a", "", batchSize+1)
	total, err := Repeat(t.Context(), r.Replay, ActionRequest{Filter: Filter{Gate: "a", State: "pending"}}, func(_, _ Progress) bool {
		// A reload removes the gate, which then has no queue to replay to, so the next step is refused.
		r.Gates = r.Gates[1:]
		return true
	})
	if err == nil || total.Done != batchSize {
		t.Errorf("got %+v, %v", total, err)
	}
}

// kill makes dead letters of all a gate's pending events, as a worker does that has run out of retries.
func (r *bulkRig) kill(gate string) {
	r.t.Helper()
	var exchange store.Exchange
	for _, entry := range r.list(gate) {
		dead := entry.Delivery
		dead.Version, dead.State = store.NewToken(), store.Dead
		exchange.Steps = append(exchange.Steps, store.Step{Seq: entry.Seq, Version: entry.Version, To: &dead})
	}
	if _, err := r.Store.Gate(gate).Exchange(store.DefaultQueue, &exchange); err != nil {
		r.t.Fatal(err)
	}
	r.expect(gate)
}

func TestDeadLettersAreReplayedOldestFirstAndOnceEvenIfTheyDieAgain(t *testing.T) {
	r := newBulkRig(t)
	r.addMany("a", "paid", batchSize+2)
	var ids []string
	for _, entry := range r.list("a") {
		ids = append(ids, entry.ID)
	}
	r.kill("a")
	total, err := Repeat(t.Context(), r.Replay, ActionRequest{Filter: Filter{Gate: "a", Type: "paid"}}, func(_, _ Progress) bool {
		r.expect("a", ids[:batchSize]...)
		r.kill("a")
		return !t.Failed()
	})
	if err != nil || total.Done != len(ids) {
		t.Errorf("got %+v, %v", total, err)
	}
	r.expect("a", ids[batchSize:]...)
}
