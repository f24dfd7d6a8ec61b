package problem

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

var start = time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)

// scene is one gate and a clock.
type scene struct {
	t *testing.T
	Facts
	gate   *Gate
	events int
}

func newScene(t *testing.T, queues ...Queue) *scene {
	s := &scene{t: t, Facts: Facts{Now: start, Gates: []Gate{{Name: "shop", Evidence: new(Evidence), Queues: queues}}}}
	s.gate = &s.Gates[0]
	s.gate.HasTenant = func(name string) bool { return name != "removed" }
	return s
}

func (s *scene) wait(d time.Duration) { s.Now = s.Now.Add(d) }

// expect takes each problem as its code, followed by its tenant if it has one.
func (s *scene) expect(want ...string) []Problem {
	s.t.Helper()
	var got []string
	list := List(s.Facts)
	for _, p := range list {
		if got = append(got, strings.TrimSpace(string(p.Code)+" "+p.Tenant)); !strings.HasSuffix(p.Text, ".") || !strings.HasSuffix(p.Advice, ".") {
			s.t.Errorf("%+v lacks a sentence", p)
		}
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		s.t.Fatalf("got %q, want %q", got, want)
	}
	return list
}

// answer has the receiver answer a new event with each status. Zero is a failed dial.
func (s *scene) answer(tenant string, statuses ...int) {
	for _, status := range statuses {
		s.events++
		s.answerTo(tenant, fmt.Sprint("evt_", s.events), status)
	}
}

func (s *scene) answerTo(tenant, id string, status int) {
	record := &outcome.Record{Result: outcome.Result{Outcome: outcome.Failed, Reason: outcome.ReceiverStatus, Status: status}, Began: s.Now, Authentic: true, Tenant: tenant, ID: id}
	switch status {
	case 0:
		record.Reason = outcome.ReceiverUnreachable
	case 200:
		record.Outcome, record.Reason = outcome.Delivered, ""
	}
	if len(s.gate.Queues) == 0 {
		s.gate.Evidence.Request(record, 0)
		return
	}
	record.Queue = s.gate.Queues[0].Name
	s.gate.Evidence.Attempt(record)
}

func (s *scene) reject(tenant string, why outcome.Reason, times int) {
	for range times {
		s.gate.Evidence.Request(&outcome.Record{Result: outcome.Refusal(why, nil), Began: s.Now, Tenant: tenant, UnknownTenant: strings.HasPrefix(tenant, "stranger")}, 0)
	}
}

func TestInlineReceiver(t *testing.T) {
	s := newScene(t)
	s.answer("", 200, 0, 200, 500, 200, 200, 200, 200, 200, 200, 200, 200, 200, 200)
	s.expect()
	for range 10 {
		s.answerTo("", "poison", 502)
	}
	s.expect()
	s.answerTo("", "poison", 200)

	s.wait(time.Hour)
	began := s.Now
	s.answer("", 0, 0)
	s.expect()
	s.wait(time.Minute)
	s.answer("", 0)
	if p := s.expect("receiver_down")[0]; !p.Since.Equal(began) || !strings.Contains(p.Text, clock(s.Now)) {
		t.Errorf("got %+v", p)
	}
	s.answer("", 200)
	s.expect()

	s.answer("", 500, 500, 200, 500)
	s.expect("receiver_failing")
	s.wait(time.Hour)
	s.expect("receiver_failing")
	s.answer("", 200)
	s.expect()
}

func TestAQuietGatesOneFailedDialCountsOnceItHasStood(t *testing.T) {
	s := newScene(t)
	s.answer("", 0)
	s.expect()
	s.wait(silence)
	s.expect("receiver_down")
	s.answer("", 200)
	s.expect()

	s = newScene(t)
	s.answer("a", 0)
	s.answer("b", 200)
	s.wait(silence)
	s.expect()
}

func TestTenantsAreNamedOnlyWhenTheyFailAlone(t *testing.T) {
	s := newScene(t)
	s.answer("a", 500, 500, 500)
	s.answer("b", 200)
	s.expect("receiver_failing a")

	s = newScene(t)
	for _, tenant := range []string{"a", "b", "c"} {
		s.answer(tenant, 0, 0, 0)
	}
	s.expect("receiver_down")
	s.answer("b", 200)
	s.expect()
}

func TestQueue(t *testing.T) {
	backlog := &store.Backlog{}
	s := newScene(t, Queue{Name: "billing", MaxSize: 100_000, Backlog: backlog})
	s.expect()
	*backlog = store.Backlog{Pending: 4, PendingBytes: 50_000, Oldest: s.Now}
	s.answer("", 429, 429, 429)
	s.expect()
	s.answer("", 0, 0, 0)
	s.expect("receiver_down")

	s.gate.Queues[0].OldestAttempt = &store.Attempt{At: s.Now, Reason: string(outcome.ReceiverUnreachable)}
	backlog.Settings.Pauses = []store.Pause{{From: s.Now}}
	if p := s.expect("paused")[0]; !p.Since.Equal(start) || !strings.Contains(p.Text, clock(start)+", with receiver_unreachable") {
		t.Errorf("got %+v", p)
	}
	s.wait(time.Hour)
	s.expect("paused")
	backlog.Settings.Pauses = nil
	s.expect("backlog_old")

	backlog.Oldest = s.Now
	s.gate.Evidence.Request(&outcome.Record{Result: outcome.Refusal(outcome.QueueFull, nil), Began: s.Now, Authentic: true}, 60_000)
	s.expect("queue_full")
	backlog.PendingBytes = 1000
	s.expect()

	s.answer("", 500, 500, 500)
	*backlog = store.Backlog{Dead: 41}
	if p := s.expect("receiver_failing", "dead_letters")[1]; p.Text != "Queue billing of gate shop has 41 dead letters." {
		t.Errorf("got %+v", p)
	}
	s.gate.Queues[0].Removed = true
	s.expect("stranded")
	s.gate.Queues[0].Removed, *backlog = false, store.Backlog{}
	s.expect()
	s.wait(OldBacklog)
	for used, want := range map[int64]string{95_000: "is nearly full", 300_000: "is full"} {
		if backlog.PendingBytes = used; !strings.Contains(s.expect("queue_full")[0].Text, want) {
			t.Errorf("a queue with %d bytes does not say that it %s", used, want)
		}
	}
}

func TestSignatures(t *testing.T) {
	s := newScene(t)
	for i := range 1000 {
		s.reject(fmt.Sprint("stranger", i), scheme.TimestampTooOld, 5)
	}
	s.reject("scanned", scheme.MissingHeader, 100)
	if len(s.gate.Evidence.signatures) > 0 {
		t.Error("strangers grow the evidence")
	}
	s.answer("busy", 200)
	s.reject("busy", scheme.BadSignature, 50)
	s.reject("quiet", scheme.BadSignature, 1)
	s.reject("removed", scheme.BadSignature, 3)
	s.reject("wrong", scheme.BadSignature, 3)
	s.expect("signatures_failing wrong")

	s.wait(10 * time.Minute)
	s.answer("busy", 200)
	s.answer("wrong", 200)
	if p := s.expect("signatures_failing quiet")[0]; !p.Since.Equal(start) || !Ready(s.Facts) {
		t.Errorf("got %+v, ready %v", p, Ready(s.Facts))
	}
	s.wait(memory)
	s.expect()
}

func TestRefusalsThatAStrangerCanCause(t *testing.T) {
	s := newScene(t)
	s.reject("", scheme.UntrustedAddress, 2)
	s.wait(time.Hour)
	s.expect()
	s.reject("", scheme.UntrustedAddress, 1)
	if p := s.expect("signatures_failing")[0]; strings.Contains(p.Text, "signed") || !strings.Contains(p.Advice, "remote_ip") {
		t.Errorf("got %+v", p)
	}
	for why, want := range map[outcome.Reason]string{
		scheme.KeyUnavailable: "signatures_failing", scheme.NotConfirmed: "signatures_failing", outcome.OutOfMemory: "memory_full",
	} {
		s = newScene(t)
		s.reject("", why, 3)
		if p := s.expect(want)[0]; strings.Contains(p.Advice, "secret") {
			t.Errorf("got %+v", p)
		}
		s.answer("", 200)
		s.expect()
	}
}

func TestRefusalsShowThoughTheStoreSeemsHealthy(t *testing.T) {
	const small, large = 100, 200_000
	for _, why := range []outcome.Reason{outcome.StoreDown, outcome.NotDurable} {
		s := newScene(t, Queue{Name: "billing"})
		refused, queued := outcome.Refusal(why, nil), outcome.Result{Outcome: outcome.Queued}
		send := func(result outcome.Result, size, times int) {
			for range times {
				s.gate.Evidence.Request(&outcome.Record{Result: result, Began: s.Now, Authentic: true}, size)
			}
		}
		// A blip at a busy gate.
		send(refused, small, 500)
		send(queued, small, 1)
		s.expect()

		// One large event is retried every hour, while small ones pass.
		for range enough {
			s.expect()
			s.wait(time.Hour)
			send(refused, large, 1)
			send(queued, small, 10)
		}
		if p := s.expect("store_refusing")[0]; !p.Since.Equal(start.Add(time.Hour)) || !strings.Contains(p.Text, "3 times") {
			t.Errorf("got %+v", p)
		}
		s.Store.Down = "full"
		s.expect("store_down")
		s.Store.Down = ""
		s.wait(refusalMemory)
		s.expect()

		send(refused, large, 1)
		send(queued, large, 1)
		s.expect("store_refusing")
		s.wait(silence)
		s.expect()
	}
}

func TestStoreAndKeys(t *testing.T) {
	s := newScene(t)
	s.Store = store.Health{Down: "full", MayEvict: "allkeys-lru", Reset: s.Now}
	s.Unrestored = &Unrestored{Path: "/my data/file", HasIDs: true}
	s.gate.KeyFaults = []keys.Fault{{Kind: keys.Unreadable, Tenant: "a", Keys: 1}, {Kind: keys.NoKeys, Tenant: "b"}}
	list := s.expect("store_down", "store_unsafe", "store_reset", "no_keys b", "keys_stale a", "stranded")
	if !strings.Contains(list[5].Advice, "restore '/my data/file'") {
		t.Errorf("got %+v", list[5])
	}

	var onsets Onsets
	for _, step := range []struct {
		list     []Problem
		complete bool
		since    time.Duration
	}{{List(s.Facts), true, 0}, {nil, false, 0}, {List(s.Facts), true, 0}, {nil, true, 0}, {List(s.Facts), true, 4 * time.Hour}} {
		if onsets.Date(step.list, s.Now, step.complete); step.list != nil && step.list[0].Since.Sub(start) != step.since {
			t.Errorf("at %s, it is since %s", s.Now, step.list[0].Since)
		}
		s.wait(time.Hour)
	}
	s.wait(memory)
	s.Store.Down, s.Store.MayEvict, s.Unrestored, s.gate.KeyFaults = "", "", nil, nil
	s.expect()
}

func TestReady(t *testing.T) {
	queueing, keyless := Gate{Queues: []Queue{{Name: "default"}}}, Gate{KeyFaults: []keys.Fault{{Kind: keys.NoKeys}}}
	for name, c := range map[string]struct {
		health store.Health
		gates  []Gate
		want   bool
	}{
		"healthy":             {store.Health{MayEvict: "lru"}, []Gate{queueing}, true},
		"no gate":             {store.Health{}, nil, false},
		"down":                {store.Health{Down: "away"}, []Gate{{}, queueing}, false},
		"down but forwards":   {store.Health{Down: "away"}, []Gate{{WorksWithoutStore: true}}, true},
		"another master down": {store.Health{Down: "full", Spared: []string{"b"}}, []Gate{{Name: "a"}, {Name: "b"}}, true},
		"its master down":     {store.Health{Down: "full", Spared: []string{"b"}}, []Gate{{Name: "a"}}, false},
		"not durable":         {store.Health{NotDurable: "no"}, []Gate{queueing}, false},
		"no keys":             {store.Health{}, []Gate{keyless}, false},
		"one gate with keys":  {store.Health{}, []Gate{keyless, {}}, true},
	} {
		if got := Ready(Facts{Store: c.health, Gates: c.gates}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAStuckEventsRepeatsAreNoOutage(t *testing.T) {
	s := newScene(t, Queue{Name: "default"})
	s.answerTo("", "stuck", 503)
	s.answer("", 200)
	repeat := outcome.Record{
		Result: outcome.Result{Outcome: outcome.Failed, Reason: outcome.ReceiverStatus, Status: 503},
		Began:  s.Now, Authentic: true, ID: "stuck", Queue: "default", Repeats503: true,
	}
	for range 5 {
		s.gate.Evidence.Attempt(&repeat)
	}
	s.expect()
	for range enough {
		s.answerTo("", "stuck", 503)
	}
	s.expect("receiver_down")

	// The queue has heard that another node had an answer.
	s.gate.Evidence.Attempt(&repeat)
	s.expect()
}
