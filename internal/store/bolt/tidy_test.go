package bolt

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func (r *diskRig) put(id string, body []byte) {
	if inserted, err := r.Gate("gate").Insert(insertion(id, body, store.Delivery{})); inserted.Result != store.Stored {
		r.t.Errorf("inserting %s: %+v, %v", id, inserted, err)
	}
}

func (r *diskRig) finish(id string) {
	_, err := exchange(r.Store, 0, stepTo(store.Finished, find(r.t, r.Store, id)))
	must(r.t, err)
}

// folder returns the content of all files in the store's folder.
func (r *diskRig) folder() (files []string) {
	paths, err := filepath.Glob(filepath.Join(filepath.Dir(r.path), "*"))
	must(r.t, err)
	for _, path := range paths {
		files = append(files, testrig.ReadFile(r.t, path))
	}
	return files
}

// content returns every key and value of the data.
func content(t *testing.T, s *Store) string {
	var all strings.Builder
	must(t, s.view(func(tx *bbolt.Tx) error {
		for _, name := range dataBuckets {
			fmt.Fprintf(&all, "%s %d\n", name, tx.Bucket(name).Sequence())
			must(t, tx.Bucket(name).ForEach(func(key, value []byte) error {
				_, err := fmt.Fprintf(&all, "%d %s %d %s\n", len(key), key, len(value), value)
				return err
			}))
		}
		return nil
	}))
	return all.String()
}

// churn makes every kind of write, until the function that it returns is called. That checks that a store
// has what was acknowledged.
func (r *diskRig) churn() (stop func() (check func(*Store))) {
	var stopped atomic.Bool
	var writing sync.WaitGroup
	var rounds int
	states, g := map[string]store.State{}, r.Gate("gate")
	writing.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		var block, memo store.Token
		for ; !stopped.Load() || rounds < 5; rounds++ {
			id, state := "churn"+strconv.Itoa(rounds), store.State(1+random.IntN(4))
			r.put(id, bytes.Repeat([]byte(id), 1+random.IntN(3)*10_000))
			step, next := stepTo(state, find(r.t, r.Store, id)), store.NewToken()
			step.Remember, states[id] = time.Hour, state
			_, stepErr := exchange(r.Store, 0, step)
			_, blockErr := g.WriteBlocks([]store.BlockWrite{{Block: store.Block{ID: 1, Version: next, Notes: make([]byte, 1+random.IntN(9000))}, Replaces: block}})
			_, memoErr := r.WriteMemo("memo", store.Memo{Version: next, Value: []byte(id)}, memo)
			if block, memo = next, next; stepErr != nil || blockErr != nil || memoErr != nil {
				r.t.Error(stepErr, blockErr, memoErr)
			}
		}
	})
	return func() func(*Store) {
		stopped.Store(true)
		writing.Wait()
		return func(s *Store) {
			for id, state := range states {
				if until, _ := s.Gate("gate").Remembered(store.Key{ID: id}); until.IsZero() {
					r.t.Errorf("%s is forgotten", id)
				}
				if entries, _ := s.Gate("gate").Find(store.Key{ID: id}); (len(entries) == 0) != (state == store.Finished) || len(entries) > 0 && entries[0].State != state {
					r.t.Errorf("%s = %+v, want it %v", id, entries, state)
				}
			}
			if memo, err := s.ReadMemo("memo"); string(memo.Value) != "churn"+strconv.Itoa(rounds-1) {
				r.t.Errorf("memo = %s, %v after %d rounds", memo.Value, err, rounds)
			}
		}
	}
}

func TestScrubLeavesNoDeletedByteInTheFolder(t *testing.T) {
	t.Parallel()
	const secret = "Erika Mustermann"
	r := newDiskRig(t)
	for i, repeats := range []int{1, 100, 200_000, 1} {
		r.put("secret"+strconv.Itoa(i), bytes.Repeat([]byte(secret), repeats))
		r.put("neighbour"+strconv.Itoa(i), []byte("stays"))
	}
	for i := range 4 {
		r.finish("secret" + strconv.Itoa(i))
	}
	// A crash can leave a draft, and a failed commit can leave bytes past the last page.
	testrig.WriteFile(t, draftName(r.path), secret)
	testrig.WriteFile(t, r.path+".backup", "someone's")
	info, err := r.handle.Stat()
	must(t, err)
	_, err = r.handle.WriteAt([]byte(secret), info.Size()-100)
	if must(t, err); strings.Count(testrig.ReadFile(t, r.path), secret) < 100_000 {
		t.Fatal("there is nothing to scrub")
	}

	stop := r.churn()
	must(t, r.Scrub())
	check := stop()
	if files := r.folder(); len(files) != 2 || strings.Contains(strings.Join(files, ""), secret) {
		t.Errorf("the secret is in one of %d files, or there are not two", len(files))
	}
	after := r.crashed()
	check(after)
	if request, err := after.Gate("gate").ReadRequest(find(t, after, "neighbour2").Seq, nil); !bytes.Contains(request, []byte("stays")) {
		t.Errorf("the neighbour = %q, %v", request, err)
	}
}

func TestScrubSparesThePagesOfARunningReader(t *testing.T) {
	t.Parallel()
	r, body := newDiskRig(t), bytes.Repeat([]byte("body"), 5000)
	r.put("a", body)
	seq := find(t, r.Store, "a").Seq
	var scrubbing sync.WaitGroup
	must(t, r.view(func(tx *bbolt.Tx) error {
		must(t, r.write(0, func(c *change) { c.wrote(deleteRequest(c.writer, seq)) }))
		scrubbing.Go(func() { must(t, r.Scrub()) })
		time.Sleep(300 * time.Millisecond)
		if !bytes.Contains(appendRequest(nil, tx, seq), body) {
			t.Error("the reader's pages were cleared")
		}
		return nil
	}))
	scrubbing.Wait()
}

// drained stores events of 1 MB each, and finishes nine in ten. Thirty leave a file that is mostly free,
// with 5 MB in use.
func (r *diskRig) drained(events int) {
	for i := range events {
		r.put(strconv.Itoa(i), bytes.Repeat([]byte{byte(i)}, 1<<20))
	}
	for i := range events {
		if i%10 != 0 {
			r.finish(strconv.Itoa(i))
		}
	}
}

func TestFileShrinksByItself(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for seconds")
	}
	t.Parallel()
	r := newDiskRig(t)
	r.drained(30)
	must(t, os.Chmod(r.path, 0o640))
	before := content(t, r.Store)
	var info os.FileInfo
	testrig.Eventually(t, "the file to shrink", func() bool {
		info, _ = os.Stat(r.path)
		return info.Size() <= 8<<20
	})
	if content(t, r.Store) != before || content(t, r.crashed()) != before || info.Mode() != 0o640 || r.mostlyFree() || r.Health().Down != "" {
		t.Errorf("the content differs, or mode = %v, health = %+v", info.Mode(), r.Health())
	}
	if _, err := OpenClosed(r.path); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("opening the new file beside its owner: %v", err)
	}
}

func TestShrinkingLosesNoWrite(t *testing.T) {
	t.Parallel()
	r, events := newDiskRig(t), 30
	if testing.Short() {
		events = 5
	}
	r.drained(events)
	stop := r.churn()
	for range 4 {
		must(t, r.shrink())
	}
	check := stop()
	check(r.Store)
	check(r.crashed())
	if files := r.folder(); len(files) != 1 {
		t.Errorf("there are %d files", len(files))
	}
}

func TestShrinkingFollowsALinkAndSparesAReplacedFile(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{}, "a")
	target := filepath.Join(t.TempDir(), "elsewhere.db")
	must(t, os.Rename(r.path, target))
	must(t, os.Symlink(target, r.path))
	must(t, r.shrink())
	add(t, r.Store, store.Delivery{}, "b")
	if link, _ := os.Readlink(r.path); link != target || backlog(t, r.crashed()).Pending != 2 {
		t.Errorf("the link leads to %q, or an event is lost", link)
	}

	must(t, os.Remove(r.path))
	testrig.WriteFile(t, r.path, "someone's backup")
	var reported error
	r.OnShrinkFailure(func(err error) { reported = err })
	if r.shrinkOrReport() || reported == nil || strings.Join(r.folder(), "") != "someone's backup" {
		t.Errorf("reported %v, or the folder has changed", reported)
	}
	must(t, os.Remove(r.path))
}

func TestScrubNeedsNoRoom(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	r.put("secret", []byte("Erika Mustermann"))
	r.limit(4 << 20)
	for i, err := 0, error(nil); err == nil; i++ {
		_, err = r.Gate("gate").Insert(insertion(strconv.Itoa(i), make([]byte, 2000), store.Delivery{}))
	}
	r.finish("secret")
	if must(t, r.Scrub()); strings.Contains(r.folder()[0], "Erika") {
		t.Error("the secret is still there")
	}
}

// BenchmarkTidying scrubs and shrinks a file of 512 MiB, a quarter of it in use, and reports the longest
// that a commit took meanwhile.
func BenchmarkTidying(b *testing.B) {
	for range b.N {
		s := mustOpen(b, filepath.Join(b.TempDir(), FileName))
		g, body := s.Gate("gate"), bytes.Repeat([]byte("x"), 2<<20)
		for i := range 256 {
			_, err := g.Insert(insertion(strconv.Itoa(i), body, store.Delivery{}))
			must(b, err)
		}
		for i := range 192 {
			_, err := exchange(s, 0, stepTo(store.Finished, find(b, s, strconv.Itoa(i))))
			must(b, err)
		}
		for i, tidy := range []func() error{s.Scrub, s.shrink} {
			name, began, done := []string{"scrub", "shrink"}[i], time.Now(), make(chan error, 1)
			go func() { done <- tidy() }()
			var longest time.Duration
			for len(done) == 0 {
				asked := time.Now()
				must(b, g.Commit(store.Key{ID: store.RandomID()}, time.Hour))
				longest = max(longest, time.Since(asked))
			}
			must(b, <-done)
			b.ReportMetric(time.Since(began).Seconds(), "s/"+name)
			b.ReportMetric(float64(longest.Milliseconds()), "ms-longest-commit/"+name)
		}
		must(b, s.Close())
	}
}

func TestReserveOfADrainedBacklogCountsAsFreeAndIsNotCopied(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{}, "a")
	for range 6 {
		must(t, r.write(0, func(c *change) { c.wrote(fillReserve(c.tx, 100*pendingPerPart)) }))
	}
	if !r.mostlyFree() {
		t.Error("the file does not count as mostly free")
	}
	must(t, r.shrink())
	must(t, r.view(func(tx *bbolt.Tx) error {
		if parts := countParts(tx); parts != 1 {
			t.Errorf("the copy has %d parts of the reserve", parts)
		}
		return nil
	}))
}

// A process that opens the file deletes every draft, including that of one which started at the same time.
func TestCreatingYieldsToAProcessThatWasQuicker(t *testing.T) {
	path := filepath.Join(t.TempDir(), "webhook_gate.db")
	must(t, createFile(path, func(draft string) error {
		must(t, writeEmpty(draft))
		must(t, createFile(path, writeEmpty))
		return removeDrafts(path)
	}))
	if err := createFile(path+"2", func(string) error { return nil }); err == nil {
		t.Error("with neither a draft nor a file, there is no error")
	}
}
