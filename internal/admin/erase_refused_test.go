package admin

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// holdBackANote gives gate a a history whose store is full, and a note about cus_2 that it cannot write.
func (r *bulkRig) holdBackANote() (node *history.History, full *atomic.Bool) {
	full = new(atomic.Bool)
	full.Store(true)
	node = history.New(fullOfHistory{r.Store.Gate("a"), full}).HeedErasures(r.Store)
	r.Gates[0].History = node
	node.Add(history.Note{Kind: history.Arrival, At: store.SeqAt(time.Now()), Key: store.Key{ID: "held"}, Subject: "cus_2", Outcome: outcome.Delivered})
	time.Sleep(time.Second)
	return node, full
}

func summariesIn(t *testing.T, node *history.History) int {
	t.Helper()
	time.Sleep(2 * time.Second)
	view, err := node.View()
	if err = errors.Join(err, node.Close()); err != nil {
		t.Fatal(err)
	}
	keys, err := view.Keys(history.Filter{})
	if err != nil {
		t.Fatal(err)
	}
	return len(keys)
}

func TestARefusedEraseOnAFullStoreDiscardsNoSummary(t *testing.T) {
	t.Parallel()
	for name, req := range map[string]EraseRequest{
		"unknown gate":  {Gate: "typo", Subject: "cus_1"},
		"ambiguous id":  {ID: "twice", Undelivered: true},
		"stale confirm": {Subject: "cus_1", Undelivered: true, Confirm: "0123456789abcdef"},
		"undelivered":   {ID: "twice", Tenant: "acme"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newBulkRig(t)
				r.Gates[0].Tenants = true
				r.addAbout("a", store.Key{Tenant: "acme", ID: "twice"}, "cus_1")
				r.addAbout("a", store.Key{Tenant: "other", ID: "twice"}, "cus_1")
				node, full := r.holdBackANote()
				if erased, err := r.Erase(t.Context(), req); err == nil && len(erased.Skipped) == 0 || len(r.list("a")) != 2 {
					t.Errorf("erased %+v, %v", erased, err)
				}
				if full.Store(false); summariesIn(t, node) != 1 {
					t.Error("the summary is gone")
				}
			})
		})
	}
}

// beforeMemo is a store in which something happens before each write of a memo.
type beforeMemo struct {
	store.Store
	happen func()
}

func (s beforeMemo) WriteMemo(name string, memo store.Memo, replaces store.Token) (bool, error) {
	s.happen()
	return s.Store.WriteMemo(name, memo, replaces)
}

func TestEraseFindsASummaryThatIsWrittenAfterItsFirstSearch(t *testing.T) {
	t.Parallel()
	for _, req := range []EraseRequest{{Subject: "cus_2"}, {ID: "held"}} {
		synctest.Test(t, func(t *testing.T) {
			r := newBulkRig(t)
			node, full := r.holdBackANote()
			r.Store = beforeMemo{r.Store, func() { full.Store(false); time.Sleep(time.Second) }}
			if erased, err := r.Erase(t.Context(), req); err != nil || erased.Done != 1 || summariesIn(t, node) != 0 {
				t.Errorf("%+v erased %+v, %v", req, erased, err)
			}
		})
	}
}

func TestAConfirmedEraseThatHasBegunKeepsToWhatWasCounted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newBulkRig(t)
		r.addAbout("a", store.Key{ID: "counted"}, "cus_1")
		asked, _ := r.Erase(t.Context(), EraseRequest{Subject: "cus_1", Undelivered: true, DryRun: true})
		r.Store = beforeMemo{r.Store, func() { r.addAbout("a", store.Key{ID: "later"}, "cus_1") }}
		_, err := r.Erase(t.Context(), EraseRequest{Subject: "cus_1", Undelivered: true, Confirm: asked.Confirm})
		if _, gone := r.Store.Gate("a").Find(store.Key{ID: "counted"}); err == nil || gone == nil || len(r.list("a")) != 1 {
			t.Errorf("the error is %v, and %d events are left", err, len(r.list("a")))
		}
	})
}
