package caddyroute

import (
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/redact"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

// hideQuery takes a query that may hold a secret out of r, which the proxy logs, and out of any header
// that repeats it. It returns a copy of sent that has the query, even if the proxy is trying r again.
func hideQuery(r, sent *http.Request) *http.Request {
	if r.URL.RawQuery == "" || !routing.HoldsSecret(r) {
		return sent
	}
	query, hidden := "?"+r.URL.RawQuery, "?"+redact.Hidden
	sent = sent.WithContext(sent.Context())
	sent.Header, r.Header = replaceIn(sent.Header, hidden, query), replaceIn(r.Header, query, hidden)
	r.RequestURI = r.URL.EscapedPath() + hidden
	return sent
}

const proxiedVar = "webhook_gate.proxied"

// redactUndelivered is [proxied.redact] for a request that no gate is delivering, such as that of a
// forward_auth before the gate.
func redactUndelivered(r *http.Request) *http.Request {
	names := routing.SecretHeadersOf(r)
	if len(names) == 0 {
		return r
	}
	p, retried := caddyhttp.GetVar(r.Context(), proxiedVar).(*proxied)
	if !retried {
		p = &proxied{secretHeaders: names}
		caddyhttp.SetVar(r.Context(), proxiedVar, p)
	}
	return p.redact(r)
}

// replaceIn returns a copy of header in which each old text is replaced.
func replaceIn(header http.Header, old, replacement string) http.Header {
	header = header.Clone()
	for _, values := range header {
		for i := range values {
			values[i] = strings.ReplaceAll(values[i], old, replacement)
		}
	}
	return header
}

// RemoveParameter takes a query parameter out of each place where a later handler could find it.
func RemoveParameter(r *http.Request, name string) {
	// FastCGI and the placeholders read the original request as well as the rewritten one.
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	for _, query := range []*string{&r.URL.RawQuery, &original.URL.RawQuery} {
		*query = strings.TrimPrefix(scheme.WithoutParameter("?"+*query, name), "?")
	}
	r.RequestURI = r.URL.RequestURI()
	Replacer(r).Set("http.request.orig_uri", original.URL.RequestURI())
	// A proxy in front of Caddy may repeat the URL in a header, such as X-Original-Url.
	for _, values := range r.Header {
		for i, value := range values {
			if strings.Contains(value, name+"=") {
				values[i] = scheme.WithoutParameter(value, name)
			}
		}
	}
}
