package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// busy is a store in which something happens between any two of a backup's reads.
type busy struct {
	store.Store
	between func()
}

func (b busy) Gate(name string) store.Gate { return busyGate{b.Store.Gate(name), b.between} }

func (b busy) EachID(gates []string, visit func(string, []store.RememberedID) error) error {
	b.between()
	defer b.between()
	return b.Store.EachID(gates, visit)
}

type busyGate struct {
	store.Gate
	between func()
}

func (g busyGate) EventsAfter(after store.Seq, limit int) ([][]store.Entry, error) {
	g.between()
	defer g.between()
	return g.Gate.EventsAfter(after, limit)
}

func (s *site) move(id, from, to string) {
	s.t.Helper()
	target := queue.Destination{Events: s.Gate(to), Queues: []*queue.Policy{policy("one")}}
	results, err := queue.MoveToGate(MovingFrom(s.Store, from), target, time.Hour, s.find(from, id))
	check(s.t, errors.Join(err, errors.Join(results...)))
}

func TestBackupIsConsistentWheneverSomethingHappens(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		happen func(*site)
		holds  func(*site) bool
	}{
		"a delivered event is there, or its id": {
			func(s *site) { s.deliver("b", "old", "one") },
			func(s *site) bool { return s.find("b", "old") != nil || s.remembers("b", "old") },
		},
		"a moved event is there in one of its gates": {
			func(s *site) { s.move("old", "b", "a") },
			func(s *site) bool { return s.find("b", "old") != nil || s.find("a", "old") != nil },
		},
		"a moved and delivered event is there, or its id in the new gate": {
			func(s *site) { s.move("old", "b", "a"); s.deliver("a", "old", "one") },
			func(s *site) bool { return s.find("b", "old") != nil || s.remembers("a", "old") },
		},
		"an event that one queue still needs is never a bare id": {
			func(s *site) { s.send("a", "new", 1, "one", "two"); s.deliver("a", "new", "one") },
			func(s *site) bool { return s.find("a", "new") != nil || !s.remembers("a", "new") },
		},
		"an event that arrives and moves is never a bare id": {
			func(s *site) { s.send("b", "new", 1, "one"); s.move("new", "b", "a") },
			func(s *site) bool { return s.find("a", "new") != nil || !s.remembers("b", "new") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for moment, happened := 0, true; happened; moment++ {
				from, to, reads := newSite(t), newSite(t), 0
				from.send("b", "old", 1, "one")
				to.restore(from.backUp(busy{from.Store, func() {
					if reads++; reads == moment+1 {
						c.happen(from)
					}
				}}))
				if happened = reads > moment; !c.holds(to) {
					t.Fatalf("not so if it happens at read %d of %d", moment, reads)
				}
				from.stop()
				to.stop()
			}
		})
	}
}

func TestBackupEndsThoughEventsKeepArriving(t *testing.T) {
	t.Parallel()
	from, sent := newSite(t), 0
	path := from.backUp(busy{from.Store, func() {
		if sent++; sent > 200 {
			t.Fatal("the backup is chasing the sender")
		}
		from.send("a", fmt.Sprint(sent), 1, "one")
	}})
	if merged := newSite(t).restore(path); merged.Events == 0 || merged.Known > 0 {
		t.Errorf("restored %+v, want each event once", merged)
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	t.Parallel()
	from := newSite(t)
	from.send("a", "evt", 20, "one", "two")
	from.deliver("a", "evt", "one")
	check(t, queue.SetPaused(from.Gate("a"), "two", true))
	whole := read(t, from.backUp(from.Store))
	refused := func(content []byte) bool {
		_, err := count(readStream(bytes.NewReader(content)), quietly)
		return err != nil
	}
	if refused(whole) || !refused(append(slices.Clone(whole), 0)) {
		t.Fatal("only the whole backup, and nothing after it, must pass")
	}
	for at := range whole {
		changed := slices.Clone(whole)
		changed[at] ^= 1 << (at % 8)
		if !refused(whole[:at]) || !refused(changed) {
			t.Errorf("a cut or a change at byte %d passed", at)
		}
	}
	start := len(magic) + 1
	_, first, err := readFrame(bytes.NewReader(whole[start:]))
	if check(t, err); !refused(slices.Concat(whole[:start], whole[start+headSize+len(first):])) {
		t.Error("a backup passed without its first record")
	}
}

func TestSaveReplacesOnlyABackupAndOnlyWithAWholeOne(t *testing.T) {
	t.Parallel()
	from := newSite(t)
	path := from.backUp(from.Store)
	earlier := read(t, path)
	from.send("a", "evt", 1, "one")
	later := read(t, from.backUp(from.Store))

	if _, err := Save(path, io.LimitReader(bytes.NewReader(later), int64(len(later)-1)), quietly); !errors.Is(err, ErrCut) {
		t.Errorf("saving a cut stream: %v", err)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 || !bytes.Equal(read(t, path), earlier) {
		t.Errorf("the folder has %v, and should have the earlier backup alone", left)
	}
	_, err := Save(path, bytes.NewReader(later), quietly)
	check(t, err)
	if info, _ := os.Stat(path); info.Mode() != 0o600 || !bytes.Equal(read(t, path), later) {
		t.Errorf("the new backup has mode %v and %d bytes", info.Mode(), info.Size())
	}
	for _, other := range []string{from.path, filepath.Dir(path)} {
		if _, err := Save(other, bytes.NewReader(later), quietly); err == nil || !strings.Contains(err.Error(), "is not a") {
			t.Errorf("saving over %s: %v", other, err)
		}
	}
}
