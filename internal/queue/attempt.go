package queue

import (
	"net/http"
	"strconv"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/excerpt"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Attempter makes one attempt at an event. It is called concurrently. The
// event's body is valid only until it returns, and whatever reads for longer must read payload.
type Attempter func(event *store.Event, payload *body.Body, try deliver.Try) Result

// Result is how one attempt ended.
type Result struct {
	store.Attempt
	// RetryAfter is the wait that the receiver asked for.
	RetryAfter time.Duration
	// Timeout is how long the attempt was allowed to take.
	Timeout time.Duration
	// Refused means that something on the way turned the event away, so the receiver was not asked.
	Refused bool
	// Await is set after a timeout. It waits for the attempt to end, and reports whether the receiver
	// accepted the event after all.
	Await func() (accepted bool)
	// Err is for the log.
	Err error

	// seemsDown means that the receiver was shown as down, for the tenant or for all, after this result.
	seemsDown bool
}

// Delivered reports whether the receiver accepted the event.
func (r *Result) Delivered() bool { return r.Reason == "" }

// Through returns the Attempter that delivers by transport.
func Through(client *deliver.Client, transport deliver.Transport) Attempter {
	return func(event *store.Event, payload *body.Body, try deliver.Try) Result {
		began := time.Now()
		answer := client.Deliver(transport, event, payload, try)
		result := Result{
			Attempt: store.Attempt{At: began, Status: answer.Status, Reason: string(answer.Reason)},
			Timeout: client.Timeout, Refused: answer.Refusal != 0, Err: answer.Err,
		}
		if answer.HasReply() {
			reply := excerpt.NewRecorder(answer.Header)
			// The status decides, even if the reply then breaks off.
			_, err := answer.Reply.CopyTo(reply)
			result.Reply = client.Keepable(reply.Text(err != nil))
		}
		if answer.Reason == outcome.ReceiverStatus {
			result.RetryAfter = parseRetryAfter(answer.Header.Get("Retry-After"), time.Now())
		}
		if answer.Reason == outcome.ReceiverTimeout {
			// Close waits for the handler, which may be ignoring its deadline. Waiting here would keep one
			// of the worker's places occupied for as long.
			timedOut := answer
			result.Await = timedOut.Close
		} else {
			answer.Close()
		}
		result.Duration = time.Since(began)
		return result
	}
}

// parseRetryAfter reads seconds or an HTTP date, and returns 0 for anything else.
func parseRetryAfter(value string, now time.Time) time.Duration {
	// A number too large comes back as the largest.
	if seconds, _ := strconv.ParseUint(value, 10, 32); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(at.Sub(now), 0)
	}
	return 0
}
