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

// quietRewrites replaces the server's rewrites that a gate's secret can come to: those of the gate's
// sites, and those of the named routes that its `deliver` invokes.
func (l *layout) quietRewrites(replacements map[slot]caddyhttp.MiddlewareHandler) {
	rewrites := slices.DeleteFunc(slices.Clone(l.places), func(p place) bool { return !isRewrite(p.handler()) })
	for _, g := range l.gates {
		if !g.CarriesCredential && len(g.SecretHeaders) == 0 {
			continue
		}
		quiet := func(p place) {
			// A handler in a named route has a place for each `invoke`, which may be in different sites.
			if replacements[p.slot()] == nil {
				replacements[p.slot()] = &quietRewrite{wrapped: wrapped{p.handler()}}
			}
			q := replacements[p.slot()].(*quietRewrite)
			q.headers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(q.headers, g.CredentialHeaders, g.SecretHeaders))))
		}
		for _, p := range rewrites {
			if slices.ContainsFunc(g.places, func(own place) bool { return own.sharesSite(p) || p.sharesSite(own) }) {
				quiet(p)
			}
		}
		eachPlace(slices.Concat(g.Deliver...), l.Named, nil, func(p place) {
			if isRewrite(p.handler()) && slices.ContainsFunc(p, step.invokes) {
				quiet(p)
			}
		})
	}
}

func isRewrite(handler caddyhttp.MiddlewareHandler) bool {
	_, is := handler.(*rewrite.Rewrite)
	return is
}

func (s step) invokes() bool {
	_, is := s.handler().(*caddyhttp.Invoke)
	return is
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
			if isRewrite(handler) {
				route.Handlers[i] = &quietRewrite{wrapped{handler}, headers}
			}
		}
		err = route.ProvisionHandlers(ctx, nil)
		route.Handlers = own
	})
	return err
}
