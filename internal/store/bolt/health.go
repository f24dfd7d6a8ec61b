package bolt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// stallAfter is how long a write may take before the store counts as down.
	stallAfter = 5 * time.Second
	// lookTimeout is how long Health waits for a look at the file.
	lookTimeout = 2 * time.Second
	// probeIdle is how long after the last commit an idle store is probed, and probeDown how long after
	// the last failure.
	probeIdle, probeDown = 15 * time.Second, 2 * time.Second
	// probeValues of the reserve's size are room for a usual event and all the pages that lead to it.
	probeValues = 64
)

// watch is what Health needs. None of it is guarded by a lock that is held while the disk is used.
type watch struct {
	// busySince is when the write under way began, or nil.
	busySince atomic.Pointer[time.Time]
	loss      atomic.Pointer[loss]
	looks     singleflight.Group
	// reset is when this file took the place of one that had vanished, if it did. Only opening sets it.
	reset time.Time
	// asked wakes the prober, so a store that nobody asks about writes no probes.
	asked chan struct{}
	// reportShrink is nil unless OnShrinkFailure has set it.
	reportShrink atomic.Pointer[func(error)]
}

// loss means that another program has changed the open file. Memory and bbolt's list of free pages no
// longer describe it, so the store does not touch it again.
type loss struct {
	error
	at time.Time
}

func (l *loss) Unwrap() error { return l.error }

func (s *Store) noteLoss(cause error) error {
	s.loss.CompareAndSwap(nil, &loss{
		fmt.Errorf("%w: %s was overwritten while in use (%w); stop Caddy, put a whole file there or none, and start it again", store.ErrNotDurable, s.path, cause),
		time.Now(),
	})
	return s.loss.Load()
}

// checkLength returns a loss if there has been one, or if the file has become shorter, which bbolt never
// makes it. The caller is a batch, or holds swapping.
func (s *Store) checkLength() error {
	if loss := s.loss.Load(); loss != nil {
		return loss
	}
	known := s.length.Load()
	// Stat would slow the next commit, as name_linux.go explains. Nothing uses the handle's position.
	length, err := s.handle.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	} else if length < known {
		return s.noteLoss(errors.New("it has been cut short"))
	}
	s.length.CompareAndSwap(known, length)
	return nil
}

func (s *Store) checkFile() error {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return cmp.Or(s.checkLength(), checkName(s.path, s.info))
}

// Health reports the store as down from a failed write until writes succeed again, while a write hangs,
// and while its path does not lead to its file.
func (s *Store) Health() store.Health {
	select {
	case s.asked <- struct{}{}:
	default:
	}
	health := store.Health{Kind: "embedded", Location: s.path, Reset: s.reset}
	if stalled, err := s.trouble(); err != nil {
		health.Down, health.Readable = err.Error(), !stalled
	}
	if loss := s.loss.Load(); loss != nil {
		health.Reset, health.Readable = loss.at, false
	}
	return health
}

func (s *Store) trouble() (stalled bool, _ error) {
	if since := s.busySince.Load(); since != nil && time.Since(*since) > stallAfter {
		return true, fmt.Errorf("the disk has stalled: a write to %s has not finished in %v", s.path, stallAfter)
	}
	// On a dead volume even a look hangs. Callers share one, so that they do not pile up.
	var found error
	select {
	case look := <-s.looks.DoChan("", func() (any, error) { return nil, s.checkFile() }):
		found = look.Err
	case <-time.After(lookTimeout):
		return true, fmt.Errorf("the disk has stalled: %s does not answer", s.path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return false, cmp.Or(s.writeErr, found)
}

func (s *Store) probeWhenAsked() {
	for {
		select {
		case <-s.closing:
			return
		case <-s.asked:
		}
		s.mu.Lock()
		due := time.Since(s.committedAt) > probeIdle
		if s.writeErr != nil {
			due = time.Since(s.failedAt) > probeDown
		}
		s.mu.Unlock()
		if due {
			s.probe()
		}
	}
}

// probe makes a write, whose failure goes on record like any other. Unless the file is known to have
// room for an event, it writes as much as one would. It then deletes that, which leaves the room.
func (s *Store) probe() {
	var padded bool
	_ = s.write(0, func(c *change) {
		if padded = false; c.refusal != nil {
			return
		}
		c.dropPadding()
		if padded = isFull(s.writeErr) || s.freeBytes() < probeValues*reserveValueSize; padded {
			c.grows = true
			c.wrote(pad(c.tx, probeBucket, probeValues))
		}
		c.dirty = true
	})
	if padded {
		_ = s.write(0, (*change).dropPadding)
	}
}

func (c *change) dropPadding() {
	if c.tx.Bucket(probeBucket) != nil {
		c.wrote(c.tx.DeleteBucket(probeBucket))
	}
}

// freeBytes counts the pages that the file has used and uses no longer.
func (f *file) freeBytes() int64 { return int64(f.db.Stats().FreeAlloc) }
