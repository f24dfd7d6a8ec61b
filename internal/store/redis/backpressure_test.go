package redis

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func settling(steps, concurrency int) *store.Exchange {
	return &store.Exchange{Steps: make([]store.Step, steps), Take: &store.Take{Most: steps, MaxLeases: concurrency}}
}

func TestAnswersWaitOnlyWhileSendersOutrunABriskQueue(t *testing.T) {
	const round = 2 * time.Millisecond
	// In a scene, the queue takes over from another and is alone for a while. It then has a timed round, and a batch
	// of insertions follows. One round later, next happens.
	type scene struct {
		exchange          *store.Exchange
		alone, timedRound time.Duration
		// pause comes before the batch, and age is how long its first insertion has waited.
		pause, age time.Duration
		size       int
		next       func(*backpressure)
	}
	nothing := func(*backpressure) {}
	for name, c := range map[string]struct {
		change func(*scene)
		held   time.Duration
		limit  int
	}{
		"a flood":              {func(*scene) {}, round, 16},
		"the queue runs dry":   {func(s *scene) { s.next = (*backpressure).lift }, round, mostInserts},
		"the receiver stalls":  {func(s *scene) { s.next = nothing }, longestRound, 16},
		"it stalled before":    {func(s *scene) { s.pause = longestRound }, 0, 16},
		"only a few settle":    {func(s *scene) { s.next = func(b *backpressure) { b.beginRound("q", settling(2, 16)) } }, longestRound, 16},
		"fewer than a round's": {func(s *scene) { s.size = 15 }, 0, 16},
		"very many senders":    {func(s *scene) { s.age = oldestHeld + 1 }, 0, mostInserts},
		"senders grow old":     {func(s *scene) { s.age = oldestHeld }, round, mostInserts},
		"a slow queue":         {func(s *scene) { s.timedRound = briskRound }, 0, mostInserts},
		"a queue long idle":    {func(s *scene) { s.pause = briskFor + 1 }, 0, mostInserts},
		"an ordered queue":     {func(s *scene) { s.exchange = settling(1, 16) }, 0, mostInserts},
		"a wide queue":         {func(s *scene) { s.exchange, s.size = settling(16, mostInserts+1), mostInserts }, 0, mostInserts},
		"two queues":           {func(s *scene) { s.alone = round }, 0, mostInserts},
		"a bulk change":        {func(s *scene) { s.exchange = &store.Exchange{Steps: make([]store.Step, 100)} }, 0, mostInserts},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := scene{exchange: settling(16, 16), alone: briskFor, timedRound: round, size: 16}
			s.next = func(b *backpressure) { b.beginRound("q", s.exchange) }
			c.change(&s)

			var b backpressure
			b.beginRound("other", s.exchange)
			b.beginRound("q", s.exchange)
			time.Sleep(s.alone)
			b.beginRound("q", s.exchange)
			time.Sleep(s.timedRound)
			b.beginRound("q", s.exchange)
			time.Sleep(s.pause)
			sent := time.Now()
			hold := b.holdFor(s.size, sent.Add(-s.age))
			defer time.AfterFunc(round, func() { s.next(&b) }).Stop()
			hold.wait()
			if limit := b.limitAfter(sent.Add(-s.age)); time.Since(sent) != c.held || limit != c.limit {
				t.Errorf("%s: held for %s with a limit of %d, want %s and %d", name, time.Since(sent), limit, c.held, c.limit)
			}
		})
	}
}

// seemBrisk makes the node take its queue for a brisk one, in a round that does not end by itself.
func (n node) seemBrisk(concurrency int) {
	b, later := &n.backpressure, time.Now().Add(time.Hour)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endRound()
	b.queue, b.leases, b.began, b.briskUntil = queueName, concurrency, later, later
}

func TestAHeldEventIsAlreadyStoredAndIsAnsweredWhenTheQueueMovesOn(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t, "--appendonly", "no")
	n := open(t, Config{URL: server.URL(), Durability: &Durability{Unchecked: true}})
	n.add(insertion("before the first audit", 10, 0))
	n.take(1)

	for name, moveOn := range map[string]func(){
		"it runs dry": func() { n.take(1000) },
		"a round begins": func() {
			exchange := settling(fewestSteps, 1)
			exchange.Take.Most = 0
			_, err := n.Exchange(queueName, exchange)
			check(t, err)
		},
	} {
		// A stalled machine can make an insertion too old to be held, so this tries until one is.
		var answered chan error
		tries := 0
		testrig.Eventually(t, "an answer that is held", func() bool {
			n.seemBrisk(1)
			tries++
			in, answer, before := insertion(fmt.Sprint(name, tries), 10, 0), make(chan error, 1), n.backlog().Pending
			go func() {
				_, err := n.Insert(in)
				answer <- err
			}()
			testrig.Eventually(t, "the event in Redis", func() bool { return n.backlog().Pending > before })
			time.Sleep(50 * time.Millisecond)
			answered = answer
			return len(answer) == 0
		})
		moveOn()
		testrig.Eventually(t, "the answer once "+name, func() bool { return len(answered) > 0 })
		check(t, <-answered)
	}
}

func TestOnlyATakeWithRoomToSpareLiftsTheBackpressure(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: testrig.StartRedis(t, "--appendonly", "no").URL(), Durability: &Durability{Unchecked: true}})
	n.add(insertion("first", 10, 0))
	n.add(insertion("second", 10, 0))
	n.seemBrisk(1)
	if n.take(1); n.backpressure.briskUntil.IsZero() {
		t.Error("a full take lifted it")
	}
	if n.take(2); !n.backpressure.briskUntil.IsZero() {
		t.Error("it outlasted a take that ran dry")
	}
}

func TestAnInsertionThatHasWaitedLongIsNotHeld(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: testrig.StartRedis(t, "--appendonly", "no").URL(), Durability: &Durability{Unchecked: true}})
	n.add(insertion("before the first audit", 10, 0))
	in, op := insertion("old", 10, 0), &insertOp{arrived: time.Now().Add(-2 * oldestHeld)}
	op.pack(n.name, in, int(in.Event.Request.SealedSize()), 0)
	n.seemBrisk(1)
	defer n.backpressure.lift()
	var answered atomic.Bool
	go func() {
		n.runUnderBackpressure([]*insertOp{op})
		answered.Store(true)
	}()
	testrig.Eventually(t, "the answer", answered.Load)
}

func TestARedisThatTurnsSlowUnderBackpressureFailsNoSender(t *testing.T) {
	t.Parallel()
	relay := testrig.StartRelay(t, testrig.StartRedis(t, "--appendonly", "no").Addr())
	n := open(t, Config{URL: "redis://" + testrig.Addr(relay.Port), Durability: &Durability{Unchecked: true}})
	n.seemBrisk(2)
	tries := 0
	testrig.Eventually(t, "batches as small as a round", func() bool {
		tries++
		n.add(insertion(fmt.Sprint("alone", tries), 10, 0))
		return n.inserts.Limit == 2
	})
	n.backpressure.began = time.Time{}

	// In batches of two, the last sender's turn would come after three times the timeout.
	relay.Delay.Store(int64(quickTimeout / 10))
	var senders sync.WaitGroup
	for i := range 60 {
		senders.Go(func() {
			if _, err := n.Insert(insertion(fmt.Sprint("flood", i), 10, 0)); err != nil {
				t.Error(err)
			}
		})
	}
	senders.Wait()
}

func TestThereIsNoBackpressureWhereInsertionsWaitForReplicas(t *testing.T) {
	t.Parallel()
	master := testrig.StartRedis(t, "--repl-diskless-sync-delay", "0")
	testrig.StartRedis(t, "--replicaof", "127.0.0.1", fmt.Sprint(master.Port))
	n := open(t, Config{URL: master.URL(), Durability: &Durability{Replicas: 1}})
	n.seemBrisk(2)
	stored := 0
	testrig.Eventually(t, "five events on the replica", func() bool {
		if inserted, err := n.Insert(insertion(fmt.Sprint(stored), 10, 0)); err == nil {
			if stored++; inserted.Result == store.Stored && n.inserts.Limit != mostInserts {
				t.Fatalf("batches are limited to %d", n.inserts.Limit)
			}
		}
		return stored == 5
	})
}
