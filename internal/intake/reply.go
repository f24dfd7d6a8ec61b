package intake

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/excerpt"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

// retryAfter is the Retry-After of every 503, in seconds. It is short, since a sender that honours
// the header may give up on a long wait.
const retryAfter = "5"

var plainText = []string{"text/plain; charset=utf-8"}

// Reply is the answer to a sender. One of its methods writes it, and returns the request's result.
//
// The gate writes its refusals itself and returns no error to Caddy. An error would go to the site's
// handle_errors routes, which could turn it into a 200 or proxy the refused request.
type Reply struct {
	Writer http.ResponseWriter
	// Engine knows what the sender expects.
	Engine *scheme.Engine
	// ID is the event's, and is empty unless the request is an authentic event.
	ID string
	// HTTP1 says that the connection can carry nothing else until the gate's handler returns.
	HTTP1 bool

	// decided is atomic, because the receiver's handlers may ask for it from their own goroutine.
	decided atomic.Uint32
	broken  bool
	// recorder, if there is one, gets a copy of the receiver's reply.
	recorder *excerpt.Recorder
}

// Outcome returns the outcome once it is decided. Any goroutine may call it.
func (r *Reply) Outcome() outcome.Outcome { return outcome.Outcome(r.decided.Load()) }

// Broken reports whether the receiver's reply broke off while it was relayed. The caller must then
// abort the connection, or the sender would take half a body for the whole.
func (r *Reply) Broken() bool { return r.broken }

// Decide sets the outcome without telling the sender, whom something other than the gate will answer.
func (r *Reply) Decide(result outcome.Outcome) { r.decided.Store(uint32(result)) }

// announce sets the outcome, and puts it in the response's headers.
func (r *Reply) announce(result outcome.Outcome) {
	r.Decide(result)
	header, values := r.Writer.Header(), []string{result.String(), r.ID}
	header[deliver.OutcomeHeader] = values[:1:1]
	if r.ID != "" {
		header[deliver.IDHeader] = values[1:]
	}
}

// Refuse turns the request away, with the reason as the body. err is only for the log.
func (r *Reply) Refuse(why outcome.Reason, err error) outcome.Result {
	return r.refuse(why, outcome.Status(why), err, false)
}

// refuse leaves the sending to the handler's return, unless atOnce.
func (r *Reply) refuse(why outcome.Reason, status int, err error, atOnce bool) outcome.Result {
	result, header := outcome.Refusal(why, err), r.Writer.Header()
	r.announce(result.Outcome)
	switch {
	case result.Outcome == outcome.Retry:
		header.Set("Retry-After", retryAfter)
	case why == scheme.MethodNotAllowed:
		header.Set("Allow", strings.Join(r.Engine.Methods(), ", "))
	case status == http.StatusUnauthorized && result.Outcome == outcome.Rejected && r.Engine.Challenge() != "":
		header.Set("WWW-Authenticate", r.Engine.Challenge())
	}
	text := string(why) + "\n"
	if r.Engine.SilentRefusals() {
		text = ""
	}
	header["Content-Type"] = plainText
	if atOnce {
		// With its length stated, the refusal is whole once it is flushed.
		header["Content-Length"] = []string{strconv.Itoa(len(text))}
		defer r.flush()
	}
	r.Writer.WriteHeader(status)
	_, _ = io.WriteString(r.Writer, text)
	return result
}

// Acknowledge tells the sender that an event is queued, ignored or a duplicate, in the form that it
// expects from a receiver.
func (r *Reply) Acknowledge(result outcome.Outcome) outcome.Result {
	return r.succeed(result, r.Engine.DuplicateReply())
}

// Handshake answers a sender's check of the endpoint.
func (r *Reply) Handshake(reply *scheme.Reply) outcome.Result {
	return r.succeed(outcome.Handshake, reply)
}

func (r *Reply) succeed(result outcome.Outcome, reply *scheme.Reply) outcome.Result {
	r.announce(result)
	if reply == nil {
		r.Writer.WriteHeader(http.StatusOK)
	} else {
		maps.Copy(r.Writer.Header(), reply.Header.Clone())
		r.Writer.WriteHeader(reply.Status)
		_, _ = r.Writer.Write(reply.Body)
	}
	return outcome.Result{Outcome: result}
}

// Relay passes the receiver's reply on, or says why there is none.
func (r *Reply) Relay(answer *deliver.Answer) outcome.Result {
	if !answer.HasReply() {
		return r.reportFailure(answer)
	}
	result := outcome.Result{Outcome: outcome.Delivered, Reason: answer.Reason, Status: answer.Status}
	if !answer.Accepted() {
		result.Outcome = outcome.Failed
	}
	maps.Copy(r.Writer.Header(), answer.Header)
	r.announce(result.Outcome)
	r.Writer.WriteHeader(answer.Status)
	trailer, err := answer.Reply.CopyTo((*replySink)(r))
	maps.Copy(r.Writer.Header(), trailer)
	if r.broken = err != nil; r.broken {
		// The status decides, so the sender must get that much before the connection is aborted.
		r.flush()
	}
	return result
}

func (r *Reply) reportFailure(answer *deliver.Answer) outcome.Result {
	// After a timeout, the gate goes on waiting for handlers that cannot be interrupted. The sender
	// should not wait with it, nor send anything more on a connection that is still busy.
	timedOut := answer.Reason == outcome.ReceiverTimeout
	if timedOut && r.HTTP1 {
		r.Writer.Header().Set("Connection", "close")
	}
	result := r.refuse(answer.Reason, cmp.Or(answer.Refusal, outcome.Status(answer.Reason)), answer.Err, timedOut)
	result.Status = answer.Status
	return result
}

func (r *Reply) flush() { _ = http.NewResponseController(r.Writer).Flush() }

// replySink is a Reply as the [deliver.Sink] of the receiver's body.
type replySink Reply

func (s *replySink) Write(p []byte) (int, error) {
	if s.recorder != nil {
		_, _ = s.recorder.Write(p)
	}
	return s.Writer.Write(p)
}

func (s *replySink) Flush() { (*Reply)(s).flush() }
