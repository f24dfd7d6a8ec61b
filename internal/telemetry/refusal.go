package telemetry

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/redact"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// noteRefusal lists a refused request, and keeps a copy of it if an operator has started a capture.
func (reporter *Reporter) noteRefusal(record *outcome.Record, r *http.Request, sent *store.Request) {
	rejection := activity.Rejection{
		Time: record.Began, Client: clientOf(r), Tenant: record.Tenant, Reason: string(record.Reason), Skew: int64(record.Skew / time.Second),
	}
	reporter.Activity.Reject(rejection)
	if record.Outcome == outcome.Rejected && reporter.Activity.Capturing(record.Began) {
		rejection.Proxied = routing.FromTrustedProxy(r)
		reporter.capture(rejection, wholeRequest(r, *sent, record.Reason))
	}
}

// Credentials says where a gate's sender puts the secret itself.
type Credentials struct {
	Headers []string
	// Query names a parameter, and Path a member of a JSON body.
	Query, Path string
}

// capture keeps a copy of a request without its credentials. A nil request is one that could not be read.
func (reporter *Reporter) capture(why activity.Rejection, sent *store.Request) {
	places := reporter.credentials
	if sent == nil || len(sent.Body) > activity.CaptureBodyLimit {
		reporter.Activity.Keep(why, nil, nil)
		return
	}
	kept := *sent
	kept.Body = (&redact.Redactor{CredentialPath: places.Path}).Body(sent.Body)
	if places.Query != "" {
		_, query, _ := strings.Cut(sent.URI, "?")
		hide := strings.NewReplacer("?"+query, "?"+redact.Query(query))
		// A proxy in front of Caddy may repeat the URL in a header, as it was there.
		kept.URI, kept.Header = hide.Replace(sent.URI), sent.Header.Clone()
		for _, values := range kept.Header {
			for i := range values {
				values[i] = redact.Parameter(hide.Replace(values[i]), places.Query)
			}
		}
	}
	reporter.Activity.Keep(why, &kept, places.Headers)
}

func clientOf(r *http.Request) string {
	client, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	return client
}

// wholeRequest returns sent with its whole body, or nil if that cannot be had.
func wholeRequest(r *http.Request, sent store.Request, why outcome.Reason) *store.Request {
	whole := why != outcome.BodyTooLarge && why != outcome.BodyTooSlow && why != outcome.BodyIncomplete
	if whole && sent.Body == nil && r.ContentLength != 0 {
		sent.Body, whole = peekBody(r)
	}
	if !whole {
		return nil
	}
	return &sent
}

// peeking limits how many bodies are read for a capture at once. They are outside buffer_memory, so
// without a limit a flood during a capture could take any amount.
var peeking = make(chan struct{}, 4)

// peekBody reads the body of a request that was refused on its head alone, under the deadline that
// the gate has set. It puts the bytes back, because an observing gate goes on to forward them.
func peekBody(r *http.Request) (body []byte, whole bool) {
	// A sender that waits to be asked for its body has just been told not to send it.
	if r.ContentLength > activity.CaptureBodyLimit || r.Header.Get("Expect") != "" {
		return nil, false
	}
	select {
	case peeking <- struct{}{}:
		defer func() { <-peeking }()
	default:
		return nil, false
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, activity.CaptureBodyLimit+1))
	var rest io.Reader = r.Body
	if err != nil {
		rest = failedReader{err}
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), rest), r.Body}
	return body, err == nil
}

// failedReader repeats an error. net/http reports a broken body only once, and then a clean end,
// which the next reader would take for a whole body.
type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }
