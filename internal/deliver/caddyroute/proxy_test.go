package caddyroute

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// sendThrough makes a whole attempt whose handler calls transport as a watched proxy does.
func sendThrough(event string, transport transportFunc) *attempt {
	r := httptest.NewRequest(http.MethodPost, "/", nil)
	r = r.WithContext(context.WithValue(r.Context(), caddyhttp.VarsCtxKey, map[string]any{}))
	answer := send(caddyhttp.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		response, err := roundTrip(transport, r)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}), r, &deliver.Message{Event: new(store.Event), Body: body.Of([]byte(event)), Timeout: testTimeout})
	answer.Close()
	return answer.Reply.(*attempt)
}

// net/http writes a request on a goroutine of its own, which may still be reading the body when a
// refusal has ended the attempt.
func TestSmallBodyIsReusedOnlyAfterItsUpload(t *testing.T) {
	refusal := func() (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
	}
	var unread io.Reader
	unfinished := sendThrough("first", func(r *http.Request) (*http.Response, error) {
		httptrace.ContextClientTrace(r.Context()).GotConn(httptrace.GotConnInfo{})
		unread = r.Body
		return refusal()
	})
	if unfinished.proxied.small == nil {
		t.Error("the body was freed during its upload")
	}
	for range 10 {
		finished := sendThrough("later", func(r *http.Request) (*http.Response, error) {
			trace := httptrace.ContextClientTrace(r.Context())
			trace.GotConn(httptrace.GotConnInfo{})
			_, err := io.Copy(io.Discard, r.Body)
			trace.WroteRequest(httptrace.WroteRequestInfo{Err: err})
			return refusal()
		})
		if finished.proxied.small != nil {
			t.Fatal("the body was not freed after its upload")
		}
	}
	if got, err := io.ReadAll(unread); string(got) != "first" || err != nil {
		t.Errorf("the late upload read %q, %v", got, err)
	}
}
