package admin

import (
	"errors"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// A queue that a replay had filled would refuse new events, so a bulk replay leaves one part in
// headroom of max_size free for senders.
const headroom = 5

// applyBatch returns how many events at the start of batch need no further try.
func (s *Service) applyBatch(act action, batch []store.Entry, progress *Progress) (settled int, err error) {
	fit, policies, idle := len(batch), act.policies(), false
	// Replaying pending events in their own queue adds nothing to it, and so needs no room.
	if len(policies) > 0 && (batch[0].State != store.Pending || act.moves) {
		var pending int64
		for i, p := range policies {
			backlog, err := s.Store.Gate(act.target.Name).Backlog(p.Name)
			if err != nil {
				return 0, err
			}
			reduced := *p
			reduced.MaxSize -= p.MaxSize / headroom
			policies[i] = &reduced
			fitHere := fitting(batch, reduced.MaxSize-backlog.PendingBytes)
			if fit = min(fit, fitHere); fitHere == 0 {
				pending += backlog.Pending
			}
		}
		// If a queue is empty and the first event still exceeds the reduced limit, no wait would
		// make room for it. It goes alone, under the full limit.
		if idle = fit == 0 && pending == 0; idle {
			fit, policies = 1, act.policies()
		}
		if progress.Full = fit < len(batch) && !idle; fit == 0 {
			return 0, nil
		}
	}

	var results []error
	if apply := func() { results, err = act.apply(batch[:fit], policies) }; act.oneByOne {
		apply()
	} else {
		s.Store.Gate(progress.Gate).Yield(apply)
	}
	if err != nil {
		return 0, err
	}
	settled = len(results)
	for i, result := range results {
		cause, skipped := skipCause(result)
		switch {
		case result == nil:
			progress.Done++
		case errors.Is(result, queue.ErrDeferred):
			progress.Done++
			progress.Deferred++
		case errors.Is(result, queue.ErrNoRoom) && !idle:
			settled, progress.Full = min(settled, i), true
		case !skipped:
			return 0, result
		case i < settled:
			progress.skip(cause, 1)
		}
	}
	return settled, nil
}

// fitting counts the events at the start of batch that fit in room. Letting smaller, later
// ones through would change their order.
func fitting(batch []store.Entry, room int64) int {
	for i := range batch {
		if room -= batch[i].Delivery.Size; room < 0 {
			return i
		}
	}
	return len(batch)
}
