package direct

import (
	"math"
	"net/http"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
)

// maxReplyHead is net/http's limit. Informational replies count towards it.
const maxReplyHead = 10 << 20

// attempt is one request and its reply. The caller sees it as the [deliver.Reply].
type attempt struct {
	pool    *Pool
	request *http.Request

	// conn is nil again once it has been closed or given back.
	conn   *conn
	upload upload
	reply  reply
}

// Send is [deliver.Transport]'s, for the message as r describes it: by its method, URL, host, peer
// and headers. trusted says whether that peer is a trusted proxy. Nothing reads the message's body once
// the answer is closed.
func (p *Pool) Send(r *http.Request, trusted bool, m *deliver.Message) deliver.Answer {
	a := &attempt{pool: p, request: r}
	if err := a.upload.prepare(&p.upstream, r, trusted, m); err != nil {
		return deliver.Answer{Reason: outcome.ReceiverError, Err: err}
	}
	deadline := time.Now().Add(m.Timeout)
	if why, err := a.begin(deadline); err != nil {
		return deliver.Answer{Reason: why, Err: err}
	}
	response, err := a.readHead() //nolint:bodyclose // closing would read it to its end; Close deals with the connection
	if err != nil {
		a.hangUp()
		return deliver.Answer{Reason: reasonAt(deadline), Err: err}
	}
	a.reply.open(response, asksForGzip(r))
	answer := deliver.Answer{Status: deliver.UsableStatus(response.StatusCode), Header: response.Header, Reply: a}
	// A refusal is final at once, but a 2xx counts only if the receiver also gets the whole body.
	if response.StatusCode/100 != 2 {
		answer.Reason = outcome.ReceiverStatus
	} else if answer.Err = a.awaitUpload(); answer.Err != nil {
		answer.Reason = outcome.BodyNotRead
	} else {
		deliver.Linger(a.conn.socket)
	}
	a.reply.accepted = answer.Accepted()
	return answer
}

// begin starts the request on the first idle connection that is still good, or on a new one.
func (a *attempt) begin(deadline time.Time) (outcome.Reason, error) {
	for a.conn = a.pool.takeIdle(); a.conn != nil; a.conn = a.pool.takeIdle() {
		if a.conn.SetDeadline(deadline) == nil && a.beginIfQuiet() {
			return "", nil
		}
		_ = a.conn.Close()
	}
	c, why, err := a.pool.dial(deadline)
	if a.conn = c; err == nil {
		a.upload.start(a.conn)
	}
	return why, err
}

// beginIfQuiet reports whether the idle connection was good, in which case the request has gone out on it.
//
// The check is a read that finds nothing. Go makes just such a read before it waits for an answer, so
// the request is written between the two, and the check costs no system call of its own.
func (a *attempt) beginIfQuiet() bool {
	// An error here is the deadline's, which the next read meets again.
	_ = a.conn.raw.Read(func(socket uintptr) (done bool) {
		if a.upload.started || !isQuiet(socket) {
			return true
		}
		a.upload.start(a.conn)
		return a.upload.failedAtOnce()
	})
	return a.upload.started
}

// readHead returns the first reply that is not merely informational.
func (a *attempt) readHead() (*http.Response, error) {
	a.conn.limit.N = maxReplyHead
	for {
		response, err := http.ReadResponse(a.conn.reader, a.request)
		if err != nil {
			return nil, err
		} else if response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols {
			a.conn.limit.N = math.MaxInt64
			return response, nil
		}
	}
}

// reasonAt gives the reason for a failure on a connection that was made. It goes by the clock, because a
// reply that the deadline cuts off in mid-line is reported as malformed.
func reasonAt(deadline time.Time) outcome.Reason {
	if time.Now().Before(deadline) {
		return outcome.ReceiverError
	}
	return outcome.ReceiverTimeout
}

// Close implements [deliver.Reply]. A timeout ends the connection, so no answer can come late.
func (a *attempt) Close() (accepted bool) {
	a.hangUp()
	return a.reply.accepted
}

// hangUp closes the connection unless it has been given back, and waits until nothing uses the body.
func (a *attempt) hangUp() {
	if a.conn != nil {
		_ = a.conn.Close()
		a.upload.wait()
		a.conn = nil
	}
}
