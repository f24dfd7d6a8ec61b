package routing

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
)

// The guard has two parts. An entrance sees every request of the server first, and a checkpoint
// stands before each handler that leads to a gate's receiver.

// wrapper is a handler of this package that has taken another's place in a route.
type wrapper interface {
	unwrap() caddyhttp.MiddlewareHandler
}

// wrapped is embedded in each wrapper, and holds the handler whose place it took.
type wrapped struct{ inner caddyhttp.MiddlewareHandler }

func (w wrapped) unwrap() caddyhttp.MiddlewareHandler { return w.inner }

// CaddyModule keeps the handler's name in Caddy's metrics and traces.
func (w wrapped) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: caddy.ModuleID(caddy.GetModuleID(w.inner))}
}

// precededGate runs the routes of g.ahead, and then the gate.
type precededGate struct {
	wrapped
	gate *gate
}

func (p *precededGate) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	chain := p.gate.ahead.Compile(caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		return p.inner.ServeHTTP(w, r, next)
	}))
	if p.gate.presentedBy(r) {
		return p.gate.serveUnlogged(w, r, chain)
	}
	return chain.ServeHTTP(w, r)
}

// checkpoint stands before a handler that leads to a gate's receiver. It refuses a request for
// that gate's path, or a near miss of it, that has passed no gate.
type checkpoint struct {
	wrapped
	receiver receivers
	// scopes say which requests the handler was configured for.
	scopes []scope
	paths  *index
}

func (c *checkpoint) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	// A queued event that is delivered through `invoke` has passed no handler of a gate, but it
	// has the header that the entrance takes from every client.
	if r.Header["Webhook-Gate-Name"] != nil || isVerified(r) {
		return c.inner.ServeHTTP(w, r, next)
	}
	// A proxy sends the rewritten path, and FastCGI sends the client's as well.
	missed := c.missedGate(r, r.URL)
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok && missed == nil &&
		(original.URL.Path != r.URL.Path || original.URL.RawPath != r.URL.RawPath) {
		missed = c.missedGate(r, original.URL)
	}
	if own := ownRewrite(c.inner); own != nil && missed == nil {
		// The proxy has yet to apply its own `rewrite` option, so that is tried on a copy.
		sent := *r
		sent.URL = new(*r.URL)
		own.Rewrite(&sent, r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer))
		missed = c.missedGate(r, sent.URL)
	}
	if missed == nil {
		return c.inner.ServeHTTP(w, r, next)
	}
	missed.gate.refuseNearMiss(w, r)
	return nil
}

// refuseNearMiss writes the answer itself. An error would go to handle_errors, which could answer 200.
func (g *gate) refuseNearMiss(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Webhook-Gate", "rejected")
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(http.StatusNotFound)
	_, _ = io.WriteString(w, string(outcome.WrongPath)+"\n")
	g.Report(w, r)
}

// missedGate returns the guarded path that keeps a request for u from this receiver, or nil.
func (c *checkpoint) missedGate(r *http.Request, u *url.URL) *guardedPath {
	host := hostOf(r)
	return c.paths.find(host, u, func(p *guardedPath, key []byte) bool {
		if !p.gate.receivers.overlap(&c.receiver) || p.exceptsByName(u.Path) || p.wantsOtherQuery(r) {
			return false
		}
		for i := range c.scopes {
			if c.scopes[i].overrides(p, probe{host: host, method: r.Method, path: u.Path}, key) {
				return false
			}
		}
		return true
	})
}

// overrides reports whether a route names a request more closely than the gate's block does, which
// shows that it was written for that request. key is the reading of the path that matched p.
func (s *scope) overrides(p *guardedPath, request probe, key []byte) bool {
	if precision := hostPrecision(s.hosts, request.host); precision < 0 {
		return false
	} else if precision > hostPrecision([]string{p.host}, request.host) {
		return true
	}
	// A route for a method that brings no events, such as the GET of a form, may share the gate's path.
	otherMethod := slices.Contains(s.methods, request.method) && !p.gate.takesEventsBy(request.method)
	for i := range s.mentioned {
		switch own := &s.mentioned[i]; {
		case own.literal():
			// Naming a near miss opens it. Naming the gate's own path does not, since that route
			// may be the one that the gate's events go on to.
			if strings.EqualFold(own.stem, request.path) && (otherMethod || p.forwarded || !p.spellsOut(request.path)) {
				return true
			}
		case !p.literal() && own.matchesKey(key):
			// A longer stem alone is not closer: /api/* is no exception to a gate on */hook, since
			// most of its paths are none of the gate's. /shops/help/* is one to a gate on /shops/*.
			if len(own.stem) > len(p.stem) && p.matches(own.typical) || otherMethod && len(own.stem) == len(p.stem) {
				return true
			}
		}
	}
	return false
}
