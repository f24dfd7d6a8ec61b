// Package bolt is the embedded store: one bbolt file, which one process has open at a time. It
// meets the contract of package store.
//
// The file is the truth (record.go). Memory has the remembered ids and an index of the pending
// deliveries (schedule.go), which are built on opening and follow each transaction once it is over.
// Leases are in memory alone, since no other process can use the file and they should end with this
// one. So neither a claim nor a take waits for a sync.
//
// Concurrent writes share a transaction and its sync (write.go and change.go). A file whose structure
// or ids are found damaged on opening is refused and left as it was (file.go, pages.go and load.go).
// While it is in use, the file is watched (health.go), cleared of deleted bytes on request (scrub.go), and
// replaced with a smaller copy when most of it is free (shrink.go).
package bolt

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/batch"
)

// Store is an open file and its index.
type Store struct {
	path   string
	around func(commit func() error) error
	writes batch.Batcher[*operation]
	// lastSeq keeps sequence numbers unique and rising, whatever the clock does. Only batches use it.
	lastSeq store.Seq

	// lastTx is the id of the file's latest transaction. Only batches use it.
	lastTx int
	// renamed is the file's real path while its name may not be durable. Only batches use it.
	renamed string
	// copying means that writes must be noted in touched. Only batches use it.
	copying bool
	// historyFrom is when history and BestEffort events may grow again, after the disk was found full. Only batches use it.
	historyFrom time.Time

	// swapping guards file, which a batch replaces when it writes a deleted file back or has a smaller one.
	swapping sync.RWMutex
	file
	watch
	// tidying is held while the file is shrunk or scrubbed.
	tidying sync.Mutex
	// deletingLeftovers is held while some leftovers are neither in their list nor deleted.
	deletingLeftovers sync.Mutex
	bulk              store.Pacer

	closing    chan struct{}
	background sync.WaitGroup

	// mu guards the fields below, and every gate and queue. It is never held while the file is used.
	mu sync.Mutex
	// ids maps each remembered id to its expiry in Unix seconds. There can be millions, so the types
	// have no pointers, which spares the garbage collector from scanning the map.
	ids map[store.Digest]uint32
	// claims has the inline leases.
	claims map[store.Digest]lease
	// writing counts the commits and inserts of each id that are on their way to the disk. However long
	// that takes, nobody new can claim the id meanwhile.
	writing map[store.Digest]int
	// moving has the keys that the transaction under way has made leftovers.
	moving map[store.Digest]store.Seq
	// leftovers has the keys that are to be deleted from the file.
	leftovers []store.Digest
	gates     map[string]*gate
	// writeErr is the last failure to write, until writes succeed again.
	writeErr error
	failedAt time.Time
	// unsynced means that the file and memory have a transaction that may not be durable.
	unsynced bool
	// pending counts the pending deliveries of all queues, to size the reserve.
	pending int64
	// committedAt is when a commit last succeeded.
	committedAt time.Time
	// optional has the writes that wait for a transaction that has to be made anyway.
	optional []*optionalWrite
	// othersAt is when the last two transactions began that were not for those alone, the earlier first.
	othersAt [2]time.Time
	// touched has the keys that a copy which is being made has to copy again.
	touched map[place]struct{}
}

// gate is one gate's view of the store.
type gate struct {
	store *Store
	name  string
	// keys has the events with a pending delivery.
	keys   map[store.Digest]store.Seq
	queues map[string]*queue
	// history counts the blocks.
	history tally
}

// PruneInterval is how often expired ids, claims and delays are deleted.
const PruneInterval = 5 * time.Second

// Open opens the file at path, and creates it and its folder if they are missing. It migrates a file
// of format 1. Unless around is nil, it is called to run the commit of each write transaction, which
// lets a test stall the disk or make it fail.
func Open(path string, around func(commit func() error) error) (*Store, error) {
	if around == nil {
		around = func(commit func() error) error { return commit() }
	}
	s := &Store{
		path: path, around: around,
		closing:     make(chan struct{}),
		watch:       watch{asked: make(chan struct{}, 1)},
		committedAt: time.Now(),
		ids:         map[store.Digest]uint32{},
		claims:      map[store.Digest]lease{},
		writing:     map[store.Digest]int{},
		moving:      map[store.Digest]store.Seq{},
		gates:       map[string]*gate{},
	}
	s.writes = batch.Batcher[*operation]{Run: s.runBatch, Limit: 512, WorthWaitingFor: 3}
	s.bulk = store.Pacer{Percent: bulkPercent, Busy: s.isWritingSince}
	if err := s.open(); err != nil {
		return nil, explainOpening(path, err)
	}
	s.every(PruneInterval, s.prune)
	// Without a first run at once, the leftovers of processes that each end before a tick would pile up.
	s.background.Go(s.pruneLeftovers)
	s.every(PruneInterval, s.pruneLeftovers)
	s.every(PruneInterval, s.shrinkWhenMostlyFree())
	s.background.Go(s.probeWhenAsked)
	return s, nil
}

// every runs a chore in the background, with a pause before each run, until the store closes.
func (s *Store) every(pause time.Duration, chore func()) {
	s.background.Go(func() {
		for sleep.For(pause, s.closing) {
			chore()
		}
	})
}

func (s *Store) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// Gate implements [store.Store].
func (s *Store) Gate(name string) store.Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gate(name)
}

// gate is Gate for callers that have the mutex.
func (s *Store) gate(name string) *gate {
	g := s.gates[name]
	if g == nil {
		g = &gate{store: s, name: name, keys: map[store.Digest]store.Seq{}, queues: map[string]*queue{}}
		s.gates[name] = g
	}
	return g
}

// queue returns the queue with a name, which it creates if need be. It needs the mutex.
func (g *gate) queue(name string) *queue {
	q := g.queues[name]
	if q == nil {
		q = newQueue()
		g.queues[name] = q
	}
	return q
}

// lockedQueue is queue for callers that do not have the mutex.
func (g *gate) lockedQueue(name string) *queue {
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	return g.queue(name)
}

// Now is the node's own clock, since no other node shares the file.
func (g *gate) Now() time.Time { return time.Now().Truncate(time.Microsecond) }

// Gates names the gates that have stored events or history.
func (s *Store) Gates() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.gates)), func(name string) bool {
		return len(s.gates[name].queuesInUse()) == 0 && s.gates[name].history.count == 0
	}), nil
}

// Close stops the chores and unlocks the file. It is the last chance to write a deleted file back.
func (s *Store) Close() (err error) {
	close(s.closing)
	s.background.Wait()
	if s.checkFile() != nil {
		err = s.write(0, func(*change) {})
	}
	// bbolt may have kept its locks when it ran into the missing part of the file.
	if loss := s.loss.Load(); loss != nil {
		return loss
	}
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return errors.Join(err, s.db.Close())
}

// Size returns the bytes of the file up to the last page that was ever used.
func (s *Store) Size() (size int64, err error) {
	err = s.view(func(tx *bbolt.Tx) error {
		size = tx.Size()
		return nil
	})
	return size, err
}
