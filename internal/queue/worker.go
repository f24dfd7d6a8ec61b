package queue

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// pollInterval is how soon this node notices what other nodes did or left behind. Its own
	// events wake it at once.
	pollInterval = time.Second
	// longestGathering is the most that a result waits for others before it is recorded.
	longestGathering = 2 * time.Millisecond
	// storeRetry is the pause after the store has failed.
	storeRetry = 250 * time.Millisecond
	// stopPatience is how long an exiting process tries to record results in a failing store.
	// Across a reload, a worker keeps trying.
	stopPatience = 10 * time.Second
	// renewalGrace is how long other nodes get to renew their leases after the store has failed or stalled.
	renewalGrace = 2 * time.Second
	// leaseShare is [store.Take.Share]. It lets one tenant have three quarters of the concurrency.
	leaseShare = 3
	// spacingSlack is how late a take may come without lowering the rate, since timers are not exact.
	spacingSlack = 20 * time.Millisecond
)

// Observer is told what a worker does. It is called concurrently, and must not block.
type Observer interface {
	// Settled tells of an attempt once the store has recorded it. next is zero if the delivery was
	// dropped or settled by someone else in the meantime.
	Settled(lease *store.Lease, result *Result, next store.State, retryIn time.Duration)
	// ReceiverChanged tells that the receiver went down for the whole queue, or came back.
	ReceiverChanged(down bool)
	// TenantChanged tells the same for one tenant.
	TenantChanged(tenant string, down bool)
	// ReadFailed tells that the store did not give an event's request, which will be asked for again.
	ReadFailed(lease *store.Lease, err error)
	// StoreChanged tells that the store began to fail, or with nil that it works again.
	StoreChanged(err error)
}

// Config is all that a worker works with.
type Config struct {
	Policy   Policy
	Store    store.Events
	Receiver *Receiver
	Attempt  Attempter
	Observer Observer
	// Exiting reports whether the process is waiting for the worker to end.
	Exiting func() bool
	// BufferMemory is the most for all request bodies in the process.
	BufferMemory int64
}

// Worker takes one queue's deliveries from the store and makes them. Any number may run at once,
// on any number of nodes.
type Worker struct {
	policy       Policy
	store        store.Events
	receiver     *Receiver
	deliver      Attempter
	observer     Observer
	exiting      func() bool
	bufferMemory int64

	wake, stop chan struct{}
	// recovered is signalled when the receiver has backoffs to cut short.
	recovered chan struct{}
	finished  chan *job
	// idle hands a job to a goroutine that has finished one, and so has a grown stack.
	idle   chan *job
	paused atomic.Bool
	// kept means that an event was kept since the last sweep.
	kept atomic.Bool
	// Stop makes Run take no more events.
	Stop func()

	// The rest belongs to Run.
	settings  store.Settings
	owner     store.Token
	running   map[*job]bool
	unsettled []*job
	// throttles have yet to reach the store.
	throttles    map[store.Group]store.Throttle
	renewAt      time.Time
	lastCallTook time.Duration
	failingSince time.Time
	// releaseFrom is the time before which leases that have run out are left alone.
	releaseFrom time.Time
}

// NewWorker returns a worker that does nothing until Run.
func NewWorker(c Config) *Worker {
	w := &Worker{
		policy: c.Policy, store: c.Store, receiver: c.Receiver, deliver: c.Attempt, observer: c.Observer,
		exiting: c.Exiting, bufferMemory: c.BufferMemory,
		wake: make(chan struct{}, 1), stop: make(chan struct{}), recovered: make(chan struct{}, 1),
		finished: make(chan *job, c.Policy.Concurrency), idle: make(chan *job),
		owner: store.NewToken(), running: map[*job]bool{}, throttles: map[store.Group]store.Throttle{},
	}
	w.Stop = sync.OnceFunc(func() { close(w.stop) })
	return w
}

// Wake makes the worker look at the store now.
func (w *Worker) Wake() { signal(w.wake) }

// Arrived is Wake for a new event, which a paused queue has no use for.
func (w *Worker) Arrived() {
	if !w.paused.Load() {
		w.Wake()
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *Worker) stopped() bool {
	select {
	case <-w.stop:
		return true
	default:
		return false
	}
}

// Run delivers until Stop, and returns when the attempts under way are recorded.
func (w *Worker) Run() {
	defer close(w.idle)
	for !w.noteStore(w.adoptOrder()) {
		if !sleep.For(storeRetry, w.stop) {
			return
		}
	}
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(w.sweepUntilStopped)
	upkeep.Go(w.hastenUntilStopped)
	upkeep.Go(w.shareAnswersUntilStopped)

	timer, stop := time.NewTimer(pollInterval), w.stop
	defer timer.Stop()
	for wait := time.Duration(0); ; {
		wake := w.wake
		if !w.failingSince.IsZero() {
			wake = nil
		}
		select {
		case j := <-w.finished:
			w.collect(j, timer)
		case <-wake:
		case <-after(timer, wait):
		case <-stop:
			stop = nil
		}
		// A result that is waiting may be a 429, which has to reach the store before the next take.
		for len(w.finished) > 0 {
			w.conclude(<-w.finished)
		}
		stopping := w.stopped()
		wait = w.runOnce(stopping)
		gaveUp := !w.failingSince.IsZero() && time.Since(w.failingSince) > stopPatience && w.exiting()
		if stopping && len(w.running) == 0 && (len(w.unsettled) == 0 || gaveUp) {
			return
		}
	}
}

// elapsed is always ready.
var elapsed = make(chan time.Time)

func init() { close(elapsed) }

// after returns a channel that is ready once wait is over. It never sets a timer that is already due,
// which can crash Go's race detector under a simulated clock (golang/go#78156).
func after(timer *time.Timer, wait time.Duration) <-chan time.Time {
	if wait <= 0 {
		return elapsed
	}
	timer.Reset(wait)
	return timer.C
}

// collect concludes a finished job and those about to finish, to settle them under one sync. The
// wait can save one call to the store, so it lasts no longer than the last call took.
func (w *Worker) collect(j *job, timer *time.Timer) {
	w.conclude(j)
	if len(w.running) == 0 {
		return
	}
	patience := after(timer, min(w.lastCallTook, longestGathering))
	for len(w.running) > 0 {
		select {
		case j := <-w.finished:
			w.conclude(j)
		case <-patience:
			return
		}
	}
}

func (w *Worker) conclude(j *job) {
	delete(w.running, j)
	w.unsettled = append(w.unsettled, j)
	if j.result == nil {
		return
	}
	found := w.observe(j, j.result)
	j.delay = found.delay
	for _, throttle := range found.throttles {
		earlier := w.throttles[throttle.Group]
		if throttle.Until = later(throttle.Until, earlier.Until); throttle.Probing == store.Unchanged {
			throttle.Probing = earlier.Probing
		}
		w.throttles[throttle.Group] = throttle
	}
}

// observe tells the receiver of a result, and passes on what that changes. The throttles are left to
// the caller.
func (w *Worker) observe(j *job, result *Result) finding {
	found := w.receiver.observe(&w.policy, &j.lease, result, j.taken, w.store.Now())
	if found.tenantDown != store.Unchanged {
		w.observer.TenantChanged(j.lease.Tenant, found.tenantDown == store.On)
	}
	if found.queueDown != store.Unchanged {
		w.observer.ReceiverChanged(found.queueDown == store.On)
	}
	return found
}

// runOnce calls the store if there is reason to, and returns how long to wait before the next run.
func (w *Worker) runOnce(stopping bool) time.Duration {
	began := time.Now()
	exchange := w.plan(stopping)
	if exchange.Take == nil && len(exchange.Steps)+len(exchange.Renew) == 0 {
		return w.untilNextRun(pollInterval)
	}
	answer, err := w.store.Exchange(w.policy.Name, exchange)
	if w.lastCallTook = time.Since(began); err != nil || w.lastCallTook > renewalGrace {
		w.releaseFrom = time.Now().Add(renewalGrace)
	}
	if !w.noteStore(err) {
		return storeRetry
	}
	if len(exchange.Renew) > 0 || len(w.running) == 0 {
		w.renewAt = began.Add(store.RenewInterval(w.policy.Lease))
	}
	clear(w.throttles)
	// The reports wait until the next attempts have started, since writing them takes about as long as those do.
	defer w.reportAll(w.acceptSteps(answer.Steps))
	if answer.Settings != nil {
		w.settings = *answer.Settings
	}
	w.paused.Store(w.settings.Paused())
	if exchange.Take != nil {
		w.acceptTake(answer, exchange.Now)
	}
	switch {
	case len(w.unsettled) > 0 || answer.Settings != nil:
		return 0
	case answer.Next.IsZero():
		return w.untilNextRun(pollInterval)
	}
	return w.untilNextRun(min(answer.Next.Sub(w.store.Now()), pollInterval))
}

// untilNextRun shortens a wait so that no renewal is late.
func (w *Worker) untilNextRun(wait time.Duration) time.Duration {
	if len(w.running) == 0 {
		return wait
	}
	return min(wait, time.Until(w.renewAt))
}

func (w *Worker) plan(stopping bool) *store.Exchange {
	p, now := &w.policy, w.store.Now()
	exchange := &store.Exchange{
		Now: now, SettingsVersion: w.settings.Version, LeaseUntil: now.Add(p.Lease), Steps: make([]store.Step, len(w.unsettled)),
	}
	for i, j := range w.unsettled {
		if j.step.Seq == 0 {
			j.decide(p, w.settings.Pauses, now)
		}
		exchange.Steps[i] = j.step
	}
	if len(w.throttles) > 0 {
		exchange.Throttles = slices.Collect(maps.Values(w.throttles))
	}
	if !time.Now().Before(w.renewAt) {
		for j := range w.running {
			exchange.Renew = append(exchange.Renew, store.LeaseRef{Seq: j.lease.Seq, Owner: j.lease.Owner})
		}
	}
	if free := p.Concurrency - len(w.running); free > 0 && !stopping {
		exchange.Take = &store.Take{Owner: w.owner, Most: free, MaxLeases: p.Concurrency, Interval: p.Spacing, Slack: spacingSlack}
		if p.Tenants {
			exchange.Take.Share = leaseShare
		}
		if w.settings.Paused() {
			exchange.Take.Most = 0
		}
	}
	return exchange
}

func (w *Worker) noteStore(err error) (works bool) {
	switch failing := !w.failingSince.IsZero(); {
	case err != nil && !failing:
		w.failingSince = time.Now()
		w.observer.StoreChanged(err)
	case err == nil && failing:
		w.failingSince, w.releaseFrom = time.Time{}, time.Now().Add(renewalGrace)
		w.observer.StoreChanged(nil)
	}
	return err == nil
}

// acceptSteps returns the jobs whose attempts are recorded, and keeps those that need another step.
func (w *Worker) acceptSteps(answers []store.Stepped) (recorded []*job) {
	var again []*job
	recorded = w.unsettled[:0]
	for i, j := range w.unsettled {
		next, done := j.accept(&answers[i])
		if !done {
			again = append(again, j)
			continue
		}
		w.receiver.busy.remove(j.lease.Seq)
		if j.recorded = next; j.result != nil {
			recorded = append(recorded, j)
		}
	}
	w.unsettled = again
	return recorded
}

func (w *Worker) reportAll(jobs []*job) {
	for _, j := range jobs {
		w.report(&j.lease, j.result, j.recorded, j.wait)
	}
}

func (w *Worker) report(lease *store.Lease, result *Result, next store.State, retryIn time.Duration) {
	if next == store.Delivered {
		w.kept.Store(true)
	}
	if result.Delivered() && w.receiver.hasRecovered() {
		signal(w.recovered)
	}
	w.observer.Settled(lease, result, next, retryIn)
}

func (w *Worker) acceptTake(answer *store.Exchanged, taken time.Time) {
	// The store hands an owner its existing leases again, in case an answer was lost. This answer
	// arrived, so the next call needs a new owner.
	w.owner = store.NewToken()
	for i := range answer.Leases {
		w.start(&answer.Leases[i], taken)
	}
	for i := range answer.Expired {
		if entry := &answer.Expired[i]; !time.Now().Before(w.releaseFrom) && w.receiver.busy.add(entry.Seq) {
			w.unsettled = append(w.unsettled, releaseOf(entry))
		}
	}
	// An answer with settings comes from an exchange whose take was left out.
	if answer.Pending == 0 && answer.Settings == nil {
		w.receiver.forgetOutages()
	}
}
