package caddyroute

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
)

// An attempt is the handlers' http.ResponseWriter. It has no Unwrap method, so no handler can hijack
// the sender's connection or write past it.
//
// The handlers and the caller take turns. Once the status is known, the handlers either finish a
// short reply, or wait until the caller has acted on it and asks for the body. The two share Caddy's
// variables and placeholders for the request, which are not safe to use from two goroutines at once.

var errReplyBroken = errors.New("the receiver's reply broke off")

// response is what the handlers have written.
type response struct {
	// status is the first final one, even if it came after the timeout.
	status int
	// header is the map as it stood then, and belongs to the caller.
	header http.Header
	// open is the map that the handlers are filling: first the headers, and then the trailers.
	open http.Header

	// sink takes the body once the caller has asked for it.
	sink deliver.Sink
	// short means that the body is expected to end at once, so the handlers go on and finish first.
	short bool
	// early is what was written of a short body, or while the request was still being uploaded.
	early []byte
}

func (a *attempt) Header() http.Header {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.response.open == nil {
		a.response.open = make(http.Header, 8)
	}
	return a.response.open
}

func (a *attempt) WriteHeader(status int) {
	// Informational responses decide nothing.
	if status = deliver.UsableStatus(status); status >= http.StatusOK {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.setStatus(status)
	}
}

func (a *attempt) setStatus(status int) {
	r := &a.response
	// A handler that buffers, such as templates, writes 200 even when nothing behind it answered.
	if r.status != 0 || routing.IsUnhandled(a.request) {
		return
	}
	r.status, r.header, r.open = status, r.open, nil
	a.forHandlers.Broadcast()
	if successful(status) {
		// Once the handlers have copied the reply, they end the request, sent or not.
		a.awaitUpload()
	}
	if r.short = isShort(status, r.header); r.short {
		return
	}
	a.forCaller.Signal()
	for a.answered() && r.sink == nil && !a.abandoned {
		a.forHandlers.Wait()
	}
}

// shortReply is the size of a body that arrives with its head, in one packet.
const shortReply = 1 << 10

// isShort reports whether a reply's head announces a short body. Most do, and letting their handlers
// finish saves two switches between goroutines.
func isShort(status int, header http.Header) bool {
	if length := header["Content-Length"]; len(length) == 1 {
		size, err := strconv.Atoi(length[0])
		return err == nil && size <= shortReply
	}
	return status == http.StatusNoContent
}

func (a *attempt) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.setStatus(http.StatusOK)
	r := &a.response
	for r.status != 0 && !a.abandoned {
		if r.sink != nil {
			// A sink fails when its sender has hung up. Told of that, the proxy would reset its
			// connection, and the receiver would lose whatever it has not yet read of the request.
			_, _ = r.sink.Write(p)
			return len(p), nil
		}
		// A receiver that echoes the request reads on only while its reply is being read.
		if size := len(r.early) + len(p); r.short && size <= shortReply || !a.answered() && size <= 2*int(a.proxied.size) {
			r.early = append(r.early, p...)
			return len(p), nil
		}
		r.short = false
		a.forCaller.Signal()
		a.forHandlers.Wait()
	}
	return 0, http.ErrHandlerTimeout
}

// Flush implements [http.Flusher]. reverse_proxy also calls it from a timer's goroutine.
func (a *attempt) Flush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if sink := a.response.sink; sink != nil {
		sink.Flush()
	}
}

// CopyTo implements [deliver.Reply]. The handlers write straight to sink.
func (a *attempt) CopyTo(sink deliver.Sink) (trailer http.Header, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := &a.response
	if len(r.early) > 0 {
		// A sink that fails has lost its sender, and there is nobody left to tell.
		_, _ = sink.Write(r.early)
	}
	r.sink = sink
	a.forHandlers.Broadcast()
	for !a.finished && !a.abandoned {
		a.forCaller.Wait()
	}
	r.sink = nil
	if !a.finished || a.panicked {
		return nil, errReplyBroken
	}
	return r.open, nil
}
