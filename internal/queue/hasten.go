package queue

import (
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// recovery names the tenants whose outages have ended. Its zero value names none.
type recovery struct {
	groups map[store.Group]bool
	all    bool
	// afterSilence means that the outage was known only from stuck events. See silence.go.
	afterSilence bool
	// timeout is how long an attempt may take.
	timeout time.Duration
}

func (r *recovery) add(group store.Group, all bool, timeout time.Duration) {
	if r.groups == nil {
		r.groups = map[store.Group]bool{}
	}
	r.groups[group], r.all, r.timeout = true, r.all || all, timeout
}

func (r *Receiver) hasRecovered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recovered.groups != nil
}

// takeRecovered returns what has yet to be hastened, which the caller must do or put back.
func (r *Receiver) takeRecovered() (taken recovery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken, r.recovered = r.recovered, recovery{}
	return taken
}

func (r *Receiver) putBackRecovered(taken recovery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for group := range taken.groups {
		r.recovered.add(group, taken.all, taken.timeout)
	}
	r.recovered.afterSilence = r.recovered.afterSilence || taken.afterSilence
}

// hastenUntilStopped cuts backoffs short after each outage. It finds them in the store, since other
// nodes and earlier processes have made some of the attempts.
func (w *Worker) hastenUntilStopped() {
	for {
		for w.receiver.hasRecovered() {
			began, recovered := time.Now(), w.receiver.takeRecovered()
			if err := w.hasten(recovered); err != nil {
				// Run reports a failing store.
				w.receiver.putBackRecovered(recovered)
			}
			w.Wake()
			// Reading a long backlog takes a while, and a receiver that comes and goes must not keep
			// the store busy with it.
			if !sleep.For(storeRetry+4*time.Since(began), w.stop) {
				return
			}
		}
		select {
		case <-w.stop:
			return
		case <-w.recovered:
		}
	}
}

func (w *Worker) hasten(recovered recovery) error {
	return w.amendPending(func(entry *store.Entry) (store.Step, bool) {
		due, sooner := hastenedDue(&entry.Delivery, recovered.timeout, w.store.Now())
		if !sooner || entry.Owner != 0 || !recovered.all && !recovered.groups[entry.Group] {
			return store.Step{}, false
		}
		step := rewrite(entry)
		// The receiver may again be back only for a moment, so its stuck events keep their one chance. Silences
		// are too far apart for that to undo their backoff.
		step.To.Due, step.To.Hastened = due, !recovered.afterSilence || len(unavailableRun(&entry.Delivery)) == 0
		return step, true
	})
}
