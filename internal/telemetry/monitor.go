package telemetry

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// Monitor counts what one gate has seen on this node. It belongs to the gate's name and not to a
// configuration, so a reload does not start the counts again.
type Monitor struct {
	Activity *activity.Activity

	gate string
	// deliveries is looked up on first use, so that a gate which never ran has no series.
	deliveries func() prometheus.Observer

	mu sync.Mutex
	// lastMatch gains an entry only from a key that verified, so strangers cannot grow it.
	lastMatch map[tenantKey]time.Time
	// series spares each request the metrics library's look-up by labels. A gate has few, so a search
	// is quicker than a map.
	series []series
}

type series struct {
	outcome outcome.Outcome
	reason  outcome.Reason
	prometheus.Counter
}

type tenantKey struct{ tenant, fingerprint string }

// monitors maps gate names to their *Monitor.
var monitors sync.Map

func monitorFor(gate string) *Monitor {
	m, _ := monitors.LoadOrStore(gate, &Monitor{
		gate: gate, Activity: activity.New(), lastMatch: map[tenantKey]time.Time{},
		deliveries: sync.OnceValue(func() prometheus.Observer { return deliverySeconds.WithLabelValues(gate) }),
	})
	return m.(*Monitor)
}

// count runs for every request, and must not allocate.
func (m *Monitor) count(record *outcome.Record, size int) {
	m.Activity.Evidence.Request(record, size)
	counted := record.Outcome
	if record.Forwarded && record.Reason != "" {
		// The verdict was to refuse it, but nothing was refused. The reason still tells the verdict.
		counted = outcome.Observed
	}
	m.Activity.Count(counted, record.Began)
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.series, func(s series) bool { return s.outcome == counted && s.reason == record.Reason })
	if i < 0 {
		i = len(m.series)
		m.series = append(m.series, series{counted, record.Reason, requestsTotal.WithLabelValues(m.gate, counted.String(), string(record.Reason))})
	}
	m.series[i].Inc()
	if record.Key != "" && (record.Authentic || record.Outcome == outcome.Handshake) {
		m.lastMatch[tenantKey{record.Tenant, record.Key}] = record.Began
	}
}

// Delivery records how long a delivery took, inline or queued.
func (m *Monitor) Delivery(took time.Duration) { m.deliveries().Observe(took.Seconds()) }

// KeyUses says when each of the gate's present keys last verified a request. An operator who is
// rotating a secret reads from it whether the old one is still in use.
func (m *Monitor) KeyUses(origins []keys.Origin) (uses []admin.KeyUse) {
	for _, key := range origins {
		m.mu.Lock()
		last := m.lastMatch[tenantKey{key.Tenant, key.Fingerprint}]
		m.mu.Unlock()
		uses = append(uses, admin.KeyUse{Tenant: key.Tenant, Fingerprint: key.Fingerprint, Source: key.Place, LastMatch: last.UTC()})
	}
	return uses
}
