package webhookgate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver/caddyroute"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/inject"
	"github.com/webhookgate/caddy-webhookgate/internal/intake"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/preset"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry"
)

const (
	defaultMaxBody = 32 << 20
	defaultTimeout = 60 * time.Second
	// historyOff is the HistorySize that keeps no history.
	historyOff = -1
)

// gate is a Handler's configuration, checked and put together. When Caddy expands one directive
// into several servers, their handlers share a gate.
type gate struct {
	name     string
	observe  bool
	verifier *verifier
	client   *deliver.Client
	reporter *telemetry.Reporter
	// routes are those of the gate's own `deliver` option, or nil.
	routes *caddyroute.Routes
	// queues is in order of name, and is empty for a gate that delivers inline.
	queues []*gateQueue
	// replays has the events that an inline gate keeps, and sends them again by reentry. It is nil
	// without keep_delivered.
	replays *gateQueue
	reentry caddyroute.Reentry
	// intake is made on first use, because it needs the store to be open.
	intake func() *intake.Gate
	// history is found on first use too. The app gives it historyLimits once this configuration runs.
	history       func() *history.History
	historyLimits history.Limits
	app           *App

	// config tells a second handler for this gate from another gate with its name.
	config []byte
}

// gateQueue is one of a gate's queues.
type gateQueue struct {
	policy queue.Policy
	types  intake.Types
	// worker is made on first use, because it needs the store to be open. A request can come before
	// the app has started, and wakes a worker that is not yet running.
	worker func() *queue.Worker
}

// validName admits the names of gates and queues that are safe in a Redis key, a metric label, a URL and a command line.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

var errInvalidName = errors.New("a name is up to 64 letters, digits, dots, hyphens and underscores, and starts with a letter or digit")

func (h *Handler) name() string { return cmp.Or(h.Name, h.Scheme) }

// named says which gate an error is about. It does not quote an unknown scheme, which may be a
// secret in the wrong place.
func (h *Handler) named(err error) error {
	if err == nil || h.Name == "" && !knownScheme(h.Scheme) {
		return err
	}
	return fmt.Errorf("gate %q: %w", h.name(), err)
}

// provisionGate checks the handler's options and assembles its gate. It opens nothing and starts
// nothing, because `caddy validate` calls it too.
func (h *Handler) provisionGate(ctx caddy.Context, server *caddyhttp.Server) (*gate, error) {
	module, err := ctx.App(appName)
	if err != nil {
		return nil, err
	}
	app := module.(*App)
	config, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	if twin, err := h.sharedGate(app, config); twin != nil || err != nil {
		return twin, err
	}

	g := &gate{name: h.name(), observe: h.Observe, app: app, config: config}
	log := ctx.Logger().With(zap.String("gate", g.name))
	if g.verifier, err = h.newVerifier(log); err != nil {
		return nil, err
	}
	engine := g.verifier.engine
	g.verifier.limits = body.Limits{MaxBody: cmp.Or(h.MaxBody, defaultMaxBody), BufferMemory: app.BufferMemory}
	if err := h.checkOptions(g.verifier); err != nil {
		return nil, err
	}
	credentials := telemetry.Credentials{Headers: engine.CredentialHeaders(), Query: engine.CredentialQuery(), Path: engine.CredentialPath()}
	g.client = &deliver.Client{
		Gate: g.name, Timeout: cmp.Or(time.Duration(h.Timeout), defaultTimeout), CredentialHeaders: credentials.Headers, CredentialPath: credentials.Path,
	}
	if h.Sign != nil {
		if g.client.Signer, err = deliver.NewSigner(h.Sign); err != nil {
			return nil, fmt.Errorf("sign: %w", err)
		}
	}
	g.reporter = telemetry.NewReporter(g.name, log, credentials)
	g.intake = sync.OnceValue(func() *intake.Gate { return g.newIntake(h) })
	g.history = sync.OnceValue(func() *history.History { return app.store.State(g.name).History })
	g.historyLimits = history.Limits{Off: h.HistorySize == historyOff, Size: cmp.Or(h.HistorySize, history.DefaultSize), Keep: engine.Remember()}
	// Registered before the queue's routes are provisioned, which may contain gates of their own.
	app.gates[g.name] = g
	if len(h.Deliver) > 0 {
		if g.routes, err = provisionRoutes(ctx, server, h.Deliver, g.client, log); err != nil {
			return nil, fmt.Errorf("deliver: %w", err)
		}
	}
	queues := h.queues()
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if err := g.addQueue(ctx, server, name, queues[name], h.KeepDelivered, log); err != nil {
			return nil, fmt.Errorf("queue %q: %w", name, err)
		}
	}
	if h.KeepDelivered > 0 && len(queues) == 0 {
		policy, err := (&Queue{KeepDelivered: h.KeepDelivered, MaxSize: h.KeepSize}).policy(store.InlineQueue, g.verifier)
		if err != nil {
			return nil, err
		}
		g.reentry = caddyroute.Reentry{Own: g.routes, CredentialHeaders: credentials.Headers, CredentialQuery: credentials.Query}
		g.replays = g.newQueue(policy, g.client, &g.reentry)
	}
	if caveat := engine.RetryCaveat(); caveat != "" && len(queues) == 0 && !h.Observe {
		log.Info("an event that the receiver fails to take may be lost; add `queue` unless the sender needs the receiver's reply", zap.String("why", caveat))
	}
	return g, nil
}

// newIntake connects the gate to the store, which must be open.
func (g *gate) newIntake(h *Handler) *intake.Gate {
	state := g.app.store.State(g.name)
	in := &intake.Gate{
		IDs: state.IDs, Events: state.Stored, Client: g.client, Remember: g.verifier.engine.Remember(), Lease: inject.Lease,
		ForwardOnStoreError: h.OnStoreError == "forward", Types: intake.TypesMatching(h.Types), Timed: g.reporter.Delivery,
	}
	if g.replays != nil {
		in.Keep = g.replays.worker().Keep
	}
	for _, q := range g.queues {
		in.Queues = append(in.Queues, intake.Queue{
			Policy: &q.policy, Types: q.types, Arrived: q.worker().Arrived,
			Overflowed: func(event *store.Summary) { g.reporter.Overflowed(q.policy.Name, event, g.app.events) },
		})
	}
	return in
}

// addQueue provisions one queue and its `deliver` routes. The app starts its worker.
func (g *gate) addQueue(ctx caddy.Context, server *caddyhttp.Server, name string, config *Queue, keep caddy.Duration, log *zap.Logger) error {
	policy, err := config.policy(name, g.verifier)
	switch {
	case err != nil:
		return err
	case name == store.InlineQueue:
		return errors.New("this name stands for the replays of an inline gate; choose another")
	case len(config.Deliver) == 0:
		return errors.New("nothing delivers the events; add `deliver <upstream>` or `deliver { ... }`")
	}
	policy.KeepDelivered = cmp.Or(policy.KeepDelivered, time.Duration(keep))
	client := *g.client
	client.Queue = name
	routes, err := provisionRoutes(ctx, server, config.Deliver, &client, log.With(zap.String("queue", name)))
	if err != nil {
		return err
	}
	q := g.newQueue(policy, &client, routes)
	q.types, g.queues = intake.TypesMatching(config.Types), append(g.queues, q)
	return nil
}

func (g *gate) newQueue(policy queue.Policy, client *deliver.Client, transport deliver.Transport) *gateQueue {
	return &gateQueue{policy: policy, worker: sync.OnceValue(func() *queue.Worker {
		state := g.app.store.State(g.name)
		return queue.NewWorker(queue.Config{
			Policy: policy, Store: state.Stored, Receiver: state.Receiver(policy.Name), Attempt: queue.Through(client, transport),
			Observer: state.History.Observing(g.reporter.Queue(policy.Name, g.app.events)), Exiting: caddy.Exiting, BufferMemory: g.app.BufferMemory,
		})
	})}
}

// allQueues returns every queue that has a worker, which for an inline gate is that of its replays.
func (g *gate) allQueues() []*gateQueue {
	if g.replays != nil {
		return []*gateQueue{g.replays}
	}
	return g.queues
}

// provisionRoutes makes the routes of a `deliver` option ready for client's events.
func provisionRoutes(ctx caddy.Context, server *caddyhttp.Server, config caddyhttp.RouteList, client *deliver.Client, log *zap.Logger) (*caddyroute.Routes, error) {
	routes, err := caddyroute.NewRoutes(ctx, server, config, client.SecretHeaders()...)
	if err != nil {
		return nil, err
	}
	if caddyroute.Balances(routing.Handlers(config)) {
		log.Warn("each event goes to only one of the upstreams in deliver; to send it to all of them, give each a queue of its own")
	}
	caddyroute.WatchProxies(routing.Handlers(config), len(client.SecretHeaders()) > 0)
	return routes, nil
}

// joinServer does what a gate needs of each server that it runs in.
func (h *Handler) joinServer(ctx caddy.Context, server *caddyhttp.Server) error {
	if reentry := &h.gate.reentry; !slices.Contains(reentry.Servers, server) {
		reentry.Servers = append(reentry.Servers, server)
	}
	engine := h.gate.verifier.engine
	if names := engine.SettingValues(preset.ClientCert); len(names) > 0 {
		common := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, preset.CommonName) })
		if err := routing.CheckClientAuth(server, common); err != nil {
			return err
		}
	}
	if err := routing.CheckHeadersArrive(server, engine.Headers()); err != nil {
		return err
	}
	return routing.AfterProvision(ctx, server, func() error {
		caddyroute.WatchProxies(routing.Handlers(routing.RoutesOf(server).All()), engine.CarriesCredential() || len(h.gate.client.SecretHeaders()) > 0)
		return nil
	})
}

// place has the handler's place among the server's routes checked and guarded.
func (h *Handler) place(ctx caddy.Context, server *caddyhttp.Server) error {
	engine := h.gate.verifier.engine
	description := routing.Gate{
		Handler: h, Name: h.name(), Methods: engine.Methods(), Observes: h.Observe, Replays: h.gate.replays != nil,
		CarriesCredential: engine.CarriesCredential(), CredentialHeaders: engine.CredentialHeaders(), Report: h.reportWrongPath,
		SecretHeaders: h.gate.client.SecretHeaders(),
	}
	queues := h.queues()
	if description.Queues = len(queues) > 0; len(h.Deliver) > 0 {
		description.Deliver = append(description.Deliver, h.Deliver)
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		description.Deliver = append(description.Deliver, queues[name].Deliver)
	}
	return routing.Protect(ctx, server, description)
}

// reportWrongPath lists a near miss among the gate's own refusals, since it may come from an honest
// sender with a slip in its URL.
func (h *Handler) reportWrongPath(w http.ResponseWriter, r *http.Request) {
	record := outcome.Record{Result: outcome.Refusal(outcome.WrongPath, nil), Began: time.Now()}
	// A capture reads the body, which a stranger must not be able to trickle for ever.
	_ = http.NewResponseController(w).SetReadDeadline(record.Began.Add(inject.BodyDeadline))
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	h.gate.reporter.Request(&record, r, &store.Request{
		Method: original.Method, Host: r.Host, URI: original.URL.RequestURI(), RemoteAddr: r.RemoteAddr, TLS: r.TLS != nil, Header: r.Header,
	})
}

// sharedGate returns the gate that an equal handler has already made, or nil. Equal handlers come
// from a site with several ports or a snippet in several sites; routing refuses two in one site.
func (h *Handler) sharedGate(app *App, config []byte) (*gate, error) {
	twin := app.gates[h.name()]
	if twin != nil && !routing.SameConfig(twin.config, config) {
		return nil, routing.ErrNameTaken
	}
	return twin, nil
}
