package direct

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
)

const (
	// smallUpload fits in the buffers of a socket, whether or not the receiver reads. Anything larger is
	// written by a goroutine of its own, because the receiver may answer without reading it.
	smallUpload = 60 << 10
	// usualHead is the room that is set aside for a head. A longer one costs an allocation.
	usualHead = 2 << 10
	// uploadStep is how much of a large body is written at a time, to show that it is making progress.
	uploadStep = 256 << 10
	// progressInterval is how often an upload that is waited for is checked for progress.
	progressInterval = deliver.UploadPatience / 20
)

var errStalled = errors.New("the receiver answered, and stopped reading the request")

// upload is the writing of one request.
type upload struct {
	// first is the head. A small body follows it there, so that both take one write, and a large one is rest.
	first *body.Buffer
	rest  []byte

	started bool
	// ended is closed when a large upload has ended, and is nil for a small one. Only then is err valid.
	ended chan struct{}
	err   error
	// steps counts the parts of a large body that have been written.
	steps atomic.Int64
}

// prepare makes the request's bytes, with the arguments of [Pool.Send].
func (u *upload) prepare(to *Upstream, r *http.Request, trusted bool, m *deliver.Message) error {
	small := m.Body.Bytes()
	if len(small) > smallUpload {
		small, u.rest = nil, small
	}
	u.first = body.NewBuffer(usualHead + len(small))
	head, err := to.appendHead(u.first.Bytes, r, trusted, m)
	u.first.Bytes = append(head, small...)
	return err
}

// start writes the request, or has it written. A failure does not end the attempt: the receiver
// may have hung up after an answer, such as 413, which is the better explanation.
func (u *upload) start(c *conn) {
	if u.started = true; u.rest == nil {
		u.write(c)
		return
	}
	u.ended = make(chan struct{})
	go func() {
		defer close(u.ended)
		u.write(c)
	}()
}

func (u *upload) write(c *conn) {
	_, u.err = c.Write(u.first.Bytes)
	u.first.Free()
	for step := range slices.Chunk(u.rest, uploadStep) {
		if u.err != nil {
			return
		}
		_, u.err = c.Write(step)
		u.steps.Add(1)
	}
}

func (u *upload) failedAtOnce() bool { return u.ended == nil && u.err != nil }

func (u *upload) hasEnded() bool {
	select {
	case <-u.ended:
		return true
	default:
		return u.ended == nil
	}
}

func (u *upload) wait() {
	if u.ended != nil {
		<-u.ended
	}
}

// awaitUpload returns nil once the whole request is written, or else why it will not be.
func (a *attempt) awaitUpload() error {
	u := &a.upload
	if u.hasEnded() {
		return u.err
	}
	// A receiver that echoes the request reads on only while its reply is being read.
	a.reply.readAhead(2*len(u.rest), u.hasEnded)
	ticks := time.NewTicker(progressInterval)
	defer ticks.Stop()
	for steps, movedAt := u.steps.Load(), time.Now(); time.Since(movedAt) < deliver.UploadPatience; {
		select {
		case <-u.ended:
			return u.err
		case <-ticks.C:
			if now := u.steps.Load(); now != steps {
				steps, movedAt = now, time.Now()
			}
		}
	}
	a.hangUp()
	return errStalled
}

// readAhead reads the reply into memory on another goroutine, until it has limit bytes or enough is true.
func (r *reply) readAhead(limit int, enough func() bool) {
	r.ahead = make(chan readBytes, 1)
	go func() {
		var read readBytes
		for read.err == nil && read.Len() < limit && !enough() {
			read.Grow(copySize)
			room := read.AvailableBuffer()[:copySize]
			var n int
			n, read.err = r.Read(room)
			read.Write(room[:n])
		}
		r.ahead <- read
	}()
}

// readBytes is the start of a reply's body, and the error that ended it, if one did.
type readBytes struct {
	bytes.Buffer
	err error
}
