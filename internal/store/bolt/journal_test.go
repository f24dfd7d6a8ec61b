package bolt

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func (r *diskRig) writeBlock(gate string, id store.Seq, size int, replaces store.Token) error {
	made, err := r.Gate(gate).WriteBlocks([]store.BlockWrite{{Block: store.Block{ID: id, Version: replaces + 1, Notes: make([]byte, size)}, Replaces: replaces}})
	if err == nil && !made[0] {
		return errors.New("not made")
	}
	return err
}

func (r *diskRig) blocks(gate string) []store.Block {
	blocks, _, err := r.Gate(gate).ListBlocks(0, 1000)
	must(r.t, err)
	return blocks
}

// withHistory makes a commit that a write of history joins. Before that, the disk is given the faults.
func (r *diskRig) withHistory(id store.Seq, faults ...func(func() error) error) (commitErr, historyErr error) {
	resume := r.stall(false, func() { add(r.t, r.Store, store.Delivery{}, "stalled"+strconv.Itoa(int(id))) })
	for _, fault := range faults {
		r.faults <- fault
	}
	var writing sync.WaitGroup
	writing.Go(func() { commitErr = r.Gate("gate").Commit(store.Key{ID: strconv.Itoa(int(id))}, time.Hour) })
	writing.Go(func() { historyErr = r.writeBlock("gate", id, 5000, 0) })
	testrig.Eventually(r.t, "both to wait", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.optional) == 1 && len(r.writing) == 2
	})
	time.Sleep(optionalWait)
	resume()
	writing.Wait()
	return commitErr, historyErr
}

func TestHistoryRidesWithACommitAndNeverFailsIt(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	if commitErr, historyErr := r.withHistory(1); commitErr != nil || historyErr != nil || r.commits.Load() != 2 {
		t.Errorf("commit = %v, history = %v, in %d commits with the stalled one", commitErr, historyErr, r.commits.Load())
	}
	if commitErr, historyErr := r.withHistory(2, failBefore); commitErr != nil || historyErr == nil || r.Health().Down != "" || len(r.blocks("gate")) != 1 {
		t.Errorf("commit = %v, history = %v, health = %+v", commitErr, historyErr, r.Health())
	}
}

func TestFullDiskGivesUpHistoryOldestFirstBeforeItRefuses(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	r.limit(8 << 20)
	gates, written := []string{"gate", "other"}, store.Seq(0)
	for r.writeBlock(gates[written%2], written+1, 30_000, 0) == nil {
		written++
	}
	if written < 100 || len(r.blocks("gate"))+len(r.blocks("other")) != int(written) || r.Health().Down != "" {
		t.Fatalf("%d blocks were written, health = %+v", written, r.Health())
	}
	must(t, r.writeBlock(gates[(written-1)%2], written, 20_000, 1))

	var partly bool
	for i := 0; ; i++ {
		if _, err := r.Gate("gate").Insert(insertion(strconv.Itoa(i), make([]byte, 2000), store.Delivery{})); err != nil {
			break
		}
		if a, b := r.blocks("gate"), r.blocks("other"); len(a) > 0 && len(b) > 0 {
			oldest := min(a[0].ID, b[0].ID)
			if partly = partly || oldest > 1; len(a)+len(b) != int(written-oldest+1) {
				t.Fatalf("%d and %d blocks are left from %d to %d", len(a), len(b), oldest, written)
			}
		}
	}
	if left := len(r.blocks("gate")) + len(r.blocks("other")); left > 0 || !partly || backlog(t, r.Store).Pending < 1000 {
		t.Errorf("an event was refused with %d blocks left and %+v; given up in parts: %t", left, backlog(t, r.Store), partly)
	}
}

func TestFullDiskGivesUpHistoryForCommits(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	r.limit(4 << 20)
	for id := store.Seq(1); r.writeBlock("gate", id, 30_000, 0) == nil; id++ {
	}
	before := len(r.blocks("gate"))
	for i := 0; len(r.blocks("gate")) == before; i++ {
		must(t, r.Gate("gate").Commit(store.Key{ID: strconv.Itoa(i)}, time.Hour))
	}
	if left := len(r.blocks("gate")); left == 0 || r.Health().Down != "" {
		t.Errorf("%d of %d blocks are left, health = %+v", left, before, r.Health())
	}
}

func TestKeptEventsLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	keep := func(id string, claimedSize int64) error {
		in := insertion(id, nil, store.Delivery{State: store.Delivered})
		in.BestEffort, in.Event.Size = true, claimedSize
		_, err := r.Gate("gate").Insert(in)
		return err
	}
	must(t, keep("fits", 100))
	if err := keep("too large", roomOnDisk(r.handle)+1<<30); !errors.Is(err, store.ErrNoRoomToKeep) || r.Health().Down != "" {
		t.Errorf("an event that would fill the disk: %v, with %+v", err, r.Health())
	}
	r.limit(4 << 20)
	for id := store.Seq(1); r.writeBlock("gate", id, 30_000, 0) == nil; id++ {
	}
	if err := keep("late", 100); !errors.Is(err, errLowOnRoom) {
		t.Errorf("once the disk has been found full: %v", err)
	}
}
