package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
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

func TestBackupHasBothDeliveriesOfAnEventThatAreMovedInTurn(t *testing.T) {
	t.Parallel()
	for name, firstMoved := range map[string]time.Duration{"just before": 0, "long before": time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for moment, happened := 0, true; happened; moment++ {
				from, to, reads := newSite(t), newSite(t), 0
				move := func(in string) {
					entries := slices.DeleteFunc(from.find("b", "evt"), func(e store.Entry) bool { return e.Queue != in })
					target := queue.Destination{Events: from.Gate("a"), Queues: []*queue.Policy{policy(in)}}
					results, err := queue.MoveToGate(MovingFrom(from.Store, "b"), target, time.Hour, entries)
					check(t, errors.Join(err, errors.Join(results...)))
				}
				from.send("b", "evt", 1, "one", "two")
				move("one")
				from.change("a", "evt", "one", func(d *store.Delivery) { d.Since = d.Since.Add(-firstMoved) })
				merged := to.restore(from.backUp(busy{from.Store, func() {
					if reads++; reads == moment+1 {
						move("two")
					}
				}}))
				one, two := to.backlog("a", "one").Pending, to.backlog("a", "two").Pending+to.backlog("b", "two").Pending
				if happened = reads > moment; one != 1 || two == 0 || merged.Known > 0 {
					t.Fatalf("with the second move at read %d of %d, queue one has %d and two has %d: %+v", moment, reads, one, two, merged)
				}
				if from.saved.Events != merged.Events || to.checked.Events != merged.Events {
					t.Errorf("%d events were saved and %d checked, but %d restored", from.saved.Events, to.checked.Events, merged.Events)
				}
				from.stop()
				to.stop()
			}
		})
	}
}

func TestBackupHasOneCopyOfADeadLetterThatAResendReplaces(t *testing.T) {
	t.Parallel()
	for moment, happened := 0, true; happened; moment++ {
		from, to, reads := newSite(t), newSite(t), 0
		from.send("a", "evt", 1, "one")
		from.change("a", "evt", "one", func(d *store.Delivery) { d.State = store.Dead })
		path := from.backUp(busy{from.Store, func() {
			if reads++; reads == moment+1 {
				from.send("a", "evt", 1, "one")
			}
		}})
		merged := to.restore(path)
		if happened = reads > moment; from.saved.Events != 1 || to.checked.Events != 1 || merged.Events != 1 || merged.Known > 0 {
			t.Errorf("with a resend at read %d of %d, %d events were saved and %d checked: %+v", moment, reads, from.saved.Events, to.checked.Events, merged)
		}
		copies, err := count(readStream(bytes.NewReader(read(t, path))), quietly)
		if check(t, err); copies.Events > 1 && to.backlog("a", "one").Pending != 1 {
			t.Errorf("with a resend at read %d of %d, the dead letter was restored in place of the resend", moment, reads)
		}
		from.stop()
		to.stop()
	}
}

func TestARestoreNotesNoEventThatWasReplayedBeforeItsBackup(t *testing.T) {
	t.Parallel()
	from := newSite(t)
	for _, id := range []string{"first", "second"} {
		from.send("b", id, 1, "one")
		from.move(id, "b", "a")
	}
	copies := latestCopies{records: readStream(bytes.NewReader(read(t, from.backUp(from.Store))))}
	if contents, err := copies.count(everyRecord, quietly); err != nil || contents.Events != 2 || len(copies.places) > 0 {
		t.Errorf("counted %+v and noted %v: %v", contents, copies.places, err)
	}
}
