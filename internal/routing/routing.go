// Package routing decides who can reach a gate's receiver, and by which path.
//
// A gate is only one handler among a server's routes, so other routes can answer before it or
// lead around it. [Protect] closes those ways in two steps. At load, it sends probe requests
// through the server's real matchers and rewrites, and refuses a config in which a gate certainly
// does not run. At run time, a guard keeps requests for a gate's path, and near misses of that
// path, from the gate's receiver unless a gate has passed them. The guard does not depend on the
// probes, so whatever they cannot decide is still safe.
//
// The files follow the order of the work:
//
//   - server.go and hook.go find the moment at which a server's routes are complete.
//   - layout.go finds the way to every handler. handlers.go, receivers.go, pattern.go and
//     expression.go say what a handler or a matcher on that way means.
//   - check.go and order.go refuse a layout, with the probes of probe.go. block.go deals with the
//     other handlers in a gate's own block.
//   - install.go puts the guard into the routes.
//   - entrance.go and guard.go are the guard, and with index.go and nearmiss.go they are the
//     code that runs for each request. rewrite.go keeps secrets out of what rewrites log.
//   - reach.go leads the replay of an inline event to its gate, and to nothing else.
//   - peer.go finds out who is calling, for a gate that judges the connection.
//   - headers.go finds the headers that a server would drop, and same.go tells whether two handlers
//     are copies of one gate.
//   - vars.go reads what Caddy has noted of a request.
package routing

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Gate describes one gate handler.
type Gate struct {
	// Handler is the value that Caddy puts in the route.
	Handler caddyhttp.MiddlewareHandler
	Name    string
	// Methods are those that the gate accepts, starting with the one that events arrive by.
	Methods []string
	// Observes is true if the gate forwards every request, and so protects nothing.
	Observes bool
	// Deliver has the routes of each `deliver` option, the gate's own or its queues'. Only a gate with
	// none calls the handlers after it.
	Deliver []caddyhttp.RouteList
	// Queues is true if events reach those routes from the store, and not as the request that the gate got.
	Queues bool
	// Replays is true if stored events are to find the gate with [Reach].
	Replays bool
	// CarriesCredential is true if the sender puts a secret in CredentialHeaders or in the query.
	CarriesCredential bool
	CredentialHeaders []string
	// SecretHeaders are those in which a secret may travel on to the receiver.
	SecretHeaders []string
	// Report counts and logs a request that the guard has refused for the gate, with [outcome.WrongPath].
	Report func(w http.ResponseWriter, r *http.Request)
}

// ErrNameTaken is the error for two gates with one name.
var ErrNameTaken = errors.New("another gate has this name, and the two would drop each other's events; " +
	"add `name <name>` to the new one")

// Protect has the gate's place among the server's routes checked and guarded once they are all
// provisioned. It must be called from the gate's Provision method.
func Protect(ctx caddy.Context, server *caddyhttp.Server, config Gate) error {
	s, err := attach(ctx, server)
	if err != nil {
		return err
	}
	// Handlers with one name share their `deliver` routes, and only the first one's are provisioned.
	for _, other := range s.app.Servers {
		if first := stateOf(other).gateNamed(config.Name); first != nil && !slices.ContainsFunc(slices.Concat(first.Deliver...), unprovisioned) {
			config.Deliver = first.Deliver
		}
	}
	s.gates = append(s.gates, &gate{Gate: config})
	return nil
}

const verifiedVar = "webhook_gate.verified"

// MarkVerified notes that a gate has judged the request, and so decides where it goes.
func MarkVerified(r *http.Request) { caddyhttp.SetVar(r.Context(), verifiedVar, true) }

func isVerified(r *http.Request) bool { return caddyhttp.GetVar(r.Context(), verifiedVar) != nil }

// gate is a Gate and what the server's routes say about it.
type gate struct {
	Gate
	// places are the ways to the gate. A gate in a named route has one for each `invoke`, and a
	// gate in another gate's deliver route has none.
	places []place
	// receivers are where the gate's events go.
	receivers receivers
	// receiverPaths are the paths for which the routes after the gate lead to those receivers.
	receiverPaths []pattern
	// ahead are the routes after the gate that could never run there, and so run just before it.
	ahead caddyhttp.RouteList
	// forwarded are the paths that the receiver sees, where a rewrite makes them differ.
	forwarded []scope
}

func (g *gate) delivers() bool { return len(g.Deliver) > 0 }

// takesEventsBy leaves out the GET of a handshake, which an app may prefer to answer itself.
func (g *gate) takesEventsBy(method string) bool {
	return slices.Contains(g.Methods, method) && (method != http.MethodGet || method == g.Methods[0])
}

func (s *serverState) gateNamed(name string) *gate {
	if s != nil {
		if at := slices.IndexFunc(s.gates, func(g *gate) bool { return g.Name == name }); at >= 0 {
			return s.gates[at]
		}
	}
	return nil
}

// protect checks every gate of the server, and then installs the guard.
func (s *serverState) protect(ctx caddy.Context) error {
	if len(s.gates) == 0 {
		return nil
	}
	l := survey(RoutesOf(s.server), s.gates)
	for _, g := range s.gates {
		err := l.check(g)
		if err == nil {
			err = l.checkOpenings(g, ctx.Logger())
		}
		if err != nil {
			return fmt.Errorf("gate %q: %w", g.Name, err)
		}
	}
	return s.install(ctx, l)
}
