// Package shared keeps a store open across reloads, together with what this node has learnt about
// each gate and must not forget at a reload.
//
// Caddy starts a new configuration before it stops the old one, and cleans the old one up while its
// requests are still running. No configuration can therefore own the store. Configurations, requests
// and workers each retain it instead, and the last one to release it closes it.
package shared

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// startWait is how long a request waits for the store. Caddy may start serving before it starts
// the app that opens it.
const startWait = 5 * time.Second

// ErrNotOpen means that the store has not opened in time, or has already closed.
var ErrNotOpen = errors.New("the store is not open")

// Target says which store a configuration wants.
type Target struct {
	// Identity is equal for two configurations that can use the same open store.
	Identity string
	// Location names the data. Two stores with the same location have the same events.
	Location string
	Open     func() (store.Store, error)
}

// Store is a store with a count of its users.
type Store struct {
	// Store may be used once Open has succeeded, or AwaitOpen has returned true.
	store.Store
	target Target
	log    *zap.Logger

	users                   atomic.Int64
	opened, closing, closed chan struct{}
	retrying                sync.WaitGroup

	// intake is locked for reading while an event is enqueued, so that SetRetired can wait for it.
	intake  sync.RWMutex
	retired bool

	mu    sync.Mutex
	gates map[string]*Gate
}

var registry = struct {
	sync.Mutex
	byIdentity map[string]*Store
}{byIdentity: map[string]*Store{}}

// Get returns the target's store, retained for the caller. It opens nothing, because
// `caddy validate` gets this far beside a running server that has the file locked.
func Get(target Target, log *zap.Logger) *Store {
	registry.Lock()
	defer registry.Unlock()
	if s := registry.byIdentity[target.Identity]; s != nil && s.Retain() {
		return s
	}
	s := &Store{
		target: target, log: log, gates: map[string]*Gate{},
		opened: make(chan struct{}), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	s.users.Store(1)
	registry.byIdentity[target.Identity] = s
	return s
}

// Location names the store's data, without any credential.
func (s *Store) Location() string { return s.target.Location }

// shrinker is a store that gives space back in the background.
type shrinker interface {
	OnShrinkFailure(report func(error))
}

// Open opens the store unless it is open. It relies on Caddy starting one configuration at a time.
func (s *Store) Open() error {
	if s.IsOpen() {
		return nil
	}
	opened, err := s.target.Open()
	if err != nil {
		return err
	}
	if shrinks, ok := opened.(shrinker); ok {
		shrinks.OnShrinkFailure(func(err error) {
			s.log.Warn("the embedded file could not be made smaller; it works as before, and this will be tried again", zap.Error(err))
		})
	}
	s.Store = opened
	close(s.opened)
	s.retrying.Go(s.retryCommitsUntilClosing)
	return nil
}

// IsOpen reports whether Open has succeeded.
func (s *Store) IsOpen() bool { return isClosed(s.opened) }

// AwaitOpen reports whether the store is open, or opens within startWait.
func (s *Store) AwaitOpen() bool {
	if s.IsOpen() {
		return true
	}
	select {
	case <-s.opened:
		return true
	case <-s.closing:
	case <-time.After(startWait):
	}
	return false
}

// Retain keeps the store from closing until Release. It reports false if it is too late for that.
func (s *Store) Retain() bool {
	for users := s.users.Load(); users > 0; users = s.users.Load() {
		if s.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

// Release ends one use. After the last, the store closes in the background.
func (s *Store) Release() {
	if s.users.Add(-1) == 0 {
		go s.close()
	}
}

// Closed is closed once the store is.
func (s *Store) Closed() <-chan struct{} { return s.closed }

func (s *Store) close() {
	defer close(s.closed)
	registry.Lock()
	if registry.byIdentity[s.target.Identity] == s {
		delete(registry.byIdentity, s.target.Identity)
	}
	registry.Unlock()
	close(s.closing)
	if !s.IsOpen() {
		return
	}
	s.retrying.Wait()
	if left := s.retryCommits(); left > 0 {
		s.log.Error("closing the store with deliveries unrecorded; they may be delivered again", zap.Int("events", left))
	}
	s.closeHistories()
	if err := s.Close(); err != nil {
		s.log.Error("closing the store", zap.Error(err))
	}
}

// SetRetired makes the store refuse new events, or take them again. A reload that changes the store
// retires the old one before it checks that it is empty, so that no event slips in after the check.
func (s *Store) SetRetired(retired bool) {
	s.intake.Lock()
	defer s.intake.Unlock()
	s.retired = retired
}

// QueueName names one of a store's queues.
type QueueName struct{ Gate, Queue string }

// Backlog is that of one queue.
type Backlog struct {
	QueueName
	store.Backlog
}

// Backlogs returns the backlog of each queue that has stored events, configured or not.
func (s *Store) Backlogs() (backlogs []Backlog, err error) {
	gates, err := s.Gates()
	if err != nil {
		return nil, err
	}
	for _, gate := range gates {
		queues, err := s.Gate(gate).Queues()
		if err != nil {
			return nil, err
		}
		for _, queue := range queues {
			backlog, err := s.Gate(gate).Backlog(queue)
			if err != nil {
				return nil, err
			}
			backlogs = append(backlogs, Backlog{QueueName{gate, queue}, backlog})
		}
	}
	return backlogs, nil
}
