package webhookgate

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/intake"
	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/shared"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry"
)

func init() {
	caddy.RegisterModule(AdminAPI{})
}

// AdminAPI adds the operator's routes, under /webhook-gate/, to Caddy's admin endpoint.
type AdminAPI struct{}

// CaddyModule returns the Caddy module information.
func (AdminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.webhook_gate", New: func() caddy.Module { return AdminAPI{} }}
}

// Routes implements caddy.AdminRouter.
func (AdminAPI) Routes() []caddy.AdminRoute {
	api := admin.NewAPI(operateActive)
	return []caddy.AdminRoute{{Pattern: admin.Prefix, Handler: caddy.AdminHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		api.ServeHTTP(w, r)
		return nil
	})}}
}

var errNoGates = &admin.Error{Code: admin.NoGates, Message: "Caddy is still starting, or its config has no webhook_gate; wait, or load one with `caddy reload`"}

// operateActive runs use on the running configuration. Caddy leaves the admin routes of a failed
// reload in place, so an app that they had kept could be one that never ran; it is looked up each time.
func operateActive(use func(*admin.Service) error) error {
	app := activeApp()
	if app == nil {
		return errNoGates
	}
	return app.operate("", use)
}

// operate keeps the store open while use runs. The user, if there is one, goes in the log.
func (a *App) operate(user string, use func(*admin.Service) error) error {
	if !a.store.AwaitOpen() || !a.store.Retain() {
		return shared.ErrNotOpen
	}
	defer a.store.Release()
	service := &admin.Service{
		Store:          a.store.Store,
		Onsets:         &telemetry.Onsets,
		Audit:          func(change admin.Change) { a.audit(user, change) },
		Unrestored:     func() *problem.Unrestored { return a.leftovers.Unrestored(a.store.Store) },
		RemovedHistory: func(gate string) *history.History { return a.store.State(gate).History },
	}
	for _, g := range a.gates {
		service.Gates = append(service.Gates, g.operated())
	}
	return use(service)
}

// operated describes the gate to package admin. The store must be open.
func (g *gate) operated() admin.Gate {
	v, state := g.verifier, g.app.store.State(g.name)
	operated := admin.Gate{
		Name: g.name, Scheme: v.engine.Name(), Tenants: v.tenant != "", Observe: g.observe, Remember: v.engine.Remember(), Intake: state.Stored,
		CredentialHeaders: v.engine.CredentialHeaders(), Activity: g.reporter.Activity, History: state.History,
		Keys: func() []admin.KeyUse { return g.reporter.KeyUses(v.keys.Origins()) }, KeyFaults: v.keys.Faults,
		Verifier:             admin.Verifier{Engine: v.engine, Keys: v.keys, Origin: v.origin},
		HasTenant:            func(name string) bool { return len(v.keys.ByTenant()[name]) > 0 },
		ForwardsOnStoreError: g.intake().ForwardOnStoreError,
	}
	for _, q := range g.allQueues() {
		operated.Queues = append(operated.Queues, admin.Queue{
			Name: q.policy.Name, Policy: &q.policy, HasTypes: q.types != intake.Types{},
			Wake: q.worker().Wake, ReceiverDown: state.Receiver(q.policy.Name).Down,
		})
	}
	return operated
}

// activeStatus returns the status of the running configuration.
func activeStatus() (status admin.Status, err error) {
	err = operateActive(func(service *admin.Service) (err error) {
		status, err = service.Overview()
		return err
	})
	return status, err
}

func (a *App) audit(user string, change admin.Change) {
	fields := []zap.Field{zap.String("action", change.Action), zap.String("gate", change.Gate)}
	for _, field := range [][2]string{
		{"queue", change.Queue}, {"tenant", change.Tenant}, {"id", change.ID}, {"to", change.To}, {"to_queue", change.ToQueue}, {"user", user},
	} {
		if field[1] != "" {
			fields = append(fields, zap.String(field[0], field[1]))
		}
	}
	if change.Events > 0 {
		fields = append(fields, zap.Int("events", change.Events))
	}
	a.log.Info("operator", fields...)
}

var _ caddy.AdminRouter = AdminAPI{}
