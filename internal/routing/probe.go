package routing

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// probe is a request that is routed at load. It has no headers, query or client address, so a
// matcher on those could go either way.
type probe struct {
	host, method, path string
	// queue is the one whose routes it takes after a queueing gate.
	queue int
}

func (p probe) request() (*http.Request, *caddy.Replacer) {
	target := &url.URL{Path: p.path}
	r := &http.Request{Method: p.method, Host: p.host, URL: target, RequestURI: target.RequestURI(), Header: http.Header{}}
	placeholders := caddy.NewReplacer()
	return caddyhttp.PrepareRequest(r, placeholders, nil, nil), placeholders
}

// isFor reports whether the probe passes the matchers on the way to a place, with no other route
// in between. One that does not says nothing about that place.
func (p probe) isFor(target place) bool {
	r, placeholders := p.request()
	strip := func(strippers []*rewrite.Rewrite) {
		for _, stripper := range strippers {
			stripper.Rewrite(r, placeholders)
		}
	}
	for _, s := range target {
		if strip(s.earlierStrippers()); matchAny(s.route.MatcherSets, r) == no {
			return false
		}
		strip(prefixStrippers(s.route.Handlers[:s.position]))
	}
	return true
}

// match is a matcher's result for a probe. The order makes min a logical and, and max a logical or.
type match int

const (
	no match = iota
	maybe
	yes
)

func matchAny(sets caddyhttp.MatcherSets, r *http.Request) match {
	if len(sets) == 0 {
		return yes
	}
	best := no
	for _, set := range sets {
		worst := yes
		for _, matcher := range withImplied(set) {
			worst = min(worst, matchOne(matcher, r))
		}
		best = max(best, worst)
	}
	return best
}

func matchOne(matcher any, r *http.Request) match {
	switch matcher := matcher.(type) {
	case *caddyhttp.MatchNot:
		return yes - matchAny(matcher.MatcherSets, r)
	case *caddyhttp.MatchHost:
		if slices.ContainsFunc(*matcher, dependsOnRequest) {
			return maybe
		}
	case *caddyhttp.MatchPath:
		if slices.ContainsFunc(*matcher, dependsOnRequest) {
			return maybe
		}
	case *caddyhttp.MatchPathRE, *caddyhttp.MatchMethod:
	case *fileserver.MatchFile:
		// The files are taken as they are at load. The guard covers those that come or go later.
	default:
		return maybe
	}
	if matches, err := matcher.(caddyhttp.RequestMatcherWithError).MatchWithError(r); err != nil {
		return maybe
	} else if matches {
		return yes
	}
	return no
}

func dependsOnRequest(entry string) bool {
	return strings.Contains(entry, "{") && strings.Contains(caddy.NewReplacer().ReplaceKnown(entry, ""), "{")
}

// walk takes one probe through the routes as Caddy would, running only matchers, rewrites and vars.
type walk struct {
	*layout
	gate  *gate
	probe probe
	// remaining are the routes on the way to the gate that the probe has yet to enter.
	remaining place

	r            *http.Request
	placeholders *caddy.Replacer
	groups       map[string]bool
	invoked      []string
	// flips has an entry for each undecidable route met so far, and for those that a repeated walk is
	// to meet. Such a route is entered if it leads to the gate, unless its entry reverses that.
	flips []bool
	met   int

	// reached is true once the gate has the request, and verified once any gate has checked it.
	reached, verified bool
	// answer is the handler that ended the walk, if one did.
	answer caddyhttp.MiddlewareHandler
	// rewrote is the last rewrite that changed the path or method, and diverted is the one after
	// which the next route on the way to the gate stopped matching.
	rewrote, diverted *rewrite.Rewrite
	// block holds what only the gate's requests go through, and forwarded is the URL as that block
	// leaves it. Other rewrites, and those of try_files, treat the app's pages in the same way.
	block     caddyhttp.RouteList
	forwarded url.URL
	// forwardedIsFixed is true if the block gives every request that path, whatever it came with.
	forwardedIsFixed bool
}

// maxWalks bounds the combinations of undecidable matchers that are tried for one probe.
const maxWalks = 256

// route sends a probe to a gate's place, and tries the undecidable matchers both ways until it
// arrives. If it never does, route returns the first walk, and whether every way was tried.
func (l *layout) route(p probe, g *gate, target place) (result *walk, certain bool) {
	var flips []bool
	for range maxWalks {
		w := l.walk(p, g, target, flips)
		if w.reached {
			return w, true
		} else if result == nil {
			result = w
		}
		// Like counting in binary: the last choice that was not yet reversed is reversed next.
		for flips = w.flips; len(flips) > 0 && flips[len(flips)-1]; {
			flips = flips[:len(flips)-1]
		}
		if len(flips) == 0 {
			return result, true
		}
		flips[len(flips)-1] = true
	}
	return result, false
}

func (l *layout) walk(p probe, g *gate, target place, flips []bool) *walk {
	w := &walk{layout: l, gate: g, probe: p, remaining: target, groups: map[string]bool{}, flips: flips}
	w.r, w.placeholders = p.request()
	for _, s := range target {
		if len(s.route.MatcherSets) > 0 {
			w.block = caddyhttp.RouteList{*s.route}
		}
	}
	// The way to a gate among the error routes starts with an error, so the walk starts there.
	routes := l.Main
	if len(target) > 0 && l.amongErrors(target) {
		routes = l.Errors
	}
	w.routes(routes, true)
	return w
}

// routes walks a list, and reports whether the request ended in it. The list is onTheWay if it
// holds the next route on the way to the gate.
func (w *walk) routes(routes caddyhttp.RouteList, onTheWay bool) (ended bool) {
	for i := range routes {
		if w.enter(&routes[i], onTheWay) {
			return true
		}
	}
	return false
}

func (w *walk) enter(route *caddyhttp.Route, onTheWay bool) (ended bool) {
	onTheWay = onTheWay && len(w.remaining) > 0
	if onTheWay && w.rewrote != nil {
		if w.diverted = nil; matchAny(w.remaining[0].route.MatcherSets, w.r) == no {
			w.diverted = w.rewrote
		}
	}
	leadsToGate := onTheWay && route == w.remaining[0].route
	if w.groups[route.Group] || !w.matches(route, leadsToGate) {
		return false
	}
	w.groups[route.Group] = route.Group != ""
	through := -1
	if leadsToGate {
		through, w.remaining = w.remaining[0].position, w.remaining[1:]
	}
	for position, handler := range route.Handlers {
		if w.run(handler, position == through) {
			return true
		}
	}
	return route.Terminal
}

func (w *walk) matches(route *caddyhttp.Route, leadsToGate bool) bool {
	if result := matchAny(route.MatcherSets, w.r); result != maybe {
		return result == yes
	} else if w.reached || !leadsToGate && !steers(route) {
		return false
	}
	if w.met++; w.met > len(w.flips) {
		w.flips = append(w.flips, false)
	}
	return leadsToGate != w.flips[w.met-1]
}

// steers reports whether entering a route could change which later routes a request comes to.
func steers(route *caddyhttp.Route) bool {
	return route.Group != "" || slices.ContainsFunc(route.Handlers, func(handler caddyhttp.MiddlewareHandler) bool {
		switch handler.(type) {
		case *rewrite.Rewrite, *caddyhttp.VarsMiddleware:
			return true
		}
		return isContainer(handler)
	})
}

func (w *walk) run(handler caddyhttp.MiddlewareHandler, onTheWay bool) (ended bool) {
	switch handler := handler.(type) {
	case *caddyhttp.Subroute:
		return w.routes(handler.Routes, onTheWay)
	case *caddyhttp.Invoke:
		route := w.Named[handler.Name]
		if route == nil || slices.Contains(w.invoked, handler.Name) {
			return true
		}
		w.invoked = append(w.invoked, handler.Name)
		ended = w.enter(route, onTheWay)
		w.invoked = w.invoked[:len(w.invoked)-1]
		return ended
	case *rewrite.Rewrite:
		w.rewrite(handler, handler)
		return false
	case *caddyhttp.VarsMiddleware:
		// A file matcher finds its root in a variable. The handler returns only what next does.
		_ = handler.ServeHTTP(nil, w.r, caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil }))
		return false
	}
	if g := w.gateAt(handler); g != nil {
		return w.pass(g)
	}
	if role := roleOf(handler); role.answers() || role == unknown && w.gate.receivers.include(handler) {
		if own := ownRewrite(handler); own != nil && w.reached {
			w.rewrite(own, handler)
		}
		w.answer = handler
		return true
	}
	return false
}

// rewrite applies a rewrite that the handler owner makes, and notes what it changed.
func (w *walk) rewrite(change *rewrite.Rewrite, owner caddyhttp.MiddlewareHandler) {
	path, method := w.r.URL.Path, w.r.Method
	if change.Rewrite(w.r, w.placeholders); path == w.r.URL.Path && method == w.r.Method {
		return
	}
	w.rewrote = change
	if w.reached && !strings.HasPrefix(change.URI, fileTarget) && containsHandler(w.block, owner) {
		w.forwarded, w.forwardedIsFixed = *w.r.URL, w.forwardedIsFixed || hasFixedTarget(change)
	}
}

// pass takes the probe through a gate as if it were authentic.
func (w *walk) pass(g *gate) (ended bool) {
	if g == w.gate && w.routes(g.ahead, false) {
		return true
	}
	if w.verified = w.verified || !g.Observes; g != w.gate {
		if g.delivers() {
			w.answer = g.Handler
		}
		return g.delivers()
	}
	var deliver caddyhttp.RouteList
	if g.delivers() {
		deliver = g.Deliver[w.probe.queue]
		w.block = deliver
	}
	if g.Queues {
		// A queued event starts again from the URI that the sender used.
		w.r, w.placeholders = w.probe.request()
		w.groups = map[string]bool{}
	}
	w.reached, w.forwarded = true, *w.r.URL
	return w.routes(deliver, false) || g.delivers()
}
