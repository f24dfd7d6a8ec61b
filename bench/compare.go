package main

import (
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// trial is one case of a comparison.
type trial struct {
	name string
	setup
	kind     trafficKind
	subjects int
	want     reply
	// prepare runs once, before the warm-up.
	prepare func(*server)
	// meanwhile starts work that goes on during a round, until its result is called.
	meanwhile func(*server) (stop func())
	goals     []goal
}

// without returns the trial less its goals against another.
func (t trial) without(other string) trial {
	t.goals = slices.DeleteFunc(slices.Clone(t.goals), func(g goal) bool { return g.against == other })
	return t
}

// The replies of servers that work.
var (
	proxied      = reply{status: 204}
	delivered    = reply{status: 204, outcome: "delivered"}
	acknowledged = reply{status: 200, outcome: "queued"}
	duplicate    = reply{status: 200, outcome: "duplicate"}
)

// goal bounds a trial's metric as a multiple of another trial's.
type goal struct {
	metric  metric
	against string
	bound   bound
}

// metric gets the comparison's first trial too, to which the others add their cost.
type metric struct {
	name string
	of   func(own, first sample) float64
}

var (
	rate         = metric{"rate", func(own, _ sample) float64 { return own.rate }}
	cpu          = metric{"CPU", func(own, _ sample) float64 { return own.cpu }}
	addedCPU     = metric{"added CPU", func(own, first sample) float64 { return own.cpu - first.cpu }}
	addedLatency = metric{"added median latency", func(own, first sample) float64 { return own.p50 - first.p50 }}
)

// comparison is trials that take turns at the same traffic. A case is named `<name>/<trial>`.
type comparison struct {
	name        string
	size, count int
	trials      []trial
}

// results are by trial name.
type results map[string]sample

// compare runs and reports a comparison. Its results are nil if it failed or was not chosen.
func (b *bench) compare(c comparison) (found results) {
	if c.trials = b.withoutMissingNginx(c.chosen(b.cases.MatchString)); len(c.trials) == 0 {
		return nil
	}
	b.scope(c.name, func(tb testrig.TB) {
		found = b.alternate(tb, c)
		b.reportComparison(c, found)
	})
	return found
}

// chosen returns the trials that match, and those that they are measured against.
func (c comparison) chosen(match func(string) bool) []trial {
	needed := map[string]bool{}
	// A goal names an earlier trial.
	for _, t := range slices.Backward(c.trials) {
		if needed[t.name] || match(c.name+"/"+t.name) {
			needed[t.name], needed[c.trials[0].name] = true, true
			for _, g := range t.goals {
				needed[g.against] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(c.trials), func(t trial) bool { return !needed[t.name] })
}

func (b *bench) alternate(tb testrig.TB, c comparison) results {
	servers, rounds := make([]*server, len(c.trials)), make([][]sample, len(c.trials))
	trafficOf := func(t trial) traffic {
		return traffic{size: c.size, count: b.scaled(c.count), kind: t.kind, tenants: t.tenants, subjects: t.subjects}
	}
	for i, t := range c.trials {
		if servers[i] = t.start(tb); t.prepare != nil {
			t.prepare(servers[i])
		}
	}
	running := ""
	defer func() {
		if tb.Failed() {
			tb.Logf("that was in %s/%s", c.name, running)
		}
	}()
	for round := range 1 + b.rounds {
		log.Printf("%s: round %d of %d", c.name, round, b.rounds)
		signed := map[traffic][]request{}
		for turn := range c.trials {
			// Each round starts one trial later, so that none always has the same place.
			i := (turn + round) % len(c.trials)
			t := c.trials[i]
			if signed[trafficOf(t)] == nil {
				signed[trafficOf(t)] = trafficOf(t).sign()
			}
			running = t.name
			rounds[i] = append(rounds[i], t.round(servers[i], signed[trafficOf(t)]))
		}
	}
	found := results{}
	for i, t := range c.trials {
		found[t.name] = pairedWith(rounds[0][1:], rounds[i][1:])
		running = t.name
		b.profile(c.name+"/"+t.name, servers[i], func() { t.round(servers[i], trafficOf(t).sign()) })
	}
	return found
}

// round fails unless every reply, the deliveries and the backlog are as the trial expects.
// A queue that delivers is timed to its last delivery.
func (t trial) round(s *server, requests []request) sample {
	deliveries, pending := 0, int64(0)
	if t.want.status == proxied.status || t.queued && !t.paused {
		deliveries = len(requests) * max(t.fanOut, 1)
	} else if t.paused {
		before := s.backlog()
		pending = before.Pending + before.Dead + int64(len(requests))
	}
	runtime.GC()
	stop := func() {}
	if t.meanwhile != nil {
		stop = t.meanwhile(s)
	}

	cpuBefore, began := s.cpu(), time.Now()
	latencies, err := drive(s.senders, requests, t.want)
	elapsed := time.Since(began)
	stop()
	check(s.tb, err)
	if t.queued && !t.paused {
		testrig.Eventually(s.tb, "the last delivery", func() bool { return s.sink.requests.Load() >= int64(deliveries) })
		elapsed = max(elapsed, s.sink.lastDelivery().Sub(began))
	}
	if t.queued {
		testrig.Eventually(s.tb, fmt.Sprint("a backlog of ", pending), func() bool {
			after := s.backlog()
			return after.Pending+after.Dead == pending
		})
	}
	used := s.cpu() - cpuBefore
	s.sink.expect(s.tb, deliveries, len(requests[0].body))
	result := newSample(latencies, elapsed, used)
	result.rate *= float64(max(t.fanOut, 1))
	return result
}

func (b *bench) reportComparison(c comparison, found results) {
	first := found[c.trials[0].name]
	var rows [][]string
	for _, t := range c.trials {
		own := found[t.name]
		rows = append(rows, []string{
			t.name, number(own.rate), number(ratio(own.rate, first.rate)), fmt.Sprintf("%.0f%%", 100*own.spread),
			number(own.p50), number(own.p99), number(own.cpu), number(addedCPU.of(own, first)),
		})
		for _, g := range t.goals {
			figure := ratio(g.metric.of(own, first), g.metric.of(found[g.against], first))
			b.judge(c.name+"/"+t.name, g.metric.name+", times that of "+g.against, figure, g.bound)
		}
	}
	b.table([]string{c.name, ">Requests/s", ">Of the first", ">Spread", ">Median µs", ">p99 µs", ">CPU µs", ">Added CPU µs"}, rows)
}
