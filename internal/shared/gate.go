package shared

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/intake"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const commitRetryInterval = 250 * time.Millisecond

var errRetired = errors.New("a reload is changing the store")

// Gate is what all configurations of one gate have in common on one store.
type Gate struct {
	// Stored is the gate's part of the store. Its Insert fails while the store is retired.
	Stored store.Gate
	// IDs has the deliveries that the store has yet to record.
	IDs *intake.Deduper
	// History has the notes that the store has yet to take.
	History *history.History

	name  string
	memos store.Memos

	mu        sync.Mutex
	receivers map[string]*queue.Receiver
}

// State returns the named gate's state. The store must be open.
func (s *Store) State(gate string) *Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates[gate] == nil {
		stored := s.Gate(gate)
		s.gates[gate] = &Gate{
			Stored: retirable{stored, s}, IDs: intake.NewDeduper(stored), History: history.New(stored).HeedErasures(s.Store),
			name: gate, memos: s.Store, receivers: map[string]*queue.Receiver{},
		}
	}
	return s.gates[gate]
}

// Receiver returns what this node knows of a queue's receiver. Learning it again after each reload
// would cost attempts.
func (g *Gate) Receiver(name string) *queue.Receiver {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.receivers[name] == nil {
		g.receivers[name] = queue.NewReceiver(g.memos, "answers:"+g.name+":"+name)
	}
	return g.receivers[name]
}

type retirable struct {
	store.Gate
	shared *Store
}

func (r retirable) Insert(insertion *store.Insertion) (store.Inserted, error) {
	r.shared.intake.RLock()
	defer r.shared.intake.RUnlock()
	if r.shared.retired {
		return store.Inserted{}, errRetired
	}
	return r.Gate.Insert(insertion)
}

func (s *Store) retryCommitsUntilClosing() {
	for sleep.For(commitRetryInterval, s.closing) {
		s.retryCommits()
	}
}

// retryCommits returns how many commits are still outstanding.
func (s *Store) retryCommits() (left int) {
	s.mu.Lock()
	gates := slices.Collect(maps.Values(s.gates))
	s.mu.Unlock()
	for _, g := range gates {
		left += g.IDs.Retry()
	}
	return left
}
