package admin

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// enter puts deliveries of gate a in a state as of now, as a worker would.
func (r *bulkRig) enter(state store.State, ids ...string) {
	r.t.Helper()
	events := r.Store.Gate("a")
	for _, id := range ids {
		entries, err := events.Find(store.Key{ID: id})
		if err != nil {
			r.t.Fatal(err)
		}
		to := entries[0].Delivery
		to.Version, to.State, to.Since = store.NewToken(), state, events.Now()
		step := store.Step{Seq: entries[0].Seq, Version: entries[0].Version, To: &to}
		if _, err := events.Exchange(store.DefaultQueue, &store.Exchange{Now: to.Since, Steps: []store.Step{step}}); err != nil {
			r.t.Fatal(err)
		}
	}
}

// ask returns the request that confirms a dry run with this filter.
func (r *bulkRig) ask(filter Filter, count int) ActionRequest {
	r.t.Helper()
	counted := r.repeat(r.Drop, ActionRequest{Filter: filter, DryRun: true})
	if counted.Done != count || counted.Confirm == "" {
		r.t.Fatalf("the dry run gave %+v, want %d", counted, count)
	}
	return ActionRequest{Filter: filter, Confirm: counted.Confirm}
}

var deadOfA = Filter{Gate: "a", State: "dead"}

func TestAConfirmedActionTouchesOnlyWhatWasCounted(t *testing.T) {
	r := newBulkRig(t)
	r.add("a", "", "older", "first", "between", "again", "last", "newer")
	r.enter(store.Dead, "first", "again", "last")
	req := r.ask(deadOfA, 3)
	r.enter(store.Pending, "again")
	r.enter(store.Dead, "older", "between", "again", "newer")

	other := req
	other.Type = "paid"
	if code := codeOf(r.Drop(t.Context(), other)); code != BadRequest {
		t.Errorf("with other filters, it gave %q", code)
	}
	if total := r.repeat(r.Drop, req); total.Done != 2 || total.Skipped[changedCause] != 1 {
		t.Errorf("got %+v", total)
	}
	r.repeat(r.Replay, ActionRequest{Filter: deadOfA})
	r.expect("a", "older", "between", "again", "newer")
}

func TestConfirmingManyTimesAtOnceActsOnceAndTellsEachTheTruth(t *testing.T) {
	r := newBulkRig(t)
	const events = batchSize + 5
	r.addMany("a", "", events)
	r.kill("a")
	var audit sync.Mutex
	replayed := 0
	r.Audit = func(change Change) {
		audit.Lock()
		defer audit.Unlock()
		replayed += change.Events
	}
	req := r.ask(deadOfA, events)
	var clicks sync.WaitGroup
	for range 3 {
		clicks.Go(func() {
			if total, err := Repeat(t.Context(), r.Replay, req, func(_, _ Progress) bool { return true }); err != nil || total.Done != events || len(total.Skipped) > 0 {
				t.Errorf("got %+v, %v", total, err)
			}
		})
	}
	clicks.Wait()
	r.enter(store.Dead, "0", "7")
	if late := r.repeat(r.Replay, req); !late.Repeated || late.Done != events || replayed != events {
		t.Errorf("a late click got %+v, and %d were replayed in all", late, replayed)
	}
	if code := codeOf(r.Drop(t.Context(), req)); code != Changed {
		t.Errorf("a drop of the same gave %q", code)
	}
}

func TestAConfirmationIsRefusedOnceItsEventHasChanged(t *testing.T) {
	r, ctx := newBulkRig(t), t.Context()
	r.add("a", "", "1")
	r.enter(store.Dead, "1")
	req := r.ask(Filter{ID: "1"}, 1)
	// A colleague replays it, and then it is delivered, or dies again.
	r.repeat(r.Replay, ActionRequest{Filter: req.Filter})
	time.Sleep(time.Millisecond)
	for _, state := range []store.State{store.Pending, store.Delivered, store.Dead} {
		r.enter(state, "1")
		if _, err := r.Drop(ctx, req); codeOf(0, err) != Changed || !strings.Contains(err.Error(), "is now "+state.String()) {
			t.Errorf("when it was %s: %v", state, err)
		}
	}

	req = r.ask(Filter{ID: "1"}, 1)
	if first, second := r.repeat(r.Drop, req), r.repeat(r.Drop, req); first.Done != 1 || first.Repeated || second.Done != 1 || !second.Repeated {
		t.Errorf("two clicks got %+v and %+v", first, second)
	}
	if code := codeOf(r.Replay(ctx, req)); code != Changed {
		t.Errorf("a replay of the dropped event gave %q", code)
	}
	req.Confirm = "yes"
	r.add("a", "", "1")
	if code := codeOf(r.Drop(ctx, req)); code != BadRequest {
		t.Errorf("a made-up confirmation gave %q", code)
	}
}

func TestBuryingAndForgettingAreConfirmedLikeTheRest(t *testing.T) {
	r, ctx := newBulkRig(t), t.Context()
	r.add("a", "", "1")
	if err := r.Store.Gate("a").Commit(store.Key{ID: "2"}, time.Hour); err != nil {
		t.Fatal(err)
	}
	bury, _ := r.Bury(ctx, EventChangeRequest{Ref: Ref{ID: "1"}, DryRun: true})
	forget, _ := r.Forget(ctx, EventChangeRequest{Ref: Ref{ID: "2"}, DryRun: true})
	for _, repeated := range []bool{false, true} {
		buried, buryErr := r.Bury(ctx, EventChangeRequest{Ref: bury.Ref, Confirm: bury.Confirm})
		forgotten, forgetErr := r.Forget(ctx, EventChangeRequest{Ref: forget.Ref, Confirm: forget.Confirm})
		if buryErr != nil || forgetErr != nil || buried.Repeated != repeated || forgotten.Repeated != repeated {
			t.Fatalf("got %+v, %v and %+v, %v", buried, buryErr, forgotten, forgetErr)
		}
		// Both are undone, which a second click must not do again.
		r.enter(store.Pending, "1")
		if err := r.Store.Gate("a").Commit(store.Key{ID: "2"}, 2*time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	r.expect("a", "1")
	// Without the gate's name these are other calls, which have no receipt.
	if bury, forget := codeOf(r.Bury(ctx, EventChangeRequest{Ref: Ref{ID: "1"}, Confirm: bury.Confirm})),
		codeOf(r.Forget(ctx, EventChangeRequest{Ref: Ref{ID: "2"}, Confirm: forget.Confirm})); bury != Changed || forget != Changed {
		t.Errorf("stale confirmations gave %q and %q", bury, forget)
	}
}

func TestAReplaySaysWhatItWaitsFor(t *testing.T) {
	r := newBulkRig(t)
	r.Gates[0].Queues[0].Policy.Order = queue.ByTenant
	r.add("a", "", "1", "2", "3")
	r.kill("a")
	if total := r.repeat(r.Replay, ActionRequest{Filter: deadOfA}); total.Waits != nil {
		t.Errorf("events that wait only for each other gave %+v", total.Waits)
	}
	r.enter(store.Dead, "1")
	if _, err := r.Pause(t.Context(), ChangeRequest{Gate: "a"}); err != nil {
		t.Fatal(err)
	}
	total := r.repeat(r.Replay, ActionRequest{Filter: Filter{ID: "1"}})
	if w := total.Waits; len(w) != 1 || !w[0].Paused || w[0].Behind == nil || w[0].Behind.ID != "2" || len(total.Remarks()) != 2 {
		t.Errorf("got %+v, in words %q", w, total.Remarks())
	}
}

func TestAFilterThatMissesOnlyByTheDefaultStateSaysSo(t *testing.T) {
	r := newBulkRig(t)
	r.add("a", "paid", "1")
	r.add("a", "other", "2")
	r.enter(store.Delivered, "1")
	for filter, want := range map[Filter][]string{
		{Type: "paid"}: {"delivered"}, {Since: "1h"}: {"delivered", "pending"}, {Type: "unknown"}: nil, {Type: "paid", State: "dead"}: nil,
	} {
		filter.Gate = "a"
		if total := r.repeat(r.Replay, ActionRequest{Filter: filter}); total.Done != 0 || !slices.Equal(total.OtherStates, want) {
			t.Errorf("%+v gave %+v", filter, total)
		}
	}
}
