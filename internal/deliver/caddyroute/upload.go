package caddyroute

import (
	"context"
	"io"
	"net"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
)

// A receiver may answer before it has read the request. net/http then hands the answer over and
// closes the connection, although part of the body is still unsent. A receiver that reads after
// answering would get a body that is cut short, under a 2xx that the gate took for a delivery.
//
// So an attempt follows the upload through net/http's trace hooks. It keeps an early answer from
// ending the request while the receiver is still reading, and it takes a 2xx for a delivery only if
// the upload was completed. FastCGI needs none of this, as it sends all before it reads anything.

const (
	// progressInterval is how often an upload that is waited for is checked for progress.
	progressInterval = deliver.UploadPatience / 20
	// answerGrace is how long an answer that came before a broken upload may take to be read.
	answerGrace = 100 * time.Millisecond
	// smallUpload is a size that fits in the window with which an HTTP/2 stream starts.
	smallUpload = 60 << 10
)

type uploadState uint8

const (
	// notStarted is also the last state of a route that makes no HTTP request, such as `respond`.
	notStarted uploadState = iota
	uploading
	uploaded
	uploadFailed
)

// upload is the progress of the latest HTTP request that the handlers made. All but progress is
// guarded by the attempt's mutex.
type upload struct {
	state uploadState
	err   error
	conn  net.Conn
	// progress rises whenever some of the body is read.
	progress atomic.Int64
	// answering means that the first byte of an answer has arrived.
	answering bool
	// multiplexed marks HTTP/2 and HTTP/3.
	multiplexed bool
	// stalled means that the receiver has already used up its patience.
	stalled bool
}

// openBody returns a reader of the message's body that reports its progress.
func (a *attempt) openBody() io.ReadCloser {
	return &watchedBody{a.message.Body.Open(), &a.upload.progress}
}

type watchedBody struct {
	io.ReadCloser
	progress *atomic.Int64
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.progress.Add(1)
	return b.ReadCloser.Read(p)
}

// watchUpload returns a context under which HTTP requests report to the attempt.
func (a *attempt) watchUpload(ctx context.Context) context.Context {
	if a.proxied.size == 0 {
		return ctx
	}
	trace := &httptrace.ClientTrace{GotConn: a.uploadBegan, GotFirstResponseByte: a.answerBegan, WroteRequest: a.uploadEnded}
	if a.proxied.size > smallUpload {
		// This hook costs an allocation for each header, which only a large body makes worthwhile.
		trace.WroteHeaderField = a.noteProtocol
	}
	return httptrace.WithClientTrace(ctx, trace)
}

func (a *attempt) uploadBegan(info httptrace.GotConnInfo) {
	a.proxied.readers.Add(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	u := &a.upload
	u.state, u.err, u.conn, u.answering, u.multiplexed, u.stalled = uploading, nil, info.Conn, false, false, false
}

// noteProtocol recognises HTTP/2 and HTTP/3 by their pseudo-headers, such as :method.
func (a *attempt) noteProtocol(name string, _ []string) {
	if strings.HasPrefix(name, ":") {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.upload.multiplexed = true
	}
}

// answerBegan runs on the goroutine that reads the connection. In HTTP/1, that goroutine closes the
// connection after the answer, so it is made to wait. On a multiplexed connection it also reads the
// flow control that the upload depends on, so there the waiting is left to WriteHeader.
func (a *attempt) answerBegan() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.upload.answering = true
	if a.upload.linger(); !a.upload.multiplexed {
		a.awaitUpload()
	}
}

// linger acts once the request is written and its answer has begun, whichever is later. From then on,
// net/http may close the connection at any time.
func (u *upload) linger() {
	if u.state == uploaded && u.answering {
		deliver.Linger(u.conn)
	}
}

func (a *attempt) uploadEnded(info httptrace.WroteRequestInfo) {
	a.proxied.readers.Add(-1)
	a.mu.Lock()
	defer a.mu.Unlock()
	u := &a.upload
	if u.state, u.err = uploaded, info.Err; u.err != nil {
		u.state = uploadFailed
	}
	u.linger()
	a.forHandlers.Broadcast()
	if a.response.status != 0 {
		a.forCaller.Signal()
	}
	if u.err != nil {
		// When this hook returns, net/http reports the broken upload in place of any answer. But an
		// answer, such as a 413, is the better explanation, so it gets a moment to come first.
		a.waitWhile(answerGrace, func() bool { return a.response.status == 0 })
	}
}

// awaitUpload returns when the upload has ended, or has made no progress for deliver.UploadPatience.
func (a *attempt) awaitUpload() {
	u := &a.upload
	underWay := func() bool { return u.state == uploading }
	for idle := time.Duration(0); underWay() && !u.stalled && !a.finished && !a.abandoned; {
		before := u.progress.Load()
		a.waitWhile(progressInterval, underWay)
		if idle += progressInterval; u.progress.Load() != before {
			idle = 0
		}
		u.stalled = underWay() && idle >= deliver.UploadPatience
	}
}

// waitWhile waits, for at most limit, until pending is false or the attempt is over. The caller
// has locked the mutex.
func (a *attempt) waitWhile(limit time.Duration, pending func() bool) {
	expired := false
	timer := time.AfterFunc(limit, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		expired = true
		a.forHandlers.Broadcast()
	})
	defer timer.Stop()
	for pending() && !expired && !a.finished && !a.abandoned {
		a.forHandlers.Wait()
	}
}
