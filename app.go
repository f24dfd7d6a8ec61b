package webhookgate

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/backup"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/inject"
	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/notify"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/shared"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry"
)

func init() {
	caddy.RegisterModule(new(App))
}

const (
	appName             = "webhook_gate"
	defaultBufferMemory = 256 << 20
)

// App holds what all gates share: the store, and the workers that drain it. Without
// configuration, the store is a file in Caddy's data folder.
type App struct {
	// The folder of the embedded store's file. Default: webhook_gate in Caddy's data folder.
	DataDir string `json:"data_dir,omitempty"`

	// Use Redis instead of the embedded store.
	Redis *RedisConfig `json:"redis,omitempty"`

	// The most bytes of request bodies held in memory at once. Default: 256 MiB.
	BufferMemory int64 `json:"buffer_memory,omitempty"`

	// URLs that get a POST when a problem starts and when it ends, or {env.*} and {file.*}
	// placeholders for them.
	Notify []string `json:"notify,omitempty"`

	notify []notify.Target
	log    *zap.Logger
	events telemetry.Events
	store  *shared.Store
	// gates is complete once Caddy has provisioned every handler, and then never changes.
	gates map[string]*gate
	// left is the previous configuration's store, if this one uses another and has retired it.
	left *shared.Store
	// leftovers is nil unless the store is Redis.
	leftovers *backup.Leftovers
	// localFolder is the default data folder, whatever the store.
	localFolder string

	// workers are those that Start has started.
	workers  []*queue.Worker
	stopping chan struct{}
	stop     func()
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

// Provision checks the configuration. It opens nothing.
func (a *App) Provision(ctx caddy.Context) error {
	a.log, a.gates = ctx.Logger(), map[string]*gate{}
	a.stopping = make(chan struct{})
	a.stop = sync.OnceFunc(func() { close(a.stopping) })
	if a.BufferMemory < 0 {
		return errors.New("buffer_memory cannot be negative")
	}
	a.BufferMemory = cmp.Or(a.BufferMemory, defaultBufferMemory)
	for i, configured := range a.Notify {
		address, err := keys.Resolve(configured)
		if err != nil {
			return fmt.Errorf("notify %d: %w", i+1, err)
		}
		target, err := notify.ParseTarget(address)
		if err != nil {
			return fmt.Errorf("notify %d: %w", i+1, err)
		}
		a.notify = append(a.notify, target)
	}

	events, err := ctx.App("events")
	if err != nil {
		return err
	}
	a.events = telemetry.Events{App: events.(*caddyevents.App), Origin: ctx}
	if err := errors.Join(telemetry.RegisterMetrics(ctx, activeStatus), a.chooseStore()); err != nil {
		return err
	}
	// Start checks again, but by then the new servers may have begun to take requests.
	if previous := a.appOnOtherStore(); previous != nil {
		return previous.checkDrained()
	}
	return nil
}

// chooseStore retains the configured store, which an earlier configuration may already have open.
func (a *App) chooseStore() error {
	target, err := a.target()
	if err != nil {
		return err
	}
	open := target.Open
	target.Open = func() (store.Store, error) {
		opened, err := open()
		if err != nil {
			return nil, err
		}
		return telemetry.TimeStore(inject.Store(opened)), nil
	}
	a.store = shared.Get(target, a.log)
	return nil
}

func (a *App) target() (shared.Target, error) {
	defaultFolder, err := filepath.Abs(filepath.Join(caddy.AppDataDir(), appName))
	a.localFolder = defaultFolder
	if a.Redis != nil {
		a.leftovers = backup.NewLeftovers(defaultFolder)
		if a.DataDir != "" {
			return shared.Target{}, errors.New("redis and data_dir are two different stores; remove one")
		}
		server, err := a.Redis.resolve()
		if err != nil {
			return shared.Target{}, err
		}
		server.LocalFolder = defaultFolder
		return shared.Target{Identity: server.Identity, Location: server.Location, Open: func() (store.Store, error) { return openRedis(server), nil }}, nil
	}
	folder := defaultFolder
	if a.DataDir != "" {
		folder, err = resolvePath(a.DataDir)
	}
	if err != nil {
		return shared.Target{}, fmt.Errorf("data_dir: %w", err)
	}
	path := filepath.Join(folder, bolt.FileName)
	return shared.Target{Identity: path, Location: path, Open: func() (store.Store, error) {
		// A data_dir may be there because the default folder cannot be written to.
		_ = backup.LeaveTrail(defaultFolder, path)
		return bolt.OpenTracked(path, defaultFolder, inject.DiskWrite)
	}}, nil
}

// activeApp returns the running configuration's app, or nil.
func activeApp() *App {
	app, _ := caddy.ActiveContext().AppIfConfigured(appName)
	active, _ := app.(*App)
	return active
}

// appOnOtherStore returns the running app if this one is about to take its place with other data.
func (a *App) appOnOtherStore() *App {
	if running := activeApp(); running != nil && running.store.Location() != a.store.Location() {
		return running
	}
	return nil
}

// checkDrained returns an error if leaving this app's store would leave pending events behind. Nothing
// would deliver them, although their senders have been told 200.
func (a *App) checkDrained() error {
	backlogs, err := a.store.Backlogs()
	if err != nil && a.queues() {
		return fmt.Errorf("cannot change the store: %s may hold pending events and does not answer (%w); "+
			"bring it back, or restart Caddy to leave them behind", a.store.Location(), err)
	}
	for _, backlog := range backlogs {
		if backlog.Pending > 0 {
			return fmt.Errorf("cannot change the store: gate %q has %d pending events in %s (queue %q); "+
				"let them drain, or drop them with `caddy webhook drop`", backlog.Gate, backlog.Pending, a.store.Location(), backlog.Queue)
		}
	}
	return nil
}

// queues reports whether any gate has a queue.
func (a *App) queues() bool {
	for _, g := range a.gates {
		if len(g.queues) > 0 {
			return true
		}
	}
	return false
}

// Start opens the store and starts the workers.
func (a *App) Start() error {
	if err := a.store.Open(); err != nil {
		return err
	}
	if previous := a.appOnOtherStore(); previous != nil {
		// The old store stops taking events before it is checked, so that none arrives after the check.
		a.left = previous.store
		a.left.SetRetired(true)
		if err := previous.checkDrained(); err != nil {
			return err
		}
	}
	// A reload may have left this store, and another now return to it before its last request has ended.
	// It is then the same open store, and still retired.
	a.store.SetRetired(false)

	for _, g := range a.gates {
		go g.verifier.keys.Watch(a.stopping)
		for _, q := range g.allQueues() {
			a.workers = append(a.workers, q.worker())
		}
	}
	a.background(func() {
		if a.awaitActive() {
			for _, worker := range a.workers {
				a.background(worker.Run)
			}
			a.background(a.watchProblems)
			a.background(a.keepHistories)
			if a.store.AwaitReady(a.queues(), a.log, a.stopping) {
				a.store.SweepOrphans(a.store.ReportOrphans(a.configuredQueues(), a.log), a.stopping)
			}
		}
	})
	return nil
}

// awaitActive reports whether this configuration has become the running one. Caddy can still refuse it
// after Start, if another app fails, and no event may go to the upstreams of a refused configuration.
func (a *App) awaitActive() bool {
	for activeApp() != a {
		if !sleep.For(2*time.Millisecond, a.stopping) {
			return false
		}
	}
	return true
}

// background keeps the store open for as long as run takes.
func (a *App) background(run func()) {
	a.store.Retain()
	go func() {
		defer a.store.Release()
		run()
	}()
}

// Stop makes the workers take no more events. Their attempts run on, as requests do.
func (a *App) Stop() error {
	a.stop()
	for _, worker := range a.workers {
		worker.Stop()
	}
	return nil
}

// Cleanup lets go of the store. On exit, it waits for deliveries to be recorded.
func (a *App) Cleanup() error {
	if a.store == nil {
		return nil
	}
	// Caddy skips Stop for a configuration that fails after its apps have started.
	_ = a.Stop()
	switch running := activeApp(); {
	case running != nil && running.store == a.left:
		// The reload failed, so the previous configuration carries on.
		a.left.SetRetired(false)
	case running == nil && a.store.IsOpen() && !caddy.Exiting():
		// The new configuration has no gates, and so no app that would warn of the events left behind.
		a.background(func() { a.store.ReportOrphans(nil, a.log) })
	}
	a.store.Release()
	if caddy.Exiting() {
		// The store closes once the last attempt is recorded. Exiting sooner would repeat those events.
		patience := defaultTimeout
		for _, g := range a.gates {
			patience = max(patience, g.client.Timeout)
		}
		select {
		case <-a.store.Closed():
		case <-time.After(patience + store.LeaseLength):
		}
		deliver.AwaitLingering()
	}
	return nil
}

// keepHistories holds each gate's history within its limits until the app stops.
func (a *App) keepHistories() {
	limits := map[string]history.Limits{}
	for name, g := range a.gates {
		limits[name] = g.historyLimits
	}
	a.store.KeepHistories(limits, a.stopping)
}

// watchProblems logs and announces problems until the app stops.
func (a *App) watchProblems() {
	// This fails only for a store that is not open, and Start has opened it.
	_ = a.operate("", func(service *admin.Service) error {
		telemetry.Watcher{Problems: service.Problems, Memos: service.Store, Notify: a.notify, LocalFolder: a.localFolder, Log: a.log}.Run(a.stopping)
		return nil
	})
}

// configuredQueues names every queue that has a worker in this configuration.
func (a *App) configuredQueues() map[shared.QueueName]bool {
	configured := map[shared.QueueName]bool{}
	for name, g := range a.gates {
		for _, q := range g.allQueues() {
			configured[shared.QueueName{Gate: name, Queue: q.policy.Name}] = true
		}
	}
	return configured
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
