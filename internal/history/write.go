package history

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// A block takes notes until it has this many, or this much text, or is this old. Without the last
	// bound a reader could not tell which blocks may still grow.
	blockNotes, blockText = 256, 40 << 10
	blockOpen             = 5 * time.Minute
	// blocksAtOnce keeps one call to the store short, since senders' calls may wait behind it.
	blocksAtOnce = 8
	// defaultKeep applies while the gate's own limit is not known.
	defaultKeep = 30 * 24 * time.Hour
	// clockTolerance is how far the store's clock may seem to be from this node's, and count as the same.
	clockTolerance = 100 * time.Microsecond
)

var errRefused = errors.New("the store takes no more history")

// writer is this node's end of the history. Its lock is held while the store is asked.
type writer struct {
	sync.Mutex
	name store.Token
	// unwritten notes have been taken from History.waiting, and have the store's time. lost is yet to be
	// written too.
	unwritten []Note
	lost      Gap
	// open is the last block, as it was written.
	open draft
	// unsure are the drafts of a write that failed, and may have been made all the same.
	unsure []draft
	lastID store.Seq
	// started says that the history is known to have a beginning in the store.
	started, closed bool
	// busy says that the last block is marked as one that more may follow, or is about to be.
	busy bool
	// lastFailed says that the last write failed, and memos is where to learn of erasings since.
	lastFailed bool
	memos      store.Memos
}

// draft is a block on its way into the store.
type draft struct {
	index
	content []Note
	// written is how many of the notes the store had before, and text is the sum of their textSize.
	written, text int
}

// write needs the writer's lock.
func (h *History) write(intervalEnded bool) (err error) {
	w := &h.writer
	defer func() { w.lastFailed = err != nil }()
	if err := h.settleUnsure(); err != nil {
		return err
	}
	// What an earlier call left goes first, so that an outage leaves only one batch here.
	if err := h.writeUnwritten(); err != nil {
		return err
	}
	notes, lost, idle := h.take(intervalEnded)
	if idle && (w.busy || len(notes) > 0) {
		// A blank note takes the mark off. As a note, it finds a block even if the last is full or has been changed.
		notes = append(notes, Note{Kind: blank, At: store.SeqAt(time.Now())})
	}
	if len(notes) == 0 {
		return nil
	}
	w.busy = !idle
	// The store's clock is read between two readings of this node's, so that a stall cannot pass for an offset.
	before, now, after := time.Now(), h.store.Now(), time.Now()
	if now.Before(before.Add(-clockTolerance)) || now.After(after.Add(clockTolerance)) {
		offset := now.Sub(after)
		for i := range notes {
			if !notes[i].Stored {
				notes[i].At += store.Seq(offset.Microseconds())
			}
		}
	}
	w.unwritten, w.lost = notes, lost
	return h.writeUnwritten()
}

func (h *History) writeUnwritten() error {
	w := &h.writer
	limits, began := h.settings()
	if limits.Off || len(w.unwritten) == 0 {
		w.unwritten = nil
		return nil
	}
	if err := w.giveUpErased(); err != nil {
		return err
	}
	if err := h.start(began); err != nil {
		return err
	}
	for before, refusals := w.lastID, 0; refusals < 3; {
		left := len(w.unwritten)
		drafts := w.draft(store.SeqAt(h.store.Now()), limits)
		writes := make([]store.BlockWrite, len(drafts))
		for i := range drafts {
			writes[i] = store.BlockWrite{Block: seal(drafts[i].index, drafts[i].content), Replaces: drafts[i].version}
			drafts[i].version = writes[i].Version
		}
		made, err := h.store.WriteBlocks(writes)
		if err != nil {
			w.unsure = drafts
			return err
		}
		switch w.settle(drafts, made); {
		case len(w.unwritten) == left:
			refusals++
		case len(w.unwritten) == 0 && w.lastID != before:
			return h.trim(limits, false)
		case len(w.unwritten) == 0:
			return nil
		}
	}
	return errRefused
}

// start marks the beginning of a history that has no blocks.
func (h *History) start(began time.Time) error {
	w := &h.writer
	if w.started {
		return nil
	}
	oldest, _, err := h.store.ListBlocks(0, 1)
	if err == nil && len(oldest) == 0 {
		w.lastID = max(w.lastID+1, store.SeqAt(h.store.Now()))
		_, err = h.store.WriteBlocks([]store.BlockWrite{{Block: seal(index{id: w.lastID, gap: Gap{Cause: Began, Until: began}}, nil)}})
	}
	w.started = err == nil
	return err
}

// draft moves the next unwritten notes into the open block, and then into new ones.
func (w *writer) draft(now store.Seq, limits Limits) (drafts []draft) {
	// History is given up a block at a time, so a small one needs small blocks.
	mostText := int(min(blockText, cmp.Or(limits.Size, DefaultSize)/16))
	full := func(d *draft) bool { return len(d.content) >= blockNotes || d.text > mostText }
	d := w.open
	for len(w.unwritten) > 0 && len(drafts) < blocksAtOnce {
		if d.id == 0 || full(&d) || now.Time().Sub(d.id.Time()) > blockOpen || w.lost.Cause != "" {
			// The id is the time of the first write and not of the first note, so that a follower finds a
			// block among the recent ones even if the store was away for long.
			w.lastID = max(w.lastID+1, now)
			d, w.lost = draft{index: index{id: w.lastID, writer: w.name, gap: w.lost}}, Gap{}
			d.content = make([]Note, 0, min(len(w.unwritten), blockNotes))
		}
		d.written, d.expires = len(d.content), store.SeqAt(now.Time().Add(cmp.Or(limits.Keep, defaultKeep)))
		for ; len(w.unwritten) > 0 && !full(&d); w.unwritten = w.unwritten[1:] {
			d.content, d.text = append(d.content, w.unwritten[0]), d.text+w.unwritten[0].textSize()
		}
		if d.busyAt = now; d.content[len(d.content)-1].Kind == blank {
			d.busyAt = 0
		}
		drafts = append(drafts, d)
	}
	return drafts
}

// settle takes the store's answer. A write is refused if someone has erased from the block or deleted it.
// The notes that it had are then no longer this writer's, and only the new ones go into another block.
func (w *writer) settle(drafts []draft, made []bool) {
	var again []Note
	for i, d := range drafts {
		if w.open = d; made[i] {
			continue
		}
		w.open, again = draft{}, append(again, d.content[d.written:]...)
		if d.written == 0 && d.gap.Cause != "" {
			w.lost = d.gap
		}
	}
	if len(again) > 0 || len(w.unwritten) == 0 {
		w.unwritten = slices.Concat(again, w.unwritten)
	}
}

// settleUnsure finds out what became of the writes that ended in an error.
func (h *History) settleUnsure() error {
	w := &h.writer
	made := make([]bool, len(w.unsure))
	for i, d := range w.unsure {
		blocks, err := h.store.ReadBlocks([]store.Seq{d.id})
		if err != nil {
			return err
		}
		// The version will not do, as it changes if someone erases from the block.
		if len(blocks) == 1 {
			stored := decodeIndex(&blocks[0])
			made[i] = stored.writer == w.name && stored.notes == len(d.content)
		}
	}
	w.settle(w.unsure, made)
	w.unsure = nil
	return nil
}
