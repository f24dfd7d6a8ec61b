package caddyroute

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
)

// attempt is one run of the handlers. They see it as their response writer (see response.go), and
// the caller sees it as the [deliver.Reply].
type attempt struct {
	message *deliver.Message
	handler caddyhttp.Handler
	request *http.Request
	cancel  context.CancelFunc
	timeout *time.Timer
	proxied proxied

	// mu guards all that follows. The caller waits on forCaller. The handlers and the HTTP
	// transport's goroutines wait on forHandlers.
	mu                     sync.Mutex
	forCaller, forHandlers sync.Cond
	response               response
	upload                 upload
	// finished means that the handlers have returned, with err, or have panicked.
	finished, panicked bool
	err                error
	// abandoned means that the timeout has passed, or that the caller wants nothing more.
	abandoned bool
	// timedOut means that it was abandoned before any status. One may still follow.
	timedOut bool
}

// send passes r, which is the message as Caddy knows it, to handler.
func send(handler caddyhttp.Handler, r *http.Request, m *deliver.Message) deliver.Answer {
	a := &attempt{message: m, handler: handler, proxied: proxied{secretHeaders: m.SecretHeaders, size: int64(len(m.Body.Bytes()))}}
	a.forCaller.L, a.forHandlers.L = &a.mu, &a.mu
	// A sender that hangs up must not leave the receiver with half a request.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	a.attachBody(r)
	addGateHeaders(r.Header, m)
	a.request, a.cancel = r.WithContext(a.watchUpload(a.proxied.attach(ctx))), cancel
	// {http.request.body} drains the reader of the request that Caddy made, so the copy has its own.
	a.request.Body = a.openBody()
	a.timeout = time.AfterFunc(m.Timeout, a.abandon)
	start(a)

	a.mu.Lock()
	defer a.mu.Unlock()
	for (!a.answered() || a.response.short) && !a.finished && !a.abandoned {
		a.forCaller.Wait()
	}
	return a.answer()
}

func addGateHeaders(header http.Header, m *deliver.Message) {
	// The values share one array, which saves several allocations on every event.
	values := make([]string, 0, len(deliver.GateHeaderNames))
	for name, value := range m.GateHeaders {
		values = append(values, value)
		header[name] = slices.Clip(values[len(values)-1:])
	}
}

// attachBody makes the buffered bytes r's body, with an exact length and nothing after them.
// Trailers are outside every signature.
func (a *attempt) attachBody(r *http.Request) {
	if size := a.proxied.size; r.ContentLength != size || r.Header["Content-Length"] == nil && size > 0 {
		r.ContentLength = size
		r.Header.Set("Content-Length", strconv.FormatInt(size, 10))
	}
	r.Body, r.TransferEncoding, r.Trailer = a.message.Body.Open(), nil, nil
	// With GetBody, net/http tries again on a connection that closed before anything was sent.
	// Given one of these headers too, it would also repeat a request that may have arrived.
	if r.Header["Idempotency-Key"] == nil && r.Header["X-Idempotency-Key"] == nil {
		r.GetBody = func() (io.ReadCloser, error) { return a.openBody(), nil }
	}
}

// run serves the request. reverse_proxy panics when a reply breaks off, which only net/http's own
// goroutines would survive, so every panic ends here.
func (a *attempt) run() {
	var err error
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("handler panicked: %v", cause)
		}
		a.timeout.Stop()
		a.proxied.freeSmallBody()
		a.mu.Lock()
		a.finished, a.panicked, a.err = true, cause != nil, err
		if a.response.status == 0 && err == nil {
			// A handle_response that writes nothing swallows the receiver's answer.
			a.response.status = a.proxied.lastStatus()
		}
		a.mu.Unlock()
		a.forCaller.Signal()
		a.forHandlers.Broadcast()
		a.cancel()
	}()
	err = a.handler.ServeHTTP(a, a.request)
}

// abandon stops waiting for the receiver, and interrupts the handlers as far as they allow.
func (a *attempt) abandon() {
	a.mu.Lock()
	a.abandoned, a.timedOut = true, a.timedOut || a.response.status == 0 && !a.finished
	a.mu.Unlock()
	a.forCaller.Signal()
	a.forHandlers.Broadcast()
	a.cancel()
}

func successful(status int) bool { return status/100 == 2 }

// answered reports whether the receiver's verdict is known. A refusal is final at once, but a 2xx
// counts only if the receiver also gets the whole body.
func (a *attempt) answered() bool {
	return a.response.status != 0 && (!successful(a.response.status) || a.upload.state != uploading)
}

func (a *attempt) accepted() bool {
	return successful(a.response.status) && (a.upload.state == notStarted || a.upload.state == uploaded)
}

func (a *attempt) answer() deliver.Answer {
	answer := deliver.Answer{Status: a.response.status, Header: a.response.header, Reply: a}
	switch {
	case a.timedOut:
		answer.Status, answer.Reason, answer.Err = 0, outcome.ReceiverTimeout, context.DeadlineExceeded
	case a.accepted():
	case successful(answer.Status):
		answer.Reason, answer.Err = outcome.BodyNotRead, a.upload.err
	case answer.Status != 0:
		answer.Reason = outcome.ReceiverStatus
	default:
		answer.Reason, answer.Refusal = failure(a.err)
		answer.Err = a.err
	}
	return answer
}

// failure gives the reason why the handlers returned with no status, and the 4xx with which one of
// them, such as `error` or `basic_auth`, refused the request.
func failure(err error) (why outcome.Reason, refusal int) {
	// reverse_proxy uses this status for a call that it could not finish. It is no refusal.
	const proxyCallBroken = 499
	handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
	_, dialFailed := errors.AsType[reverseproxy.DialError](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	netErr, _ := errors.AsType[net.Error](err)
	switch status := handlerErr.StatusCode; {
	case err == nil:
		return outcome.NoHandler, 0
	case tooLarge:
		return outcome.BodyTooLarge, http.StatusRequestEntityTooLarge
	// The proxy says 503 when its health checks leave it no upstream.
	case dialFailed, status == http.StatusServiceUnavailable:
		return outcome.ReceiverUnreachable, 0
	case status == http.StatusGatewayTimeout, netErr != nil && netErr.Timeout():
		return outcome.ReceiverTimeout, 0
	case status/100 == 4 && status != proxyCallBroken:
		return outcome.ReceiverError, status
	}
	return outcome.ReceiverError, 0
}

// Close implements [deliver.Reply].
func (a *attempt) Close() (accepted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.finished {
		a.mu.Unlock()
		a.abandon()
		a.mu.Lock()
	}
	for !a.finished {
		a.forCaller.Wait()
	}
	return a.accepted()
}
