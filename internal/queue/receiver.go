package queue

import (
	"maps"
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Receiver is what this process knows about one queue's receiver, and about the deliveries that are on
// their way to it. It outlives reloads, so the workers of successive configurations share it. The zero
// value is a receiver that is up, and that hears nothing from other nodes.
type Receiver struct {
	busy busySet
	// memo names the one of memos in which nodes tell each other of answers. See answers.go.
	memos store.Memos
	memo  string

	mu       sync.Mutex
	troubles map[store.Group]*trouble
	// answers counts the results that showed the receiver to be there.
	answers uint64
	// answeredAt has, for each tenant and for anyTenant, when the latest attempt began that was answered.
	answeredAt map[store.Group]time.Time
	// shared is the streak of all tenants that began to fail after the last answer.
	shared sharedStreak
	// announced means that the observer was told of an outage of the whole queue, and not yet of its end.
	announced bool
	// doubtedAlarms counts the reported silences that have ended without a stuck event passing.
	doubtedAlarms int
	// spreadAt is when the failing tenants were last made to probe in turn.
	spreadAt time.Time
	// recovered is what has yet to be hastened, and allWereDown makes the next success add everything.
	recovered   recovery
	allWereDown bool
}

// sharedStreak tells an outage of the whole queue from that of some tenants. Those who were failing
// while others were answered have no part in it.
type sharedStreak struct {
	streak
	// failing are the tenants with a part in the streak, and stuckTenants those with a part in its silence.
	failing, stuckTenants tenantSet
}

// tenantSet knows only whether it has more than one tenant. Without tenants, the one stands for all.
type tenantSet struct {
	first          store.Group
	begun, several bool
}

func (s *tenantSet) add(group store.Group, tenants bool) {
	if !s.begun {
		s.first, s.begun = group, true
	}
	s.several = s.several || !tenants || group != s.first
}

func (s *sharedStreak) add(seen symptom, lease *store.Lease, tenants bool) {
	s.failing.add(lease.Group, tenants)
	s.streak.add(seen, lease)
}

func (s *sharedStreak) down() bool { return s.failing.several && s.streak.down() }

func (s *sharedStreak) seemsDown() bool { return s.down() || s.reported }

// finding is what one result changes beyond its own event.
type finding struct {
	// delay is how long the event waits after a free failure.
	delay     time.Duration
	throttles []store.Throttle
	// queueDown and tenantDown say whether an outage began or ended.
	queueDown, tenantDown store.Switch
}

// Down reports whether the receiver is down for the whole queue, which one tenant cannot bring about.
func (r *Receiver) Down() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shared.seemsDown()
}

// delays reports whether this process knows of a 429 that delays a tenant's deliveries beyond now.
func (r *Receiver) delays(group store.Group, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.troubles[group]
	return t != nil && now.Before(t.limitedUntil)
}

// observe learns from the result for a lease that was taken at the given time, and marks the result
// as a probe and as free where it is.
func (r *Receiver) observe(p *Policy, lease *store.Lease, result *Result, taken, now time.Time) (f finding) {
	seen := symptomOf(&result.Attempt)
	if seen == notAsked || result.Refused {
		return f
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.troubles[lease.Group]
	if t == nil {
		t = new(trouble)
	}
	seemedDown := t.seemsDown()
	if t.down() && !lease.Probing && taken.After(t.downAt) {
		// The store has stopped the probing, so another node has had an answer in the meantime.
		if t.streak = (streak{}); !p.Tenants {
			r.shared = sharedStreak{}
		}
	}
	result.Probe = lease.Probing
	stuck := seen == unavailable && r.isStuck(lease)
	switch {
	case stuck && !lease.Probing && !t.down():
		f = r.observeStuck(p, t, lease, now)
	case seen.suggestsOutage():
		f = r.observeFailure(p, t, lease, seen, now)
		// Such an event would fail even if the receiver were back, so it is of no use as a probe.
		if stuck && isLongStuck(&lease.Delivery) {
			f.delay = max(f.delay, p.backoff(timesStuck(&lease.Delivery)))
		}
	default:
		f = r.observeAnswer(p, t, lease, result, now)
	}
	result.Free = seen.isFree(t.mayBeDown() || r.shared.mayBeDown())
	result.seemsDown = t.seemsDown() || r.shared.seemsDown()
	if result.Free && f.delay == 0 && seen == unavailable {
		// The tenant is not known to be down, so nothing else keeps the event from being retried at once.
		f.delay = longestProbeGap
	}
	if p.Tenants && t.seemsDown() != seemedDown {
		f.tenantDown = switchTo(t.seemsDown())
	}

	switch {
	case result.Delivered() && now.Before(t.limitedUntil):
		// This attempt was already under way when another got a 429, so its success does not end that delay.
		r.troubles[lease.Group] = &trouble{limitedUntil: t.limitedUntil}
	case result.Delivered():
		delete(r.troubles, lease.Group)
	case r.troubles == nil:
		r.troubles = map[store.Group]*trouble{lease.Group: t}
	default:
		r.troubles[lease.Group] = t
	}
	return f
}

func switchTo(on bool) store.Switch {
	if on {
		return store.On
	}
	return store.Off
}

func (r *Receiver) observeAnswer(p *Policy, t *trouble, lease *store.Lease, result *Result, now time.Time) (f finding) {
	if t.down() || lease.Probing {
		t.wasDown, f.throttles = true, []store.Throttle{{Group: lease.Group, Probing: store.Off}}
	}
	if r.announced {
		f.queueDown = store.Off
	}
	wasSilent := t.silent || r.shared.silent
	t.wasDown, r.allWereDown = t.wasDown || wasSilent, r.allWereDown || r.shared.silent
	if result.Delivered() && isLongStuck(&lease.Delivery) {
		r.doubtedAlarms = 0
	} else if t.reported || r.shared.reported {
		r.doubtedAlarms++
	}
	t.streak, t.gap, t.refusedAt = streak{}, 0, time.Time{}
	r.noteAnswer(lease.Group, result.At)
	r.shared, r.announced = sharedStreak{}, false
	r.answers++

	switch {
	case symptomOf(&result.Attempt) == limited:
		f.delay = t.delayAfterLimit(p, &lease.Delivery, result.RetryAfter, now)
		f.throttles = append(f.throttles, store.Throttle{Group: lease.Group, Until: now.Add(f.delay)})
	case result.Delivered() && (t.wasDown || r.allWereDown || isLongStuck(&lease.Delivery)):
		// If an event passes that looked stuck, the cause may have been an outage after all.
		r.recovered.add(lease.Group, r.allWereDown, result.Timeout)
		r.recovered.afterSilence, r.allWereDown = r.recovered.afterSilence || wasSilent, false
	}
	return f
}

func (r *Receiver) observeFailure(p *Policy, t *trouble, lease *store.Lease, seen symptom, now time.Time) (f finding) {
	if t.refusals+len(t.broken) == 0 {
		t.answersBefore = r.answers
	}
	if !t.down() {
		t.downAt = now
	}
	if t.add(seen, lease); t.answersBefore == r.answers {
		r.shared.add(seen, lease, p.Tenants)
	}
	f.queueDown = r.announce()
	if r.shared.down() && seen != broken {
		// A receiver that is down for all is down for this tenant, who need not find that out by itself.
		t.refusals = failuresUntilDown
	}

	own := store.Throttle{Group: lease.Group}
	if t.down() {
		t.wasDown, own.Probing = true, store.On
	}
	if seen.isFree(t.down()) {
		f.delay = t.delayAfterRefusal(now)
		own.Until = now.Add(f.delay)
		if p.Tenants && r.shared.down() {
			own.Until, f.throttles = now.Add(2*longestProbeGap), r.probeInTurn(lease.Group, now)
		}
	}
	if own != (store.Throttle{Group: lease.Group}) {
		f.throttles = append(f.throttles, own)
	}
	return f
}

// announce returns On if the observer has yet to be told that the receiver is down for the whole queue.
func (r *Receiver) announce() store.Switch {
	if r.announced || !r.shared.seemsDown() {
		return store.Unchanged
	}
	r.announced, r.allWereDown = true, true
	return store.On
}

// probeInTurn keeps a receiver that is down for all from being dialled for each tenant every second.
// It lets the tenant that has waited longest probe next, and delays the other failing ones until after
// that. Only a failed probe renews those delays, so they lapse once the receiver is back or this node
// is gone. A tenant that has not failed is never delayed.
func (r *Receiver) probeInTurn(failed store.Group, now time.Time) (throttles []store.Throttle) {
	// Each call leads to one more probe, so failures that come close together must share one.
	if now.Sub(r.spreadAt) < longestProbeGap {
		return nil
	}
	r.spreadAt = now
	var next *trouble
	var nextAt int
	for group, t := range r.troubles {
		if t.refusedAt.IsZero() || group == failed {
			continue
		}
		if next == nil || t.refusedAt.Before(next.refusedAt) {
			next, nextAt = t, len(throttles)
		}
		throttles = append(throttles, store.Throttle{Group: group, Until: now.Add(2 * longestProbeGap)})
	}
	if next != nil {
		next.refusedAt, throttles[nextAt].Until = time.Time{}, now.Add(longestProbeGap)
	}
	return throttles
}

// forgetOutages ends the outages of a queue that has no event left to probe with. Shorter streaks go
// on, or events that each die at their first 503 would never add up to an outage.
func (r *Receiver) forgetOutages() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doubtedAlarms = 0
	maps.DeleteFunc(r.troubles, func(_ store.Group, t *trouble) bool { return t.down() || t.silent })
	if r.shared.down() || r.shared.silent {
		r.shared = sharedStreak{}
	}
}

// busySet has the events for which this process has an attempt under way, or a result to record. A
// stalled store can let their leases run out, but they must be neither released nor tried again.
type busySet struct{ events sync.Map }

// add reports false if the event is busy already.
func (b *busySet) add(seq store.Seq) bool {
	_, busy := b.events.LoadOrStore(seq, struct{}{})
	return !busy
}

func (b *busySet) remove(seq store.Seq) { b.events.Delete(seq) }
