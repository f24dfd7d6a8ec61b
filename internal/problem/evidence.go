package problem

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// enough is how many failures make a problem. Fewer are everyday noise.
	enough = 3
	// window is how many of the latest events a receiver is judged by.
	window = 10
	// A failing receiver has recovered after this many successes in a row, or after any that
	// recoveryTime has not contradicted.
	recoveryRun  = 5
	recoveryTime = 10 * time.Second
	// silence is how long a quiet gate's failure must stand uncontradicted to count by itself, since the
	// next request may be hours away. It is also how long no request must have verified before failing
	// signatures count, as a few forgeries between two honest events say nothing about the keys.
	silence = time.Minute
	// memory is how long a finding stands when nothing confirms or contradicts it.
	memory = 24 * time.Hour
)

// Evidence is what one gate's requests and deliveries have shown on this node. Strangers cannot grow it,
// and recording a success does not allocate. The zero value is ready, and safe for concurrent use.
type Evidence struct {
	mu sync.Mutex
	// receivers has an entry only from a failure until a whole window of successes.
	receivers map[receiverKey]*results
	// signatures is by tenant.
	signatures map[string]*signatures
	noRoom     refusal
	// byStore and byMemory are the 503s that the store and buffer_memory have caused.
	byStore, byMemory refusals
}

// receiverKey has no queue for an inline receiver, and no tenant for the results of all tenants together.
type receiverKey struct{ queue, tenant string }

// refusal is the latest event for which a queue had no room.
type refusal struct {
	at   time.Time
	size int64
}

// signatures is a tenant's last request that verified, and those that have failed since.
type signatures struct {
	verified, first, last time.Time
	failed                int
	reason                outcome.Reason
}

func (s *signatures) failing(now time.Time) bool {
	// A stranger needs no knowledge of the sender to be refused as a peer, so one such request says nothing.
	telling := s.failed >= enough || s.failed > 0 && !aboutPeer(s.reason) && now.Sub(s.first) >= silence
	return telling && now.Sub(s.verified) >= silence && now.Sub(s.last) < memory
}

// Request learns from a sender's request, whose body had this size.
func (e *Evidence) Request(record *outcome.Record, size int) {
	if record.Reason == outcome.OutOfMemory {
		// The body was not read, so the request may be authentic, and its size is unknown.
		e.mu.Lock()
		defer e.mu.Unlock()
		e.byMemory.add(record, 0)
		return
	}
	verified := record.Authentic || record.Outcome == outcome.Handshake && record.Key != ""
	if !verified && (record.UnknownTenant || !suggestsWrongKeyOrClock(record.Reason)) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	s := entry(&e.signatures, record.Tenant, strings.Clone)
	if !verified {
		if s.failed == 0 || record.Began.Sub(s.last) >= memory {
			s.first, s.failed = record.Began, 0
		}
		s.last, s.reason = record.Began, record.Reason
		s.failed++
		return
	}
	*s = signatures{verified: record.Began}
	e.byMemory.take(size)
	switch {
	case record.Reason == outcome.StoreDown || record.Reason == outcome.NotDurable:
		e.byStore.add(record, size)
	case record.Outcome == outcome.Queued:
		e.byStore.take(size)
	case record.Reason == outcome.QueueFull:
		e.noRoom = refusal{record.Began, int64(size)}
	case record.Outcome == outcome.Delivered || record.Outcome == outcome.Failed:
		// An inline gate needs the store only for ids, so size does not matter.
		e.byStore.passed = true
		e.delivery("", record)
	}
}

// suggestsWrongKeyOrClock leaves out the requests that are not even in the sender's form, such as a scanner's.
func suggestsWrongKeyOrClock(why outcome.Reason) bool {
	return why == scheme.BadSignature || why == scheme.TimestampTooOld || why == scheme.TimestampInFuture ||
		why == scheme.WrongAccount || why == scheme.UntrustedKey || why == scheme.UnknownKey || aboutPeer(why) || aboutSendersHost(why)
}

// aboutSendersHost reports a 503 that follows from a call to the sender. A stranger can cause it with a made-up
// key id or a replay, so it is no fault of the keys, but it may be all that an honest sender ever gets.
func aboutSendersHost(why outcome.Reason) bool {
	return why == scheme.KeyUnavailable || why == scheme.NotConfirmed
}

// aboutPeer reports a refusal by a gate that judges the connection. A sender that has moved to a new
// address looks like a scanner there, and to miss it would lose its events.
func aboutPeer(why outcome.Reason) bool {
	return why == scheme.UntrustedAddress || why == scheme.UntrustedCertificate
}

// Attempt learns from an attempt at a queued event.
func (e *Evidence) Attempt(record *outcome.Record) {
	// A queue obeys a 429, so that is pacing. If the pace is too slow, the backlog grows old.
	if record.Reason == outcome.EventDamaged || record.Status == http.StatusTooManyRequests {
		return
	}
	queue := record.Queue
	if queue == store.InlineQueue {
		queue = ""
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.delivery(queue, record)
}

// Overflowed learns of an event that a full queue got as a dead letter.
func (e *Evidence) Overflowed(event *store.Summary) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.noRoom = refusal{event.Received, event.Size}
}

func (e *Evidence) delivery(queue string, record *outcome.Record) {
	all := receiverKey{queue: queue}
	if r := e.receivers[all]; r != nil && record.Reason == "" && r.shared() && r.verdict(record.Began) != "" {
		// The tenants failed together, so this success speaks for those who have had no event since.
		maps.DeleteFunc(e.receivers, func(key receiverKey, _ *results) bool { return key.queue == queue && key.tenant != "" })
	}
	e.result(all, record)
	if record.Tenant != "" {
		e.result(receiverKey{queue, record.Tenant}, record)
	}
}

func (e *Evidence) result(key receiverKey, record *outcome.Record) {
	if record.Reason != "" {
		entry(&e.receivers, key, func(key receiverKey) receiverKey { return receiverKey{key.queue, strings.Clone(key.tenant)} }).fail(record)
	} else if r := e.receivers[key]; r != nil && r.succeed(record) {
		delete(e.receivers, key)
	}
}

// entry returns a map's entry, and adds it if it is missing. A tenant's name can be a slice of a
// request's buffer, so a new key is copied.
func entry[K comparable, V any](entries *map[K]*V, key K, clone func(K) K) *V {
	if *entries == nil {
		*entries = map[K]*V{}
	}
	value := (*entries)[key]
	if value == nil {
		value = new(V)
		(*entries)[clone(key)] = value
	}
	return value
}

// results is how a receiver has dealt with its latest events.
type results struct {
	// latest has the last result of each of up to window events, oldest first. One event that fails
	// again and again thus counts once.
	latest []result
	// unanswered counts the failures in a row that suggest an outage, which began at downSince.
	unanswered int
	downSince  time.Time
	// successes counts those since the last failure.
	successes int
	// since and last are the times of the first and the last failure, whose reason and status follow.
	since, last time.Time
	reason      outcome.Reason
	status      int
}

type result struct {
	tenant, id string
	failed     bool
}

// add reports whether the event had failed before.
func (r *results) add(record *outcome.Record) (again bool) {
	r.latest = slices.DeleteFunc(r.latest, func(old result) bool {
		same := old.id == record.ID && old.tenant == record.Tenant
		again = again || same && old.failed
		return same
	})
	if len(r.latest) == window {
		r.latest = slices.Delete(r.latest, 0, 1)
	}
	r.latest = append(r.latest, result{record.Tenant, record.ID, record.Reason != ""})
	return again
}

func (r *results) fail(record *outcome.Record) {
	if record.Began.Sub(r.last) >= memory {
		*r = results{}
	}
	if r.failures() == 0 {
		r.since = record.Began
	}
	again := r.add(record)
	r.successes, r.last, r.reason, r.status = 0, record.Began.Add(record.Took), record.Reason, record.Status

	refused := record.Reason == outcome.ReceiverUnreachable || record.Status == http.StatusServiceUnavailable
	broken := record.Reason == outcome.ReceiverTimeout || record.Reason == outcome.ReceiverError ||
		record.Status == http.StatusBadGateway || record.Status == http.StatusGatewayTimeout
	switch {
	case !refused && !broken:
		r.unanswered = 0
	case record.Repeats503:
		// The event may be stuck, which is for its queue to judge, since that hears of other nodes' answers too.
		// It does not take the receiver to be down, so any outage that was seen here is over.
		if r.unanswered >= enough {
			r.unanswered = 0
		}
	case refused || !again:
		// An event may itself be what breaks its attempts, so its repeats say nothing about the receiver.
		if r.unanswered++; r.unanswered == 1 {
			r.downSince = record.Began
		}
	}
}

// succeed reports whether the failures no longer matter.
func (r *results) succeed(record *outcome.Record) bool {
	wasDown := r.unanswered >= enough
	r.add(record)
	r.unanswered = 0
	r.successes++
	return wasDown || r.failures() == 0
}

func (r *results) failures() (n int) {
	for _, result := range r.latest {
		if result.failed {
			n++
		}
	}
	return n
}

// shared reports whether the failures are not all one tenant's.
func (r *results) shared() bool {
	first := slices.IndexFunc(r.latest, func(result result) bool { return result.failed })
	return slices.ContainsFunc(r.latest, func(result result) bool {
		return result.failed && (result.tenant == "" || result.tenant != r.latest[first].tenant)
	})
}

// stillUnreachable reports whether a failed dial has stood uncontradicted. One tenant's does not count,
// since it would outlast the outage while other tenants' events show the receiver to be back.
func (r *results) stillUnreachable(now time.Time) bool {
	return r.unanswered > 0 && r.reason == outcome.ReceiverUnreachable && now.Sub(r.downSince) >= silence && r.latest[len(r.latest)-1].tenant == ""
}

// verdict returns ReceiverDown, ReceiverFailing or nothing.
func (r *results) verdict(now time.Time) Code {
	quiet, failures := now.Sub(r.last), r.failures()
	switch {
	case quiet >= memory, r.successes >= recoveryRun, r.successes > 0 && quiet >= recoveryTime:
		return ""
	case r.unanswered >= enough, r.stillUnreachable(now):
		return ReceiverDown
	case failures >= enough && 2*failures > len(r.latest):
		return ReceiverFailing
	}
	return ""
}
