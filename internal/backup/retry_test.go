package backup

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// stalling is a store whose reads time out when stalls says so.
type stalling struct {
	store.Store
	stalls func() bool
}

type stallingGate struct {
	store.Gate
	stalls func() bool
}

func unless[T any](stalls bool, result T, err error) (none T, _ error) {
	if stalls {
		return none, os.ErrDeadlineExceeded
	}
	return result, err
}

func (s stalling) Gate(name string) store.Gate { return stallingGate{s.Store.Gate(name), s.stalls} }

func (s stalling) Gates() ([]string, error) {
	names, err := s.Store.Gates()
	return unless(s.stalls(), names, err)
}

func (g stallingGate) Queues() ([]string, error) {
	names, err := g.Gate.Queues()
	return unless(g.stalls(), names, err)
}

func (g stallingGate) Backlog(queue string) (store.Backlog, error) {
	backlog, err := g.Gate.Backlog(queue)
	return unless(g.stalls(), backlog, err)
}

func (g stallingGate) List(page store.Page) ([]store.Entry, error) {
	entries, err := g.Gate.List(page)
	return unless(g.stalls(), entries, err)
}

func (g stallingGate) EventsAfter(after store.Seq, limit int) ([][]store.Entry, error) {
	events, err := g.Gate.EventsAfter(after, limit)
	return unless(g.stalls(), events, err)
}

func (g stallingGate) ReadRequests(seqs []store.Seq) ([][]byte, error) {
	sealed, err := g.Gate.ReadRequests(seqs)
	return unless(g.stalls(), sealed, err)
}

func (g stallingGate) ListBlocks(after store.Seq, limit int) ([]store.Block, int64, error) {
	blocks, total, err := g.Gate.ListBlocks(after, limit)
	blocks, err = unless(g.stalls(), blocks, err)
	return blocks, total, err
}

func (g stallingGate) ReadBlocks(ids []store.Seq) ([]store.Block, error) {
	blocks, err := g.Gate.ReadBlocks(ids)
	return unless(g.stalls(), blocks, err)
}

func TestBackupOutlastsATimeoutOfEveryReadButNotAnOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		from := newSite(t)
		from.send("a", "evt", 1, "one")
		_, err := from.Gate("a").WriteBlocks([]store.BlockWrite{{Block: store.Block{ID: 1, Version: 1, Notes: []byte("notes")}}})
		check(t, err)
		var reads atomic.Int64
		path := from.backUp(stalling{from.Store, func() bool { return reads.Add(1)%2 == 1 }})
		if merged := newSite(t).restore(path); merged.Events != 1 || merged.Known != 0 || merged.HistoryBlocks != 1 {
			t.Errorf("restored %+v", merged)
		}
		if err := Write(t.Context(), io.Discard, stalling{from.Store, func() bool { return true }}, nil); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a store that stays away gives %v", err)
		}
	})
}

// restarting is a store that stalls once, and then comes back without its data.
type restarting struct {
	store.Store
	empty store.Store
	reset time.Time
}

func (r *restarting) Gates() ([]string, error) {
	if r.reset.IsZero() {
		r.Store, r.reset = r.empty, time.Now()
		return nil, os.ErrDeadlineExceeded
	}
	return r.Store.Gates()
}

func (r *restarting) Health() store.Health { return store.Health{Reset: r.reset} }

func TestBackupFailsIfTheStoreComesBackWithoutItsData(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		from := newSite(t)
		from.send("a", "evt", 1, "one")
		lossy := &restarting{Store: from.Store, empty: newSite(t).Store}
		if err := Write(t.Context(), io.Discard, lossy, nil); !errors.Is(err, ErrReset) {
			t.Errorf("a loss during the backup gives %v", err)
		}
		// What is left after a loss is still worth a backup.
		check(t, Write(t.Context(), io.Discard, lossy, nil))
	})
}
