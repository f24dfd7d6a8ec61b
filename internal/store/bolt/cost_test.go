package bolt

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// The tests here measure the whole process's memory, so none is parallel.

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // What a pool holds survives one collection.
	runtime.ReadMemStats(&stats)
	return stats
}

func TestLargeRequestIsCopiedOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a body of 25 MB")
	}
	r, body := newDiskRig(t), make([]byte, 25<<20)
	// bbolt makes another copy whenever the file outgrows its mapping, so the file is grown first.
	_, err := r.Gate("gate").Insert(insertion("first", body, store.Delivery{}))
	must(t, err)
	_, err = exchange(r.Store, 0, stepTo(store.Finished, find(t, r.Store, "first")))
	must(t, err)

	before := memory().TotalAlloc
	_, err = r.Gate("gate").Insert(insertion("large", body, store.Delivery{}))
	must(t, err)
	add(t, r.Store, store.Delivery{}, "neighbour 1", "neighbour 2", "neighbour 3")
	if copies := float64(memory().TotalAlloc-before) / float64(len(body)); copies > 1.2 {
		t.Errorf("the body was copied %.2f times", copies)
	}
}

func TestSmallInsertsShareATransactionAndLargeOnesDoNot(t *testing.T) {
	r := newDiskRig(t)
	for size, want := range map[int]int32{1000: 1, transactionBytes / 2: 2, transactionBytes + 1: 4} {
		var ops []*operation
		for range 4 {
			ops = append(ops, &operation{bytes: size, run: func(c *change) { c.wrote(nil) }})
		}
		r.commits.Store(0)
		if r.runBatch(ops); r.commits.Load() != want {
			t.Errorf("four of %d bytes took %d transactions, want %d", size, r.commits.Load(), want)
		}
	}
}

func TestDeadLettersTakeNoHeap(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs 10,000 events")
	}
	const senders, each = 100, 100
	r := newDiskRig(t)
	before := memory().HeapAlloc
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range each {
				add(t, r.Store, store.Delivery{State: store.Dead}, fmt.Sprint(sender, "-", i))
			}
		})
	}
	sending.Wait()
	r.restart()
	if perEvent := (int64(memory().HeapAlloc) - int64(before)) / (senders * each); perEvent > 16 || backlog(t, r.Store).Dead != senders*each {
		t.Errorf("%d bytes for each of %+v", perEvent, backlog(t, r.Store))
	}
}

// BenchmarkSchedule adds, takes and removes one delivery, with others waiting. It leaves the disk out.
func BenchmarkSchedule(b *testing.B) {
	for _, c := range []struct{ waiting, lanes, groups int }{{100, 1, 1}, {1e6, 1, 1}, {1e6, 1e4, 1}, {1e6, 1e4, 1e4}} {
		b.Run(fmt.Sprintf("%d in %d lanes of %d groups", c.waiting, c.lanes, c.groups), func(b *testing.B) {
			q, n := newQueue(), 0
			arrive := func() {
				n++
				q.replace(store.Seq(n), &pending{seq: store.Seq(n), since: int64(n), lane: store.Lane(1 + n%c.lanes), group: store.Group(n % c.groups)}, false)
			}
			for range c.waiting {
				arrive()
			}
			for b.Loop() {
				arrive()
				taken, _ := q.take(&store.Take{Owner: 1, Most: 1, MaxLeases: 9}, int64(n), 1, nil)
				q.replace(taken[0], nil, false)
			}
		})
	}
}

// BenchmarkMigration migrates a million events, a third in each state, and reports the heap's peak.
func BenchmarkMigration(b *testing.B) {
	const events, atOnce = 1_000_000, 50_000
	request := make([]byte, 1000)
	for range b.N {
		b.StopTimer()
		path := releasedFile(b)
		for first := 0; first < events; first += atOnce {
			edit(b, path, func(tx *bbolt.Tx) (err error) {
				for n := first; n < first+atOnce; n++ {
					err = errors.Join(err, putOld(tx, n, strconv.Itoa(n), request))
				}
				return err
			})
		}
		stats := memory()
		peak := stats.HeapAlloc
		b.StartTimer()
		s, err := Open(path, func(commit func() error) error {
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
			return commit()
		})
		must(b, err)
		b.StopTimer()
		b.ReportMetric(float64(peak>>20), "peak-MiB")
		b.ReportMetric(float64(memory().HeapAlloc>>20), "open-MiB")
		must(b, s.Close())
		began := time.Now()
		must(b, mustOpen(b, path).Close())
		b.ReportMetric(time.Since(began).Seconds(), "s/reopening")
	}
}
