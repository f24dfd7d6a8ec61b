// Package caddyroute delivers events through Caddy's own handlers, such as reverse_proxy and
// php_fastcgi.
//
// A handler pushes its response into a writer, whereas a [deliver.Transport] returns an answer. To
// turn one into the other, each attempt runs its handlers on a goroutine of its own. That also lets
// a timeout end the attempt while FastCGI, which ignores its context, is still waiting for a script.
//
// A `deliver` option that is only a reverse_proxy to one upstream is handed to package direct instead,
// which does the same for less.
package caddyroute

import (
	"context"
	"crypto/tls"
	"errors"
	"iter"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver/direct"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Next is the transport of an inline gate, for the request that it is serving.
type Next struct {
	Request *http.Request
	// Handler runs the handlers after the gate.
	Handler caddyhttp.Handler
	// Own takes their place if the gate has a `deliver` option.
	Own *Routes
}

// Send implements [deliver.Transport]. The message's headers must be those of the request.
func (n *Next) Send(m *deliver.Message) deliver.Answer {
	switch {
	case n.Own == nil:
		return send(n.Handler, n.Request, m)
	case n.Own.pool == nil:
		return send(n.Own.handler, n.Request, m)
	}
	return n.Own.pool.Send(n.Request, direct.DependsOnTrust(n.Request) && routing.FromTrustedProxy(n.Request), m)
}

// Routes are those of a `deliver` option, and the transport of a queue. There the sender is long gone,
// so each attempt gets a new request that is as much like the original as the store allows.
type Routes struct {
	handler caddyhttp.Handler
	// pool is used instead of handler, if it is set.
	pool   *direct.Pool
	server *caddyhttp.Server
	base   context.Context
}

// NewRoutes provisions routes, to run as part of server. No rewrite among them logs secretHeaders.
func NewRoutes(ctx caddy.Context, server *caddyhttp.Server, routes caddyhttp.RouteList, secretHeaders ...string) (*Routes, error) {
	var pool *direct.Pool
	if upstream, ok := directUpstream(routes); ok {
		pool = direct.NewPool(upstream)
		context.AfterFunc(ctx, pool.Close)
	}
	// Even routes that will not run are provisioned, since package routing learns the receiver from them.
	if err := routes.Provision(ctx); err != nil {
		return nil, err
	}
	if err := routing.QuietRewrites(ctx, routes, secretHeaders); err != nil {
		return nil, err
	}
	if unconditionalProxies(routes) > 1 {
		return nil, errors.New("deliver has two reverse_proxy lines with no matcher, and the second would never run; " +
			"to send each event to both receivers, give each a `queue <name> { }` of its own")
	}
	end := caddyhttp.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		routing.MarkUnhandled(r)
		return nil
	})
	return &Routes{handler: routes.Compile(end), pool: pool, server: server, base: baseContext(server)}, nil
}

// unconditionalProxies counts the proxies that every event reaches unless an earlier one answers it.
// One with a handle_response, such as forward_auth, may pass the event on, and does not count.
func unconditionalProxies(routes caddyhttp.RouteList) (count int) {
	for _, route := range routes {
		if len(route.MatcherSets) > 0 {
			continue
		}
		for _, handler := range route.Handlers {
			switch handler := handler.(type) {
			case *caddyhttp.Subroute:
				count += unconditionalProxies(handler.Routes)
			case *reverseproxy.Handler:
				if !slices.ContainsFunc(handler.HandleResponse, func(h caddyhttp.ResponseHandler) bool { return len(h.Routes) > 0 }) {
					count++
				}
			}
		}
	}
	return count
}

// Balances reports whether any of the handlers shares its events out among several upstreams without
// a policy having been chosen for that. Whoever wrote it may have meant each upstream to get them all.
func Balances(handlers iter.Seq[caddyhttp.MiddlewareHandler]) bool {
	for handler := range handlers {
		if proxy, ok := handler.(*reverseproxy.Handler); ok && len(proxy.Upstreams) > 1 {
			// Caddy fills in its default by value, and loads a chosen policy as a pointer.
			if _, unchosen := proxy.LoadBalancing.SelectionPolicy.(reverseproxy.RandomSelection); unchosen {
				return true
			}
		}
	}
	return false
}

// localAddr stands in for the address on which an event arrived, which is not stored. It is the
// first that the server listens on.
func localAddr(server *caddyhttp.Server) net.Addr {
	var first caddy.NetworkAddress
	if len(server.Listen) > 0 {
		// An address that does not parse is Caddy's to refuse.
		first, _ = caddy.ParseNetworkAddress(server.Listen[0])
	}
	if first.IsUnixNetwork() {
		return &net.UnixAddr{Net: first.Network, Name: first.Host}
	}
	return &net.TCPAddr{IP: net.ParseIP(first.Host), Port: int(first.StartPort)}
}

// baseContext has what net/http would have put in the context of a request to server.
func baseContext(server *caddyhttp.Server) context.Context {
	return context.WithValue(context.Background(), http.LocalAddrContextKey, localAddr(server))
}

// rebuild returns a request, without its body, that is as much like the stored one as can be.
func rebuild(ctx context.Context, stored *store.Request) (*http.Request, error) {
	target, err := url.ParseRequestURI(stored.URI)
	if err != nil {
		return nil, err
	}
	r := (&http.Request{
		Method: stored.Method, URL: target, RequestURI: stored.URI, Host: stored.Host, RemoteAddr: stored.RemoteAddr,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: stored.Header,
	}).WithContext(ctx)
	if stored.TLS {
		// A server with strict_sni_host refuses a request whose two names differ.
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: (&url.URL{Host: stored.Host}).Hostname()}
	}
	return r, nil
}

// Send implements [deliver.Transport].
func (routes *Routes) Send(m *deliver.Message) deliver.Answer {
	r, err := rebuild(routes.base, &m.Event.Request)
	if err != nil {
		return deliver.Answer{Reason: outcome.EventDamaged, Err: err}
	}
	if routes.pool != nil {
		return routes.pool.Send(r, direct.DependsOnTrust(r) && routing.FromTrustedProxy(routes.prepare(r, m)), m)
	}
	return send(routes.handler, routes.prepare(r, m), m)
}

// prepare gives a request what Caddy's handlers expect to find in its context.
func (routes *Routes) prepare(r *http.Request, m *deliver.Message) *http.Request {
	replacer := caddy.NewReplacer()
	(&Placeholders{Gate: m.Gate, Event: &m.Event.Summary, Outcome: queued{}}).AddTo(replacer)
	// The writer serves only {http.response.header.*}, and there is no response to a sender here.
	return caddyhttp.PrepareRequest(r, replacer, noResponse{}, routes.server)
}

type queued struct{}

func (queued) Outcome() outcome.Outcome { return outcome.Queued }

type noResponse struct{ http.ResponseWriter }

func (noResponse) Header() http.Header { return nil }
