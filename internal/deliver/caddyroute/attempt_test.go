package caddyroute

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const testTimeout = time.Minute

type collected struct{ bytes.Buffer }

func (*collected) Flush() {}

// ending is all that a caller learns from an attempt.
type ending struct {
	reason       outcome.Reason
	status       int
	reply        string
	broken, late bool
	// after is how long the answer took.
	after time.Duration
}

func attemptWith(handler caddyhttp.HandlerFunc) ending {
	r := httptest.NewRequest(http.MethodPost, "/", nil)
	r = r.WithContext(context.WithValue(r.Context(), caddyhttp.VarsCtxKey, map[string]any{}))
	began := time.Now()
	answer := send(handler, r, &deliver.Message{Event: new(store.Event), Body: body.Of([]byte("event")), Timeout: testTimeout})
	got := ending{reason: answer.Reason, status: answer.Status, after: time.Since(began)}
	if answer.HasReply() {
		var reply collected
		_, err := answer.Reply.CopyTo(&reply)
		got.reply, got.broken = reply.String(), err != nil
	}
	got.late = answer.Close()
	return got
}

// uploadEndingAfter plays net/http's part: it starts an upload, gets an early 200, and ends the upload
// with err after a delay.
func uploadEndingAfter(delay time.Duration, err error) caddyhttp.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		trace := httptrace.ContextClientTrace(r.Context())
		trace.GotConn(httptrace.GotConnInfo{})
		go func() {
			select {
			case <-time.After(delay):
				trace.WroteRequest(httptrace.WroteRequestInfo{Err: err})
			case <-r.Context().Done():
			}
		}()
		trace.GotFirstResponseByte()
		w.WriteHeader(http.StatusOK)
		return nil
	}
}

func TestAttemptEnds(t *testing.T) {
	for name, tt := range map[string]struct {
		handler caddyhttp.HandlerFunc
		want    ending
	}{
		"with the receiver's reply": {func(w http.ResponseWriter, r *http.Request) error {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusAccepted)
			_, err := io.Copy(w, r.Body)
			return err
		}, ending{status: 202, reply: "event"}},
		"with no handler": {func(w http.ResponseWriter, r *http.Request) error {
			routing.MarkUnhandled(r)
			w.WriteHeader(http.StatusOK)
			return nil
		}, ending{reason: outcome.NoHandler}},
		"with a panic": {func(http.ResponseWriter, *http.Request) error { panic("bug") }, ending{reason: outcome.ReceiverError}},
		"with a reply that breaks off": {func(w http.ResponseWriter, _ *http.Request) error {
			_, _ = io.WriteString(w, "half")
			panic(http.ErrAbortHandler)
		}, ending{status: 200, reply: "half", broken: true}},
		"with a reply that outlasts the timeout": {func(w http.ResponseWriter, _ *http.Request) error {
			_, _ = io.WriteString(w, "half")
			time.Sleep(2 * testTimeout)
			_, err := io.WriteString(w, "rest")
			return err
		}, ending{status: 200, reply: "half", broken: true}},
		"at the timeout, whatever the cancelled proxy then writes": {func(w http.ResponseWriter, r *http.Request) error {
			<-r.Context().Done()
			w.WriteHeader(499)
			return nil
		}, ending{reason: outcome.ReceiverTimeout, after: testTimeout}},
		"at the timeout, and is accepted late": {func(w http.ResponseWriter, _ *http.Request) error {
			time.Sleep(2 * testTimeout)
			w.WriteHeader(http.StatusOK)
			return nil
		}, ending{reason: outcome.ReceiverTimeout, after: testTimeout, late: true}},
		"when the upload does":   {uploadEndingAfter(time.Second, nil), ending{status: 200, after: time.Second}},
		"when the upload breaks": {uploadEndingAfter(time.Second, errors.New("reset")), ending{reason: outcome.BodyNotRead, status: 200, after: time.Second}},
		"when the upload stalls": {uploadEndingAfter(time.Hour, nil), ending{reason: outcome.BodyNotRead, status: 200, after: deliver.UploadPatience}},
	} {
		t.Run(name, func(t *testing.T) {
			// The bubble also fails the test if a goroutine of the attempt is left behind.
			synctest.Test(t, func(t *testing.T) {
				if got := attemptWith(tt.handler); got != tt.want {
					t.Errorf("got  %+v\nwant %+v", got, tt.want)
				}
				time.Sleep(2 * runnerLinger)
			})
		})
	}
}
