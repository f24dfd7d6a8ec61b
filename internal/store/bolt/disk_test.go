package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// diskRig is a store whose commits a test can count and interfere with.
type diskRig struct {
	*Store
	t       *testing.T
	commits atomic.Int32
	// faults has what to do in place of the next commits.
	faults chan func(commit func() error) error
}

func newDiskRig(t *testing.T) *diskRig {
	r := &diskRig{t: t, faults: make(chan func(func() error) error, 8)}
	r.open(filepath.Join(t.TempDir(), "data", FileName))
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func (r *diskRig) open(path string) {
	var err error
	r.Store, err = Open(path, func(commit func() error) error {
		r.commits.Add(1)
		select {
		case fault := <-r.faults:
			return fault(commit)
		default:
			return commit()
		}
	})
	must(r.t, err)
}

func (r *diskRig) restart() {
	must(r.t, r.Close())
	r.open(r.path)
}

// crashed opens a copy of what the store's path has now, which is what a restart after a kill would find.
func (r *diskRig) crashed() *Store {
	s := mustOpen(r.t, testrig.WriteFile(r.t, filepath.Join(r.t.TempDir(), FileName), testrig.ReadFile(r.t, r.path)))
	r.t.Cleanup(func() { must(r.t, s.Close()) })
	return s
}

// stall starts a write, and returns once its commit hangs, before or after the file has it. The
// function that it returns lets the commit go on, and waits for the write.
func (r *diskRig) stall(afterWriting bool, write func()) (resume func()) {
	hanging, resumed := make(chan struct{}), make(chan struct{})
	r.faults <- func(commit func() error) (err error) {
		if afterWriting {
			err = commit()
		}
		close(hanging)
		if <-resumed; !afterWriting {
			err = commit()
		}
		return err
	}
	var writing sync.WaitGroup
	writing.Go(write)
	<-hanging
	return func() {
		close(resumed)
		writing.Wait()
	}
}

func (r *diskRig) expectClaim(id string, want store.Claim) {
	r.t.Helper()
	if got, err := r.Gate("gate").Claim(store.Key{ID: id}, store.NewToken(), time.Hour); got != want {
		r.t.Errorf("claim of %s = %v, %v; want %v", id, got, err, want)
	}
}

func (r *diskRig) insert(id string) (store.Inserted, error) {
	return r.Gate("gate").Insert(insertion(id, nil, store.Delivery{}))
}

func failAfter(commit func() error) error { return errors.Join(commit(), syscall.EIO) }

func failBefore(func() error) error { return syscall.EIO }

func TestFailedSyncAndARetryLeaveOneEvent(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(func() error) error{"written": failAfter, "not written": failBefore} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				r := newDiskRig(t)
				r.faults <- fault
				if _, err := r.insert("a"); !errors.Is(err, syscall.EIO) || r.Health().Down == "" {
					t.Fatalf("error = %v, health = %+v", err, r.Health())
				}
				if name == "written" {
					r.expectClaim("a", store.InFlight)
				}
				before := r.commits.Load()
				testrig.Eventually(t, "the retry to be acknowledged", func() bool {
					_, err := r.insert("a")
					return err == nil
				})
				if r.commits.Load() == before {
					t.Error("the retry was acknowledged without a sync")
				}
				r.expectClaim("a", store.Done)
				r.restart()
				if got := backlog(t, r.Store); got.Pending != 1 {
					t.Errorf("backlog = %+v", got)
				}
			})
		})
	}
}

func TestStepThatFailedCanBeSentAgain(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{}, "written", "not written")
	// A transaction that is not written is tried again, and then followed by one to give up the reserve.
	for id, faults := range map[string][]func(func() error) error{"written": {failAfter}, "not written": {failBefore, failBefore, failBefore}} {
		for _, fault := range faults {
			r.faults <- fault
		}
		step := stepTo(store.Dead, find(t, r.Store, id))
		if _, err := exchange(r.Store, 0, step); !errors.Is(err, syscall.EIO) {
			t.Errorf("%s: error = %v", id, err)
		}
		if answer, err := exchange(r.Store, 0, step); err != nil || answer.Steps[0].Result != store.Applied {
			t.Errorf("%s: %+v, %v", id, answer, err)
		}
	}
	for _, s := range []*Store{r.Store, r.crashed()} {
		if got := backlog(t, s); got.Pending != 0 || got.PendingBytes != 0 || got.Dead != 2 {
			t.Errorf("backlog = %+v", got)
		}
	}
}

func TestNoCopyIsClaimedWhileItsCommitWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	g, key := r.Gate("gate"), store.Key{ID: "inline"}
	_, err := g.Claim(key, 1, time.Nanosecond)
	must(t, err)
	// The insert hangs on the disk, and the commit has not even reached a transaction.
	resume := r.stall(false, func() { add(t, r.Store, store.Delivery{}, "queued") })
	committed := make(chan error)
	go func() { committed <- g.Commit(key, time.Hour) }()
	testrig.Eventually(t, "the commit to be called", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.writing) == 2
	})
	r.expectClaim("inline", store.InFlight)
	r.expectClaim("queued", store.InFlight)
	r.expectClaim("another", store.Acquired)
	resume()
	must(t, <-committed)
	r.expectClaim("inline", store.Done)
	r.expectClaim("queued", store.Done)
}

func TestTakesGoOnDuringAStallAndSpareWhatIsBeingWritten(t *testing.T) {
	t.Parallel()
	for _, afterWriting := range []bool{false, true} {
		r := newDiskRig(t)
		add(t, r.Store, store.Delivery{}, "settled", "dropped", "free")
		add(t, r.Store, store.Delivery{State: store.Dead}, "replayed")
		_, err := exchange(r.Store, 1)
		must(t, err)
		steps := []store.Step{
			stepTo(store.Finished, find(t, r.Store, "settled")), stepTo(store.Dead, find(t, r.Store, "dropped")), stepTo(store.Pending, find(t, r.Store, "replayed")),
		}
		before := r.commits.Load()
		resume := r.stall(afterWriting, func() {
			if _, err := exchange(r.Store, 0, steps...); err != nil {
				t.Error(err)
			}
		})
		late := time.Now().Add(24 * time.Hour)
		answer, err := r.Gate("gate").Exchange("q", &store.Exchange{
			Now: late, LeaseUntil: late, Renew: []store.LeaseRef{{Seq: 1, Owner: 1}}, Take: &store.Take{Owner: 2, Most: 9, MaxLeases: 9},
		})
		if err != nil || len(answer.Leases) != 1 || answer.Leases[0].ID != "free" {
			t.Errorf("during the stall: %+v, %v", answer, err)
		}
		if _, err := r.Gate("gate").Find(store.Key{ID: "replayed"}); err != nil {
			t.Errorf("finding an event during its replay: %v", err)
		}
		resume()
		if commits := r.commits.Load() - before; commits != 1 {
			t.Errorf("three steps and two takes cost %d commits", commits)
		}
	}
}

func TestEventIsNotMissedBeforeItsIDIsRemembered(t *testing.T) {
	t.Parallel()
	for _, state := range []store.State{store.Pending, store.Dead} {
		r := newDiskRig(t)
		add(t, r.Store, store.Delivery{State: state}, "a")
		g, key, step := r.Gate("gate"), store.Key{ID: "a"}, stepTo(store.Finished, find(t, r.Store, "a"))
		step.Remember = time.Hour
		resume := r.stall(true, func() {
			if _, err := exchange(r.Store, 0, step); err != nil {
				t.Error(err)
			}
		})
		var resuming sync.WaitGroup
		resuming.Go(func() {
			time.Sleep(100 * time.Millisecond)
			resume()
		})
		_, err := g.Find(key)
		if until, _ := g.Remembered(key); !errors.Is(err, store.ErrNotFound) || until.IsZero() {
			t.Errorf("%v: finding gave %v, and the id is remembered until %v", state, err, until)
		}
		resuming.Wait()
	}
}

func TestDeletedFileIsWrittenBack(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{}, "before")
	must(t, os.Remove(r.path))
	if down := r.Health().Down; !strings.Contains(down, "deleted") {
		t.Errorf("down = %q", down)
	}
	add(t, r.Store, store.Delivery{}, "after")
	if got := backlog(t, r.crashed()); got.Pending != 2 || r.Health().Down != "" {
		t.Errorf("backlog = %+v, health = %+v", got, r.Health())
	}

	// This time the whole folder goes, and in the middle of a commit.
	r.faults <- func(commit func() error) error { return errors.Join(os.RemoveAll(filepath.Dir(r.path)), commit()) }
	must(t, r.Gate("gate").Commit(store.Key{ID: "inline"}, time.Hour))
	if until, _ := r.crashed().Gate("gate").Remembered(store.Key{ID: "inline"}); until.IsZero() {
		t.Error("the acknowledged id is lost")
	}

	must(t, os.Remove(r.path))
	r.restart()
	if got := backlog(t, r.Store); got.Pending != 2 {
		t.Errorf("after a stop with no write since the deletion: %+v", got)
	}
}

func TestReplacedFileIsLeftAloneAndNothingIsAcknowledged(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{}, "before")
	must(t, os.Remove(r.path))
	testrig.WriteFile(t, r.path, "someone's backup")
	for _, id := range []string{"before", "new", "new"} {
		_, err := r.insert(id)
		if commit := r.Gate("gate").Commit(store.Key{ID: "inline"}, time.Hour); !errors.Is(err, store.ErrNotDurable) || !errors.Is(commit, store.ErrNotDurable) {
			t.Errorf("%s: insert = %v, commit = %v", id, err, commit)
		}
	}
	if down := r.Health().Down; !strings.Contains(down, "replaced") || testrig.ReadFile(t, r.path) != "someone's backup" {
		t.Errorf("down = %q, or the other file was changed", down)
	}
	must(t, os.Remove(r.path))
	r.prune()
	if got := backlog(t, r.crashed()); got.Pending != 1 || r.Health().Down != "" {
		t.Errorf("once the other file is gone: backlog = %+v, health = %+v", got, r.Health())
	}
}

func TestQueueDrainsOnAFullDiskWhateverItsHistory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newDiskRig(t)
		r.db.NoSync, r.db.MaxSize = true, 8<<20
		for i := 0; ; i++ {
			if _, err := r.Gate("gate").Insert(insertion(strconv.Itoa(i), make([]byte, 2000), store.Delivery{})); err != nil {
				break
			}
		}
		if got := backlog(t, r.Store); got.Pending < 1000 || r.Health().Down == "" {
			t.Fatalf("backlog = %+v, health = %+v", got, r.Health())
		}
		history := slices.Repeat([]store.Attempt{{Reply: strings.Repeat("x", 256)}}, store.HistoryLimit)
		for _, state := range []store.State{store.Pending, store.Dead, store.Finished} {
			from := store.Page{Queue: "q", State: map[bool]store.State{false: store.Pending, true: store.Dead}[state == store.Finished], Limit: 32}
			for {
				entries, err := r.Gate("gate").List(from)
				if must(t, err); len(entries) == 0 {
					break
				}
				var steps []store.Step
				for _, e := range entries {
					e.History, from.After = history, e.Seq
					steps = append(steps, stepTo(state, e))
				}
				_, err = exchange(r.Store, 0, steps...)
				must(t, err)
			}
		}
		testrig.Eventually(t, "events to be accepted again", func() bool {
			_, err := r.insert("new")
			return err == nil
		})
		if got := backlog(t, r.Store); got.Pending != 1 || got.Dead != 0 || r.Health().Down != "" {
			t.Errorf("backlog = %+v, health = %+v", got, r.Health())
		}
	})
}

func TestLongQueueDrainsOnAFullDiskThoughItsEventsAreKept(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs over 20,000 events")
	}
	t.Parallel()
	r := newDiskRig(t)
	r.db.NoSync, r.db.MaxSize = true, 20<<20
	var senders sync.WaitGroup
	for sender := range 200 {
		senders.Go(func() {
			for i, err := 0, error(nil); err == nil; i++ {
				_, err = r.insert(strconv.Itoa(200*i + sender))
			}
		})
	}
	senders.Wait()
	waiting := backlog(t, r.Store).Pending
	for backlog(t, r.Store).Pending > 0 {
		entries, err := r.Gate("gate").List(store.Page{Queue: "q", State: store.Pending, Limit: 64})
		must(t, err)
		steps := make([]store.Step, len(entries))
		for i, e := range entries {
			steps[i] = stepTo(store.Delivered, e)
			steps[i].Remember = time.Hour
		}
		_, err = exchange(r.Store, 0, steps...)
		must(t, err)
	}
	// One part of the reserve is enough for about twice pendingPerPart.
	if kept := backlog(t, r.Store).Delivered; kept != waiting || kept < 4*pendingPerPart {
		t.Errorf("%d of %d were kept", kept, waiting)
	}
}

func TestManyScatteredEventsAreDeletedAtOnceOnAFullDisk(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a full file of 16 MB")
	}
	t.Parallel()
	r := newDiskRig(t)
	r.db.NoSync, r.db.MaxSize = true, 16<<20
	var steps []store.Step
	for i := 0; ; i++ {
		id := strconv.Itoa(i)
		if _, err := r.Gate("gate").Insert(insertion(id, make([]byte, 20_000), store.Delivery{})); err != nil {
			break
		} else if i%2 == 0 {
			steps = append(steps, stepTo(store.Finished, find(t, r.Store, id)))
		}
	}
	before := backlog(t, r.Store).Pending
	answer, err := exchange(r.Store, 0, steps...)
	must(t, err)
	missed := slices.ContainsFunc(answer.Steps, func(s store.Stepped) bool { return s.Result != store.Applied })
	if left := backlog(t, r.crashed()).Pending; missed || len(steps) < 200 || left != before-int64(len(steps)) {
		t.Errorf("%d steps left %d of %d events, and missed = %v", len(steps), left, before, missed)
	}
}
