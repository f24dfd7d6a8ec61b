package routing

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// entrance removes the headers that only a gate may set, keeps tokens out of Caddy's logs, and refuses
// the near misses that no route answers.
type entrance struct {
	// paths are those that the checkpoints guard.
	paths *index
	// credentialPaths has the paths of the gates whose senders present a secret.
	credentialPaths index
}

func (e *entrance) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	for name := range r.Header {
		// A request can meet a second entrance after a gate has given it these headers.
		if isGateHeader(name) && !isVerified(r) {
			delete(r.Header, name)
		}
	}
	// A proxy passes trailers on if any were announced, and some receivers merge them into the headers.
	if r.Trailer != nil {
		filter := &trailerFilter{r.Body, r.Trailer}
		filter.drop()
		r.Body = filter
	}
	if e.credentialPaths.byHost == nil {
		return e.serve(w, r, next)
	}
	if p := e.credentialPaths.find(hostOf(r), r.URL, func(p *guardedPath, _ []byte) bool { return p.gate.presentedBy(r) }); p != nil {
		return p.gate.serveUnlogged(w, r, caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error { return e.serve(w, r, next) }))
	}
	return e.serve(w, r, next)
}

// serve keeps Caddy from answering a near miss as it does every request that no route wants, with an
// empty 200. A sender with a slip in its URL would take that for a delivery, and its events would be lost.
func (e *entrance) serve(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if err := next.ServeHTTP(w, r); err != nil || !IsUnhandled(r) || isVerified(r) {
		return err
	}
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if missed := e.paths.find(hostOf(r), original.URL, func(p *guardedPath, _ []byte) bool { return p.gate.takesEventsBy(original.Method) }); missed != nil {
		caddyhttp.SetVar(r.Context(), unhandledVar, nil)
		missed.gate.refuseNearMiss(w, r)
	}
	return nil
}

// trailerFilter is a request's body. It removes a gate's headers from the trailers, which net/http
// fills in when the body ends, with names that were not announced too.
type trailerFilter struct {
	io.ReadCloser
	trailer http.Header
}

func (f *trailerFilter) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if err != nil {
		f.drop()
	}
	return n, err
}

func (f *trailerFilter) drop() {
	for name := range f.trailer {
		if isGateHeader(name) {
			delete(f.trailer, name)
		}
	}
}

// isGateHeader matches Webhook-Gate and Webhook-Gate-*. Caddy can be told to let names with `_`
// or `.` through, and CGI and PHP read both as `-`.
func isGateHeader(name string) bool {
	const first, second = "webhook", "gate"
	const end = len(first) + 1 + len(second)
	separator := func(c byte) bool { return c == '-' || c == '_' || c == '.' }
	return len(name) >= end && separator(name[len(first)]) && (len(name) == end || separator(name[end])) &&
		strings.EqualFold(name[:len(first)], first) && strings.EqualFold(name[len(first)+1:end], second)
}

// presentedBy reports whether a request may hold the gate's secret.
func (g *gate) presentedBy(r *http.Request) bool {
	return g.CarriesCredential && hasQueryOrHeader(r, g.CredentialHeaders)
}

func hasQueryOrHeader(r *http.Request, headers []string) bool {
	return r.URL.RawQuery != "" || slices.ContainsFunc(headers, func(name string) bool { return r.Header[name] != nil })
}

const secretVar, secretHeadersVar = "webhook_gate.secret", "webhook_gate.secret_headers"

// SecretHeadersOf names the headers that may hold a secret in a request that is on its way to a gate.
func SecretHeadersOf(r *http.Request) []string {
	names, _ := caddyhttp.GetVar(r.Context(), secretHeadersVar).([]string)
	return names
}

// MarkSecret notes that a request may hold a gate's secret, and keeps it out of the access log.
func MarkSecret(r *http.Request) {
	caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
	caddyhttp.SetVar(r.Context(), secretVar, true)
}

// HoldsSecret reports whether [MarkSecret] was called for the request.
func HoldsSecret(r *http.Request) bool { return caddyhttp.GetVar(r.Context(), secretVar) != nil }

// serveUnlogged serves a request that holds a secret. Caddy has already copied its headers for the
// access log and the error log, so the first is skipped, and no error is returned for the second.
func (g *gate) serveUnlogged(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	MarkSecret(r)
	caddyhttp.SetVar(r.Context(), secretHeadersVar, g.CredentialHeaders)
	if err := next.ServeHTTP(w, r); err != nil {
		handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
		w.WriteHeader(cmp.Or(handlerErr.StatusCode, http.StatusInternalServerError))
	}
	return nil
}
