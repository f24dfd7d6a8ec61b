package routing

import (
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// quietRewrite stands in for a rewrite, which at the debug level logs each request with its query and
// headers. It goes by what a request carries and not by its path, since the rewrite may be what leads
// that path to a gate.
type quietRewrite struct {
	wrapped
	// headers are those that may hold a secret.
	headers []string
}

func (q *quietRewrite) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !hasQueryOrHeader(r, q.headers) {
		return q.inner.ServeHTTP(w, r, next)
	}
	q.inner.(*rewrite.Rewrite).Rewrite(r, r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer))
	return next.ServeHTTP(w, r)
}

// quietRewrites replaces the rewrites of each site that has a gate whose requests carry a secret.
func (l *layout) quietRewrites(replacements map[slot]caddyhttp.MiddlewareHandler) {
	gates := slices.DeleteFunc(slices.Clone(l.gates), func(g *gate) bool { return !g.CarriesCredential && len(g.SecretHeaders) == 0 })
	for _, p := range l.places {
		if _, rewrites := p.handler().(*rewrite.Rewrite); !rewrites {
			continue
		}
		for _, g := range gates {
			if !slices.ContainsFunc(g.places, func(own place) bool { return own.sharesSite(p) || p.sharesSite(own) }) {
				continue
			}
			// A handler in a named route has a place for each `invoke`, which may be in different sites.
			if replacements[p.slot()] == nil {
				replacements[p.slot()] = &quietRewrite{wrapped: wrapped{p.handler()}}
			}
			q := replacements[p.slot()].(*quietRewrite)
			q.headers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(q.headers, g.CredentialHeaders, g.SecretHeaders))))
		}
	}
}

// QuietRewrites keeps the named headers out of what the rewrites of a `deliver` option log. The routes
// must be provisioned, and not yet compiled.
func QuietRewrites(ctx caddy.Context, routes caddyhttp.RouteList, headers []string) (err error) {
	eachPlace(routes, nil, nil, func(p place) {
		route := p.last().route
		if err != nil || len(headers) == 0 || p.last().position > 0 {
			return
		}
		// Only the route's chain gets the wrappers, since the probes have yet to see the rewrites themselves.
		own := route.Handlers
		route.Handlers = slices.Clone(own)
		for i, handler := range own {
			if _, rewrites := handler.(*rewrite.Rewrite); rewrites {
				route.Handlers[i] = &quietRewrite{wrapped{handler}, headers}
			}
		}
		err = route.ProvisionHandlers(ctx, nil)
		route.Handlers = own
	})
	return err
}
