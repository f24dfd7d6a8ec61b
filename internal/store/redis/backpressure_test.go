package redis

import (
	"fmt"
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
	// A scene has two rounds, and then a batch of insertions. One round later, next happens.
	type scene struct {
		queues     [2]string
		exchange   *store.Exchange
		firstRound time.Duration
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
		"the queue runs dry":   {func(s *scene) { s.next = (*backpressure).lift }, round, 16},
		"the receiver stalls":  {func(s *scene) { s.next = nothing }, longestRound, 16},
		"it stalled before":    {func(s *scene) { s.pause = longestRound }, 0, 16},
		"only a few settle":    {func(s *scene) { s.next = func(b *backpressure) { b.beginRound("q", settling(2, 16)) } }, longestRound, 16},
		"fewer than a round's": {func(s *scene) { s.size = 15 }, 0, 16},
		"very many senders":    {func(s *scene) { s.age = oldestHeld + 1 }, 0, mostInserts},
		"a slow queue":         {func(s *scene) { s.firstRound = briskRound }, 0, mostInserts},
		"a queue long idle":    {func(s *scene) { s.pause = briskFor + 1 }, 0, mostInserts},
		"an ordered queue":     {func(s *scene) { s.exchange = settling(1, 16) }, 0, mostInserts},
		"a wide queue":         {func(s *scene) { s.exchange, s.size = settling(16, mostInserts+1), mostInserts }, 0, mostInserts},
		"two queues":           {func(s *scene) { s.queues[0] = "other" }, 0, mostInserts},
		"a bulk change":        {func(s *scene) { s.exchange = &store.Exchange{Steps: make([]store.Step, 100)} }, 0, mostInserts},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := scene{queues: [2]string{"q", "q"}, exchange: settling(16, 16), firstRound: round, size: 16}
			s.next = func(b *backpressure) { b.beginRound("q", s.exchange) }
			c.change(&s)

			var b backpressure
			b.beginRound(s.queues[0], s.exchange)
			time.Sleep(s.firstRound)
			b.beginRound(s.queues[1], s.exchange)
			time.Sleep(s.pause)
			sent := time.Now()
			hold, limit := b.holdFor(s.size, sent.Add(-s.age))
			defer time.AfterFunc(round, func() { s.next(&b) }).Stop()
			if hold.wait(); time.Since(sent) != c.held || limit != c.limit {
				t.Errorf("%s: held for %s with a limit of %d, want %s and %d", name, time.Since(sent), limit, c.held, c.limit)
			}
		})
	}
}

func TestAHeldEventIsAlreadyStoredAndIsAnsweredWhenTheQueueMovesOn(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t, "--appendonly", "no")
	n := open(t, Config{URL: server.URL(), Durability: &Durability{Unchecked: true}})
	n.add(insertion("before the first audit", 10, 0))
	n.take(1)

	b, later := &n.backpressure, time.Now().Add(time.Hour)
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
			b.mu.Lock()
			b.endRound()
			b.queue, b.leases, b.began, b.briskUntil = queueName, 1, later, later
			b.mu.Unlock()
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
