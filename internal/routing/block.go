package routing

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/requestbody"
)

// A Caddyfile sorts the gate ahead of nearly everything in its block. A gate with `deliver` calls
// none of that, and any gate answers other methods itself, so some handlers could never run. The
// harmless ones are run just before the gate instead, and the rest are refused.

// followers are the routes that come after a gate, each with one handler unless it is in a group.
type followers struct {
	// own are in the gate's own list. enclosing are in lists around it that the same requests
	// come to, as when the gate is in a `route { }` without a matcher. all has both, and whatever
	// a request falls through to when it leaves the gate's block.
	own, enclosing, all caddyhttp.RouteList
}

// followers collects the routes after p, from its own list outwards, until one answers every request.
func (p place) followers() (f followers) {
	inBlock := true
	for i, s := range slices.Backward(p) {
		rest := split(caddyhttp.Route{Handlers: s.route.Handlers[s.position+1:]})
		block, all := rest, slices.Clone(rest)
		for _, later := range s.after {
			if s.route.Terminal || later.Group != "" && later.Group == s.route.Group {
				continue
			}
			if all = append(all, later); len(s.route.MatcherSets) == 0 {
				block = append(block, split(later)...)
			} else if reflect.DeepEqual(later.MatcherSets, s.route.MatcherSets) {
				later.MatcherSets = nil
				block = append(block, split(later)...)
			}
		}
		if i == len(p)-1 {
			f.own = block
		} else if inBlock {
			f.enclosing = append(f.enclosing, block...)
		}
		inBlock = inBlock && len(s.route.MatcherSets) == 0
		if f.all = append(f.all, all...); s.route.Terminal || alwaysAnswers(f.all) {
			break
		}
	}
	return f
}

// split undoes the Caddyfile's merging of neighbouring directives into one route.
func split(route caddyhttp.Route) (routes caddyhttp.RouteList) {
	if route.Group != "" || route.Terminal {
		return caddyhttp.RouteList{route}
	}
	for _, handler := range route.Handlers {
		if subroute, ok := handler.(*caddyhttp.Subroute); ok && len(route.MatcherSets) == 0 && subroute.Errors == nil {
			for _, inner := range subroute.Routes {
				routes = append(routes, split(inner)...)
			}
		} else {
			routes = append(routes, caddyhttp.Route{MatcherSets: route.MatcherSets, Handlers: []caddyhttp.MiddlewareHandler{handler}})
		}
	}
	return routes
}

// arrangeBlock finds the gate's receivers, and the routes that must run ahead of it.
func (l *layout) arrangeBlock(g *gate) error {
	if len(g.places) == 0 {
		return nil
	}
	onward := slices.Concat(g.Deliver...)
	if !g.delivers() {
		for _, p := range g.places {
			onward = append(onward, p.followers().all...)
		}
	}
	g.receivers = receiversOf(onward, l.Named)
	if g.Observes {
		return nil
	}
	eachPlace(onward, l.Named, nil, func(p place) {
		if g.receivers.include(p.handler()) {
			for _, s := range p.scopes() {
				g.receiverPaths = append(g.receiverPaths, s.paths...)
			}
		}
	})
	f := g.places[0].followers()
	if err := l.checkOrder(g, f); err != nil {
		return err
	}
	f.own = slices.Concat(g.answersForRefusedMethods(f.own), f.own)
	for _, route := range f.own {
		if err := l.runAhead(g, route); err != nil {
			return err
		}
	}
	// A named route that is invoked from several blocks cannot take on the rules of one of them.
	if len(g.places) == 1 {
		for _, route := range f.enclosing {
			// A route that cannot run ahead of the gate may be there for requests that miss it.
			_ = l.runAhead(g, route)
		}
	}
	return nil
}

// firstIn returns the first handler in a route, at any depth, that has a wanted role, or nil.
func firstIn(route caddyhttp.Route, wanted func(role) bool) caddyhttp.MiddlewareHandler {
	for handler := range Handlers(caddyhttp.RouteList{route}) {
		if wanted(roleOf(handler)) {
			return handler
		}
	}
	return nil
}

// runAhead adds a route to g.ahead if it cannot run after the gate, or says why it may not be.
func (l *layout) runAhead(g *gate, route caddyhttp.Route) (err error) {
	forOtherMethods := g.excludedBy(route)
	if !g.delivers() && !forOtherMethods {
		return nil
	}
	ahead := append(slices.Clip(g.ahead), route)
	// An answer to every request, or one that depends on the event, is meant for events.
	forEvents := alwaysAnswers(ahead)
	eachPlace(caddyhttp.RouteList{route}, l.Named, nil, func(p place) {
		handler := p.handler()
		_, static := handler.(*caddyhttp.StaticResponse)
		switch {
		case err != nil, forOtherMethods && static:
		case isContainer(handler):
		case slices.ContainsFunc(p, func(s step) bool { return s.reacts }) && roleOf(handler) == passes:
			// This is how forward_auth copies the headers of its answer.
		case !forEvents && !slices.ContainsFunc(p, step.readsVerdict) && harmless(handler):
		case forOtherMethods:
			err = fmt.Errorf("%s would never run, since the gate refuses every method but %s; "+
				"write it before webhook_gate, with both in a `route { }`", describe(handler), strings.Join(g.Methods, " and "))
		case roleOf(handler) == proxies:
			err = fmt.Errorf("%s would never run after %s; move it into `deliver { ... }`", describe(handler), g.kind())
		default:
			err = fmt.Errorf("%s would never run after %s; if it is for the sender's request, write it before webhook_gate, "+
				"with both in a `route { }`; if it is for the receiver's, move it into `deliver { ... }`", describe(handler), g.kind())
		}
	})
	if err == nil {
		g.ahead = ahead
	}
	return err
}

// kind says, for an error, why a gate calls no handler after it.
func (g *gate) kind() string {
	if g.Queues {
		return "a queueing gate"
	}
	return "a gate that has `deliver`"
}

// excludedBy reports whether a route is only for methods that the gate refuses.
func (g *gate) excludedBy(route caddyhttp.Route) bool {
	accepted := func(method string) bool { return slices.Contains(g.Methods, method) }
	excludes := func(matcher any) bool {
		switch matcher := matcher.(type) {
		case *caddyhttp.MatchMethod:
			return !slices.ContainsFunc(*matcher, accepted)
		case *caddyhttp.MatchNot:
			return slices.ContainsFunc(matcher.MatcherSets, func(set caddyhttp.MatcherSet) bool {
				if len(set) != 1 {
					return false
				}
				listed, ok := set[0].(*caddyhttp.MatchMethod)
				return ok && !slices.ContainsFunc(g.Methods, func(method string) bool { return !slices.Contains(*listed, method) })
			})
		}
		return false
	}
	return len(route.MatcherSets) > 0 &&
		!slices.ContainsFunc(route.MatcherSets, func(set caddyhttp.MatcherSet) bool { return !slices.ContainsFunc(withImplied(set), excludes) })
}

// answersForRefusedMethods returns a copy of each `respond` that is for both a method that the gate
// accepts and one that it refuses, narrowed to the latter. With `method GET HEAD` after a gate that
// takes a handshake by GET, the copy is what answers HEAD.
func (g *gate) answersForRefusedMethods(routes caddyhttp.RouteList) (copies caddyhttp.RouteList) {
	for _, route := range routes {
		if len(route.MatcherSets) != 1 || len(route.Handlers) != 1 || g.excludedBy(route) {
			continue
		}
		_, static := route.Handlers[0].(*caddyhttp.StaticResponse)
		for _, matcher := range withImplied(route.MatcherSets[0]) {
			if listed, ok := matcher.(*caddyhttp.MatchMethod); ok && static && !slices.Contains(*listed, g.Methods[0]) {
				refused := slices.DeleteFunc(slices.Clone(*listed), func(method string) bool { return slices.Contains(g.Methods, method) })
				narrowed := append(slices.Clip(route.MatcherSets[0]), &refused)
				copies = append(copies, caddyhttp.Route{MatcherSets: caddyhttp.MatcherSets{narrowed}, Handlers: route.Handlers})
			}
		}
	}
	return copies
}

// harmless reports whether a handler can be given unverified requests: it must not change the
// request, pass it to a receiver, or tell the sender that its event was taken.
func harmless(handler caddyhttp.MiddlewareHandler) bool {
	switch handler := handler.(type) {
	case *requestbody.RequestBody:
		return handler.Set == ""
	case *headers.Handler:
		return handler.Request == nil
	}
	switch caddy.GetModuleName(handler) {
	case "authentication", "encode", "log_append", "map", "timeouts", "tracing", "vars":
		return true
	case "reverse_proxy":
		return roleOf(handler) == passes
	}
	return roleOf(handler) == refuses
}

func isContainer(handler caddyhttp.MiddlewareHandler) bool {
	switch handler.(type) {
	case *caddyhttp.Subroute, *caddyhttp.Invoke:
		return true
	}
	return false
}

// readsVerdict reports whether the route's matchers use a placeholder that only the gate can fill in.
func (s step) readsVerdict() bool { return readsVerdict(s.route.MatcherSets) }

func readsVerdict(sets caddyhttp.MatcherSets) bool {
	return slices.ContainsFunc(slices.Concat(sets...), func(matcher any) bool {
		if not, ok := matcher.(*caddyhttp.MatchNot); ok {
			return readsVerdict(not.MatcherSets)
		}
		config, err := json.Marshal(matcher)
		return err == nil && bytes.Contains(config, []byte("http.webhook_gate."))
	})
}
