package problem

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// OldBacklog is how long an event may be pending before that is a problem.
	OldBacklog = 30 * time.Minute
	// A queue counts as full from this share of max_size, so that the operator hears of it before senders do.
	fullShare = 0.9
	// tenantShare is the least that a queue holds when it turns one tenant away.
	tenantShare = 0.75
	// eventOverhead is generously what an event takes in a queue beyond its body.
	eventOverhead = 2 << 10
)

// List returns what is wrong, the most urgent first. Where the facts do not tell when a problem began,
// its Since is left for [Onsets.Date].
func List(facts Facts) []Problem {
	l := lister{now: facts.Now, found: []Problem{}}
	l.store(facts)
	l.storeRefusals(facts)
	for _, g := range facts.Gates {
		l.keys(g)
		for _, q := range g.Queues {
			l.queue(g, q)
		}
		if g.Evidence != nil {
			l.evidence(g)
		}
	}
	slices.SortStableFunc(l.found, func(a, b Problem) int { return a.Compare(b.Key) })
	return slices.CompactFunc(l.found, func(a, b Problem) bool { return a.Key == b.Key })
}

type lister struct {
	now   time.Time
	found []Problem
}

func (l *lister) add(key Key, since time.Time, text, advice string) {
	if key.Queue == store.InlineQueue {
		// Operators know this queue only as the gate's replays.
		key.Queue = ""
	}
	l.found = append(l.found, Problem{Key: key, Since: since, Text: text, Advice: advice})
}

func (l *lister) store(facts Facts) {
	health := facts.Store
	if health.Down != "" {
		text := sentence("The store is down and cannot take a write: %s", health.Down)
		if len(health.Spared) > 0 {
			text += " The gates on its other masters still work."
		}
		l.add(Key{Code: StoreDown}, time.Time{}, text,
			"Senders get 503, unless their gate has `on_store_error forward`. Mend the store, and then redeliver from those that do not retry.")
	}
	var unsafe []string
	if health.NotDurable != "" {
		unsafe = append(unsafe, sentence("The store is not durable, so queueing gates answer 503: %s", health.NotDurable))
	}
	if health.MayEvict != "" {
		unsafe = append(unsafe, sentence("The store may evict ids, which would let replays through: %s", health.MayEvict))
	}
	if len(unsafe) > 0 {
		l.add(Key{Code: StoreUnsafe}, time.Time{}, strings.Join(unsafe, " "), "Change that setting of the store. The gate needs no reload.")
	}
	if !health.Reset.IsZero() && l.now.Sub(health.Reset) < memory {
		l.add(Key{Code: StoreReset}, health.Reset, "The store has lost data that it had. Replays of earlier events can pass, and queued events may be gone.",
			"Find out why, and run `caddy webhook restore` with a backup, or have senders redeliver. This is shown for a day, or until you run `caddy webhook dismiss store_reset`.")
	}
	if file := facts.Unrestored; file != nil {
		l.add(Key{Code: Stranded}, file.Since,
			sentence("The embedded file %s %s that were never restored into this store", file.Path, file.contents()),
			fmt.Sprintf("Run `caddy webhook restore %s`, or move the file away if it is stale.", shellWord(file.Path)))
	}
}

func (l *lister) keys(g Gate) {
	for _, fault := range g.KeyFaults {
		key := Key{Code: KeysStale, Gate: g.Name, Tenant: fault.Tenant}
		effect := "Older keys still apply, so a removed one passes and a new one fails."
		advice := "Correct the file. It is read again within seconds, with no reload."
		switch {
		case fault.Keys == 0:
			key.Code, effect = NoKeys, "With no key, every request is refused."
		case fault.Kind == keys.NoKeys:
			effect = "Only the keys in the config apply."
		}
		if fault.Kind == keys.FetchFailed {
			advice = "Check that this node can reach that host. The fetch is tried again."
		}
		l.add(key, fault.Since, sentence("The keys for %s cannot be read from %s: %s", key.Place(), fault.Place, fault.Cause)+" "+effect, advice)
	}
}

func (l *lister) queue(g Gate, q Queue) {
	b := q.Backlog
	if b == nil {
		return
	}
	key := func(code Code) Key { return Key{Code: code, Gate: g.Name, Queue: q.Name} }
	place, flags := key("").Place(), key("").flags()
	if q.Removed {
		if b.Pending+b.Dead > 0 {
			advice := fmt.Sprintf("Put it back, drop the events, or move them with `%s`.", strings.Join(q.Recovery, "` and `"))
			if q.NeedsPause {
				advice += " If several queues have events to move, pause GATE until you have moved them all."
			}
			l.add(key(Stranded), time.Time{},
				sentence("Queue %s of gate %s has left the config, so nothing delivers its %s", q.Name, g.Name, count(b.Pending+b.Dead, "event")), advice)
		}
		return
	}
	if b.Dead > 0 {
		l.add(key(DeadLetters), q.FirstDeath, sentence("%s has %s", place, count(b.Dead, "dead letter")),
			fmt.Sprintf("List them with `caddy webhook events %s --state dead`, and replay or drop them.", flags))
	}
	var lastTry string
	if a := q.OldestAttempt; a != nil && a.Reason != "" {
		lastTry = " " + sentence("The oldest last failed at %s, with %s", clock(a.At), failure(outcome.Reason(a.Reason), a.Status))
	}
	switch {
	case b.Settings.Paused():
		l.add(key(Paused), pausedSince(b.Settings),
			sentence("%s is paused, with %s", place, count(b.Pending, "pending event"))+lastTry+" Nothing is tried during a pause, so the receiver's condition is unknown.",
			fmt.Sprintf("Run `caddy webhook resume %s` when the receiver is ready.", flags))
	case b.Pending > 0 && !b.Oldest.IsZero() && l.now.Sub(b.Oldest) >= OldBacklog:
		l.add(key(BacklogOld), b.Oldest.Add(OldBacklog),
			sentence("%s has %s, the oldest since %s", place, count(b.Pending, "pending event"), clock(b.Oldest))+lastTry,
			fmt.Sprintf("See `caddy webhook events %s --state pending`. Bury an event that holds up others, or raise the queue's concurrency.", flags))
	}
	l.room(g, q)
}

// pausedSince is zero for the pause that stands in for damaged settings, which has no true start.
func pausedSince(settings store.Settings) time.Time {
	if from := settings.Pauses[len(settings.Pauses)-1].From; from.Unix() > 0 {
		return from
	}
	return time.Time{}
}

// room finds a queue that is nearly at its limit, or still has no room for an event that was turned away.
func (l *lister) room(g Gate, q Queue) {
	if q.MaxSize == 0 || q.Name == store.InlineQueue {
		return
	}
	share, wanted, state := fullShare, int64(0), "is nearly full"
	if g.Evidence != nil {
		g.Evidence.mu.Lock()
		refused := g.Evidence.noRoom
		g.Evidence.mu.Unlock()
		if l.now.Sub(refused.at) < OldBacklog {
			wanted, state = refused.size+min(eventOverhead, q.MaxSize/2), "is full"
			if g.Tenants {
				share = tenantShare
			}
		}
	}
	// Without tenants, dead letters beyond their own max_size are charged to the queue.
	used := q.Backlog.PendingBytes
	if !g.Tenants {
		used += max(0, q.Backlog.DeadBytes-q.MaxSize)
	}
	if used >= q.MaxSize {
		state = "is full"
	}
	if key := (Key{Code: QueueFull, Gate: g.Name, Queue: q.Name}); float64(used+wanted) >= share*float64(q.MaxSize) {
		l.add(key, time.Time{}, sentence("%s %s: it holds %s, and its max_size is %s", key.Place(), state, humanize.IBytes(uint64(used)), humanize.IBytes(uint64(q.MaxSize))),
			"An event that does not fit gets 503, or becomes a dead letter. Get the queue draining, drop events, or raise max_size.")
	}
}

func (l *lister) evidence(g Gate) {
	e := g.Evidence
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := e.byMemory; r.ongoing(l.now) {
		l.add(Key{Code: MemoryFull, Gate: g.Name}, r.first,
			sentence("Gate %s has answered %s with 503 because buffer_memory was used up, the latest at %s", g.Name, count(r.count, "request"), clock(r.last)),
			"Some may have been authentic. Raise buffer_memory, lower max_body, or filter a flood in front of Caddy.")
	}
	for tenant, s := range e.signatures {
		if key := (Key{Code: SignaturesFailing, Gate: g.Name, Tenant: tenant}); s.failing(l.now) && g.serves(tenant) {
			l.signatures(key, s)
		}
	}
	for at, r := range e.receivers {
		key := Key{Code: r.verdict(l.now), Gate: g.Name, Queue: at.queue, Tenant: at.tenant}
		all := e.receivers[receiverKey{queue: at.queue}]
		forAll := all != nil && all.shared() && all.verdict(l.now) != ""
		// The trouble is listed either once for all tenants, or for each that has it.
		if key.Code != "" && forAll == (at.tenant == "") && l.current(g, at.queue, r) && g.serves(at.tenant) {
			l.receiver(key, r)
		}
	}
}

func (l *lister) signatures(key Key, s *signatures) {
	request, advice := "signed request", "The secret or a clock is wrong, unless they came from a stranger."
	switch {
	case aboutPeer(s.reason):
		request, advice = "untrusted request", "They came from a stranger, or the sender has a new address or certificate. Ask the sender before you change remote_ip or client_cert."
	case aboutSendersHost(s.reason):
		advice = "A call to the sender's host failed or was held back, and the log says why. A stranger can cause that too."
	}
	l.add(key, s.first,
		sentence("%s has refused %s in a row, the latest at %s with %s", key.Place(), count(int64(s.failed), request), clock(s.last), s.reason),
		fmt.Sprintf("%s See `caddy webhook rejections --gate %s`.", advice, key.Gate))
}

// current reports whether a queue's results still say how its receiver is. They do not during a pause,
// or once the events that failed are gone, as when another node has delivered them.
func (l *lister) current(g Gate, queue string, r *results) bool {
	if queue == "" {
		return !g.queueing()
	}
	i := slices.IndexFunc(g.Queues, func(q Queue) bool { return q.Name == queue && !q.Removed })
	if i < 0 || l.now.Sub(r.last) >= OldBacklog {
		return false
	}
	b := g.Queues[i].Backlog
	return b == nil || b.Pending+b.Dead > 0 && !b.Settings.Paused()
}

func (l *lister) receiver(key Key, r *results) {
	since, state := r.downSince, "down"
	if key.Code == ReceiverFailing {
		since, state = r.since, fmt.Sprintf("failing: it refused %d of the last %d events", r.failures(), len(r.latest))
	}
	advice := "Check the receiver and its log. Events wait in the queue and are retried."
	if key.Queue == "" {
		advice = "Check the receiver and its log. Senders get the failure, so redeliver from those that do not retry."
	}
	l.add(key, since, sentence("The receiver of %s is %s. The latest failure was at %s, with %s", key.Place(), state, clock(r.last), failure(r.reason, r.status)), advice)
}
