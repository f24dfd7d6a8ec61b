package queue

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
)

const (
	attemptTakes   = 10 * time.Millisecond
	attemptTimeout = time.Minute
	rigMemory      = 8 << 20
)

func defaults() Policy {
	return Policy{
		Name: store.DefaultQueue, FirstBackoff: time.Second, LongestBackoff: time.Hour, RetryFor: 72 * time.Hour, Concurrency: 16,
		MaxSize: 1 << 30, Remember: 72 * time.Hour, Lease: store.LeaseLength,
		// Delivered events are kept so that tests can read their state and attempts.
		KeepDelivered: 24 * time.Hour,
	}
}

func policyWith(change func(*Policy)) Policy {
	p := defaults()
	change(&p)
	return p
}

// The ways in which the scripted receiver answers.
var (
	accepted   = Result{Attempt: store.Attempt{Status: http.StatusOK}}
	closedPort = Result{Attempt: store.Attempt{Reason: string(outcome.ReceiverUnreachable)}}
	reset      = Result{Attempt: store.Attempt{Reason: string(outcome.ReceiverError)}}
	hangs      = Result{Attempt: store.Attempt{Reason: string(outcome.ReceiverTimeout), Duration: attemptTimeout}}
)

func status(code int) Result {
	return Result{Attempt: store.Attempt{Status: code, Reason: string(outcome.ReceiverStatus)}}
}

func taking(d time.Duration, result Result) Result {
	result.Duration = d
	return result
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// rig runs workers on the embedded store, with a scripted receiver. It runs under synctest, so
// hours pass at once and a write to the disk takes no time. An event's name is its id, or
// tenant/id, and may end in @subject.
type rig struct {
	store.Gate
	memos  store.Memos
	t      *testing.T
	policy Policy
	// node is the first that was started.
	node  *node
	nodes []*node

	sync.Mutex
	script
}

// script is what a test sets and reads while workers run.
type script struct {
	// answer decides each attempt.
	answer func(name string) Result
	// tries has the requests that the receiver got, in order.
	tries         []try
	busy, busiest int
	bodySize      int
	storeCalls    int
	changes       []bool
	readFailures  int
	reloading     bool
}

type try struct {
	name string
	at   time.Time
}

// node is a worker with a link of its own to the store, which a test can disturb.
type node struct {
	*Worker
	store.Gate
	rig  *rig
	done chan struct{}
	// link stands between the worker and each exchange, and read between it and each large request.
	// The rig's mutex guards both.
	link func(exchange func() (*store.Exchanged, error)) (*store.Exchanged, error)
	read func(sealed []byte) ([]byte, error)
}

func withRig(t *testing.T, policy Policy, test func(*testing.T, *rig)) {
	t.Parallel()
	withRigAlone(t, policy, test)
}

// withRigAlone is for tests with large bodies, since bubbles cannot share the process's budget.
func withRigAlone(t *testing.T, policy Policy, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		opened, err := bolt.OpenScratch(filepath.Join(t.TempDir(), bolt.FileName))
		if err != nil {
			t.Fatal(err)
		}
		s := &rig{Gate: opened.Gate("gate"), memos: opened, t: t, policy: policy}
		defer func() {
			s.locked(func() { s.reloading = false })
			for _, n := range s.nodes {
				n.Stop()
			}
			for _, n := range s.nodes {
				<-n.done
			}
			s.must(opened.Close())
		}()
		s.answerAll(accepted)
		s.node = s.start(s.newReceiver())
		test(t, s)
	})
}

func (s *rig) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *rig) newReceiver() *Receiver { return NewReceiver(s.memos, "answers") }

// start runs a worker with the rig's present policy. A new receiver makes it another process's.
func (s *rig) start(receiver *Receiver) *node {
	n := &node{Gate: s.Gate, rig: s, done: make(chan struct{})}
	n.Worker = NewWorker(Config{
		Policy: s.policy, Store: n, Receiver: receiver, Attempt: s.attempt, Observer: s, BufferMemory: rigMemory,
		Exiting: func() bool { return !s.seen().reloading },
	})
	s.nodes = append(s.nodes, n)
	go func() {
		defer close(n.done)
		n.Run()
	}()
	synctest.Wait()
	return n
}

func (s *rig) stop() {
	s.node.Stop()
	<-s.node.done
}

func (s *rig) restart() {
	s.stop()
	s.node = s.start(s.newReceiver())
}

func (s *rig) locked(do func()) {
	s.Lock()
	defer s.Unlock()
	do()
}

func (s *rig) seen() script {
	s.Lock()
	defer s.Unlock()
	return s.script
}

func (s *rig) answerWith(answer func(name string) Result) { s.locked(func() { s.answer = answer }) }

func (s *rig) answerAll(result Result) { s.answerWith(func(string) Result { return result }) }

// answerBad gives result to the events whose names start with "bad", and accepts the rest.
func (s *rig) answerBad(result Result) {
	s.answerWith(func(name string) Result {
		if strings.HasPrefix(name, "bad") {
			return result
		}
		return accepted
	})
}

func keyOf(name string) store.Key {
	if tenant, id, has := strings.Cut(name, "/"); has {
		return store.Key{Tenant: tenant, ID: id}
	}
	return store.Key{ID: name}
}

func (s *rig) admit(name string) error {
	event := &store.Event{Summary: store.Summary{Key: keyOf(name), Received: time.Now()}}
	_, event.Subject, _ = strings.Cut(name, "@")
	event.Request = store.Request{Method: http.MethodPost, URI: name, Body: make([]byte, s.seen().bodySize)}
	event.Size = event.Request.SealedSize()
	_, err := Admit(s.Gate, event, []*Policy{&s.policy})
	return err
}

// add queues events, and then tells the first node.
func (s *rig) add(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.must(s.admit(name))
	}
	s.node.Arrived()
}

func (s *rig) event(name string) store.Entry {
	s.t.Helper()
	entries, err := s.Find(keyOf(name))
	s.must(err)
	return entries[0]
}

// change rewrites a delivery as an operator would, leaving any lease in place.
func (s *rig) change(name string, change func(*store.Delivery)) {
	entry := s.event(name)
	step := rewrite(&entry)
	change(step.To)
	step.KeepLease = entry.Owner != 0
	_, err := s.Exchange(s.policy.Name, &store.Exchange{Now: s.Now(), Steps: []store.Step{step}})
	s.must(err)
}

func (s *rig) backlog() store.Backlog {
	backlog, err := s.Backlog(s.policy.Name)
	s.must(err)
	return backlog
}

func (s *rig) expectBacklog(pending, dead int) {
	s.t.Helper()
	if got := s.backlog(); got.Pending != int64(pending) || got.Dead != int64(dead) {
		s.t.Errorf("%d events are pending and %d dead, want %d and %d", got.Pending, got.Dead, pending, dead)
	}
}

func (s *rig) triesOf(name string) []try {
	return slices.DeleteFunc(slices.Clone(s.seen().tries), func(t try) bool { return t.name != name })
}

func (s *rig) expectTries(times int, names ...string) {
	s.t.Helper()
	for _, name := range names {
		if got := len(s.triesOf(name)); got != times {
			s.t.Errorf("%s was tried %d times, want %d", name, got, times)
		}
	}
}

func (s *rig) expectState(state store.State, names ...string) {
	s.t.Helper()
	for _, name := range names {
		if got := s.event(name); got.State != state {
			s.t.Errorf("%s is %s, want %s: %+v", name, got.State, state, got.Delivery)
		}
	}
}

func (s *rig) expectDrainOnReturn() {
	s.t.Helper()
	s.answerAll(accepted)
	time.Sleep(5 * time.Second)
	s.expectBacklog(0, 0)
}

func (n *node) Exchange(queue string, exchange *store.Exchange) (*store.Exchanged, error) {
	direct := func() (*store.Exchanged, error) { return n.Gate.Exchange(queue, exchange) }
	n.rig.Lock()
	n.rig.storeCalls++
	link := n.link
	n.rig.Unlock()
	if link == nil {
		return direct()
	}
	return link(direct)
}

func (n *node) List(page store.Page) ([]store.Entry, error) {
	n.rig.locked(func() { n.rig.storeCalls++ })
	return n.Gate.List(page)
}

func (n *node) ReadRequest(seq store.Seq, buffer []byte) ([]byte, error) {
	sealed, err := n.Gate.ReadRequest(seq, buffer)
	n.rig.Lock()
	defer n.rig.Unlock()
	if err != nil || n.read == nil {
		return sealed, err
	}
	return n.read(sealed)
}

func (s *rig) attempt(event *store.Event, _ *body.Body, _ deliver.Try) (result Result) {
	s.locked(func() {
		s.tries, s.busy = append(s.tries, try{event.Request.URI, time.Now()}), s.busy+1
		s.busiest, result = max(s.busiest, s.busy), s.answer(event.Request.URI)
	})
	result.At, result.Duration, result.Timeout = time.Now(), cmp.Or(result.Duration, attemptTakes), attemptTimeout
	time.Sleep(result.Duration)
	s.locked(func() { s.busy-- })
	return result
}

func (*rig) Settled(*store.Lease, *Result, store.State, time.Duration) {}
func (*rig) StoreChanged(error)                                        {}
func (*rig) TenantChanged(string, bool)                                {}
func (s *rig) ReadFailed(*store.Lease, error)                          { s.locked(func() { s.readFailures++ }) }

func (s *rig) ReceiverChanged(down bool) {
	s.locked(func() { s.changes = append(s.changes, down) })
}
