package queue

import (
	"net/http"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// maxUnreadAttempts ends the retries for a receiver that answers 2xx without reading the body. It
// may be acting on every one of those requests, and more of them would not change how it is written.
const maxUnreadAttempts = 3

// verdict is what becomes of an event after a failure.
type verdict struct {
	// dead makes it a dead letter, unless they would then take more than room. Zero is no bound.
	dead bool
	room int64
	// wait is the time to its next try. A dead one has it too, in case it has to stay pending.
	wait time.Duration
}

// judge gives the verdict on a delivery of this age, as it was before the failure. For a free
// failure, delay is how long it has to wait.
func (p *Policy) judge(d *store.Delivery, failure *Result, age, delay time.Duration) verdict {
	attempts, wait := d.Attempts, delay
	if !failure.Free {
		attempts++
		wait = p.backoff(attempts)
	} else if failure.Status == http.StatusTooManyRequests {
		// Each 429 delays all of the tenant's events, so one that always gets it must come ever more rarely.
		wait = max(delay, p.backoff(timesLimited(d)+1))
	}
	wait = max(wait, min(failure.RetryAfter, p.LongestBackoff))

	left := p.RetryFor - age
	room, forced := p.deadRoom(d, failure)
	unread := failure.Reason == string(outcome.BodyNotRead) && attempts >= maxUnreadAttempts
	dead := forced || unread || left <= 0 || p.MaxAttempts > 0 && attempts >= p.MaxAttempts
	if !dead {
		// The last attempt falls on the time limit, not up to a whole backoff after it.
		wait = min(wait, left)
	}
	return verdict{dead: dead, room: room, wait: max(wait, leastWait(&failure.Attempt, failure.Timeout))}
}

// deadRoom returns how much the dead letters may take with this delivery among them, or zero for any
// amount. forced means that the failure makes a dead letter at once, to free the delivery's lane.
func (p *Policy) deadRoom(d *store.Delivery, failure *Result) (room int64, forced bool) {
	switch {
	case d.Bury || failure.Reason == string(outcome.EventDamaged):
		return 0, true
	case !slices.Contains(p.DeadOn, failure.Status):
		return p.MaxSize, false
	case p.Tenants:
		// Beyond this the event stays pending, where it counts against its own tenant's share.
		return p.twiceMaxSize(), true
	}
	return 0, true
}

// leastWait is the time after an attempt in which no other may start. After a timeout the receiver may
// still be working on the event, and an earlier retry would run beside it.
func leastWait(attempt *store.Attempt, timeout time.Duration) time.Duration {
	if attempt.Reason == string(outcome.ReceiverTimeout) {
		return timeout
	}
	return 0
}

// timesLimited counts the 429s at the end of a delivery's history.
func timesLimited(d *store.Delivery) (times int) {
	for _, attempt := range slices.Backward(d.History) {
		if attempt.Status != http.StatusTooManyRequests {
			break
		}
		times++
	}
	return times
}

// ageOf returns how long a delivery has been pending, not counting the queue's pauses.
func ageOf(d *store.Delivery, pauses []store.Pause, now time.Time) time.Duration {
	age := now.Sub(d.Since) - d.PausedFor
	for _, pause := range pauses {
		until := pause.Until
		if until.IsZero() {
			until = now
		}
		age -= max(until.Sub(later(pause.From, d.Since)), 0)
	}
	return age
}

// hastenedDue returns when a pending delivery is due now that an outage has ended, and whether that is
// sooner than it was. Only a backoff that an outage can explain is cut short, and only once, because
// the event may itself be what brings the receiver down.
func hastenedDue(d *store.Delivery, timeout time.Duration, now time.Time) (due time.Time, sooner bool) {
	if d.Hastened || len(d.History) == 0 {
		return d.Due, false
	}
	last := &d.History[len(d.History)-1]
	due = later(now, last.At.Add(last.Duration+leastWait(last, timeout)))
	// After a free failure only a stuck event has a backoff, and the others are about to be tried anyway.
	backsOff := !last.Free || d.Due.After(now.Add(longestProbeGap))
	return due, backsOff && symptomOf(last).suggestsOutage() && due.Before(d.Due)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
