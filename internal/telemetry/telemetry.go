// Package telemetry tells operators what the gates do: the log lines, the metrics, Caddy's events,
// and the recent activity that the console shows, which is kept in package activity.
//
// It only reads. Everything it reports about a request comes from one [outcome.Record], so the log
// and the metrics cannot disagree. No secret is ever passed to it, and a sender's text never becomes
// a metric label.
package telemetry

import (
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// strangerLinesPerSecond bounds what unauthenticated requests can make one gate log.
const strangerLinesPerSecond = 100

// Reporter reports on the requests of one gate in one configuration.
type Reporter struct {
	// Monitor has the gate's counts, which outlive the configuration.
	*Monitor
	log *zap.Logger
	// sampledLog is made on first use, because a sampler is large and many gates never need one.
	sampledLog  func() *zap.Logger
	credentials Credentials
}

// NewReporter returns a reporter that writes to log, which already names the gate.
func NewReporter(gate string, log *zap.Logger, credentials Credentials) *Reporter {
	return &Reporter{
		Monitor: monitorFor(gate), log: log, credentials: credentials,
		sampledLog: sync.OnceValue(func() *zap.Logger {
			return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
				return zapcore.NewSamplerWithOptions(core, time.Second, strangerLinesPerSecond, 0)
			}))
		}),
	}
}

// Request reports how r ended. sent is r as the sender sent it, with a nil body if that was not read.
func (reporter *Reporter) Request(record *outcome.Record, r *http.Request, sent *store.Request) {
	reporter.count(record, len(sent.Body))
	if record.Outcome == outcome.Rejected || record.Outcome == outcome.Retry {
		reporter.noteRefusal(record, r, sent)
	} else if record.Outcome == outcome.Handshake && record.Key == "" && reporter.Activity.Capturing(record.Began) {
		// This is how an operator reads the token that Notion sends in its handshake.
		reporter.capture(activity.Rejection{Time: record.Began, Client: clientOf(r), Reason: record.Outcome.String()}, sent)
	}

	log, level := reporter.log, zapcore.InfoLevel
	if !record.Authentic {
		log = reporter.sampledLog()
	}
	// A copy that arrives while the first is in flight is ordinary, and needs nobody's attention.
	if record.Err != nil || record.Reason != "" && record.Reason != outcome.InFlight {
		level = zapcore.WarnLevel
	}
	if line := log.Check(level, "webhook"); line != nil {
		// The log gets a copy, so that a record which is not logged needs no allocation.
		line.Write(zap.Inline(new(logFields(*record))))
	}
}

// logFields writes a record as the fields of a log line, and leaves out those that are empty.
type logFields outcome.Record

func (r *logFields) MarshalLogObject(line zapcore.ObjectEncoder) error {
	text := func(name, value string) {
		if value != "" {
			line.AddString(name, value)
		}
	}
	text("queue", r.Queue)
	text("tenant", r.Tenant)
	text("id", r.ID)
	text("delivery_id", r.DeliveryID)
	text("type", r.Type)
	text("outcome", r.Outcome.String())
	text("reason", string(r.Reason))
	text("key", r.Key)
	if r.HasSkew {
		line.AddDuration("skew", r.Skew)
	}
	if r.Status != 0 {
		line.AddInt("status", r.Status)
	}
	line.AddDuration("duration", r.Took)
	if r.Err != nil {
		line.AddString("error", r.Err.Error())
	}
	return nil
}
