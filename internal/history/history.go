// Package history records what became of each authentic event, and answers questions about it.
//
// A gate's history is a run of notes: a request arrived, a queue made an attempt, an operator dropped a
// delivery. Each node appends its notes to blocks of its own in a [store.Journal], and a reader folds the
// notes with one key into a [Summary]. A note has no body and no reply.
//
// Adding a note never waits for the store and never fails. In return, a crash loses the notes of the last
// half second, and a long outage of the store loses those that memory cannot hold. [View.Coverage] says
// what may be missing. So that it can tell of a crash, a node that was idle writes its first note at once,
// marks each block as one that more may follow, and takes the mark off when it is idle again.
//
// Blocks stand alone, and every write is conditional on a block's version. So a damaged block costs only
// itself, one node never undoes another's erasing, and blocks may be copied to another journal as they
// are, any number of times.
package history

import (
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// DefaultSize is the default of a gate's history_size.
	DefaultSize = 32 << 20
	// FlushInterval is how long a note waits for others to be written with.
	FlushInterval = 500 * time.Millisecond

	// hurryAt notes are written without waiting, and those beyond maxWaiting are lost.
	hurryAt, maxWaiting = 2048, 16384

	// Whoever has seen a request can send it again and again, which must not push other events out of the
	// history. After copiesNoted duplicates of one event, the rest share one note for each write.
	copiesNoted = 8
	// maxCopied bounds the events whose duplicates are counted for that.
	maxCopied = 1024
)

// Store is the part of a gate's store that its history needs.
type Store interface {
	store.Journal
	Now() time.Time
}

// Limits say how much history a gate keeps.
type Limits struct {
	// Off keeps none, and deletes what there is.
	Off bool
	// Size is the most bytes, and Keep is how long a note lasts. Zero means that the limit is not known,
	// as for a gate that has left the configuration.
	Size int64
	Keep time.Duration
}

// History is one gate's history, as one node writes and reads it. It must outlive reloads, or it would
// lose the notes that it has yet to write. All methods may be called concurrently.
type History struct {
	store Store
	began time.Time

	// mu guards what requests touch, and is never held while the store is asked.
	mu      sync.Mutex
	limits  Limits
	waiting []Note
	lost    Gap
	copied  map[store.Key]copies
	timer   *time.Timer
	// due says that a flush is coming, which holds until an interval passes without a note.
	due, closed bool

	writer  writer
	catalog catalog
}

// copies counts the duplicates of one event.
type copies struct {
	seen int
	// place is one more than the index of the latest in History.waiting, or zero if that has been written.
	place int
}

// New returns the history in a gate's part of the store. One that is only read needs no Close.
func New(s Store) *History {
	return &History{store: s, began: time.Now(), copied: map[store.Key]copies{}, writer: writer{name: store.NewToken()}}
}

// SetLimits applies from the next write or [History.Sweep].
func (h *History) SetLimits(limits Limits) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.limits.Off && !limits.Off {
		h.began = time.Now()
	}
	h.limits = limits
}

// settings returns the limits, and since when this node has been taking notes.
func (h *History) settings() (Limits, time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.limits, h.began
}

// Add takes a note, whose At is by this node's clock unless it is Stored.
func (h *History) Add(note Note) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.limits.Off || h.closed:
		return
	case len(h.waiting) >= maxWaiting:
		h.lost.extend(note.At)
		return
	case note.Outcome == outcome.Duplicate && h.countCopy(note.Key):
		return
	}
	if h.waiting = append(h.waiting, note); len(h.waiting) == hurryAt || !h.due {
		h.flushNow()
	}
}

// countCopy reports whether it has added a duplicate to a waiting note. If not, the next note must be its own.
func (h *History) countCopy(key store.Key) bool {
	c := h.copied[key]
	if c.seen >= copiesNoted && c.place > 0 {
		h.waiting[c.place-1].Repeats++
		return true
	}
	if len(h.copied) >= maxCopied {
		clear(h.copied)
	}
	h.copied[key] = copies{seen: c.seen + 1, place: len(h.waiting) + 1}
	return false
}

// flushNow needs h.mu. It sets no timer, since one that is already due can crash Go's race detector under a
// simulated clock (golang/go#78156).
func (h *History) flushNow() {
	if h.due = true; h.timer != nil {
		h.timer.Stop()
	}
	go h.endInterval()
}

// flushLater needs h.mu.
func (h *History) flushLater() {
	if h.due = true; h.timer == nil {
		h.timer = time.AfterFunc(FlushInterval, h.endInterval)
	} else {
		h.timer.Reset(FlushInterval)
	}
}

func (h *History) endInterval() {
	_ = h.flush(true) // flush sees to the next try
}

// take hands over the waiting notes, and the gap that follows them. The node is idle if it is closed, or
// if an interval has ended and there is no note.
func (h *History) take(intervalEnded bool) (notes []Note, lost Gap, idle bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	notes, lost, idle = h.waiting, h.lost, h.closed || intervalEnded && len(h.waiting) == 0
	// The spare room is for the notes that come while a hurried flush is getting under way.
	h.waiting, h.lost = make([]Note, 0, min(len(notes), hurryAt)*5/4), Gap{}
	if idle {
		h.due = false
	} else if len(notes) > 0 {
		h.flushLater()
	}
	for key, c := range h.copied {
		h.copied[key] = copies{seen: c.seen}
	}
	return notes, lost, idle
}

// Flush writes the notes that were added before the call. After an error, it tries again by itself.
func (h *History) Flush() error { return h.flush(false) }

func (h *History) flush(intervalEnded bool) error {
	h.writer.Lock()
	defer h.writer.Unlock()
	if h.writer.closed {
		return nil
	}
	err := h.write(intervalEnded)
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.flushLater()
	}
	return err
}

// Close writes the last notes. Afterwards nothing touches the store in the background.
func (h *History) Close() error {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.writer.Lock()
	defer h.writer.Unlock()
	h.writer.closed = true
	return h.write(true)
}
