package admin

import (
	"slices"
	"testing"
)

// fanOutRig gives gate a the queues x and y, which both have the events 1 and 2.
func fanOutRig(t *testing.T) *bulkRig {
	r := newBulkRig(t)
	r.Gates[0].Queues = []Queue{idleQueue("x"), idleQueue("y")}
	r.add("a", "paid", "1", "2")
	return r
}

// rows lists every delivery, a page of one at a time.
func (r *bulkRig) rows(want ...string) {
	r.t.Helper()
	var got []string
	for req := (EventsRequest{Limit: 1}); len(got) == 0 || req.Cursor != ""; {
		page, err := r.Events(r.t.Context(), req)
		if err != nil || len(page.Events) == 0 {
			r.t.Fatal(page, err)
		}
		got, req.Cursor = append(got, page.Events[0].ID+" "+page.Events[0].Queue+" "+page.Events[0].State), page.Next
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("listed %q, want %q", got, want)
	}
}

func codeOf[Result any](_ Result, err error) Code {
	if err == nil {
		return ""
	}
	return AsError(err).Code
}

func TestAnActionThatCouldMeanSeveralQueuesAsksWhich(t *testing.T) {
	r, ctx := fanOutRig(t), t.Context()
	r.Gates[0].Queues[0].HasTypes = true
	r.add("b", "paid", "3")
	pending := Filter{Gate: "a", State: "pending"}
	for i, c := range [][2]Code{
		{codeOf(r.Drop(ctx, ActionRequest{Filter: pending})), WhichQueue},
		{codeOf(r.Replay(ctx, ActionRequest{Filter: pending, ToQueue: "x"})), WhichQueue},
		{codeOf(r.Drop(ctx, ActionRequest{Filter: Filter{ID: "1"}})), Ambiguous},
		{codeOf(r.Bury(ctx, EventChangeRequest{Ref: Ref{ID: "1"}})), Ambiguous},
		{codeOf(r.Drop(ctx, ActionRequest{Filter: Filter{Queue: "z", State: "pending"}})), UnknownQueue},
		{codeOf(r.Drop(ctx, ActionRequest{Filter: Filter{Queue: "x", ID: "1"}, ToQueue: "y"})), BadRequest},
		{codeOf(r.Replay(ctx, ActionRequest{Filter: Filter{Queue: "x", ID: "1"}, ToQueue: "z"})), UnknownQueue},
		{codeOf(r.Replay(ctx, ActionRequest{Filter: Filter{ID: "3"}, To: "a"})), WhichTarget},
		{codeOf(r.Forget(ctx, EventChangeRequest{Ref: Ref{Queue: "x", ID: "1"}})), BadRequest},
		{codeOf(r.Pause(ctx, ChangeRequest{Gate: "b", Queue: "x"})), UnknownQueue},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %q, want %s", i, c[0], c[1])
		}
	}
	if len(r.changes) > 0 {
		t.Errorf("changed %v", r.changes)
	}

	// Once one of its deliveries is dead, only the other can be meant by burying.
	for _, queue := range []string{"y", ""} {
		if _, err := r.Bury(ctx, EventChangeRequest{Ref: Ref{Queue: queue, ID: "1"}}); err != nil {
			t.Fatal(err)
		}
	}
	r.repeat(r.Drop, ActionRequest{Filter: Filter{Queue: "x", State: "pending"}})
	r.rows("3 default pending", "2 y pending", "1 x dead", "1 y dead")
}

func TestAGateIsPausedOnlyIfAllItsQueuesAre(t *testing.T) {
	r := fanOutRig(t)
	for _, c := range []struct {
		req  ChangeRequest
		want []bool
	}{{ChangeRequest{Queue: "y"}, []bool{false, false, true}}, {ChangeRequest{Gate: "a"}, []bool{true, true, true}}} {
		if _, err := r.Pause(t.Context(), c.req); err != nil {
			t.Fatal(err)
		}
		status, err := r.Status(t.Context(), StatusRequest{})
		if err != nil {
			t.Fatal(err)
		}
		gate := status.Gates[0]
		if got := []bool{gate.Backlog.Paused, gate.Queues[0].Backlog.Paused, gate.Queues[1].Backlog.Paused}; !slices.Equal(got, c.want) || gate.Backlog.Pending != 4 {
			t.Errorf("after %+v: paused %v with %+v", c.req, got, gate.Backlog)
		}
	}
}

func TestMovingTheLastBatchOfARemovedQueueEndsWell(t *testing.T) {
	r := newBulkRig(t)
	r.addMany("a", "", batchSize+1)
	r.Gates[0].Queues = []Queue{idleQueue("renamed")}
	req := ActionRequest{Filter: Filter{Queue: "default", Gate: "a", State: "pending"}}
	if code := codeOf(r.Replay(t.Context(), req)); code != WhichTarget {
		t.Errorf("a replay into the removed queue gave %q", code)
	}
	req.ToQueue = "renamed"
	total, err := Repeat(t.Context(), r.Replay, req, func(_, _ Progress) bool {
		// Another operator drops the only event that is left, and the queue's name goes with it.
		r.repeat(r.Drop, ActionRequest{Filter: Filter{ID: r.list("a")[0].ID}})
		return true
	})
	status, _ := r.Status(t.Context(), StatusRequest{Gate: "a"})
	if queues := status.Gates[0].Queues; err != nil || total.Done != batchSize || len(queues) != 1 || queues[0].Backlog.Pending != batchSize {
		t.Errorf("got %+v, %v, and then %+v", total, err, queues)
	}
}
