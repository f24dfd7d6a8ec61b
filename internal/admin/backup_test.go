package admin

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/backup"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// serve returns a client for whichever service current returns.
func serve(t *testing.T, current func() *Service) *Client {
	server := httptest.NewServer(NewAPI(func(use func(*Service) error) error { return use(current()) }))
	t.Cleanup(server.Close)
	return NewClient("tcp", server.Listener.Addr().String())
}

// fill gives gate a more than one batch of events.
func (r *bulkRig) fill() {
	for n := range 3 {
		event := &store.Event{Summary: store.Summary{Key: store.Key{ID: fmt.Sprint(n)}}, Request: store.Request{Body: make([]byte, 1<<20)}}
		event.Size = event.Request.SealedSize()
		placed := store.Placement{Queue: store.DefaultQueue, Delivery: store.Delivery{Version: store.NewToken(), State: store.Pending}}
		if _, err := r.Store.Gate("a").Insert(&store.Insertion{Event: event, Placements: []store.Placement{placed}}); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *bulkRig) save(path string) error {
	stream, err := serve(r.t, func() *Service { return r.Service }).Backup(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	defer stream.Close()
	_, err = backup.Save(path, stream, func(backup.Contents) {})
	return err
}

type failingIDs struct{ store.Store }

func (failingIDs) EachID([]string, func(string, []store.RememberedID) error) error {
	return errors.New("connection reset")
}

func TestBackupThatFailsHalfWaySaysWhyAndSavesNothing(t *testing.T) {
	r, folder := newBulkRig(t), t.TempDir()
	r.fill()
	r.Store = failingIDs{r.Store}
	if err := r.save(filepath.Join(folder, "backup")); err == nil || !strings.Contains(err.Error(), "connection reset") {
		t.Errorf("error = %v", err)
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestRestoreStopsWhenAReloadChangesTheStore(t *testing.T) {
	t.Parallel()
	from, first, second, path := newBulkRig(t), newBulkRig(t), newBulkRig(t), filepath.Join(t.TempDir(), "backup")
	from.fill()
	if err := from.save(path); err != nil {
		t.Fatal(err)
	}
	file, err := backup.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	services := make(chan *Service, 2)
	services <- first.Service
	services <- second.Service
	total, err := serve(t, func() *Service { return <-services }).Restore(t.Context(), file, func(Restored) {})
	if err == nil || AsError(err).Code != Conflict || total.Events != 1 {
		t.Errorf("restored %+v, %v", total, err)
	}
	second.expect("a")
}

// stallsOnce is a store whose first insertion times out.
type stallsOnce struct {
	store.Store
	stalled atomic.Bool
}

type stallingGate struct {
	store.Gate
	stalled *atomic.Bool
}

func (s *stallsOnce) Gate(name string) store.Gate {
	return stallingGate{s.Store.Gate(name), &s.stalled}
}

func (g stallingGate) Insert(in *store.Insertion) (store.Inserted, error) {
	if !g.stalled.Swap(true) {
		return store.Inserted{}, os.ErrDeadlineExceeded
	}
	return g.Gate.Insert(in)
}

func TestRestoreOutlastsAStall(t *testing.T) {
	t.Parallel()
	from, to, path := newBulkRig(t), newBulkRig(t), filepath.Join(t.TempDir(), "backup")
	from.fill()
	if err := from.save(path); err != nil {
		t.Fatal(err)
	}
	file, err := backup.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	to.Store = &stallsOnce{Store: to.Store}
	total, err := serve(t, func() *Service { return to.Service }).Restore(t.Context(), file, func(Restored) {})
	if err != nil || total.Events != 3 {
		t.Errorf("restored %+v, %v", total, err)
	}
}
