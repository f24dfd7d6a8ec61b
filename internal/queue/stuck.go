package queue

import (
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// An application may answer 503 for one event or subject, and serve all the others. Such an event is
// stuck. It backs off by itself and throttles nothing, or it would hold up the whole queue.

// unavailableRun returns the 503s at the end of a delivery's history. Those from before a replay do not
// count, since its retries start afresh.
func unavailableRun(d *store.Delivery) []store.Attempt {
	for i := range slices.Backward(d.History) {
		if attempt := &d.History[i]; symptomOf(attempt) != unavailable || d.Replays > 0 && attempt.At.Before(d.Since) {
			return d.History[i+1:]
		}
	}
	return d.History
}

// Repeats503 reports whether a result is a further 503 for its event, at a time when the queue neither
// probes nor shows the receiver as down.
func Repeats503(lease *store.Lease, result *Result) bool {
	return symptomOf(&result.Attempt) == unavailable && !lease.Probing && !result.seemsDown && len(unavailableRun(&lease.Delivery)) > 0
}

// isStuck reports whether the receiver has answered another of the tenant's events since this one began to
// get 503. An answer to a request that was already under way does not count, since outages begin like that.
func (r *Receiver) isStuck(lease *store.Lease) bool {
	run := unavailableRun(&lease.Delivery)
	if len(run) == 0 {
		return false
	}
	began := run[0].At.Add(run[0].Duration)
	if len(run) == store.HistoryLimit {
		// The first 503s are no longer in the history.
		began = lease.Since
	}
	return r.answeredAt[lease.Group].After(began)
}

// noteAnswer is told when an attempt began that the receiver then answered.
func (r *Receiver) noteAnswer(group store.Group, began time.Time) {
	if r.answeredAt == nil {
		r.answeredAt = map[store.Group]time.Time{}
	}
	for _, group := range [...]store.Group{group, anyTenant} {
		r.answeredAt[group] = later(r.answeredAt[group], began)
	}
}

// timesStuck counts the 503s at the end of a delivery's history that it did not get as a probe.
func timesStuck(d *store.Delivery) (times int) {
	for _, attempt := range unavailableRun(d) {
		if !attempt.Probe {
			times++
		}
	}
	return times
}

// isLongStuck reports whether a delivery has had more 503s by itself than it takes to show an outage.
func isLongStuck(d *store.Delivery) bool { return timesStuck(d) > failuresUntilDown }
