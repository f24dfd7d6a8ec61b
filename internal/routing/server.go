package routing

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// ServerRoutes are the routes that a server was configured with.
type ServerRoutes struct {
	Main, Errors caddyhttp.RouteList
	Named        map[string]*caddyhttp.Route
}

// RoutesOf returns a server's own routes. Once [AfterProvision] has been called, the server's
// fields hold this package's routes instead, so they must not be read directly.
func RoutesOf(server *caddyhttp.Server) ServerRoutes {
	routes := ServerRoutes{Main: server.Routes, Named: maps.Clone(server.NamedRoutes)}
	if server.Errors != nil {
		routes.Errors = server.Errors.Routes
	}
	if s := stateOf(server); s != nil {
		routes.Main, routes.Errors = s.main.routes, s.errors.routes
		delete(routes.Named, hookName)
	}
	return routes
}

// All returns the main, error and named routes as one list, for [Handlers].
func (r ServerRoutes) All() caddyhttp.RouteList {
	all := slices.Concat(r.Main, r.Errors)
	for _, name := range slices.Sorted(maps.Keys(r.Named)) {
		all = append(all, *r.Named[name])
	}
	return all
}

// AfterProvision has then called once all of the server's routes are provisioned and before it
// serves, under `caddy validate` too. An error from then fails the load. AfterProvision must be
// called from the Provision method of one of the server's handlers.
func AfterProvision(ctx caddy.Context, server *caddyhttp.Server, then func() error) error {
	s, err := attach(ctx, server)
	if err == nil {
		s.callbacks = append(s.callbacks, then)
	}
	return err
}

// serverState is what this package keeps for one server. It lives in the server's named routes,
// which is why it is a handler, and so it is freed with the config.
type serverState struct {
	passThrough
	app          *caddyhttp.App
	server       *caddyhttp.Server
	main, errors deferredRoutes
	callbacks    []func() error
	gates        []*gate
	finished     bool
}

func stateOf(server *caddyhttp.Server) *serverState {
	if route := server.NamedRoutes[hookName]; route != nil && len(route.Handlers) > 0 {
		s, _ := route.Handlers[0].(*serverState)
		return s
	}
	return nil
}

// attach returns the server's state, and on the first call arranges for finish to run.
//
// Caddy provisions and compiles the main routes, then the error routes, and then provisions the
// named routes. It clears a route's raw handlers once they are loaded, which shows how far it is.
func attach(ctx caddy.Context, server *caddyhttp.Server) (s *serverState, err error) {
	if s := stateOf(server); s != nil {
		return s, nil
	} else if server.NamedRoutes[hookName] != nil {
		return nil, fmt.Errorf("the route name %s is reserved; rename that route", hookName)
	}
	app, err := ctx.App("http")
	if err != nil {
		return nil, err
	}
	routes := RoutesOf(server)
	s = &serverState{app: app.(*caddyhttp.App), server: server}
	s.main.routes, s.errors.routes = routes.Main, routes.Errors
	if slices.ContainsFunc(routes.Main, unprovisioned) {
		if server.Routes, err = s.main.deferCompiling(ctx); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(routes.Errors, unprovisioned) {
		if server.Errors.Routes, err = s.errors.deferCompiling(ctx); err != nil {
			return nil, err
		}
	}
	s.installHook(!s.main.deferred && !s.errors.deferred)
	return s, nil
}

func unprovisioned(route caddyhttp.Route) bool { return len(route.HandlersRaw) > 0 }

// finish provisions the routes that Caddy has not come to, protects the gates, runs the
// callbacks and compiles the deferred routes. Provisioning a route twice is harmless, since its raw
// modules are gone by then.
func (s *serverState) finish(ctx caddy.Context) error {
	if s.finished {
		return nil
	}
	s.finished = true
	if err := s.errors.routes.Provision(ctx); err != nil {
		return fmt.Errorf("error routes: %w", err)
	}
	for name, route := range RoutesOf(s.server).Named {
		if err := route.Provision(ctx, s.app.Metrics); err != nil {
			return fmt.Errorf("named route %q: %w", name, err)
		}
	}
	if err := s.protect(ctx); err != nil {
		return err
	}
	for _, then := range s.callbacks {
		if err := then(); err != nil {
			return err
		}
	}
	s.main.compile()
	s.errors.compile()
	return nil
}

// deferredRoutes stands in for one of a server's route lists. Caddy compiles such a list as soon as it
// is provisioned, and later changes to it would have no effect.
type deferredRoutes struct {
	routes caddyhttp.RouteList
	// deferred is false if Caddy had compiled the list before this package saw the server.
	deferred bool
	// entrance, if there is one, sees each request before the routes do.
	entrance *entrance
	chain    caddyhttp.Handler
}

// deferCompiling returns the list that Caddy is to compile instead.
func (h *deferredRoutes) deferCompiling(ctx caddy.Context) (caddyhttp.RouteList, error) {
	h.deferred = true
	list := caddyhttp.RouteList{{Handlers: []caddyhttp.MiddlewareHandler{h}}}
	return list, list.ProvisionHandlers(ctx, nil)
}

func (h *deferredRoutes) compile() {
	// An empty terminal route ends the chain with Caddy's own handler for unanswered requests.
	h.chain = append(slices.Clip(h.routes), caddyhttp.Route{Terminal: true}).Compile(nil)
}

func (h *deferredRoutes) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	if h.entrance != nil {
		return h.entrance.ServeHTTP(w, r, h.chain)
	}
	return h.chain.ServeHTTP(w, r)
}
