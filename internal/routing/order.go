package routing

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

// A gate that covers a whole site has no path to probe with, and a proxy for one path before it may
// as well be a public page as the hook. The checks here tell them apart by what follows the gate, and
// failing that by the path's name.

// checkOrder refuses a gate whose events a proxy earlier in its block takes.
func (l *layout) checkOrder(g *gate, f followers) error {
	if g.delivers() {
		return l.checkDeliverOrder(g)
	}
	// A handler that only refuses requests can take no event, so it does not count.
	answering := slices.DeleteFunc(slices.Concat(f.own, f.enclosing), func(route caddyhttp.Route) bool {
		return firstIn(route, func(r role) bool { return r != passes && r != refuses }) == nil
	})
	earlier := g.places[0].last().earlier()
	if len(answering) == 0 {
		if g.receivers.exist() {
			return nil
		}
		earlier = g.places[0].earlierInBlock()
	}
	for _, route := range earlier {
		proxy := firstIn(route, func(r role) bool { return r == proxies })
		// A later route with the proxy's very matchers gets nothing, since the proxy has taken it all.
		if proxy != nil && !slices.ContainsFunc(answering, func(later caddyhttp.Route) bool {
			return len(later.MatcherSets) == 0 || !reflect.DeepEqual(later.MatcherSets, route.MatcherSets)
		}) {
			return fmt.Errorf("%s answers before the gate can, and leaves nothing for the handlers after the gate; "+
				"put webhook_gate first in its block, with the proxy after it", describe(proxy))
		}
	}
	return nil
}

// checkDeliverOrder refuses any opening before a gate that has `deliver`. Nothing follows such a gate
// that could show the proxy to be for a public page, and a wrong guess would let forged events in, so
// the config has to say it with a block.
func (l *layout) checkDeliverOrder(g *gate) error {
	if found := l.openings(g, g.places[0].last().earlier()); len(found) > 0 {
		return fmt.Errorf("%s takes requests to the gate's receiver before the gate can; if they are the hook's, remove it, "+
			"since `deliver` sends the events on; if they are for a public page, put it in a `handle <path> { }` block, "+
			"which is a subroute in JSON", describe(found[0].handler))
	}
	return nil
}

// checkOpenings refuses a proxy's opening whose path is named as a hook's would be, such as /hook,
// /api/webhooks/* or, for a gate of that name, /stripe and /hooks/stripe. Any other may be a public
// page, which no config should be refused for, so it gets a warning.
func (l *layout) checkOpenings(g *gate, log *zap.Logger) error {
	if len(g.places) == 0 || g.Observes {
		return nil
	}
	const advice = "if they are the hook's, put webhook_gate first in its block; " +
		"if they are for a public page, put the proxy in a `handle <path> { }` block, which is a subroute in JSON"
	for _, o := range l.openings(g, g.places[0].earlierInBlock()) {
		if roleOf(o.handler) != proxies {
			continue
		}
		hookPath := regexp.MustCompile(`(?i)([^a-z](web)?hooks?|(^|hooks?)/` + regexp.QuoteMeta(g.Name) + `)(\.\w+)?[^a-z0-9]*$`)
		for _, path := range o.paths {
			fault := fmt.Sprintf("%s takes requests for %s to the gate's receiver before the gate can; %s", describe(o.handler), path.written, advice)
			if hookPath.MatchString(path.stem) || hookPath.MatchString(path.written) {
				return errors.New(fault)
			}
			log.Warn(fault, zap.String("gate", g.Name))
		}
	}
	return nil
}

// opening is a way for unverified requests to reach the receiver of a gate that has no path, before the gate.
type opening struct {
	handler caddyhttp.MiddlewareHandler
	// paths is nil if the handler takes any path.
	paths []pattern
}

// openings returns those among the routes before a gate. A handler in a block of its own is left out,
// since that is how a config says that a page is public.
func (l *layout) openings(g *gate, earlier caddyhttp.RouteList) (found []opening) {
	own := g.places[0].scopes()
	if slices.ContainsFunc(own, func(s scope) bool { return s.paths != nil }) {
		return nil
	}
	for _, route := range earlier {
		at := slices.IndexFunc(route.Handlers, g.receivers.include)
		if at < 0 || g.excludedBy(route) {
			continue
		}
		for _, s := range (place{{route: &route}}).scopes() {
			if slices.ContainsFunc(own, s.sharesHost) && !l.isBehindGate(route.Handlers[at]) {
				found = append(found, opening{route.Handlers[at], s.paths})
			}
		}
	}
	return found
}

// isBehindGate reports whether a handler follows some gate in that gate's block.
func (l *layout) isBehindGate(handler caddyhttp.MiddlewareHandler) bool {
	if l.behindGates == nil {
		l.behindGates = map[caddyhttp.MiddlewareHandler]bool{}
		for _, g := range l.gates {
			for _, p := range g.places {
				f := p.followers()
				for follower := range Handlers(slices.Concat(f.own, f.enclosing)) {
					if isModule(follower) {
						l.behindGates[follower] = true
					}
				}
			}
		}
	}
	return isModule(handler) && l.behindGates[handler]
}

// earlier returns what comes before the step's handler in its own list.
func (s step) earlier() caddyhttp.RouteList {
	return append(slices.Clip(s.before), caddyhttp.Route{Handlers: s.route.Handlers[:s.position]})
}

// earlierInBlock returns what comes before p's handler, out to the first matcher or site around it.
func (p place) earlierInBlock() (routes caddyhttp.RouteList) {
	for i, s := range slices.Backward(p) {
		if i < len(p)-1 && (len(s.route.MatcherSets) > 0 || s.route.Terminal) {
			break
		}
		routes = append(routes, s.earlier()...)
	}
	return routes
}
