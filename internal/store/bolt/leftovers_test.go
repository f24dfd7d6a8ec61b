package bolt

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func filedKeys(t *testing.T, s *Store) (count int) {
	must(t, s.view(func(tx *bbolt.Tx) error {
		count = tx.Bucket(keysBucket).Stats().KeyN
		return nil
	}))
	return count
}

// move gives deliveries a state. A finished event is deleted.
func (r *diskRig) move(state store.State, ids ...string) {
	var steps []store.Step
	for _, id := range ids {
		steps = append(steps, stepTo(state, find(r.t, r.Store, id)))
	}
	_, err := exchange(r.Store, 0, steps...)
	must(r.t, err)
}

func TestLeftoversGoInTimeOrAfterACrashAndNeededKeysStay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newDiskRig(t)
		add(t, r.Store, store.Delivery{State: store.Dead}, "untouched", "replayed", "dead again", "dropped", "sent again")
		r.move(store.Pending, "replayed", "dead again")
		r.move(store.Dead, "dead again")
		r.move(store.Finished, "dropped", "sent again")
		add(t, r.Store, store.Delivery{State: store.Dead}, "sent again")
		if keys := filedKeys(t, r.Store); keys != 5 {
			t.Fatalf("the steps left %d keys", keys)
		}

		crashed := r.crashed()
		time.Sleep(PruneInterval + time.Second)
		for _, s := range []*Store{r.Store, crashed} {
			for id, want := range map[string]store.State{"untouched": store.Dead, "replayed": store.Pending, "dead again": store.Dead, "sent again": store.Dead} {
				if got := find(t, s, id).State; got != want {
					t.Errorf("%s is %v", id, got)
				}
			}
			if _, err := s.Gate("gate").Find(store.Key{ID: "dropped"}); !errors.Is(err, store.ErrNotFound) || filedKeys(t, s) != 3 {
				t.Errorf("%d keys are left, and the dropped event gives %v", filedKeys(t, s), err)
			}
		}
		r.restart()
	})
}

func TestScrubLeavesNoKeyOfADeletedEvent(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{State: store.Dead}, "erased", "stays")
	r.move(store.Finished, "erased")
	must(t, r.Scrub())
	for id, want := range map[string]bool{"erased": false, "stays": true} {
		if digest := (store.Key{ID: id}).Digest("gate"); strings.Contains(testrig.ReadFile(t, r.path), string(digest[:])) != want {
			t.Errorf("the file has the key of %q: %t", id, !want)
		}
	}
}

func TestLeftoversOutlastAFailedWriteAndTheirEventsAreScrubbedAllTheSame(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newDiskRig(t)
		add(t, r.Store, store.Delivery{State: store.Dead}, "erased event")
		r.move(store.Finished, "erased event")
		for range 3 {
			r.faults <- failBefore
		}
		if err := r.Scrub(); !errors.Is(err, syscall.EIO) || filedKeys(t, r.Store) != 1 {
			t.Fatalf("error = %v", err)
		}
		if strings.Contains(testrig.ReadFile(t, r.path), "erased event") {
			t.Error("the file still has the event")
		}
		testrig.Eventually(t, "the key to go", func() bool { return filedKeys(t, r.Store) == 0 })
	})
}

func TestScrubOnAFullDiskLeavesNoLeftovers(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	r.db.NoSync, r.db.MaxSize = true, 6<<20
	var ids []string
	for {
		id := strconv.Itoa(len(ids))
		_, err := r.Gate("gate").Insert(insertion(id, make([]byte, 2000), store.Delivery{State: store.Dead}))
		if isFull(err) {
			break
		}
		must(t, err)
		ids = append(ids, id)
	}
	r.move(store.Finished, ids[:len(ids)/10]...)
	must(t, r.Scrub())
	if keys, want := filedKeys(t, r.Store), len(ids)-len(ids)/10; keys != want || want < 200 {
		t.Errorf("%d keys are left for %d events", keys, want)
	}
}

func TestLeftoversDoNotPileUpOverShortRuns(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newDiskRig(t)
		for _, id := range []string{"a", "b", "c"} {
			add(t, r.Store, store.Delivery{State: store.Dead}, id)
			r.move(store.Finished, id)
			r.restart()
			time.Sleep(PruneInterval / 10)
		}
		if keys := filedKeys(t, r.Store); keys != 0 {
			t.Errorf("%d keys are left", keys)
		}
	})
}

func TestAReplayWritesFewPagesHoweverManyDeadLettersThereAre(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs 20,000 events")
	}
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const senders, each, replayed = 500, 40, 256
		r := newDiskRig(t)
		var sending sync.WaitGroup
		for sender := range senders {
			sending.Go(func() {
				for i := range each {
					add(t, r.Store, store.Delivery{State: store.Dead}, strconv.Itoa(sender*each+i))
				}
			})
		}
		sending.Wait()
		oldest, err := r.Gate("gate").List(store.Page{Queue: "q", State: store.Dead, Limit: replayed})
		must(t, err)
		var ids []string
		for _, e := range oldest {
			ids = append(ids, e.ID)
		}
		pagesWritten := func() int64 {
			stats := r.db.Stats().TxStats
			return stats.GetPageCount()
		}
		before := pagesWritten()
		r.move(store.Pending, ids...)
		if pages := pagesWritten() - before; pages > replayed/6 {
			t.Errorf("the replay wrote %d pages", pages)
		}

		// The keys are on more pages than one transaction may change.
		r.commits.Store(0)
		must(t, r.deleteLeftovers())
		if commits, keys := r.commits.Load(), filedKeys(t, r.Store); commits < 2 || commits > replayed/leftoverPages+1 || keys != senders*each-replayed {
			t.Errorf("%d commits left %d keys", commits, keys)
		}
	})
}
