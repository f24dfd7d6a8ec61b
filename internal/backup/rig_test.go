package backup

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func quietly(Contents) {}

// site is an embedded store whose gates a and b each have the queues one and two, which no worker drains.
type site struct {
	store.Store
	t     *testing.T
	path  string
	order queue.Order
	// saved is what the latest backup was said to hold, and checked is the same for the latest restore.
	saved, checked Contents
}

func newSite(t *testing.T) *site { return openSite(t, filepath.Join(t.TempDir(), bolt.FileName)) }

func openSite(t *testing.T, path string) *site {
	opened, err := bolt.OpenScratch(path)
	check(t, err)
	s := &site{Store: opened, t: t, path: path}
	t.Cleanup(s.stop)
	return s
}

func (s *site) stop() {
	if s.Store != nil {
		check(s.t, s.Close())
		s.Store = nil
	}
}

func policy(name string) *queue.Policy { return &queue.Policy{Name: name, MaxSize: 1 << 30} }

// send reports whether the event was queued, which a duplicate is not.
func (s *site) send(gate, id string, bodySize int, queues ...string) bool {
	s.t.Helper()
	event := &store.Event{
		Summary: store.Summary{Key: store.Key{ID: id}, Type: "invoice.paid", Subject: "cus_1", Received: time.Now()},
		Request: store.Request{Method: http.MethodPost, Header: http.Header{"X-Id": {id}}, Body: bytes.Repeat([]byte{0xff}, bodySize)},
	}
	var policies []*queue.Policy
	for _, name := range queues {
		policies = append(policies, policy(name))
	}
	admission, err := queue.Admit(s.Gate(gate), event, policies)
	check(s.t, err)
	return admission.Queued
}

// find returns nil for an event that is not stored.
func (s *site) find(gate, id string) []store.Entry {
	s.t.Helper()
	entries, err := s.Gate(gate).Find(store.Key{ID: id})
	if !errors.Is(err, store.ErrNotFound) {
		check(s.t, err)
	}
	return entries
}

func (s *site) remembers(gate, id string) bool {
	s.t.Helper()
	until, err := s.Gate(gate).Remembered(store.Key{ID: id})
	check(s.t, err)
	return !until.IsZero()
}

// change rewrites one delivery, and remembers the id if it has been delivered, as a worker would.
func (s *site) change(gate, id, in string, edit func(*store.Delivery)) {
	s.t.Helper()
	for _, entry := range s.find(gate, id) {
		if entry.Queue != in {
			continue
		}
		step := store.Step{Seq: entry.Seq, Version: entry.Version, To: &entry.Delivery}
		step.To.Version = store.NewToken()
		edit(step.To)
		if step.To.Measure(&entry.Summary); step.To.State >= store.Delivered && !entry.IsRandom() {
			step.Remember = time.Hour
		}
		answer, err := s.Gate(gate).Exchange(in, &store.Exchange{Now: time.Now(), Steps: []store.Step{step}})
		if check(s.t, err); answer.Steps[0].Result == store.Applied {
			return
		}
	}
	s.t.Fatalf("could not change %s in queue %s", id, in)
}

func (s *site) deliver(gate, id, in string) {
	s.t.Helper()
	s.change(gate, id, in, func(d *store.Delivery) { d.State = store.Finished })
}

func (s *site) backlog(gate, name string) *store.Backlog {
	s.t.Helper()
	backlog, err := s.Gate(gate).Backlog(name)
	check(s.t, err)
	return &backlog
}

// backUp returns the path of a backup of from, which is the site's store or a wrapper of it.
func (s *site) backUp(from store.Store) string {
	s.t.Helper()
	var stream bytes.Buffer
	check(s.t, Write(s.t.Context(), &stream, from, map[string][]string{"a": {"one", "two"}, "b": {"one", "two"}}))
	path := filepath.Join(s.t.TempDir(), "backup")
	saved, err := Save(path, &stream, quietly)
	check(s.t, err)
	s.saved = saved
	return path
}

func (s *site) target() Target {
	queues := map[string]queue.Order{"one": s.order, "two": s.order}
	return Target{Store: s.Store, Gates: map[string]map[string]queue.Order{"a": queues, "b": queues}}
}

var errInterrupted = errors.New("interrupted")

// restoreSome merges up to most batches, and reports whether that was all.
func (s *site) restoreSome(path string, most int) (total Merged, whole bool) {
	s.t.Helper()
	file, err := Open(path)
	check(s.t, err)
	defer file.Close()
	s.checked, err = file.Check(quietly)
	check(s.t, err)
	err = file.Batches(func(batch []byte, _ bool) error {
		if most--; most < 0 {
			return errInterrupted
		}
		merged, err := Merge(s.t.Context(), s.target(), bytes.NewReader(batch))
		total.Add(merged)
		return err
	})
	if !errors.Is(err, errInterrupted) {
		check(s.t, err)
	}
	return total, err == nil
}

func (s *site) restore(path string) Merged {
	s.t.Helper()
	total, _ := s.restoreSome(path, 1<<30)
	return total
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), bolt.FileName)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}
