package admin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func (r *bulkRig) addAbout(gate string, key store.Key, subject string) {
	r.t.Helper()
	event := &store.Event{Summary: store.Summary{Key: key, Subject: subject, Received: time.Now()}}
	if _, err := queue.Admit(r.Store.Gate(gate), event, []*queue.Policy{idleQueue(store.DefaultQueue).Policy}); err != nil {
		r.t.Error(err)
	}
}

func TestEraseKeepsToItsTenantAndSubject(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		r.Gates[0].Tenants, r.Gates[0].Remember = true, time.Hour
		atOnce(batchSize+1, func(i int) { r.addAbout("a", store.Key{Tenant: "acme", ID: strconv.Itoa(i)}, "cus_1") })
		r.addAbout("a", store.Key{Tenant: "other", ID: "0"}, "cus_1")
		r.addAbout("a", store.Key{Tenant: "acme", ID: "longer"}, "cus_10")
		r.addAbout("a", store.Key{Tenant: "acme", ID: "none"}, "")

		if _, err := r.Erase(t.Context(), EraseRequest{ID: "0", Undelivered: true}); err == nil || AsError(err).Code != Ambiguous {
			t.Errorf("erasing an id that two tenants have: %v", err)
		}
		erased, err := r.Erase(t.Context(), EraseRequest{Tenant: "acme", Subject: " cus_1\n", Undelivered: true})
		if err != nil || erased.Done != batchSize+1 || erased.NoSubject != 1 || len(erased.Skipped) > 0 || len(r.list("a")) != 3 {
			t.Errorf("erased %+v, %v, which leaves %d", erased, err, len(r.list("a")))
		}
		if until, _ := r.Store.Gate("a").Remembered(store.Key{Tenant: "acme", ID: "0"}); time.Until(until) < time.Hour/2 {
			t.Errorf("the id is remembered until %v", until)
		}
		if want := []Change{{Action: "erase", Gate: "a", Tenant: "acme", Events: batchSize + 1}}; fmt.Sprint(r.changes) != fmt.Sprint(want) {
			t.Errorf("audit = %+v", r.changes)
		}
	})
}

func TestEraseReachesAnotherNodesUnwrittenNotesOfARemovedGate(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for _, req := range []EraseRequest{{Subject: "cus_1"}, {ID: "delivery"}} {
			r := newBulkRig(t)
			node := history.New(r.Store.Gate("gone"))
			node.Add(history.Note{
				Kind: history.Arrival, At: store.SeqAt(time.Now()), Key: store.Key{Tenant: "acme", ID: "evt"}, DeliveryID: "delivery", Subject: "cus_1", Outcome: outcome.Failed,
			})
			if erased, err := r.Erase(t.Context(), req); err != nil || erased.Done != 1 {
				t.Errorf("%+v erased %+v, %v", req, erased, err)
			}
			view, err := node.View()
			if err = errors.Join(err, node.Close()); err != nil {
				t.Fatal(err)
			}
			if keys, err := view.Keys(history.Filter{}); len(keys) > 0 || err != nil {
				t.Errorf("%+v left %v, %v", req, keys, err)
			}
		}
	})
}

func TestEraseNamesTheRecordedFormOfASubject(t *testing.T) {
	t.Parallel()
	r := newBulkRig(t)
	for sent, recorded := range map[string]string{strings.Repeat("x", 200): strings.Repeat("x", 128), "a\tb": "a\ufffdb"} {
		r.addAbout("a", store.Key{ID: recorded}, recorded)
		if _, err := r.Erase(t.Context(), EraseRequest{Subject: sent}); err == nil || !strings.Contains(err.Error(), `"`+recorded+`"`) {
			t.Errorf("erasing %q: %v", sent, err)
		}
		if erased, err := r.Erase(t.Context(), EraseRequest{Subject: recorded, Undelivered: true, DryRun: true}); err != nil || erased.Done != 1 {
			t.Errorf("erasing %q: %+v, %v", recorded, erased, err)
		}
	}
}

// fullOfHistory is a store that lets no history grow while full is set.
type fullOfHistory struct {
	history.Store
	full *atomic.Bool
}

func (s fullOfHistory) WriteBlocks(writes []store.BlockWrite) ([]bool, error) {
	for _, w := range writes {
		old, err := s.ReadBlocks([]store.Seq{w.ID})
		if err != nil || s.full.Load() && (len(old) == 0 || int64(len(w.Index)+len(w.Notes)) > old[0].Size) {
			return make([]bool, len(writes)), syscall.ENOSPC
		}
	}
	return s.Store.WriteBlocks(writes)
}

func TestOneEraseOnAFullStoreLeavesNoSummaryOnAnyNode(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, full := newBulkRig(t), new(atomic.Bool)
		var nodes [2]*history.History
		for i := range nodes {
			nodes[i] = history.New(fullOfHistory{r.Store.Gate("a"), full}).HeedErasures(r.Store)
		}
		r.Gates[0].History = nodes[0]
		arrive := func(id, subject string) {
			for i, node := range nodes {
				node.Add(history.Note{Kind: history.Arrival, At: store.SeqAt(time.Now()), Key: store.Key{ID: fmt.Sprint(id, i)}, Subject: subject, Outcome: outcome.Delivered})
			}
			time.Sleep(time.Second)
		}
		r.addAbout("a", store.Key{ID: "stored"}, "cus_1")
		arrive("written", "cus_1")
		arrive("other", "cus_2")
		full.Store(true)
		arrive("refused", "cus_1")
		arrive("waiting", "cus_1")

		erased, err := r.Erase(t.Context(), EraseRequest{Gate: "a", Subject: "cus_1", Undelivered: true})
		if err != nil || erased.Done != 3 || len(r.list("a")) > 0 {
			t.Errorf("erased %+v, %v", erased, err)
		}
		arrive("later", "cus_2")
		full.Store(false)
		time.Sleep(2 * time.Second)
		view, err := nodes[0].View()
		if err = errors.Join(err, nodes[0].Close(), nodes[1].Close()); err != nil {
			t.Fatal(err)
		}
		for subject, want := range map[string]int{"cus_1": 0, "cus_2": 4} {
			if keys, err := view.Keys(history.Filter{Subject: subject}); len(keys) != want || err != nil {
				t.Errorf("%s has %v, %v", subject, keys, err)
			}
		}
		if gaps := view.Coverage().Gaps; !slices.ContainsFunc(gaps, func(gap history.Gap) bool { return gap.Cause == history.StoreDown }) {
			t.Errorf("the history does not own up to what it gave up: %+v", gaps)
		}
	})
}

type takesNoMemo struct{ store.Store }

func (takesNoMemo) WriteMemo(string, store.Memo, store.Token) (bool, error) {
	return false, syscall.ENOSPC
}

func TestEraseRemovesRequestsButIsNotDoneUnlessAllNodesAreTold(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		r.addAbout("a", store.Key{ID: "stored"}, "cus_1")
		r.Store = takesNoMemo{r.Store}
		for range 2 {
			if _, err := r.Erase(t.Context(), EraseRequest{Subject: "cus_1", Undelivered: true}); !errors.Is(err, syscall.ENOSPC) || len(r.list("a")) > 0 {
				t.Errorf("the error is %v, and %d events are left", err, len(r.list("a")))
			}
		}
	})
}

type unscrubbable struct{ store.Store }

func (unscrubbable) Scrub() error { return syscall.EIO }

func TestEraseFailsUnlessTheFileIsClearedThoughNothingMatches(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		r.Store = unscrubbable{r.Store}
		for _, req := range []EraseRequest{{Subject: "cus_1"}, {ID: "unknown"}} {
			if _, err := r.Erase(t.Context(), req); !errors.Is(err, syscall.EIO) {
				t.Errorf("%+v: %v", req, err)
			}
		}
	})
}

func TestConfirmedEraseTouchesOnlyWhatWasCounted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		erase := func(confirm string) (Erased, error) {
			return r.Erase(t.Context(), EraseRequest{Subject: "cus_1", Undelivered: true, DryRun: confirm == "", Confirm: confirm})
		}
		r.addAbout("a", store.Key{ID: "counted"}, "cus_1")
		asked, _ := erase("")
		r.addAbout("a", store.Key{ID: "later"}, "cus_1")
		if _, err := erase(asked.Confirm); err == nil || AsError(err).Code != Changed || len(r.list("a")) != 2 {
			t.Errorf("confirming after another arrival: %v", err)
		}
		asked, _ = erase("")
		for _, want := range []int{2, 0} {
			if erased, err := erase(asked.Confirm); err != nil || erased.Done != want || len(r.list("a")) != 0 {
				t.Errorf("erased %+v, %v; want %d", erased, err, want)
			}
		}
	})
}
