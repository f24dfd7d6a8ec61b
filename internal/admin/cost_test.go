package admin

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func (a *countedArchive) Backlog(string) (store.Backlog, error) {
	return store.Backlog{Dead: int64(a.events)}, nil
}

func (*countedArchive) LookUp(keys []store.Key) ([]store.Known, error) {
	return make([]store.Known, len(keys)), nil
}

func TestACountReadsLittleAndIsExactOrSaysThatItIsNot(t *testing.T) {
	const many = 1_000_000
	for _, c := range []struct {
		events   int
		filter   Filter
		want     Total
		mostRead int
	}{
		{many, Filter{}, Total{many, true}, 0},
		{many, Filter{State: "dead"}, Total{many, false}, 0},
		{many, Filter{State: "pending"}, Total{0, false}, 0},
		{many, Filter{Type: "type.*"}, Total{countedEvents, true}, countedEvents + 1},
		{many, Filter{Type: "type.1000000"}, Total{1, true}, countedRows + scanPage},
		{countedEvents, Filter{}, Total{countedEvents, false}, countedEvents},
		{1000, Filter{Type: "type.*0"}, Total{100, false}, 1000},
	} {
		// The clock stands still here, so only a bound on the work can end a count.
		synctest.Test(t, func(t *testing.T) {
			counted := &countedStore{archive: countedArchive{events: c.events}}
			got, err := (&Service{Store: counted, Gates: []Gate{{Name: "g"}}}).Count(c.filter)
			if got != c.want || err != nil || counted.archive.read > c.mostRead {
				t.Errorf("%+v among %d: counted %+v in %d rows, %v", c.filter, c.events, got, counted.archive.read, err)
			}
		})
	}
}

// meteredStore counts what is asked of its gates.
type meteredStore struct {
	store.Store
	listed, found int
	// reads counts the calls that ask for certain events, each of which is a round trip on Redis.
	reads int
	// yielded counts the steps that were made inside Yield, and steps all of them.
	yielded, steps int
}

type meteredGate struct {
	store.Gate
	meter *meteredStore
}

func (r *bulkRig) meter() *meteredStore {
	metered := &meteredStore{Store: r.Store}
	r.Store = metered
	return metered
}

func (s *meteredStore) Gate(name string) store.Gate { return meteredGate{s.Store.Gate(name), s} }

func (g meteredGate) List(page store.Page) ([]store.Entry, error) {
	rows, err := g.Gate.List(page)
	g.meter.listed += len(rows)
	return rows, err
}

func (g meteredGate) Find(key store.Key) ([]store.Entry, error) {
	g.meter.found++
	g.meter.reads++
	return g.Gate.Find(key)
}

func (g meteredGate) LookUp(keys []store.Key) ([]store.Known, error) {
	g.meter.found += len(keys)
	g.meter.reads++
	return g.Gate.LookUp(keys)
}

func (g meteredGate) Get(seq store.Seq) ([]store.Entry, error) {
	g.meter.reads++
	return g.Gate.Get(seq)
}

func (g meteredGate) ReadRequest(seq store.Seq, buffer []byte) ([]byte, error) {
	g.meter.reads++
	return g.Gate.ReadRequest(seq, buffer)
}

func (g meteredGate) Exchange(queue string, exchange *store.Exchange) (*store.Exchanged, error) {
	g.meter.steps += len(exchange.Steps)
	return g.Gate.Exchange(queue, exchange)
}

func (g meteredGate) Yield(batch func()) {
	before := g.meter.steps
	g.Gate.Yield(batch)
	g.meter.yielded += g.meter.steps - before
}

func TestACountOfALongHistoryLooksUpFewEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		node := history.New(r.Store.Gate("a"))
		for i := range 10 * countedEvents {
			node.Add(history.Note{Kind: history.Arrival, At: store.SeqAt(time.Now()) + store.Seq(i), Key: store.Key{ID: strconv.Itoa(i)}, Outcome: outcome.Delivered})
		}
		if err := node.Close(); err != nil {
			t.Fatal(err)
		}
		metered := r.meter()
		if got, err := r.Count(Filter{}); got != (Total{countedEvents, true}) || err != nil || metered.found > countedEvents+1 {
			t.Errorf("counted %+v with %d look-ups, %v", got, metered.found, err)
		}
	})
}

func TestBulkChangesYieldAndReadEachEventOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const events = 2*batchSize + 1
		r := newBulkRig(t)
		r.addMany("a", "", events)
		r.kill("a")
		r.addAbout("b", store.Key{ID: "erased"}, "cus_1")
		metered := r.meter()
		act := func(step Step, state string) Progress {
			// An action leaves out the events that entered their state after it began, so the clock must move on.
			time.Sleep(time.Second)
			return r.repeat(step, ActionRequest{Filter: Filter{Gate: "a", State: state}})
		}
		replayed, dropped := act(r.Replay, "dead"), act(r.Drop, "pending")
		if replayed.Done != events || dropped.Done != events || metered.listed > 2*events+10 {
			t.Errorf("replayed %d and dropped %d, after reading %d", replayed.Done, dropped.Done, metered.listed)
		}
		if _, err := r.Erase(t.Context(), EraseRequest{Subject: "cus_1", Undelivered: true}); err != nil {
			t.Fatal(err)
		}
		if metered.steps <= 2*events || metered.yielded != metered.steps {
			t.Errorf("%d of %d steps yielded", metered.yielded, metered.steps)
		}
	})
}

func TestAnExportAndADropReadManyEventsAtOnce(t *testing.T) {
	const events = 200
	r := newBulkRig(t)
	r.addMany("a", "", events)
	node := history.New(r.Store.Gate("a"))
	for _, e := range r.list("a") {
		node.Add(history.Note{Kind: history.Arrival, At: e.Seq, Stored: true, Key: e.Key, Outcome: outcome.Queued})
	}
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	metered := r.meter()
	page, err := r.Export(t.Context(), ExportRequest{Filter: Filter{Gate: "a"}})
	if err != nil || len(page.Events) != events || slices.ContainsFunc(page.Events, func(e Exported) bool { return e.Body == nil || len(e.Timeline) == 0 }) {
		t.Fatalf("exported %d, of which some may lack their body or history: %v", len(page.Events), err)
	}
	if dropped := r.repeat(r.Drop, ActionRequest{Filter: Filter{Gate: "a", State: "pending"}}); dropped.Done != events || metered.reads > 5 {
		t.Errorf("dropped %d, after %d reads in all", dropped.Done, metered.reads)
	}
}

func TestStepsWidenForSmallEventsOnly(t *testing.T) {
	// A step also ends when it has read for long, which under a simulated clock it never has.
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		r.addMany("a", "", batchSize+widestBatch+1)
		time.Sleep(time.Second)
		r.repeat(r.Drop, ActionRequest{Filter: Filter{Gate: "a", State: "pending"}})
		var steps []int
		for _, change := range r.changes {
			steps = append(steps, change.Events)
		}
		if want := []int{batchSize, widestBatch, 1}; !slices.Equal(steps, want) {
			t.Errorf("the steps changed %v events, want %v", steps, want)
		}
	})
	for size, want := range map[int64]int{0: widestBatch, 8 << 10: 512, 1 << 20: batchSize} {
		if got := sizeAfter(slices.Repeat([]store.Entry{{Delivery: store.Delivery{Size: size}}}, batchSize)); got != want {
			t.Errorf("after events of %d bytes, a step takes %d, want %d", size, got, want)
		}
	}
}

func TestAPageOfAnExportCountsTheRequestsThatAnotherQueueKeeps(t *testing.T) {
	const events, size = 12, 1 << 20
	r := newBulkRig(t)
	r.Gates[0].Queues = append(r.Gates[0].Queues, idleQueue("other"))
	node := history.New(r.Store.Gate("a"))
	for i := range events {
		event := &store.Event{
			Summary: store.Summary{Key: store.Key{ID: strconv.Itoa(i)}, Received: time.Now()},
			Request: store.Request{Method: "POST", Body: make([]byte, size)},
		}
		if _, err := queue.Admit(r.Store.Gate("a"), event, []*queue.Policy{r.Gates[0].Queues[0].Policy}); err != nil {
			t.Fatal(err)
		}
	}
	for _, e := range r.list("a") {
		node.Add(history.Note{Kind: history.Arrival, At: e.Seq, Stored: true, Key: e.Key, Outcome: outcome.Queued})
		node.Add(history.Note{Kind: history.Attempt, At: e.Seq + 1, Key: e.Key, Queue: "other", Outcome: outcome.Delivered})
	}
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	page, err := r.Export(t.Context(), ExportRequest{Filter: Filter{Gate: "a", Queue: "other"}})
	if err != nil || len(page.Events) != exportBytes/size || page.Events[0].Body == nil || page.Next == "" {
		t.Errorf("the first page has %d events: %v", len(page.Events), err)
	}
}
