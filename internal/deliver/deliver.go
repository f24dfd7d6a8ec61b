// Package deliver makes one attempt at handing an event to its receiver.
//
// A [Client] turns the sender's request into the receiver's, and a [Transport] carries it there and
// brings back an [Answer]. Nothing here knows of the store or decides what a failure leads to: the
// inline path and the queue's worker both call a Client, and then act on the answer themselves.
// Package caddyroute has the transports that go through Caddy's handlers.
package deliver

import (
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Transport is a way to reach a receiver.
type Transport interface {
	// Send makes one attempt. It returns once the answer's status is known, and at the latest after
	// the message's timeout. It never repeats a request that may have arrived, and a sender that
	// hangs up does not interrupt it.
	Send(*Message) Answer
}

// Message is an event, ready for its receiver.
type Message struct {
	// Queue is empty for inline deliveries.
	Gate, Queue string
	Try         Try
	// Event's Request has the headers that the receiver is to get, apart from [Message.GateHeaders].
	Event *store.Event
	// SenderHeader is set for a replay. It has the headers as they were before the gate signed, which
	// are those that a server's matchers saw.
	SenderHeader http.Header
	// Body has the same bytes as the request. A transport reads them through it, since the memory
	// may be reused as soon as the caller has closed the answer.
	Body *body.Body
	// Timeout limits the whole attempt, including the reply's body.
	Timeout time.Duration
	// SecretHeaders name the headers that must not appear in any log.
	SecretHeaders []string
}

// GateHeaders yields the gate's own headers for the receiver. The event's request has none of them.
func (m *Message) GateHeaders(yield func(name, value string) bool) {
	var replay string
	if m.Try.Replay > 0 {
		replay = strconv.Itoa(m.Try.Replay)
	}
	values := [len(GateHeaderNames)]string{strconv.Itoa(m.Try.Attempt), m.Event.ID, m.Gate, m.Queue, replay, m.Event.Tenant}
	for i, value := range values {
		if value != "" && !yield(GateHeaderNames[i], value) {
			return
		}
	}
}

// Answer is how an attempt went.
type Answer struct {
	// Reason is empty if the receiver accepted the event: it was sent the whole body and answered 2xx.
	Reason outcome.Reason
	// Status is the receiver's, or 0 if it gave none.
	Status int
	// Refusal is the 4xx with which something on the way, such as Caddy's basic_auth, refused the
	// event before it reached the receiver. It is otherwise 0.
	Refusal int
	// Err is what went wrong, for the log.
	Err error

	// Header and Reply are the rest of the receiver's answer. Use them only if HasReply.
	Header http.Header
	Reply  Reply
}

// Reply is the part of an attempt that outlasts [Transport.Send].
type Reply interface {
	// CopyTo streams the reply's body to sink, and returns any trailers. An error means that the
	// body broke off. It may be called once, and nothing is written to sink after it has returned.
	CopyTo(sink Sink) (trailer http.Header, err error)
	// Close waits for the attempt to end. Some protocols cannot be interrupted, so that may be long
	// after a timeout. It reports whether the receiver accepted the event in the end.
	Close() (accepted bool)
}

// Sink takes a reply's body. Flush asks for what was written to be passed on now.
type Sink interface {
	io.Writer
	Flush()
}

// Accepted reports whether the event is delivered.
func (a *Answer) Accepted() bool { return a.Reason == "" }

// HasReply reports whether the answer is the receiver's own, and so can be passed to the sender. A 101
// cannot, since the sender never asked to switch protocols.
func (a *Answer) HasReply() bool {
	return a.Accepted() || a.Reason == outcome.ReceiverStatus && a.Status != http.StatusSwitchingProtocols
}

// Close ends the attempt, and reports whether the receiver accepted the event after the timeout.
func (a *Answer) Close() (acceptedLate bool) {
	return a.Reply != nil && a.Reply.Close() && !a.Accepted()
}

// The gate's own headers. Receivers trust them, so no sender may supply one.
const (
	// OutcomeHeader tells the sender the outcome. Its name is also the prefix of all the others.
	OutcomeHeader = "Webhook-Gate"
	// IDHeader gives the event's id to both sender and receiver.
	IDHeader = "Webhook-Gate-Id"

	// SecretPathHeader says where a stored request's body holds the secret. It goes wherever the event
	// goes, so the secret stays hidden even without the gate that took it. No receiver is sent it.
	SecretPathHeader = "Webhook-Gate-Secret-Path"
)

// GateHeaderNames are all that [Message.GateHeaders] may yield.
var GateHeaderNames = [...]string{"Webhook-Gate-Attempt", IDHeader, "Webhook-Gate-Name", "Webhook-Gate-Queue", "Webhook-Gate-Replay", "Webhook-Gate-Tenant"}

func isGateHeader(name string) bool { return strings.HasPrefix(name, OutcomeHeader) }

// Client has what all of one gate's deliveries share.
type Client struct {
	Gate string
	// Queue is empty for inline deliveries.
	Queue   string
	Timeout time.Duration
	// CredentialHeaders are those in which a sender presents the gate's own secret.
	CredentialHeaders []string
	// CredentialPath is where a sender's body holds that secret, if it does.
	CredentialPath string
	// Signer is nil unless deliveries are signed afresh.
	Signer *Signer
}

// Try says which try at an event a delivery is.
type Try struct {
	// Attempt counts from 1, and starts again with each replay.
	Attempt int
	// Replay is how often an operator has had the event sent again.
	Replay int
}

// Deliver makes one attempt. It changes the event's headers, which must have
// been through [Client.Scrub]. The caller must close the answer.
func (c *Client) Deliver(by Transport, event *store.Event, payload *body.Body, try Try) Answer {
	message := &Message{Gate: c.Gate, Queue: c.Queue, Try: try, Event: event, Body: payload, Timeout: c.Timeout, SecretHeaders: c.SecretHeaders()}
	// A restored request may have any of these, and a receiver would take them for this gate's word.
	maps.DeleteFunc(event.Request.Header, func(name string, _ []string) bool { return isGateHeader(name) })
	if try.Replay > 0 {
		message.SenderHeader = event.Request.Header.Clone()
	}
	if c.Signer != nil {
		if err := c.Signer.sign(c.Gate, event); err != nil {
			return Answer{Reason: outcome.ReceiverError, Err: err}
		}
	}
	return by.Send(message)
}

// SecretHeaders names the headers in which a secret may travel to the receiver: the signer's
// token, and the sender's if the route puts it back.
func (c *Client) SecretHeaders() []string {
	if c.Signer == nil {
		return c.CredentialHeaders
	}
	return append(c.CredentialHeaders[:len(c.CredentialHeaders):len(c.CredentialHeaders)], c.Signer.tokenHeaders...)
}

// Keepable returns what may be stored of a receiver's reply. That is nothing if the receiver is sent the
// gate's own token, which the reply may quote.
func (c *Client) Keepable(reply string) string {
	if c.Signer.SendsSecret() {
		return ""
	}
	return reply
}

// Scrub removes the sender's headers that must reach neither a receiver nor the store: copies of
// the gate's own, the credential, and those that would steer the proxy. The proxy strips whatever
// Connection names, for example, and opens an unverified tunnel for Upgrade. A secret in the body
// cannot be removed, so its place is noted.
func (c *Client) Scrub(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		switch name {
		case "Connection", "Upgrade", "Trailer", "Expect", "Incremental":
			return true
		}
		return isGateHeader(name)
	})
	for _, name := range c.CredentialHeaders {
		delete(header, name)
	}
	if c.CredentialPath != "" {
		header.Set(SecretPathHeader, c.CredentialPath)
	}
}
