package queue

import (
	"net/http"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// failuresUntilDown is how many failures in a row mean that the receiver is down.
	failuresUntilDown = 3
	// The time from a free failure to the next try doubles from firstProbeGap to longestProbeGap.
	firstProbeGap   = 125 * time.Millisecond
	longestProbeGap = time.Second
)

// symptom is what an attempt says about the receiver.
type symptom uint8

const (
	// notAsked means that the event never set out for the receiver.
	notAsked symptom = iota
	// answered is any status that has no symptom of its own.
	answered
	// limited is a 429.
	limited
	// unreachable is a failed dial.
	unreachable
	// unavailable is a 503.
	unavailable
	// broken is a 502, a 504, a timeout or a reset. The receiver may have worked on the event, which
	// may also be the cause.
	broken
)

func symptomOf(attempt *store.Attempt) symptom {
	switch outcome.Reason(attempt.Reason) {
	case "":
		return answered
	case outcome.ReceiverUnreachable:
		return unreachable
	case outcome.ReceiverTimeout, outcome.ReceiverError:
		return broken
	}
	switch attempt.Status {
	case 0:
		return notAsked
	case http.StatusTooManyRequests:
		return limited
	case http.StatusServiceUnavailable:
		return unavailable
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		return broken
	}
	return answered
}

func (s symptom) suggestsOutage() bool { return s >= unreachable }

// isFree reports whether a failure spends no attempt, because the receiver did no work. A 503 may be
// an application's answer to one event, so it is free only while the receiver may be down.
func (s symptom) isFree(down bool) bool {
	return s == unreachable || s == limited || s == unavailable && down
}

// streak is a run of failures with no other answer between them.
type streak struct {
	// refusals counts failed dials and 503s.
	refusals int
	// broken has the first few different events that broke an attempt.
	broken []store.Seq
	silence
}

func (s *streak) add(seen symptom, lease *store.Lease) {
	switch {
	case lease.Probing:
		// Another node, or this one before a restart, has seen the rest of the run.
		s.refusals = failuresUntilDown
	case seen != broken:
		s.refusals++
	case !s.down() && !slices.Contains(s.broken, lease.Seq):
		s.broken = append(s.broken, lease.Seq)
	}
}

func (s *streak) down() bool { return max(s.refusals, len(s.broken)) >= failuresUntilDown }

// seemsDown is what operators are told. Unlike down, it need not mean that deliveries are throttled.
func (s *streak) seemsDown() bool { return s.down() || s.reported }

// mayBeDown counts the stuck events too, since a receiver that came back only for a moment makes all those
// that it had refused look stuck.
func (s *streak) mayBeDown() bool { return s.down() || s.refusals+s.stuck >= failuresUntilDown }

// trouble is what this node knows of a tenant whose deliveries have failed since its last success.
// Without tenants, all deliveries are one tenant's.
type trouble struct {
	streak
	// tenant is the name, once one of its events has been stuck.
	tenant string
	// downAt is when the streak became an outage.
	downAt time.Time
	// wasDown outlasts the streak, because any answer ends an outage but only a success hastens.
	wasDown bool
	// answersBefore is the queue's count of answers when the streak began.
	answersBefore uint64

	// gap is the delay after a free failure, and limits counts the delays that 429s have caused.
	gap    time.Duration
	limits int
	// delayedUntil is the end of the latest delay of either kind.
	delayedUntil time.Time
	// limitedUntil is the end of the longest delay that a 429 has caused.
	limitedUntil time.Time
	// refusedAt is the time of the last free failure, and is zero once the tenant's turn to probe has come.
	refusedAt time.Time
}

// delayAfterRefusal returns the tenant's delay after a failed dial or a free 503.
func (t *trouble) delayAfterRefusal(now time.Time) time.Duration {
	// Many attempts may be under way when the receiver goes down, and they all fail together. If each
	// doubled the gap, it would be at its longest at once, so only a failure after the last delay does.
	if t.gap == 0 || !now.Before(t.delayedUntil) {
		t.gap = min(max(2*t.gap, firstProbeGap), longestProbeGap)
	}
	t.delayedUntil, t.refusedAt = now.Add(t.gap), now
	return t.gap
}

// delayAfterLimit returns the tenant's delay after a 429 for d.
func (t *trouble) delayAfterLimit(p *Policy, d *store.Delivery, retryAfter time.Duration, now time.Time) time.Duration {
	// An event that was limited before has a backoff of its own. If it also lengthened the tenant's,
	// it could hold all the others by itself.
	if !now.Before(t.delayedUntil) && timesLimited(d) == 0 {
		t.limits++
	}
	delay := min(retryAfter, p.LongestBackoff)
	if delay == 0 {
		delay = p.backoff(t.limits)
	}
	t.delayedUntil, t.limitedUntil = later(t.delayedUntil, now.Add(delay)), later(t.limitedUntil, now.Add(delay))
	return delay
}
