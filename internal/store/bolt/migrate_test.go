package bolt

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/format1"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// releasedFile returns a copy of the file that the format 1 build wrote.
func releasedFile(t testing.TB) string {
	unzipped, err := gzip.NewReader(strings.NewReader(testrig.ReadFile(t, "../../../testdata/format-1/embedded.db.gz")))
	must(t, err)
	content, err := io.ReadAll(unzipped)
	must(t, err)
	return testrig.WriteFile(t, filepath.Join(t.TempDir(), FileName), string(content))
}

func edit(t testing.TB, path string, change func(*bbolt.Tx) error) {
	db, err := bbolt.Open(path, 0, fileOptions(false))
	must(t, err)
	must(t, errors.Join(db.Update(change), db.Close()))
}

func listAll(t testing.TB, s *Store, gate string, state store.State) []store.Entry {
	entries, err := s.Gate(gate).List(store.Page{Queue: format1.Queue, State: state, Limit: 1 << 30})
	must(t, err)
	return entries
}

func TestReleasedFileOpensWhole(t *testing.T) {
	t.Parallel()
	path := releasedFile(t)
	for range 2 {
		s := mustOpen(t, path)
		g := s.Gate("shop")
		var got []string
		for state := store.Pending; state < store.Finished; state++ {
			for _, e := range listAll(t, s, "shop", state) {
				sealed, err := g.ReadRequest(e.Seq, nil)
				must(t, err)
				request, err := store.DecodeRequest(sealed)
				must(t, err)
				if _, err := g.Find(e.Key); err != nil || e.Group != store.GroupOf("acme") || e.Summary.Size != int64(len(sealed)) || !bytes.Contains(request.Body, []byte(e.ID)) {
					t.Errorf("%+v has the body %q, %v", e, request.Body, err)
				}
				got = append(got, fmt.Sprint(e.ID, " ", e.State, " ", e.Attempts, len(e.History)))
			}
		}
		if want := "retrying pending 1 1, waiting pending 0 0, dead dead 1 1, kept delivered 1 1"; strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
		if backlog, _ := g.Backlog(format1.Queue); !backlog.Settings.Paused() {
			t.Errorf("the pause is lost: %+v", backlog)
		}
		for _, key := range []store.Key{{ID: "inline"}, {Tenant: "acme", ID: "kept"}, {Tenant: "acme", ID: "waiting"}} {
			if claim, _ := g.Claim(key, 1, time.Second); claim != store.Done {
				t.Errorf("claim of %v = %v", key, claim)
			}
		}
		must(t, s.Close())
	}
}

// firstOld is later than the released file's events.
const firstOld store.Seq = 1 << 51

// putOld adds the nth format 1 event of the gate "old". Its state, attempts and due time follow from n.
func putOld(tx *bbolt.Tx, n int, id string, request []byte) error {
	seq := firstOld + store.Seq(n)
	summary := store.Encoder(nil).Text("").Text(id).Text("paid").Text("").Int(7).Seal()
	record := store.Encoder(nil).Text("old").Bytes(summary).Int(int64(n%3 + 1)).Int(int64(seq)).Int(int64(n % 5)).Int(1).Int(int64(seq)).Int(int64(seq) + 9).Int(0).Seal()
	return errors.Join(appendOnly(tx, recordsBucket).Put(numberKey(seq), record), appendOnly(tx, requestsBucket).Put(numberKey(seq), request))
}

// A transaction is in the file whole or not at all, so a kill leaves one of the files that this copies.
func TestMigrationSurvivesAKillAtAnyPoint(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs enough events for three transactions")
	}
	t.Parallel()
	const events = 2*migratedAtOnce + 100
	path := releasedFile(t)
	edit(t, path, func(tx *bbolt.Tx) (err error) {
		// The last fifty have the ids of the first fifty, two transactions earlier.
		for n := range events + 50 {
			err = errors.Join(err, putOld(tx, n, strconv.Itoa(n%events), []byte("request")))
		}
		return err
	})
	var killed []string
	s, err := Open(path, func(commit func() error) error {
		err := commit()
		killed = append(killed, testrig.WriteFile(t, fmt.Sprint(path, len(killed)), testrig.ReadFile(t, path)))
		return err
	})
	must(t, err)
	if must(t, s.Close()); len(killed) != 3 {
		t.Fatalf("the migration took %d transactions", len(killed))
	}
	for _, path := range killed {
		edit(t, path, func(tx *bbolt.Tx) error {
			if d := store.Open(tx.Bucket(metaBucket).Get(formatKey)); d.Int() != 2 {
				t.Errorf("a format 1 build would accept %s", path)
			}
			return nil
		})
		s, count := mustOpen(t, path), 0
		for state := store.Pending; state < store.Finished; state++ {
			for _, e := range listAll(t, s, "old", state) {
				n := int(e.Seq - firstOld)
				found, err := s.Gate("old").Find(e.Key)
				if count++; err != nil || found[0].Seq != e.Seq || n < 50 || e.ID != strconv.Itoa(n%events) ||
					e.State != store.State(n%3+1) || e.Attempts != n%5 || store.SeqAt(e.Due) != e.Seq+9 {
					t.Fatalf("%s: event %d is %+v, %v", path, n, e, err)
				}
			}
		}
		if backlog, _ := s.Gate("shop").Backlog(format1.Queue); count != events || backlog.Pending != 2 || !backlog.Settings.Paused() {
			t.Errorf("%s has %d events, and %+v", path, count, backlog)
		}
		must(t, s.Close())
	}
}

func TestDamagedOldRecordBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	path := releasedFile(t)
	edit(t, path, func(tx *bbolt.Tx) error {
		records, key := tx.Bucket(recordsBucket), numberKey(firstOld)
		return errors.Join(putOld(tx, 0, "victim", []byte("request")), putOld(tx, 3, "sound", []byte("request")),
			records.Put(key, bytes.Replace(records.Get(key), []byte("victim"), []byte("vintim"), 1)))
	})
	s := mustOpen(t, path)
	defer func() { must(t, s.Close()) }()
	if dead, pending := listAll(t, s, "old", store.Dead), listAll(t, s, "old", store.Pending); len(dead) != 1 || !dead[0].Damaged || len(pending) != 1 {
		t.Errorf("dead = %+v, pending = %+v", dead, pending)
	}
}

func TestOldFileThatHasLostAnEventIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	path := releasedFile(t)
	edit(t, path, func(tx *bbolt.Tx) error { return tx.Bucket(requestsBucket).Put(numberKey(firstOld), []byte("request")) })
	before := testrig.ReadFile(t, path)
	if _, err := Open(path, nil); !errors.Is(err, store.ErrDamaged) || testrig.ReadFile(t, path) != before {
		t.Errorf("error = %v, or the file was changed", err)
	}
}
