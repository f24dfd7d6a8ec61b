// Package notify tells a URL when problems start and when they end.
//
// A [Notifier] is given this node's problems again and again. It ignores those that pass quickly, and
// compares the rest with a ledger of what the URL has been told. Whatever differs goes out in one
// message, and is recorded only once the URL has accepted it, so a failed message needs no queue of its
// own to be retried. The ledger is a memo in the store, which is why a fleet sends each message once and
// a restart repeats nothing. While the store is down, each node keeps a ledger of its own, in a local file.
//
// A message can arrive twice if its node dies between sending and recording it. The URL is a secret, and
// appears in no error, log line or memo. The package does not import Caddy.
package notify

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/localfile"
	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Notifier sends one node's messages to one URL. It must outlive reloads, as [For] arranges.
type Notifier struct {
	target Target
	// node names this process in the ledger.
	node string

	mu     sync.Mutex
	damper damper
	store  impatient
	// own has the problems that this node announced by itself, until it has announced their end.
	own ledger
	// fleet is the store's ledger as it was last seen.
	fleet ledger
	// file keeps both across a restart. It is written through disk, since a stalled disk must be announced.
	file *localfile.File[ledgers]
	disk impatient
	// unrecorded is a result that the store has yet to take.
	unrecorded func(*ledger)
	// inTouch says that the last round could use the fleet's ledger.
	inTouch bool
	// storeFailingSince is zero while the fleet's ledger can be used.
	storeFailingSince time.Time
}

// ledgers is what a notifier's file has. They are encoded, so that a write that stalls shares nothing with later rounds.
type ledgers struct{ Own, Fleet json.RawMessage }

// notifiers maps the digest of each URL to its *Notifier.
var notifiers sync.Map

// For returns this process's notifier for target, which keeps its file in localFolder.
func For(target Target, localFolder string, now time.Time) *Notifier {
	n, known := notifiers.Load(target.digest)
	if !known {
		n, _ = notifiers.LoadOrStore(target.digest, newNotifier(target, localFolder, now))
	}
	return n.(*Notifier)
}

func newNotifier(target Target, localFolder string, now time.Time) *Notifier {
	// Nodes may share a data folder for the sake of their certificates.
	host, _ := os.Hostname()
	kept, earlier := localfile.Open[ledgers](localFolder, localfile.Notify, host+target.memoName())
	n := &Notifier{target: target, node: rand.Text()[:8], file: kept, own: decodeLedger(earlier.Own), fleet: decodeLedger(earlier.Fleet)}
	// The earlier process counts as having its problems for a while, which gives this one time to find them again.
	n.own.renewHeartbeats(now)
	return n
}

// Round takes note of this node's problems, and sends the message that is due, if there is one. It should
// be called every few seconds, and returns at once while another call is still sending.
func (n *Notifier) Round(memos store.Memos, problems []problem.Problem, now time.Time) error {
	if !n.mu.TryLock() {
		return nil
	}
	defer n.mu.Unlock()
	lasting := n.damper.observe(problems, now)

	storeDown := slices.ContainsFunc(problems, func(p problem.Problem) bool { return p.Code == problem.StoreDown })
	var fleetErr error
	if !storeDown {
		fleetErr = n.fleetRound(memos, lasting, now)
	}
	_, failed := errors.AsType[storeError](fleetErr)
	if n.inTouch = !failed && !storeDown; n.inTouch {
		n.storeFailingSince = time.Time{}
	} else if n.storeFailingSince.IsZero() {
		n.storeFailingSince = now
	}
	alone := !n.storeFailingSince.IsZero() && now.Sub(n.storeFailingSince) >= startAfter
	ownErr := n.ownRound(lasting, alone, now)
	kept := ledgers{n.own.encode(), n.fleet.encode()}
	_ = n.disk.call(func() error { n.file.Write(kept); return nil })
	return errors.Join(fleetErr, ownErr)
}

// ownRound announces what the fleet's ledger cannot, and later the end of that.
func (n *Notifier) ownRound(lasting map[problem.Key]sighting, alone bool, now time.Time) error {
	mine := maps.Clone(lasting)
	maps.DeleteFunc(mine, func(key problem.Key, _ sighting) bool {
		// Without the store, nothing could keep a whole fleet to one message a day about signatures.
		adopt := key.Code == problem.StoreDown || alone && key.Code != problem.SignaturesFailing && n.fleet.find(key) == nil
		return n.own.find(key) == nil && !adopt
	})
	n.own.setProblems(n.node, mine, now)
	news := n.own.claim(mine, now)
	if news == nil {
		return nil
	}
	err := n.target.post(news)
	n.own.record(news, err == nil, now)
	return err
}

func (n *Notifier) fleetRound(memos store.Memos, lasting map[problem.Key]sighting, now time.Time) error {
	shared := maps.Clone(lasting)
	maps.DeleteFunc(shared, func(key problem.Key, _ sighting) bool {
		return key.Code == problem.StoreDown || n.own.find(key) != nil
	})
	var news *message
	if err := n.update(memos, func(l *ledger) {
		if !n.inTouch {
			l.renewHeartbeats(now)
		}
		l.setProblems(n.node, shared, now)
		news = l.claim(shared, now)
	}); err != nil || news == nil {
		return err
	}
	err := n.target.post(news)
	n.unrecorded = func(l *ledger) { l.record(news, err == nil, now) }
	return errors.Join(err, n.update(memos, func(*ledger) {}))
}

// storeError means that the fleet's ledger could not be read or written.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// updateTries bounds how often one round may lose the race for the ledger to other nodes.
const updateTries = 8

// update changes the fleet's ledger in one atomic step. It writes only if something has changed.
func (n *Notifier) update(memos store.Memos, change func(*ledger)) error {
	for range updateTries {
		var memo store.Memo
		if err := n.store.call(func() (err error) {
			memo, err = memos.ReadMemo(n.target.memoName())
			return err
		}); err != nil {
			return storeError{err}
		}
		l := decodeLedger(memo.Value)
		if n.unrecorded != nil {
			n.unrecorded(&l)
		}
		change(&l)
		value, made := l.encode(), true
		if string(value) != string(memo.Value) {
			if err := n.store.call(func() (err error) {
				made, err = memos.WriteMemo(n.target.memoName(), store.Memo{Version: store.NewToken(), Value: value}, memo.Version)
				return err
			}); err != nil {
				return storeError{err}
			}
		}
		if made {
			n.fleet, n.unrecorded = l, nil
			return nil
		}
	}
	return errors.New("other nodes keep changing the record of notifications")
}
