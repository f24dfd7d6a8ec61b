package queue

import (
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// A receiver that returns for a moment makes all the events that it has refused look stuck. If nothing new
// arrives, no other event can show that it is down again, or that it is back. So a receiver that gives
// nothing but 503 for long counts as down, and the stuck events take turns as probes. They may really be
// stuck, so only their own backoffs change: nothing is throttled, and a new event goes out at once.
//
// In a quiet queue, events that really are stuck make such a silence after every answer. So each time that
// operators have been told of one in vain, the next must last twice as long before they are told.

const (
	// stuckPatience is how long stuck events must have met nothing but 503 before they are used as probes.
	stuckPatience = 2 * time.Minute
	// stuckProbeGap is the time between two probes with stuck events.
	stuckProbeGap = 5 * time.Second
)

// silence is the part of a streak that stuck events have caused.
type silence struct {
	// stuck counts their 503s, the first of which came at stuckAt.
	stuck   int
	stuckAt time.Time
	// silent means that they have outlasted stuckPatience, and reported that the receiver is shown as down.
	silent, reported bool
	// lastTurn is the latest time that has been given to one of them as its turn to probe.
	lastTurn time.Time
}

func (s *silence) addStuck(now time.Time) {
	if s.stuck++; s.stuck == 1 {
		s.stuckAt = now
	}
}

func (s *silence) checkPatience(doubtedAlarms int, now time.Time) {
	lasted := now.Sub(s.stuckAt)
	s.silent, s.reported = lasted >= stuckPatience, s.reported || lasted>>doubtedAlarms >= stuckPatience
}

// takeTurn returns the wait for the next free turn to probe, unless the event's own backoff is shorter. Until
// the patience has run out there is only one turn, since the next answer is likely to come first.
func (s *silence) takeTurn(backoff time.Duration, now time.Time) time.Duration {
	turn := later(later(s.lastTurn, now).Add(stuckProbeGap), s.stuckAt.Add(stuckPatience))
	if turn.Sub(now) > backoff || !s.silent && s.lastTurn.After(now) {
		return backoff
	}
	s.lastTurn = turn
	return turn.Sub(now)
}

// observeStuck learns from a stuck event's 503, which it got while its tenant was not being throttled.
func (r *Receiver) observeStuck(p *Policy, t *trouble, lease *store.Lease, now time.Time) (f finding) {
	t.tenant = lease.Tenant
	t.addStuck(now)
	r.shared.addStuck(now)
	r.shared.stuckTenants.add(lease.Group, p.Tenants)
	own, shared := t.mayBeDown(), r.shared.stuckTenants.several && r.shared.mayBeDown()
	if own {
		t.checkPatience(r.doubtedAlarms, now)
	}
	if shared {
		r.shared.checkPatience(r.doubtedAlarms, now)
		f.queueDown = r.announce()
	}

	f.delay = p.backoff(timesStuck(&lease.Delivery) + 1)
	switch {
	case r.shared.silent, shared && !own:
		// Tenants share their turns, so that the probes do not grow with their number.
		f.delay = r.shared.takeTurn(f.delay, now)
	case own:
		f.delay = t.takeTurn(f.delay, now)
	}
	return f
}
