package batch

import (
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoneCallerDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := Batcher[*int]{Limit: 10, WorthWaitingFor: 1, Run: func(ops []*int) { *ops[0] = len(ops) }}
		began, size := time.Now(), 0
		if b.Do(&size); size != 1 || time.Since(began) != 0 {
			t.Errorf("a batch of %d ran after %s", size, time.Since(began))
		}
	})
}

func TestALoneCallerDoesNotWaitForALoadThatHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const runTime = time.Millisecond
		b := Batcher[int]{Limit: 100, WorthWaitingFor: 3, Run: func([]int) { time.Sleep(runTime) }}
		for pause, want := range map[time.Duration]time.Duration{lull / 2: longestWait, 2 * lull: 0} {
			var callers sync.WaitGroup
			for i := range 20 {
				callers.Go(func() { b.Do(i) })
				synctest.Wait()
			}
			callers.Wait()
			time.Sleep(pause)
			began := time.Now()
			b.Do(0)
			if waited := time.Since(began) - runTime; waited != want {
				t.Errorf("%s after a burst, a lone caller waited %s, want %s", pause, waited, want)
			}
		}
	})
}

func TestCallersWhoArriveDuringABatchShareTheNext(t *testing.T) {
	for name, tt := range map[string]struct {
		limit, calls int
		want         [][]int
	}{
		"within the limit": {10, 4, [][]int{{1}, {2, 3, 4}}},
		"beyond the limit": {2, 6, [][]int{{1}, {2, 3}, {4, 5}, {6}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var ran [][]int
				var returned atomic.Int64
				proceed := make(chan struct{})
				b := Batcher[int]{Limit: tt.limit, Run: func(ops []int) {
					ran = append(ran, ops)
					<-proceed
				}}
				for i := range tt.calls {
					go func() {
						b.Do(i + 1)
						returned.Add(1)
					}()
					synctest.Wait()
				}
				done := 0
				for i, next := range tt.want {
					if !reflect.DeepEqual(ran, tt.want[:i+1]) || returned.Load() != int64(done) {
						t.Errorf("with %d batches done, %v have started and %d ops have returned", i, ran, returned.Load())
					}
					proceed <- struct{}{}
					synctest.Wait()
					done += len(next)
				}
			})
		})
	}
}

func TestABatchWaitsBrieflyForTheCallersThatTheLoadPromises(t *testing.T) {
	// Ten callers have just been served, so a batch that one opens expects to reach eight.
	const recent, gap = 10, 100 * time.Microsecond
	for name, tt := range map[string]struct {
		worthWaitingFor, limit int
		// callers arrive one after another, a gap apart. The first does so while the batch before has slowness to go.
		callers  int
		slowness time.Duration
		wantSize int
		wantWait time.Duration
	}{
		"they come":                {8, 100, 9, 0, 8, 7 * gap},
		"they stay away":           {8, 100, 3, 0, 3, longestWait},
		"the limit comes first":    {4, 5, 9, 0, 5, 4 * gap},
		"too few to be worth it":   {9, 100, 3, 0, 1, 0},
		"waiting is off":           {0, 100, 3, 0, 1, 0},
		"the batch before is slow": {8, 100, 3, 3 * longestWait, 3, 3 * longestWait},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var size int
				var wait time.Duration
				began := time.Now()
				b := Batcher[int]{Limit: tt.limit, WorthWaitingFor: tt.worthWaitingFor, lastSize: recent, lastEnded: began, Run: func(ops []int) {
					if ops[0] == 0 {
						size, wait = len(ops), time.Since(began)
					}
				}}
				if tt.slowness > 0 {
					before := make(chan struct{})
					b.unfinished, b.last = 1, before
					time.AfterFunc(tt.slowness, func() { close(before) })
				}
				var callers sync.WaitGroup
				for i := range tt.callers {
					callers.Go(func() { b.Do(i) })
					time.Sleep(gap)
				}
				if callers.Wait(); size != tt.wantSize || wait != tt.wantWait {
					t.Errorf("a batch of %d ran after %s, want %d after %s", size, wait, tt.wantSize, tt.wantWait)
				}
			})
		})
	}
}

func TestRunnableCallersAreLetInUnlessALargeBatchCouldBeUnderWayElsewhere(t *testing.T) {
	// With one processor, another goroutine runs when this one yields. The scheduler makes exceptions, so the majority counts.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const tries = 100
	for name, tt := range map[string]struct {
		remote bool
		size   int
		want   bool
	}{
		"large and local":  {false, mostAwaited, true},
		"small and remote": {true, mostAwaited - 1, true},
		"large and remote": {true, mostAwaited, false},
	} {
		grew := 0
		for range tries {
			led := &group[int]{ops: make([]int, tt.size), done: make(chan struct{})}
			b := Batcher[int]{Limit: 100, Remote: tt.remote, waiting: []*group[int]{led}}
			var caller sync.WaitGroup
			caller.Go(func() { b.Do(0) })
			b.mu.Lock()
			b.yieldToCallers(led)
			grew += len(led.ops) - tt.size
			b.mu.Unlock()
			close(led.done)
			caller.Wait()
		}
		if grew > tries/2 != tt.want {
			t.Errorf("%s: a caller was let in %d times of %d", name, grew, tries)
		}
	}
}

func TestAPanicDoesNotBlockTheNextBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := Batcher[func()]{Limit: 10, Run: func(ops []func()) { ops[0]() }}
		func() {
			defer func() { _ = recover() }()
			b.Do(func() { panic("fault") })
		}()
		ran := false
		if b.Do(func() { ran = true }); !ran {
			t.Error("the next batch did not run")
		}
	})
}

func TestEveryOpRunsOnceBeforeItsCallReturns(t *testing.T) {
	b, limits := Batcher[*int]{Limit: 8, WorthWaitingFor: 2}, rand.New(rand.NewPCG(1, 2))
	b.Run = func(ops []*int) {
		for _, runs := range ops {
			*runs++
		}
		b.SetLimit(1 + limits.IntN(16))
	}
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			for range 200 {
				var runs int
				if b.Do(&runs); runs != 1 {
					t.Errorf("an op ran %d times", runs)
				}
			}
		})
	}
	callers.Wait()
}

func TestALimitThatChangesWhileCallersWait(t *testing.T) {
	// The limit changes before the caller numbered at, while the first batch is still running.
	for name, tt := range map[string]struct {
		from, at, to int
		want         [][]int
	}{
		"a lower one is for later callers": {4, 4, 2, [][]int{{0}, {1, 2, 3}, {4, 5}, {6, 7}, {8}}},
		"a higher one joins batches":       {2, 7, 4, [][]int{{0}, {1, 2, 3, 4}, {5, 6, 7, 8}}},
		"even those that do not fit":       {3, 8, 5, [][]int{{0}, {1, 2, 3, 4, 5, 6}, {7, 8}}},
		"it joins all of them":             {1, 8, 8, [][]int{{0}, {1, 2, 3, 4, 5, 6, 7, 8}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var ran [][]int
			b := Batcher[int]{Limit: tt.from, Run: func(ops []int) {
				time.Sleep(time.Second)
				ran = append(ran, ops)
			}}
			var callers sync.WaitGroup
			began, returned := time.Now(), make([]time.Duration, 9)
			for i := range returned {
				if i == tt.at {
					b.SetLimit(tt.to)
				}
				callers.Go(func() {
					b.Do(i)
					returned[i] = time.Since(began)
				})
				synctest.Wait()
			}
			if callers.Wait(); !reflect.DeepEqual(ran, tt.want) {
				t.Fatalf("%s: the batches were %v", name, ran)
			}
			for place, ops := range ran {
				for _, i := range ops {
					if returned[i] != time.Duration(place+1)*time.Second {
						t.Errorf("%s: a caller in batch %d returned after %s", name, place+1, returned[i])
					}
				}
			}
		})
	}
}
