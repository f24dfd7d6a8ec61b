package intake

import (
	"errors"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// deliverInline is the inline path: claim, deliver, commit, reply.
//
// The order is what keeps the promises. The claim comes first, so that two copies are never
// delivered at once. The commit follows the delivery, so that a crash between them repeats the
// event and does not lose it. The reply comes last, so that a sender which has its 2xx can only
// ever be told "duplicate" afterwards.
func (g *Gate) deliverInline(event *Event, transport deliver.Transport, sender *Reply) outcome.Result {
	lease, claim, storeErr := g.claim(event.Key)
	if result, answered := g.answerUnlessClaimed(claim, storeErr, sender); answered {
		return result
	}

	kept := g.prepareToKeep(event)
	began := time.Now()
	answer := g.Client.Deliver(transport, &event.Event, event.Body, deliver.Try{Attempt: 1})
	switch {
	case answer.Accepted():
		// The receiver has the event, so the sender gets its 2xx even if this fails.
		storeErr = errors.Join(storeErr, lease.commit())
		kept.recordReply(answer.Header, sender)
	case answer.Reason == outcome.ReceiverTimeout:
		// The receiver may still be working, and a retry must not run beside it.
		lease.keepFor(g.Client.Timeout)
	default:
		lease.release()
	}

	result := sender.Relay(&answer)
	acceptedLate := answer.Close()
	if acceptedLate {
		// The sender was told 504, but its retry can be told the truth.
		storeErr = errors.Join(storeErr, lease.commit())
	}
	attempt := store.Attempt{At: began, Duration: time.Since(began), Status: answer.Status}
	g.Timed(attempt.Duration)
	if kept != nil && (answer.Accepted() || acceptedLate) {
		result.Seq, storeErr = g.keep(kept, attempt, sender, storeErr)
	}
	result.Err = errors.Join(storeErr, result.Err)
	return result
}
