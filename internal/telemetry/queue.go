package telemetry

import (
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Events is where Caddy's events are sent.
type Events struct {
	App *caddyevents.App
	// Origin is the context of the module that the events are said to come from.
	Origin caddy.Context
}

// queueReporter reports on one worker.
type queueReporter struct {
	*Reporter
	queue  string
	events Events

	mu sync.Mutex
	// emitted is closed once the last event has been handled.
	emitted chan struct{}
}

// Queue returns the observer for the worker of one of this gate's queues.
func (reporter *Reporter) Queue(name string, events Events) queue.Observer {
	return &queueReporter{Reporter: reporter, queue: name, events: events}
}

func (q *queueReporter) Settled(lease *store.Lease, result *queue.Result, next store.State, retryIn time.Duration) {
	line := &attemptFields{attempt: lease.Attempts + 1, next: next, retryIn: retryIn, probe: result.Probe, free: result.Free}
	record := (*outcome.Record)(&line.logFields)
	*record = outcome.Record{
		Result: outcome.Result{Outcome: outcome.Delivered, Reason: outcome.Reason(result.Reason), Status: result.Status, Err: result.Err},
		Began:  result.At, Took: result.Duration, Repeats503: queue.Repeats503(lease, result),
		Authentic: true, Tenant: lease.Tenant, ID: lease.ID, DeliveryID: lease.DeliveryID, Type: lease.Type, Queue: q.queue,
	}
	level := zapcore.InfoLevel
	if !result.Delivered() {
		record.Outcome, level = outcome.Failed, zapcore.WarnLevel
	}
	q.Activity.Evidence.Attempt(record)
	attemptsTotal.WithLabelValues(q.gate, q.queue, record.Outcome.String(), string(record.Reason)).Inc()
	q.Delivery(record.Took)
	q.log.Log(level, "attempt", zap.Inline(line))
	if next == store.Dead {
		q.emit("webhook_dead_letter", eventData{"tenant": record.Tenant, "id": record.ID, "type": record.Type, "reason": string(record.Reason), "status": record.Status})
	}
}

// attemptFields writes the log line of an attempt, and leaves out the fields that do not apply.
type attemptFields struct {
	logFields
	attempt     int
	next        store.State
	retryIn     time.Duration
	probe, free bool
}

func (a *attemptFields) MarshalLogObject(line zapcore.ObjectEncoder) error {
	err := a.logFields.MarshalLogObject(line)
	line.AddInt("attempt", a.attempt)
	if a.next != 0 {
		line.AddString("next", a.next.String())
	}
	if a.next == store.Pending {
		line.AddDuration("retry_in", a.retryIn)
	}
	if a.probe {
		line.AddBool("probe", true)
	}
	if a.free {
		line.AddBool("free", true)
	}
	return err
}

func (q *queueReporter) ReceiverChanged(down bool) {
	if down {
		q.log.Error("the receiver is down; probing with one event at a time", q.name())
		q.emit("webhook_receiver_down", eventData{})
	} else {
		q.log.Info("the receiver is up", q.name())
		q.emit("webhook_receiver_up", eventData{})
	}
}

func (q *queueReporter) TenantChanged(tenant string, down bool) {
	if down {
		q.log.Warn("a tenant's deliveries keep failing; probing with one of its events at a time", q.name(), zap.String("tenant", tenant))
	} else {
		q.log.Info("a tenant's deliveries are answered again", q.name(), zap.String("tenant", tenant))
	}
}

func (q *queueReporter) ReadFailed(lease *store.Lease, err error) {
	q.log.Error("cannot read an event from the store; it stays pending", q.name(), zap.String("id", lease.ID), zap.Int64("size", lease.Summary.Size), zap.Error(err))
}

func (q *queueReporter) name() zap.Field { return zap.String("queue", q.queue) }

func (q *queueReporter) StoreChanged(err error) {
	if err != nil {
		q.log.Error("deliveries wait for the store", q.name(), zap.Error(err))
	} else {
		q.log.Info("the store is back", q.name())
	}
}

// eventData is what Caddy's events carry.
type eventData = map[string]any

// emit sends events in order, but off the worker's goroutine. Caddy runs an event's handlers before
// Emit returns, and a slow one would keep the worker from renewing its leases.
func (q *queueReporter) emit(name string, data eventData) {
	data["gate"], data["queue"] = q.gate, q.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	previous, done := q.emitted, make(chan struct{})
	q.emitted = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		q.events.App.Emit(q.events.Origin, name, data)
	}()
}
