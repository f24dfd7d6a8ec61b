package queue

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/excerpt"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// settlement is the end of one lease, on its way into the store. The store may answer a step with a
// changed delivery or a lack of room, and then the next step is decided from what it said.
type settlement struct {
	// current is the delivery as the store last reported it.
	current *store.Entry
	// owner had the lease, on a delivery that had been pending from since.
	owner store.Token
	since time.Time
	// result is nil if the event was not tried.
	result *Result
	// delay is how long the event waits after a free failure, or if it was not tried.
	delay time.Duration
	// expired marks the release of a lease that has run out.
	expired bool
	// relane asks that the delivery be moved to the lane that the policy gives it.
	relane bool
	// tight means that there is no room for more history, and deadFull that there is none for a dead letter.
	tight, deadFull bool

	// step stays the same until the store has answered it, so that it is safe to repeat after an error.
	step store.Step
	// wait is the time to the next try, if step leaves the delivery pending.
	wait time.Duration
}

func settlementOf(entry *store.Entry) settlement {
	return settlement{current: entry, owner: entry.Owner, since: entry.Since}
}

// rewrite returns the step that replaces a delivery with a copy of itself, for the caller to change.
// The step ends any lease.
func rewrite(entry *store.Entry) store.Step {
	to := entry.Delivery
	to.Version = store.NewToken()
	return store.Step{Seq: entry.Seq, Version: entry.Version, Owner: entry.Owner, To: &to}
}

// enter puts a delivery in another state.
func enter(d *store.Delivery, state store.State, now time.Time) {
	d.State, d.Since, d.Due, d.PausedFor, d.Bury, d.Drop = state, now, time.Time{}, 0, false, store.Stay
	if state == store.Finished {
		// A finished delivery counts against no limit, so it keeps only the receiver's last answer.
		d.History = withLastReplyCut(d.History[max(len(d.History)-1, 0):], olderReplySize)
	}
}

// olderReplySize is how much of a reply is kept once a later attempt has been made.
const olderReplySize = 256

// withLastReplyCut returns a copy of history whose last reply has at most limit bytes.
func withLastReplyCut(history []store.Attempt, limit int) []store.Attempt {
	history = slices.Clone(history)
	if last := len(history) - 1; last >= 0 {
		history[last].Reply = excerpt.Shorten(history[last].Reply, limit)
	}
	return history
}

// withAttempt returns a history that ends in attempt, and leaves the given one as it is.
func withAttempt(history []store.Attempt, attempt *store.Attempt) []store.Attempt {
	return append(withLastReplyCut(history[max(len(history)+1-store.HistoryLimit, 0):], olderReplySize), *attempt)
}

// damage is the result for an event that is not sent, because a part of it is not as it was stored.
func damage(err error) *Result {
	return &Result{Attempt: store.Attempt{At: time.Now(), Reason: string(outcome.EventDamaged)}, Err: err}
}

// decide sets the step to make.
func (s *settlement) decide(p *Policy, pauses []store.Pause, now time.Time) {
	s.step = rewrite(s.current)
	s.step.IfExpired = s.expired
	switch to := s.step.To; {
	case s.result != nil && s.result.Delivered():
		to.Attempts++
		s.step.Remember = p.markDelivered(s.current, to, &s.result.Attempt, now)
	case to.Drop != store.Stay:
		s.step.To, s.step.Forget = nil, to.Drop == store.DropAndForget
	case s.result == nil:
		s.decideUntried(p, now)
	default:
		s.decideFailed(p, ageOf(to, pauses, now), now)
	}
}

// decideUntried gives the delivery back. Without a delay it keeps its due time, and so its place.
func (s *settlement) decideUntried(p *Policy, now time.Time) {
	to := s.step.To
	if s.relane {
		to.Lane = p.Order.Lane(&s.current.Summary)
	}
	if s.delay > 0 {
		to.Due = now.Add(s.delay)
	}
	if to.Bury {
		enter(to, store.Dead, now)
	}
}

// markDelivered makes to the record of a success, and returns for how long its id is to be remembered.
func (p *Policy) markDelivered(entry *store.Entry, to *store.Delivery, attempt *store.Attempt, now time.Time) (remember time.Duration) {
	to.History = withAttempt(to.History, attempt)
	if p.KeepDelivered > 0 && to.Drop == store.Stay {
		enter(to, store.Delivered, now)
		to.Due = now.Add(p.KeepDelivered)
	} else {
		enter(to, store.Finished, now)
	}
	to.Measure(&entry.Summary)
	if entry.IsRandom() {
		return 0
	}
	return p.Remember
}

func (s *settlement) decideFailed(p *Policy, age time.Duration, now time.Time) {
	to := s.step.To
	v := p.judge(to, s.result, age, s.delay)
	if !s.result.Free {
		to.Attempts++
	}
	if !s.result.Free || symptomOf(&s.result.Attempt) == unavailable {
		// The end of an outage must not cut short a wait that the receiver asked for, nor that of an
		// event which is pending only for lack of room.
		to.Hastened = to.Hastened || v.dead || s.result.RetryAfter > 0
	}
	// An operator may bury an event after it was found that the dead letters have no room.
	dies := v.dead && (v.room == 0 || !s.deadFull)
	if dies {
		enter(to, store.Dead, now)
	} else {
		s.wait, to.Due = v.wait, now.Add(v.wait)
		// If the lease was lost and another has it now, that one's attempt is still under way.
		s.step.KeepLease = s.current.Owner != 0 && s.current.Owner != s.owner
	}

	to.History = withAttempt(to.History, &s.result.Attempt)
	to.Measure(&s.current.Summary)
	for s.tight && to.Size > s.current.Delivery.Size && len(to.History) > 1 {
		to.History = to.History[1:]
		to.Measure(&s.current.Summary)
	}
	if excess := to.Size - s.current.Delivery.Size; s.tight && excess > 0 {
		to.History = withLastReplyCut(to.History, len(s.result.Reply)-int(excess))
		to.Measure(&s.current.Summary)
	}
	if s.current.Damaged {
		// A damaged summary has no size, but its request is stored all the same.
		to.Size = max(to.Size, s.current.Delivery.Size)
	}
	switch {
	case dies && s.tight:
		s.step.Limit = store.Limit{Bytes: v.room}
	case dies:
		s.step.Limit = store.Limit{Bytes: p.MaxSize}
	case !s.tight:
		// History stops growing well before the queue is full, so that failing events cannot take the
		// room that is left for new ones, and for other tenants.
		s.step.Limit = store.Limit{Bytes: p.MaxSize - p.MaxSize/4}
	}
}

// accept takes the store's answer to the step. If another step must follow, it reports false.
// Otherwise next is the state that was recorded, or zero if the delivery was beyond this result's reach.
func (s *settlement) accept(answer *store.Stepped) (next store.State, done bool) {
	var made store.State
	if s.step.To != nil {
		made = s.step.To.State
	}
	s.step = store.Step{}
	switch answer.Result {
	case store.Applied:
		return made, true
	case store.NoRoom:
		// A shorter history is tried first. Only a dead letter can fail to fit even then.
		s.deadFull, s.tight = s.deadFull || s.tight, !s.tight
		return 0, false
	case store.Changed:
		if s.current = answer.Current; s.stillApplies() {
			return 0, false
		}
	case store.Gone:
	}
	if s.result != nil && s.result.Delivered() {
		return made, true
	}
	return 0, true
}

// stillApplies reports whether there is anything to record in a delivery that someone else has changed.
func (s *settlement) stillApplies() bool {
	now := s.current
	switch {
	case s.expired:
		return false
	case s.result != nil && s.result.Delivered():
		// The receiver has the event, whoever has the lease and even if it was given up for dead.
		return undelivered(now)
	case now.State != store.Pending:
		return false
	case now.Owner == s.owner:
		return true
	}
	// The lease is lost. A failure still counts, unless the delivery has started afresh, or unless the
	// step was made before and its answer was lost.
	return s.result != nil && now.Since.Equal(s.since) &&
		!slices.ContainsFunc(now.History, func(a store.Attempt) bool { return a.At.Equal(s.result.At) })
}

func undelivered(entry *store.Entry) bool {
	return entry.State == store.Pending || entry.State == store.Dead
}
