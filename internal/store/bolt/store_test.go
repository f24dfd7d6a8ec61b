package bolt

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/storetest"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestMain(m *testing.M) { testrig.RunWaitingTests(m) }

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path, nil)
	must(t, err)
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// insertion has one delivery like d, which is pending unless it has a state, in the queue "q".
func insertion(id string, body []byte, d store.Delivery) *store.Insertion {
	event := &store.Event{Summary: store.Summary{Key: store.Key{ID: id}, Type: "invoice.paid"}, Request: store.Request{Body: body}}
	event.Size = event.Request.SealedSize()
	d.Version, d.State = store.NewToken(), cmp.Or(d.State, store.Pending)
	d.Measure(&event.Summary)
	return &store.Insertion{Event: event, Placements: []store.Placement{{Queue: "q", Delivery: d}}}
}

func add(t testing.TB, s *Store, d store.Delivery, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if inserted, err := s.Gate("gate").Insert(insertion(id, make([]byte, 500), d)); inserted.Result != store.Stored {
			t.Fatalf("inserting %s: %+v, %v", id, inserted, err)
		}
	}
}

func find(t testing.TB, s *Store, id string) store.Entry {
	t.Helper()
	entries, err := s.Gate("gate").Find(store.Key{ID: id})
	must(t, err)
	return entries[0]
}

// exchange makes the steps, and takes up to most deliveries.
func exchange(s *Store, most int, steps ...store.Step) (*store.Exchanged, error) {
	now := time.Now()
	return s.Gate("gate").Exchange("q", &store.Exchange{
		Now: now, LeaseUntil: now.Add(time.Hour), Steps: steps, Take: &store.Take{Owner: store.NewToken(), Most: most, MaxLeases: 1000},
	})
}

// stepTo returns the step that gives a delivery a state.
func stepTo(state store.State, e store.Entry) store.Step {
	step := store.Step{Seq: e.Seq, Version: e.Version, Owner: e.Owner, To: &e.Delivery}
	step.To.Version, step.To.State = store.NewToken(), state
	return step
}

func backlog(t testing.TB, s *Store) store.Backlog {
	t.Helper()
	backlog, err := s.Gate("gate").Backlog("q")
	must(t, err)
	return backlog
}

func TestEmbeddedStoreConforms(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), FileName)
		must(t, createRoomy(path))
		return func() store.Store { return mustOpen(t, path) }
	})
}

func TestPruningRemovesExpiredIDsFromMemoryAndFile(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, filepath.Join(t.TempDir(), FileName))
		defer func() { must(t, s.Close()) }()
		g := s.Gate("gate")
		must(t, g.Commit(store.Key{ID: "stays"}, time.Hour))
		for i := range 50 {
			must(t, g.Commit(store.Key{ID: strconv.Itoa(i)}, time.Millisecond))
		}
		testrig.Eventually(t, "one id is left", func() bool {
			s.prune()
			var chunks int
			must(t, s.db.View(func(tx *bbolt.Tx) error { chunks = tx.Bucket(idsBucket).Stats().KeyN; return nil }))
			s.mu.Lock()
			defer s.mu.Unlock()
			return chunks == 1 && len(s.ids) == 1
		})
		if claim, _ := g.Claim(store.Key{ID: "stays"}, 1, time.Second); claim != store.Done {
			t.Errorf("the live id is %v", claim)
		}
	})
}

func TestNewerEmbeddedFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	s := mustOpen(t, path)
	must(t, s.db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket(metaBucket).Put(formatKey, store.Encoder(nil).Int(store.FormatVersion+1).Seal())
	}))
	must(t, s.Close())
	if _, err := Open(path, nil); err == nil || !strings.Contains(err.Error(), "newer Webhook Gate") {
		t.Errorf("error = %v", err)
	}
}

func FuzzIDs(f *testing.F) {
	f.Add([]byte(store.Encoder(nil).Int(0).Bytes(make([]byte, digestSize))))
	f.Fuzz(func(t *testing.T, unsealed []byte) {
		if chunk, err := decodeIDs(make([]byte, 12), store.Encoder(bytes.Clone(unsealed)).Seal()); err == nil && len(chunk.digests)%digestSize != 0 {
			t.Fatalf("%d bytes of digests", len(chunk.digests))
		}
	})
}

func FuzzEmbeddedFile(f *testing.F) {
	path := filepath.Join(f.TempDir(), FileName)
	s := mustOpen(f, path)
	must(f, s.Gate("gate").Commit(store.Key{ID: "a"}, time.Hour))
	add(f, s, store.Delivery{State: store.Dead}, "b")
	must(f, s.Close())
	sound := testrig.ReadFile(f, path)
	f.Add(uint8(2), uint8(10), []byte{0xff})
	// A page's structure is at its start.
	f.Fuzz(func(t *testing.T, page, offset uint8, damage []byte) {
		content := []byte(sound)
		copy(content[(int(page)*fileOptions(false).PageSize+int(offset))%len(content):], damage)
		path := testrig.WriteFile(t, filepath.Join(t.TempDir(), FileName), string(content))
		if s, err := Open(path, nil); err == nil {
			must(t, s.Close())
		} else if testrig.ReadFile(t, path) != string(content) {
			t.Fatalf("a file that was refused has changed: %v", err)
		}
	})
}
