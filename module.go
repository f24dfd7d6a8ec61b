// Package webhookgate is a Caddy module that verifies webhooks, drops replays, and passes only
// authenticated requests on to receivers that cannot verify for themselves.
//
// This package is what Caddy sees: the handler, the app, the operator's modules and their
// configuration. It wires together the packages under internal/, which do the work.
// docs/architecture.md follows a request through them.
package webhookgate

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver/caddyroute"
	"github.com/webhookgate/caddy-webhookgate/internal/intake"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/shared"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func init() {
	caddy.RegisterModule(new(Handler))
}

// Handler is a gate. It lets a request reach the handlers after it only if the request is
// authentic and its event has not been delivered before. It answers all others itself.
//
// Later handlers and logs can use these placeholders:
//
// Placeholder | Value
// ------------|------
// `{http.webhook_gate.name}` | The gate's name
// `{http.webhook_gate.id}` | The event's id
// `{http.webhook_gate.type}` | The event's type, which not every sender signs
// `{http.webhook_gate.subject}` | What the event is about, which not every sender signs
// `{http.webhook_gate.tenant}` | The tenant
// `{http.webhook_gate.outcome}` | The Webhook-Gate response header, once it is decided
type Handler struct {
	// How the sender signs: a preset's name, or "custom". Required.
	Scheme string `json:"scheme,omitempty"`

	// The description of a custom scheme.
	Custom *Scheme `json:"custom,omitempty"`

	// The gate's identity in the store, logs, metrics and commands. Ids belong to it, so
	// renaming a gate forgets them. Default: the scheme's name.
	Name string `json:"name,omitempty"`

	// Secrets or public keys, or {env.*} and {file.*} placeholders for them. Any may match.
	Secrets []string `json:"secrets,omitempty"`

	// A file with one secret or key on each line. Changes apply without a reload.
	SecretFile string `json:"secret_file,omitempty"`

	// A placeholder that gives the request's tenant. Needs secret_dir.
	Tenant string `json:"tenant,omitempty"`

	// A folder with a secret file for each tenant, named after it.
	SecretDir string `json:"secret_dir,omitempty"`

	// The age of the oldest signed time accepted. Default: the scheme's, mostly 5m.
	Tolerance caddy.Duration `json:"tolerance,omitempty"`

	// How long an event's id is kept. Default: the scheme's, mostly 4d, or 30d if it signs no time.
	Remember caddy.Duration `json:"remember,omitempty"`

	// The most bytes of history, which has a summary of each event for as long as its id is kept. The
	// oldest go first, and -1 keeps none. Default: 32 MiB.
	HistorySize int64 `json:"history_size,omitempty"`

	// What identifies an event. Default: the scheme's rule.
	ID *IDRule `json:"id,omitempty"`

	// Where the event's type is. Default: the scheme's place.
	Type *Source `json:"type,omitempty"`

	// Only events of these types are passed on, and the others are acknowledged and ignored.
	// In a pattern, * matches any run of characters. Default: all types.
	Types []string `json:"types,omitempty"`

	// Where an event names what it is about. Default: the scheme's place, if it has one.
	Subject *Subject `json:"subject,omitempty"`

	// The largest body, in bytes. Default: 32 MiB.
	MaxBody int64 `json:"max_body,omitempty"`

	// The time allowed for one delivery to the receiver. Default: 60s.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// For senders that sign the URL: the scheme://host[:port][/prefix] that goes before the
	// request's original URI. Default: https:// and the request's host.
	PublicURL string `json:"public_url,omitempty"`

	// The endpoint's id in Standard Webhooks v2a signatures.
	EndpointID string `json:"endpoint_id,omitempty"`

	// The value that Meta's handshake must present.
	VerifyToken string `json:"verify_token,omitempty"`

	// The preset's own options by name, such as topic_arn for aws-sns or remote_ip for trusted.
	// Values may have {env.*} and {file.*} placeholders.
	Settings map[string][]string `json:"settings,omitempty"`

	// The header that the token scheme reads. Default: Authorization.
	Header string `json:"header,omitempty"`

	// The query parameter that the token scheme reads, in place of a header.
	Query string `json:"query,omitempty"`

	// What to do with an authentic event while the store is down: "reject" it with 503, or
	// "forward" it without replay protection. Default: reject.
	OnStoreError string `json:"on_store_error,omitempty"`

	// Log each verdict, but forward every request. For cutting over a live endpoint.
	Observe bool `json:"observe,omitempty"`

	// Sign each delivery afresh.
	Sign *Signing `json:"sign,omitempty"`

	// The routes that deliver an event while its sender waits, in place of the handlers after the gate.
	// For one reverse_proxy with one upstream and no options, the gate makes the call itself, which is faster.
	Deliver caddyhttp.RouteList `json:"deliver,omitempty"`

	// How long delivered events are kept for replay. It is also the default of the gate's queues.
	// Default: they are not kept.
	KeepDelivered caddy.Duration `json:"keep_delivered,omitempty"`

	// The most bytes of events that an inline gate keeps. The oldest go first. Default: 1 GiB.
	KeepSize int64 `json:"keep_size,omitempty"`

	// Store events and acknowledge them at once, instead of passing them to the next handler.
	// This queue's name is "default".
	Queue *Queue `json:"queue,omitempty"`

	// Queues by name, beside or instead of the default one. Each gets every event that it wants.
	Queues map[string]*Queue `json:"queues,omitempty"`

	gate *gate
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_gate", New: func() caddy.Module { return new(Handler) }}
}

// Provision checks the configuration and reads the secrets.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if server == nil {
		return h.named(errors.New("a gate works only inside an HTTP server"))
	}
	if h.gate, err = h.provisionGate(ctx, server); err != nil {
		return h.named(err)
	}
	if err := h.joinServer(ctx, server); err != nil {
		return h.named(err)
	}
	return h.named(h.place(ctx, server))
}

// requestState is all that the gate knows of one request. It stays on the stack, and only the parts
// that other code keeps pointers to are allocated. So a flood of refusals leaves little to collect.
type requestState struct {
	began   time.Time
	verdict verdict
	// sent is the request as it arrived.
	sent store.Request
	*lasting
	// taken is nil unless the request is an authentic event.
	taken *takenEvent
}

// lasting is what Caddy's logs and HTTP transports may still use after the gate's handler has returned.
type lasting struct {
	body         body.Body
	reply        intake.Reply
	placeholders caddyroute.Placeholders
}

// takenEvent is an event and the way to its receiver, in one allocation.
type takenEvent struct {
	intake.Event
	next caddyroute.Next
}

// ServeHTTP is the request path: verify, answer, report.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	g, x := h.gate, requestState{began: time.Now(), lasting: new(lasting)}
	defer x.body.Free()
	// Retained from the start, so that a reload cannot close the store during the upload.
	retained := g.app.store.Retain()
	if retained {
		defer g.app.store.Release()
	}

	x.verdict = g.verifier.verify(w, r, x.began, &x.sent, &x.body)
	x.prepare(g, w, r, next)

	var result outcome.Result
	switch v := &x.verdict; {
	case g.observe && v.whole:
		return x.passObserved(g, w, r, next)
	case v.Reason != "":
		result = x.refuse(r)
	case v.Handshake != nil:
		result = x.reply.Handshake(v.Handshake)
	case !retained || !g.app.store.AwaitOpen():
		result = x.reply.Refuse(outcome.StoreDown, shared.ErrNotOpen)
	default:
		routing.MarkVerified(r)
		result = g.intake().Take(&x.taken.Event, &x.taken.next, &x.reply)
	}

	x.report(g, r, result)
	if x.reply.Broken() {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// prepare fills in what follows from the verdict.
func (x *requestState) prepare(g *gate, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) {
	x.reply.Writer, x.reply.Engine, x.reply.HTTP1 = w, g.verifier.engine, r.ProtoMajor == 1
	x.placeholders = caddyroute.Placeholders{Gate: g.name, Outcome: &x.reply}
	if v := &x.verdict; v.authentic() {
		key := store.Key{Tenant: v.tenant, ID: v.ID}
		if key.ID == "" {
			key.ID = store.RandomID()
		}
		e := &takenEvent{next: caddyroute.Next{Request: r, Handler: next, Own: g.routes}}
		e.Summary = store.Summary{Key: key, Type: v.Type, DeliveryID: v.DeliveryID, Subject: v.Subject, Received: x.began}
		e.Request, e.Body, e.Binding, e.BoundID, e.OtherTypes = x.sent, &x.body, v.Binding, v.BoundID, v.OtherTypes
		x.taken, x.reply.ID, x.placeholders.Event = e, key.ID, &e.Summary
	}
	x.placeholders.AddTo(caddyroute.Replacer(r))
}

func (x *requestState) refuse(r *http.Request) outcome.Result {
	// A sender that used Expect is waiting to be asked for its body. Behind Caddy's wrappers, net/http
	// does not know that, and would wait for the body before it sent the refusal.
	if r.ProtoMajor == 1 && len(x.body.Bytes()) == 0 && r.Header["Expect"] != nil {
		x.reply.Writer.Header().Set("Connection", "close")
	}
	return x.reply.Refuse(x.verdict.Reason, x.verdict.cause())
}

// report makes the request's record, which is all that the log, the metrics and the history learn of it.
func (x *requestState) report(g *gate, r *http.Request, result outcome.Result) {
	v := &x.verdict
	if v.unknownTenant && result.Outcome == outcome.Rejected {
		// Only the operator is told. To the sender, it looks like a wrong signature.
		result.Reason = outcome.UnknownTenant
	}
	record := outcome.Record{
		Result: result, Began: x.began, Took: time.Since(x.began),
		Authentic: v.authentic(), Tenant: v.tenant, ID: x.reply.ID, DeliveryID: v.DeliveryID, Type: v.Type,
		Subject: v.Subject, Size: int64(len(x.sent.Body)),
		Key: v.Key, Skew: v.Skew, HasSkew: v.HasSkew, Forwarded: g.observe && v.whole,
		UnknownTenant: v.Reason != "" && g.verifier.tenant != "" && len(g.verifier.keys.ByTenant()[v.tenant]) == 0,
	}
	g.reporter.Request(&record, r, &x.sent)
	if record.Authentic && g.app.store.IsOpen() {
		g.history().Request(&record)
	}
}

// passObserved reports what the gate would have done, and forwards the request as it came.
func (x *requestState) passObserved(g *gate, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	result := outcome.Result{Outcome: outcome.Observed}
	if x.verdict.Reason != "" {
		result = outcome.Refusal(x.verdict.Reason, x.verdict.cause())
	} else if x.verdict.Handshake != nil {
		result.Outcome = outcome.Handshake
	}
	x.reply.Decide(result.Outcome)
	x.report(g, r, result)

	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	r.Body = x.body.Unread(r.Body)
	if !g.verifier.engine.CarriesCredential() {
		return next.ServeHTTP(w, r)
	}
	if err := next.ServeHTTP(w, caddyroute.HideSecrets(r, g.client.SecretHeaders())); err != nil {
		// Caddy would log the error with the request, credential and all.
		handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
		w.WriteHeader(cmp.Or(handlerErr.StatusCode, http.StatusInternalServerError))
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
