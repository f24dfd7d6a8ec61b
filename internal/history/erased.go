package history

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// While the store is full or away, each node keeps its notes in memory, where an erasing can neither
// find nor remove them. Written later, they would bring back what was erased. So an erasing leaves its time
// in a memo, which a full store still takes, and a node gives up all the unwritten notes from before
// then. The memo thus need not say whom the erasing was about.

const lastErasure store.TimeMemo = "last-erasure"

// AnnounceErasure makes all nodes give up the notes from before now that the store has refused. Those that
// it has not refused are written within [FlushInterval].
func AnnounceErasure(memos store.Memos, now time.Time) error { return lastErasure.Advance(memos, now) }

// HeedErasures subjects the history to [AnnounceErasure], and returns it. It must come before the first note.
func (h *History) HeedErasures(memos store.Memos) *History {
	h.writer.memos = memos
	return h
}

// giveUpErased needs the writer's lock. What it gives up becomes a gap.
func (w *writer) giveUpErased() error {
	if !w.lastFailed || w.memos == nil {
		return nil
	}
	erasedAt, err := lastErasure.Read(w.memos)
	if err != nil {
		return err
	}
	w.unwritten = slices.DeleteFunc(w.unwritten, func(n Note) bool {
		erased := n.Kind != blank && !n.At.Time().After(erasedAt)
		if erased {
			w.lost.extend(n.At)
		}
		return erased
	})
	if len(w.unwritten) == 0 {
		// A gap reaches the store only with a note.
		w.unwritten = []Note{{Kind: blank, At: store.SeqAt(erasedAt)}}
	}
	return nil
}
