package bolt

import (
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// On the test's clock, a commit takes one tick and a batch takes as long as ten.
func TestBulkChangesLeaveSendersTheirShareAndWaitForNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tick, ticksInBatch, batches = time.Millisecond, 10, 6
		s, err := Open(filepath.Join(t.TempDir(), FileName), func(commit func() error) error {
			time.Sleep(tick)
			return commit()
		})
		must(t, err)
		defer func() { must(t, s.Close()) }()
		g := s.Gate("gate")
		batch := func() {
			must(t, s.write(0, func(c *change) {
				time.Sleep((ticksInBatch - 1) * tick)
				c.wrote(nil)
			}))
			// The caller reads its next batch.
			time.Sleep(tick / 10)
		}

		began := time.Now()
		for range batches {
			g.Yield(batch)
		}
		if ticks := time.Since(began) / tick; ticks != batches*ticksInBatch {
			t.Errorf("with no other writer, %d batches took %d ticks", batches, ticks)
		}

		var commits atomic.Int64
		var stopped atomic.Bool
		failure := make(chan error, 1)
		go func() {
			var err error
			for err == nil && !stopped.Load() {
				err = g.Commit(store.Key{ID: strconv.FormatInt(commits.Add(1), 10)}, time.Hour)
			}
			failure <- err
		}()
		for range batches {
			g.Yield(batch)
		}
		stopped.Store(true)
		must(t, <-failure)
		// The upper bound shows that a sender who never pauses does not starve the change.
		if each := commits.Load() / batches; each < ticksInBatch || each > 2*ticksInBatch {
			t.Errorf("the sender made %d commits for each batch", each)
		}
	})
}
