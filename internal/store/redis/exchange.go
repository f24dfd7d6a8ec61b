package redis

import (
	"context"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Exchange implements [store.Events] with lua/exchange.lua and lua/take.lua.
func (g *Gate) Exchange(queue string, e *store.Exchange) (*store.Exchanged, error) {
	if err := g.requireClock(); err != nil {
		return nil, err
	}
	g.backpressure.beginRound(queue, e)
	sent := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	elements, err := g.runWithin(ctx, g.store.quick, exchangeScript, g.exchangeArgs(queue, e)).Slice()
	if err != nil {
		return nil, err
	}
	r, answer := reply{elements, &err}, new(store.Exchanged)
	g.clock.observe(sent, r.number())
	if r.atList() {
		settings := r.list()
		answer.Settings = new(store.DecodeSettings([]byte(settings.text())))
	} else {
		r.skip()
	}
	if steps := r.list(); len(e.Steps) > 0 {
		answer.Steps = make([]store.Stepped, len(e.Steps))
		for i := range answer.Steps {
			answer.Steps[i] = steps.stepped()
		}
	}
	if e.Take != nil {
		answer.Leases = g.leases(ctx, &r)
		if len(answer.Leases) < e.Take.Most {
			g.backpressure.lift()
		}
		expired := r.list()
		answer.Expired, answer.Next, answer.Pending = expired.entries(), store.FromMicros(r.number()), r.number()
	}
	if err != nil {
		return nil, err
	}
	return answer, nil
}

func (g *Gate) exchangeArgs(queue string, e *store.Exchange) scriptArgs {
	// A take is most likely to go as the last one did. If that guess is wrong, it costs one more round trip.
	requestBytes := int64(store.SmallRequest)
	if g.allRecent.Load() {
		requestBytes = 0
	}
	head := make(packer, 0, 80).number(store.Micros(e.Now)).word(uint64(e.SettingsVersion)).number(store.Micros(e.LeaseUntil)).number(requestBytes)
	if t := e.Take; t != nil {
		head = head.word(uint64(t.Owner)).number(int64(t.Most)).number(int64(t.MaxLeases)).number(int64(t.Share))
		head = head.number(t.Interval.Microseconds()).number(t.Slack.Microseconds())
	}
	var settings []byte
	if e.NewSettings != nil {
		settings = e.NewSettings.Encode()
	}
	const usualStep = 200
	steps, seqs := make(packer, 0, usualStep*len(e.Steps)), make(packer, 0, 8*len(e.Steps))
	for i := range e.Steps {
		s := &e.Steps[i]
		seqs = seqs.number(int64(s.Seq))
		steps = steps.word(uint64(s.Version)).word(uint64(s.Owner)).flag(s.IfExpired).flag(s.KeepLease).flag(s.Forget)
		steps = steps.number(wholeSeconds(s.Remember)).limit(s.Limit).delivery(s.To)
	}
	var throttles, renewals packer
	for _, t := range e.Throttles {
		throttles = append(throttles.word(uint64(t.Group)).number(store.Micros(t.Until)), byte(t.Probing))
	}
	for _, lease := range e.Renew {
		renewals = renewals.number(int64(lease.Seq)).word(uint64(lease.Owner))
	}
	return scriptArgs{queue, []byte(head), settings, []byte(steps), []byte(throttles), []byte(renewals), []byte(seqs)}
}

func (r *reply) stepped() store.Stepped {
	if !r.atList() {
		return store.Stepped{Result: store.StepResult(r.number())}
	}
	refusal := r.list()
	if store.StepResult(refusal.number()) == store.Changed {
		return store.Stepped{Result: store.Changed, Current: new(refusal.entry())}
	}
	return store.Stepped{Result: store.NoRoom, Usage: refusal.usage()}
}

// mostFetched bounds the bytes of the requests that are fetched together, within an exchange's short deadline.
const mostFetched = 32 * store.SmallRequest

// leases reads the entries, a digit for each that says whether its group is probing, and any requests that
// came with them. Other small requests are taken from the recent ones, or else fetched.
func (g *Gate) leases(ctx context.Context, r *reply) []store.Lease {
	entries, probing, requests := r.list(), r.text(), r.list()
	if len(probing) == 0 {
		return nil
	}
	leases := make([]store.Lease, len(probing))
	var lacking []*store.Lease
	var keys []string
	allRecent, room := true, int64(mostFetched)
	for i := range leases {
		lease, event := &leases[i], entries.peekEvent()
		lease.Entry, lease.Probing, lease.Request = entries.entry(), probing[i] == '1', g.store.recent.take(event)
		request, came := requests.peek().(string)
		if requests.skip(); lease.Request != nil {
			continue
		}
		if allRecent = false; came {
			lease.Request = []byte(request)
		} else if size := lease.Summary.Size; size <= min(store.SmallRequest, room) && !lease.Damaged && len(event) >= eventHeadSize {
			lacking, keys, room = append(lacking, lease), append(keys, g.requestKey(event)), room-size
		}
	}
	if g.allRecent.Store(allRecent); len(keys) > 0 {
		// A request that this fails to read is left to ReadRequest.
		for i, value := range g.store.quick.MGet(ctx, keys...).Val() {
			if request, found := value.(string); found {
				lacking[i].Request = []byte(request)
			}
		}
	}
	return leases
}

// requestKey names a request that is in one piece, given its digest or an event value that starts with it.
func (g *Gate) requestKey(event string) string { return g.base + "r:" + event[:len(store.Digest{})] }
