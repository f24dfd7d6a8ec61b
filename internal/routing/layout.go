package routing

import (
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// step is one route on the way to a handler.
type step struct {
	route *caddyhttp.Route
	// before and after are the other routes of its list.
	before, after caddyhttp.RouteList
	// position is the index, among the route's handlers, of the one that the way leads through.
	position int
	// reacts is true if the list runs only after an error or a certain response.
	reacts bool
}

func (s step) handler() caddyhttp.MiddlewareHandler { return s.route.Handlers[s.position] }

// place is the way to a handler, from one of the server's own routes inwards.
type place []step

func (p place) last() step                           { return p[len(p)-1] }
func (p place) handler() caddyhttp.MiddlewareHandler { return p.last().handler() }

// sharesSite reports whether a request on its way to p can come to other as well. A site is a
// terminal route, which no request leaves once it has entered.
func (p place) sharesSite(other place) bool {
	return other[0].route == p[0].route || !other[0].route.Terminal
}

// eachPlace visits every handler in routes, at any depth, and follows `invoke`.
func eachPlace(routes caddyhttp.RouteList, named map[string]*caddyhttp.Route, outer place, visit func(place)) {
	for i := range routes {
		eachPlaceIn(step{route: &routes[i], before: routes[:i], after: routes[i+1:]}, named, outer, visit)
	}
}

func eachPlaceIn(s step, named map[string]*caddyhttp.Route, outer place, visit func(place)) {
	for s.position = range s.route.Handlers {
		here := append(slices.Clip(outer), s)
		visit(here)
		switch handler := s.handler().(type) {
		case *caddyhttp.Subroute:
			eachPlace(handler.Routes, named, here, visit)
		case *caddyhttp.Invoke:
			// A named route may invoke itself.
			if route := named[handler.Name]; route != nil && !slices.ContainsFunc(here, func(s step) bool { return s.route == route }) {
				eachPlaceIn(step{route: route}, named, here, visit)
			}
		}
		for _, list := range reactions(s.handler()) {
			for i := range list {
				eachPlaceIn(step{route: &list[i], before: list[:i], after: list[i+1:], reacts: true}, named, here, visit)
			}
		}
	}
}

// layout is what a server's routes say about its gates.
type layout struct {
	ServerRoutes
	// places has the way to every handler that a request can come to.
	places []place
	gates  []*gate
	// byHandler finds the gate that a handler is.
	byHandler map[caddyhttp.MiddlewareHandler]*gate
	// behindGates is made by the first call of [layout.isBehindGate], which few layouts need.
	behindGates map[caddyhttp.MiddlewareHandler]bool
}

// survey finds the places of all handlers, and gives each gate its own.
func survey(routes ServerRoutes, gates []*gate) *layout {
	l := &layout{ServerRoutes: routes, gates: gates, byHandler: map[caddyhttp.MiddlewareHandler]*gate{}}
	for _, g := range gates {
		l.byHandler[g.Handler] = g
	}
	for _, list := range []caddyhttp.RouteList{routes.Main, routes.Errors} {
		eachPlace(list, routes.Named, nil, func(p place) {
			l.places = append(l.places, p)
			if g := l.gateAt(p.handler()); g != nil {
				g.places = append(g.places, p)
			}
		})
	}
	return l
}

// amongErrors reports whether a place is in the server's error routes.
func (l *layout) amongErrors(p place) bool {
	index := len(p[0].before)
	return index < len(l.Errors) && p[0].route == &l.Errors[index]
}

// gateAt returns the gate that handler is, or nil.
func (l *layout) gateAt(handler caddyhttp.MiddlewareHandler) *gate {
	if !isModule(handler) {
		return nil
	}
	return l.byHandler[handler]
}

// scope is what the matchers on the way to a handler ask of a request's host, URL and method. It
// leaves out what else they ask, so it may cover more requests than really arrive.
type scope struct {
	// hosts, paths and methods are nil if any will do. Paths are as the client sends them.
	hosts, methods []string
	paths          []pattern
	// except are the paths that a `not path` matcher takes out.
	except []pattern
	// queries tell a hook from the pages that share its path, as in /index.php?route=hook.
	queries []*caddyhttp.MatchQuery
	// mentioned are the entries of all path matchers on the way, whatever was rewritten between them.
	mentioned []pattern
}

// sharesHost reports whether one host can be in both scopes.
func (s scope) sharesHost(other scope) bool {
	sameLabel := func(a, b string) bool { return a == b || a == "*" || b == "*" }
	return s.hosts == nil || other.hosts == nil || slices.ContainsFunc(s.hosts, func(a string) bool {
		return slices.ContainsFunc(other.hosts, func(b string) bool {
			return slices.EqualFunc(strings.Split(a, "."), strings.Split(b, "."), sameLabel)
		})
	})
}

// scopes returns one scope for each way to satisfy the matchers, since a route may have several sets.
func (p place) scopes() []scope {
	scopes := []scope{{}}
	for i, s := range p {
		if len(s.route.MatcherSets) > 0 {
			var narrowed []scope
			stripped := p[:i+1].stripped()
			for _, outer := range scopes {
				for _, set := range s.route.MatcherSets {
					narrowed = append(narrowed, outer.narrow(set, stripped))
				}
			}
			scopes = narrowed
		}
	}
	return scopes
}

// stripped returns the prefix that is gone from the path when the last step's matchers see it.
func (p place) stripped() (prefix string) {
	for i, s := range p {
		if prefix += strippedBy(s.earlierStrippers()); i < len(p)-1 {
			prefix += strippedBy(prefixStrippers(s.route.Handlers[:s.position]))
		}
	}
	return prefix
}

// earlierStrippers returns the prefix strippers that every request meets before the step's route.
func (s step) earlierStrippers() (strippers []*rewrite.Rewrite) {
	for _, route := range s.before {
		if len(route.MatcherSets) == 0 {
			strippers = append(strippers, prefixStrippers(route.Handlers)...)
		}
	}
	return strippers
}

// prefixStrippers picks out the rewrites that handle_path makes, the only kind that can be undone.
func prefixStrippers(handlers []caddyhttp.MiddlewareHandler) (strippers []*rewrite.Rewrite) {
	for _, handler := range handlers {
		if r, ok := handler.(*rewrite.Rewrite); ok && r.StripPathPrefix != "" {
			strippers = append(strippers, r)
		}
	}
	return strippers
}

func strippedBy(strippers []*rewrite.Rewrite) (prefix string) {
	for _, r := range strippers {
		prefix += strings.TrimSuffix("/"+strings.Trim(caddy.NewReplacer().ReplaceKnown(r.StripPathPrefix, ""), "/"), "/")
	}
	return prefix
}

// narrow adds one matcher set, which sees paths without the prefix stripped.
func (s scope) narrow(set caddyhttp.MatcherSet, stripped string) scope {
	for _, matcher := range withImplied(set) {
		switch matcher := matcher.(type) {
		case *caddyhttp.MatchHost:
			if hosts := hostsOf(matcher); hosts != nil {
				s.hosts = hosts
			}
		case *caddyhttp.MatchMethod:
			s.methods = *matcher
		case *caddyhttp.MatchQuery:
			s.queries = append(slices.Clip(s.queries), matcher)
		case *caddyhttp.MatchNot:
			for _, negated := range matcher.MatcherSets {
				if len(negated) == 1 {
					s.except = slices.Concat(s.except, patternsOf(negated[0], stripped))
				}
			}
		default:
			if inner := patternsOf(matcher, stripped); inner != nil {
				s.paths, s.mentioned = narrowPaths(s.paths, inner), slices.Concat(s.mentioned, inner)
			}
		}
	}
	return s
}

func narrowPaths(outer, inner []pattern) (narrowed []pattern) {
	for _, o := range outer {
		for _, i := range inner {
			if both, nonEmpty := intersect(o, i); nonEmpty {
				narrowed = append(narrowed, both)
			}
		}
	}
	// If no path passes both, a rewrite lies between them, and the receiver sees the inner one.
	if narrowed == nil {
		return inner
	}
	return narrowed
}

// patternsOf returns the entries of a path or path_regexp matcher. It returns nil for any other
// matcher, and for one that accepts every path.
func patternsOf(matcher any, stripped string) (patterns []pattern) {
	switch matcher := matcher.(type) {
	case *caddyhttp.MatchPathRE:
		return []pattern{regexpPattern(stripped, matcher.Pattern)}
	case *caddyhttp.MatchPath:
		for _, entry := range *matcher {
			if entry == "*" || entry == "/*" {
				return nil
			}
			patterns = append(patterns, pathPattern(stripped, entry))
		}
	}
	return patterns
}

// hostsOf returns a host matcher's entries, or nil if one of them depends on the request.
func hostsOf(matcher *caddyhttp.MatchHost) (hosts []string) {
	for _, host := range *matcher {
		if host = caddy.NewReplacer().ReplaceKnown(host, ""); strings.Contains(host, "{") {
			return nil
		}
		hosts = append(hosts, strings.ToLower(strings.TrimSuffix(host, ".")))
	}
	return hosts
}

// isModule tells the handlers that Caddy loaded, which are pointers, from the redirects that it adds
// by itself, which are values that can be neither compared nor hashed.
func isModule(handler caddyhttp.MiddlewareHandler) bool {
	return reflect.ValueOf(handler).Kind() == reflect.Pointer
}
