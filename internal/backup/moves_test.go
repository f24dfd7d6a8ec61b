package backup

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func TestBackupHasAnEventThatIsMovedBehindItsReader(t *testing.T) {
	t.Parallel()
	for moment, happened := 0, true; happened; moment++ {
		from, to, reads := newSite(t), newSite(t), 0
		from.send("b", "old", 1, "one")
		from.send("a", "later", 1, "one")
		merged := to.restore(from.backUp(busy{from.Store, func() {
			if reads++; reads == moment+1 {
				from.move("old", "b", "a")
			}
		}}))
		if happened = reads > moment; to.find("a", "old") == nil && to.find("b", "old") == nil || merged.Known > 0 {
			t.Fatalf("with a move at read %d of %d, the event is missing or doubled: %+v", moment, reads, merged)
		}
		from.stop()
		to.stop()
	}
}

func TestBackupFailsWhileMovesNeverEnd(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		from, moved := newSite(t), 0
		err := Write(t.Context(), io.Discard, busyAtMemos{from.Store, func() {
			moved++
			from.send("b", fmt.Sprint(moved), 1, "one")
			from.move(fmt.Sprint(moved), "b", "a")
		}}, nil)
		if !errors.Is(err, ErrMoving) {
			t.Errorf("after %d moves: %v", moved, err)
		}
	})
}

// busyAtMemos is a store in which something happens before each read of a memo.
type busyAtMemos busy

func (b busyAtMemos) ReadMemo(name string) (store.Memo, error) {
	b.between()
	return b.Store.ReadMemo(name)
}
