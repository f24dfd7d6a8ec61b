package queue_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
)

// admitting is a gate on the embedded store, with no worker.
type admitting struct {
	*testing.T
	store.Gate
}

func newAdmitting(t *testing.T) admitting {
	opened, err := bolt.OpenScratch(filepath.Join(t.TempDir(), bolt.FileName))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	return admitting{t, opened.Gate("gate")}
}

// eventRoom holds one of the events that offer makes, and not two.
const eventRoom = 12 << 10

func roomFor(name string, events int64) *queue.Policy {
	return &queue.Policy{Name: name, MaxSize: events * eventRoom}
}

// offer admits the event tenant/id, and says what became of it.
func (a admitting) offer(name, uri string, queues ...*queue.Policy) string {
	a.Helper()
	event := &store.Event{Summary: store.Summary{Key: keyOf(name), Received: time.Now()}, Request: store.Request{URI: uri, Body: make([]byte, 10<<10)}}
	switch admission, err := queue.Admit(a, event, queues); {
	case errors.Is(err, queue.ErrNoRoom):
		return "full"
	case err != nil:
		return err.Error()
	case admission.Queued:
		return strings.TrimSpace("queued " + strings.Join(admission.Overflowed, " "))
	}
	return "duplicate"
}

func keyOf(name string) store.Key {
	if tenant, id, ok := strings.Cut(name, "/"); ok {
		return store.Key{Tenant: tenant, ID: id}
	}
	return store.Key{ID: name}
}

// end gives a delivery a last attempt and a state, as a worker would.
func (a admitting) end(id, in string, state store.State) {
	a.Helper()
	entries, _ := a.Find(keyOf(id))
	for _, entry := range entries {
		if entry.Queue != in {
			continue
		}
		to := entry.Delivery
		to.Version, to.State, to.Attempts, to.History = store.NewToken(), state, 1, []store.Attempt{{At: time.Now(), Status: 500}}
		step := store.Step{Seq: entry.Seq, Version: entry.Version, To: &to}
		if state != store.Dead {
			step.Remember = time.Hour
		}
		if answer, err := a.Exchange(in, &store.Exchange{Now: a.Now(), Steps: []store.Step{step}}); err == nil && answer.Steps[0].Result == store.Applied {
			return
		}
	}
	a.Fatalf("cannot end %s in %s", id, in)
}

// stored describes an event: its URI, and each delivery's state and the length of its history.
func (a admitting) stored(id string) string {
	a.Helper()
	entries, err := a.Find(keyOf(id))
	if err != nil {
		return err.Error()
	}
	sealed, _ := a.ReadRequest(entries[0].Seq, nil)
	request, err := store.DecodeRequest(sealed)
	if err != nil {
		return err.Error()
	}
	text := request.URI
	for _, entry := range entries {
		text += fmt.Sprintf(" %s=%s/%d", entry.Queue, entry.State, len(entry.History))
	}
	return text
}

func (a admitting) expect(got, want string) {
	a.Helper()
	if got != want {
		a.Errorf("got %q, want %q", got, want)
	}
}

func TestFullQueueGetsADeadLetterWhereAnotherHasRoom(t *testing.T) {
	a, small, large := newAdmitting(t), roomFor("small", 1), roomFor("large", 9)
	a.expect(a.offer("1", "/", large, small), "queued")
	a.expect(a.offer("2", "/", small), "full")
	a.expect(a.offer("2", "/", large, small), "queued small")
	a.expect(a.stored("2"), "/ large=pending/0 small=dead/1")
	a.expect(a.offer("2", "/", large, small), "duplicate")
	// Its dead letters are full too, so no queue gets the next.
	a.expect(a.offer("3", "/", large, small), "full")
	a.expect(a.stored("3"), store.ErrNotFound.Error())
}

func TestFullOrderedQueueTurnsTheEventAway(t *testing.T) {
	a, ordered, large := newAdmitting(t), roomFor("ordered", 1), roomFor("large", 9)
	ordered.Order = queue.ByTenant
	a.expect(a.offer("1", "/", large, ordered), "queued")
	a.expect(a.offer("2", "/", large, ordered), "full")
	a.expect(a.stored("2"), store.ErrNotFound.Error())
}

func TestDeadLettersBeyondTheirLimitCountAgainstTheQueue(t *testing.T) {
	a, q := newAdmitting(t), roomFor("q", 1)
	for _, id := range []string{"1", "2"} {
		a.expect(a.offer(id, "/", q), "queued")
		a.end(id, "q", store.Dead)
	}
	a.expect(a.offer("3", "/", q), "full")
}

func TestTenantsThatPileUpLeaveRoomForAnother(t *testing.T) {
	a, q := newAdmitting(t), roomFor("q", 40)
	q.Tenants = true
	var taken []int
	for _, tenant := range []string{"first", "second"} {
		n := 0
		for a.offer(fmt.Sprint(tenant, "/", n), "/", q) == "queued" {
			n++
		}
		taken = append(taken, n)
	}
	if taken[0] < 30 || taken[0] > 33 || taken[1] < 5 {
		t.Errorf("of room for 43 events, the tenants took %v", taken)
	}
	a.expect(a.offer("third/1", "/", q), "queued")
}

func TestCopyOfADeadLetterTakesItsPlace(t *testing.T) {
	a, q := newAdmitting(t), roomFor("q", 1)
	a.offer("1", "/old", q)
	a.end("1", "q", store.Dead)
	a.offer("other", "/", q)
	a.expect(a.offer("1", "/new", q), "full")
	a.expect(a.stored("1"), "/old q=dead/1")
	a.end("other", "q", store.Finished)
	a.expect(a.offer("1", "/new", q), "queued")
	a.expect(a.stored("1"), "/new q=pending/1")
}

func TestCopyGoesOnlyToTheQueuesThatHaveNotHadIt(t *testing.T) {
	for state, want := range map[store.State]string{
		store.Pending:   "/old a=pending/0 b=pending/1",
		store.Delivered: "/old a=delivered/1 b=pending/1",
		store.Finished:  "/new a=delivered/1 b=pending/1",
	} {
		a, queues := newAdmitting(t), []*queue.Policy{roomFor("a", 9), roomFor("b", 9)}
		a.offer("1", "/old", queues...)
		if a.end("1", "b", store.Dead); state != store.Pending {
			a.end("1", "a", state)
		}
		a.expect(a.offer("1", "/new", queues...), "queued")
		a.expect(a.stored("1"), want)
		a.expect(a.offer("1", "/newer", queues...), "duplicate")
	}
}

func TestCopyKeepsTheDeadLetterOfARenamedQueue(t *testing.T) {
	a := newAdmitting(t)
	a.offer("1", "/old", roomFor("old", 9))
	a.end("1", "old", store.Dead)
	a.expect(a.offer("1", "/new", roomFor("renamed", 9)), "queued")
	a.expect(a.stored("1"), "/new old=dead/1 renamed=pending/0")
}

func TestRememberedIDOutranksADeadLetter(t *testing.T) {
	a, q := newAdmitting(t), roomFor("q", 9)
	a.offer("1", "/", q)
	a.end("1", "q", store.Dead)
	if err := a.Commit(keyOf("1"), time.Hour); err != nil {
		t.Fatal(err)
	}
	a.expect(a.offer("1", "/", q), "duplicate")
}

func TestKeptEventGivesWayOnceItsIDIsForgotten(t *testing.T) {
	a, q := newAdmitting(t), roomFor("q", 9)
	a.offer("1", "/old", q)
	a.end("1", "q", store.Delivered)
	a.expect(a.offer("1", "/new", q), "duplicate")
	if _, err := a.Forget(keyOf("1")); err != nil {
		t.Fatal(err)
	}
	a.expect(a.offer("1", "/new", q), "queued")
	a.expect(a.stored("1"), "/new q=pending/1")
}
