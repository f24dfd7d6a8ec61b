package main

import (
	"context"
	"fmt"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func queueTrial(name string, kind storeKind, options ...string) trial {
	return trial{name: name, setup: setup{route: queueRoute(options...), store: kind, queued: true}, want: acknowledged}
}

func queueSuite(b *bench) {
	b.text("A `deliver` case is timed from its first request to its last delivery, at the default concurrency or at 64. " +
		"An `acknowledge` case has delivery paused. With four queues, the rate is that of deliveries. Latencies are those of the acknowledgement.")
	trials, larger := []trial{plainTrial}, []trial{plainTrial}
	for _, kind := range []storeKind{onRedis, embedded} {
		usual, wide := queueTrial("deliver-"+string(kind), kind), queueTrial("deliver-64-"+string(kind), kind, "concurrency 64")
		usual.goals = []goal{{rate, plainTrial.name, atLeast(0.6)}}
		wide.goals = usual.goals
		paused := queueTrial("acknowledge-"+string(kind), kind)
		paused.paused, paused.goals = true, []goal{{rate, plainTrial.name, atLeast(1.2)}}
		four := queueTrial("four-queues-"+string(kind), kind)
		four.route = gateDirective(secretOption, queueBlock("a"), queueBlock("b"), queueBlock("c"), queueBlock("d"))
		four.fanOut, four.goals = 4, []goal{{rate, usual.name, atLeast(1.5)}}
		trials, larger = append(trials, usual, wide, paused, four), append(larger, usual.without(plainTrial.name))
	}
	b.compare(comparison{"queue/2KiB", twoKiB, 6000, trials})
	b.compare(comparison{"queue/20KiB", 20 << 10, 3000, larger})
	b.forEachStore("queue/idle", b.idleQueue)
}

func (b *bench) idleQueue(tb testrig.TB, name string, kind storeKind) {
	t := queueTrial(name, kind)
	s := t.start(tb)
	var waits []float64
	for _, r := range (traffic{size: twoKiB, count: b.scaled(100)}).sign() {
		time.Sleep(20 * time.Millisecond)
		waits = append(waits, 1000/t.round(s, []request{r}).rate)
	}
	b.judge(name, "ms from sending to delivery, median", median(waits), atMost(10))
	b.note(name, "ms from sending to delivery, p99", quantile(waits, 0.99))
	if s.redis == nil {
		b.note(name, "ms of CPU a second", s.idleCPU())
		return
	}

	client := s.redis.Client()
	check(tb, client.ConfigResetStat(context.Background()).Err())
	b.note(name, "ms of CPU a second", s.idleCPU())
	stats := client.InfoMap(context.Background(), "commandstats")
	var polls float64
	_, err := fmt.Sscanf(stats.Item("Commandstats", "cmdstat_evalsha"), "calls=%f", &polls)
	check(tb, err)
	b.note(name, "script calls a second", polls/idleTime.Seconds())
}
