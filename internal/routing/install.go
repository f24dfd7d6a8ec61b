package routing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// slot is one entry of a route's handlers.
type slot struct {
	route    *caddyhttp.Route
	position int
}

func (p place) slot() slot { return slot{p.last().route, p.last().position} }

// install puts the guard into the server's routes, and the routes that run ahead of each gate.
func (s *serverState) install(ctx caddy.Context, l *layout) error {
	paths := new(index)
	front := &entrance{paths: paths}
	replacements := map[slot]caddyhttp.MiddlewareHandler{}
	for _, g := range l.gates {
		l.addPaths(g, paths, &front.credentialPaths)
		if err := g.ahead.ProvisionHandlers(ctx, nil); err != nil {
			return err
		}
		for _, p := range g.places {
			if !g.Observes && len(g.ahead) > 0 {
				replacements[p.slot()] = &precededGate{wrapped{g.Handler}, g}
			}
		}
	}

	for _, p := range l.places {
		receiver := receiverAt(p.handler())
		if !receiver.exist() || !slices.ContainsFunc(l.gates, func(g *gate) bool { return g.receivers.overlap(&receiver) }) {
			continue
		}
		// A handler in a named route has a place for each `invoke`, and one checkpoint.
		at := p.slot()
		if replacements[at] == nil {
			replacements[at] = &checkpoint{wrapped: wrapped{p.handler()}, receiver: receiver, paths: paths}
		}
		c := replacements[at].(*checkpoint)
		c.scopes = append(c.scopes, p.scopes()...)
	}

	l.quietRewrites(replacements)
	if slices.ContainsFunc(l.gates, func(g *gate) bool { return g.Replays }) {
		l.addWaypoints(replacements)
	}
	if err := s.addEntrances(ctx, l, front); err != nil {
		return err
	}
	for at, handler := range replacements {
		// Provisioning a route again rebuilds its chain from Handlers.
		at.route.Handlers[at.position] = handler
		if err := at.route.ProvisionHandlers(ctx, s.metricsFor(at.route)); err != nil {
			return err
		}
	}
	return nil
}

// addPaths files the gate's paths for the checkpoints and for the entrance.
func (l *layout) addPaths(g *gate, guarded, credential *index) {
	for _, p := range g.places {
		for _, s := range p.scopes() {
			if !g.Observes {
				guarded.add(g, s, false)
				guarded.add(g, l.onNamedHosts(g, p, s), false)
			}
			if g.CarriesCredential {
				credential.add(g, s, false)
			}
		}
	}
	for _, s := range g.forwarded {
		guarded.add(g, s, true)
	}
}

// onNamedHosts returns a gate's scope for the hosts that other routes of its site name more closely,
// and on which its paths still come to the gate. A checkpoint lets a route that names a host
// override a gate that does not, so the gate is filed under those names as well.
func (l *layout) onNamedHosts(g *gate, target place, s scope) scope {
	if s.hosts != nil && !slices.ContainsFunc(s.hosts, func(host string) bool { return strings.Contains(host, "*") }) {
		return scope{}
	}
	var named []string
	for _, p := range l.places {
		if target.sharesSite(p) {
			for _, matcher := range slices.Concat(p.last().route.MatcherSets...) {
				if hosts, ok := matcher.(*caddyhttp.MatchHost); ok {
					named = append(named, hostsOf(hosts)...)
				}
			}
		}
	}
	slices.Sort(named)
	comesToGate := func(host string) bool {
		for _, path := range s.paths {
			for _, sample := range path.samples {
				if w, certain := l.route(g.probes([]string{host}, sample.path)[0], g, target); w.reached || !certain {
					return true
				}
			}
		}
		return false
	}
	named = slices.DeleteFunc(slices.Compact(named), func(host string) bool { return slices.Contains(s.hosts, host) || !comesToGate(host) })
	if s.hosts = named; len(named) == 0 {
		return scope{}
	}
	return s
}

// metricsFor returns the metrics that Caddy gave a route. It measures only main and named routes.
func (s *serverState) metricsFor(route *caddyhttp.Route) *caddyhttp.Metrics {
	for i := range s.main.routes {
		if route == &s.main.routes[i] {
			return s.app.Metrics
		}
	}
	for _, named := range s.server.NamedRoutes {
		if route == named {
			return s.app.Metrics
		}
	}
	return nil
}

// addEntrances puts the entrance before the main routes and the error routes.
//
// If all of a server's gates are in named or error routes, Caddy has compiled the main routes before
// it provisions one. Only what those routes compile for each request can still be changed: a
// subroute, which is what every site with a host is, or a named route. The entrance goes there.
func (s *serverState) addEntrances(ctx caddy.Context, l *layout, front *entrance) error {
	// Caddy sends a malformed request to the error routes without showing it to the main ones.
	if s.main.entrance, s.errors.entrance = front, front; s.main.deferred {
		return nil
	}
	hasCredentials := front.credentialPaths.byHost != nil
	for i, p := range l.places {
		if len(p) > 1 || s.errors.deferred && l.amongErrors(p) {
			continue
		}
		// The handler is copied behind the entrance, and the original is pointed at the pair.
		var inner caddyhttp.MiddlewareHandler
		pair := caddyhttp.RouteList{{}}
		switch handler := p.handler().(type) {
		case *caddyhttp.Subroute:
			inner, *handler = new(*handler), caddyhttp.Subroute{Routes: pair}
		case *caddyhttp.Invoke:
			inner, handler.Name = new(*handler), fmt.Sprint(hookName, i)
			s.server.NamedRoutes[handler.Name] = &pair[0]
		default:
			receiver := receiverAt(handler)
			if receiver.proxied() || hasCredentials && isModule(handler) && roleOf(handler).answers() ||
				slices.ContainsFunc(l.gates, func(g *gate) bool { return g.receivers.overlap(&receiver) }) {
				// A block around this handler alone would move it ahead of others, such as a `respond 403`.
				return fmt.Errorf("gate %q: Caddy sets up %s before it sees a gate in a named route or in handle_errors, so requests "+
					"could go around the gate; wrap all of the site's handlers in one `handle { }` block, which is a subroute in JSON",
					l.gates[0].Name, describe(handler))
			}
			continue
		}
		pair[0].Handlers = []caddyhttp.MiddlewareHandler{front, inner}
		if err := pair.ProvisionHandlers(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}
