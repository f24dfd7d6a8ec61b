package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// idle makes it look as if the last commit were long ago.
func (r *diskRig) idle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committedAt = r.committedAt.Add(-probeIdle)
}

// limit bounds the file's size, as a full disk would. Zero lifts the bound.
func (r *diskRig) limit(size int) {
	must(r.t, r.betweenWrites(func() error {
		r.db.NoSync, r.db.MaxSize = true, size
		return nil
	}))
}

func (r *diskRig) awaitHealth(down string) {
	r.t.Helper()
	testrig.Eventually(r.t, "the store's health to be "+strconv.Quote(down), func() bool {
		got := r.Health().Down
		return strings.Contains(got, down) && (got == "") == (down == "")
	})
}

func TestIdleStoreFindsAFailingOrStalledDiskAndRecovers(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for seconds")
	}
	t.Parallel()
	r := newDiskRig(t)
	for range 20 {
		r.awaitHealth("")
		time.Sleep(time.Millisecond)
	}
	if r.commits.Load() != 0 {
		t.Errorf("asking cost %d commits", r.commits.Load())
	}
	r.faults <- failBefore
	r.idle()
	r.awaitHealth("input/output error")
	r.awaitHealth("")

	resumed := make(chan struct{})
	r.faults <- func(commit func() error) error {
		<-resumed
		return commit()
	}
	r.idle()
	r.awaitHealth("stalled")
	close(resumed)
	r.awaitHealth("")
}

func TestIdleStoreFindsAFullDiskAndStaysDownUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newDiskRig(t)
		must(t, r.Gate("gate").Commit(store.Key{ID: "before"}, time.Hour))
		r.limit(128 << 10)
		r.idle()
		r.awaitHealth("maximum size")
		time.Sleep(delayAfterFailure)
		must(t, r.Gate("gate").Commit(store.Key{ID: "small"}, time.Hour))
		if health := r.Health(); health.Down == "" || !health.Readable {
			t.Errorf("after a small write: %+v", health)
		}
		r.limit(0)
		r.awaitHealth("")
		add(t, r.Store, store.Delivery{}, "a")
	})
}

func TestOverwrittenFileIsAReset(t *testing.T) {
	t.Parallel()
	for _, damage := range []string{"emptied", "older"} {
		path := filepath.Join(t.TempDir(), FileName)
		s := mustOpen(t, path)
		add(t, s, store.Delivery{}, "a")
		older := testrig.ReadFile(t, path)
		add(t, s, store.Delivery{}, "b")
		if damage == "emptied" {
			older = ""
		}
		must(t, os.WriteFile(path, []byte(older), 0o600))
		_, insertErr := s.Gate("gate").Insert(insertion("c", nil, store.Delivery{}))
		_, findErr := s.Gate("gate").Find(store.Key{ID: "a"})
		if health := s.Health(); health.Reset.IsZero() || !strings.Contains(health.Down, "overwritten") || !errors.Is(insertErr, store.ErrNotDurable) || findErr == nil {
			t.Errorf("%s: health = %+v, insert = %v, find = %v", damage, health, insertErr, findErr)
		}
		if s.Close() == nil || testrig.ReadFile(t, path) != older {
			t.Errorf("%s: closing reported nothing, or the file was written to", damage)
		}
	}
}
