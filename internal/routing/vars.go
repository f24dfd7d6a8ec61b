package routing

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// FromTrustedProxy reports whether a request's connection comes from one of the server's trusted_proxies.
func FromTrustedProxy(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

// unhandledVar is set by the handler that Caddy puts at the end of every server's routes.
const unhandledVar = "unhandled"

// IsUnhandled reports whether a request came to the end of its routes with no handler answering it.
func IsUnhandled(r *http.Request) bool { return caddyhttp.GetVar(r.Context(), unhandledVar) != nil }

// MarkUnhandled does what Caddy's own last handler does, for routes that end without it.
func MarkUnhandled(r *http.Request) { caddyhttp.SetVar(r.Context(), unhandledVar, true) }
