package intake

import (
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// lease is one request's claim on an event's id. It is short, so that a node which is killed soon
// frees its events, and it renews itself, so that a slow receiver keeps them. It ends with commit,
// keepFor or release.
type lease struct {
	gate *Gate
	key  store.Key
	// owner is zero if the event goes ahead unclaimed: its id is random, or the store is down.
	owner store.Token

	// mu keeps a renewal that is under way from taking the id again just after it was released.
	mu      sync.Mutex
	renewal *time.Timer
}

// claim tries to take the id. There is no lease if the claim is Done or InFlight.
func (g *Gate) claim(key store.Key) (*lease, store.Claim, error) {
	if key.IsRandom() {
		return &lease{gate: g, key: key}, store.Acquired, nil
	}
	owner := store.NewToken()
	switch claim, err := g.IDs.Claim(key, owner, g.Lease); {
	case err != nil:
		return &lease{gate: g, key: key}, 0, err
	case claim != store.Acquired:
		return nil, claim, nil
	}
	l := &lease{gate: g, key: key, owner: owner}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewal = time.AfterFunc(store.RenewInterval(g.Lease), l.renew)
	return l, store.Acquired, nil
}

func (l *lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewal != nil {
		// Whatever the store says, the delivery goes on. Cutting it off would make its outcome unknown.
		_, _ = l.gate.IDs.store.Claim(l.key, l.owner, l.gate.Lease)
		l.renewal.Reset(store.RenewInterval(l.gate.Lease))
	}
}

func (l *lease) stopRenewing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewal != nil {
		l.renewal.Stop()
		l.renewal = nil
	}
}

// commit remembers the id as delivered. After an error, the Deduper goes on trying.
func (l *lease) commit() error {
	// A commit can wait for a disk for longer than a lease lasts, so the renewals go on meanwhile.
	// One that comes just after the commit finds the id done, and changes nothing.
	defer l.stopRenewing()
	switch {
	case l.key.IsRandom():
		return nil
	case l.owner == 0:
		// The store has only just failed the claim, so the sender is not kept waiting for it again.
		l.gate.IDs.CommitLater(l.key, l.gate.Remember)
		return nil
	}
	return l.gate.IDs.Commit(l.key, l.gate.Remember)
}

// keepFor lets the lease run out after d. If the store fails, it runs out sooner.
func (l *lease) keepFor(d time.Duration) {
	if l.stopRenewing(); l.owner != 0 {
		_, _ = l.gate.IDs.store.Claim(l.key, l.owner, d)
	}
}

// release frees the id for the sender's retry. If the store fails, the lease runs out by itself.
func (l *lease) release() {
	if l.stopRenewing(); l.owner != 0 {
		_ = l.gate.IDs.store.Release(l.key, l.owner)
	}
}
