package admin

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// removedRemember is how long an erased event's id is remembered in a gate that has left the configuration,
// and so no longer says. It is the longest of the defaults.
const removedRemember = 30 * 24 * time.Hour

// EraseCause is why an event is still there after Erase.
type EraseCause string

const (
	// Undelivered events are erased only on request.
	Undelivered EraseCause = "undelivered"
	inFlight    EraseCause = "in_flight"
	unreadable  EraseCause = "damaged"
)

// Text puts the cause into words.
func (c EraseCause) Text() string {
	return map[EraseCause]string{
		Undelivered: "pending or dead",
		inFlight:    "being delivered right now",
		unreadable:  "damaged, so the subject cannot be read; erase each by its id",
	}[c]
}

// erasure is the erasing of some of one gate's events.
type erasure struct {
	service *Service
	gate    Gate
	keys    []store.Key
	// answers has nil for each event that the latest pass has erased, and otherwise why it is still there.
	answers map[store.Key]error
	// historyErr is why some notes may be left. It does not stop the erasing of requests, which may well
	// be what gives a full store room again.
	historyErr error
}

func (s *Service) newErasure(gate Gate, keys []store.Key) *erasure {
	if gate.removed {
		gate.Remember = removedRemember
	}
	return &erasure{service: s, gate: gate, keys: keys, answers: map[store.Key]error{}}
}

func passAll(erasures []*erasure, req EraseRequest) error {
	for _, e := range erasures {
		if err := e.pass(req); err != nil {
			return err
		}
	}
	return nil
}

// confirmationOfErasures makes a dry pass, and returns a hash of the events that are to be erased, or "" if
// there are none. One that is being delivered counts, since that changes from moment to moment.
func confirmationOfErasures(erasures []*erasure, req EraseRequest) (string, error) {
	req.DryRun = true
	if err := passAll(erasures, req); err != nil {
		return "", err
	}
	var digests []byte
	for _, e := range erasures {
		for _, key := range e.keys {
			if digest := key.Digest(e.gate.Name); !errors.Is(e.answers[key], queue.ErrUndelivered) {
				digests = append(digests, digest[:]...)
			}
		}
		// A real pass that fails must not find these answers, and take them for its own.
		if req.Confirm != "" {
			clear(e.answers)
		}
	}
	if len(digests) == 0 {
		return "", nil
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(digests)), nil
}

// pass erases what is left of the events. One that has to stay keeps its history too.
func (e *erasure) pass(req EraseRequest) error {
	for keys := range slices.Chunk(e.keys, batchSize) {
		answers, err := e.eraseStored(keys, req)
		if err != nil {
			return err
		}
		if !req.DryRun {
			gone := slices.DeleteFunc(slices.Clone(keys), func(key store.Key) bool { return answers[key] != nil })
			_, err := e.service.History(e.gate.Name).Erase(gone...)
			e.historyErr = cmp.Or(e.historyErr, err)
		}
		for _, key := range keys {
			e.answers[key] = answers[key]
		}
	}
	return nil
}

func (e *erasure) eraseStored(keys []store.Key, req EraseRequest) (map[store.Key]error, error) {
	kept, answers := e.service.Store.Gate(e.gate.Name), map[store.Key]error{}
	matches, err := e.service.readKeys(e.gate, keys)
	if err != nil {
		return nil, err
	}
	var stored [][]store.Entry
	for i, key := range keys {
		switch match := matches[i]; {
		case len(match.entries) > 0:
			stored, answers[key] = append(stored, match.entries), queue.MayErase(match.entries, req.Undelivered, kept.Now())
		case !req.DryRun && match.remembered.IsZero():
			if busy, err := isClaimed(kept, key); err != nil {
				return nil, err
			} else if busy {
				answers[key] = queue.ErrInFlight
			}
		}
	}
	if req.DryRun || len(stored) == 0 {
		return answers, nil
	}
	var results []error
	kept.Yield(func() { results, err = queue.Erase(kept, stored, req.Undelivered, e.gate.Remember) })
	for i, result := range results {
		answers[stored[i][0].Key] = result
	}
	// A delivery that left its lane may have freed the next one.
	for _, q := range e.service.configuredQueues(e.gate.Name) {
		q.Wake()
	}
	return answers, err
}

// isClaimed reports whether a copy of the event is being delivered inline, and will leave a note when it
// ends. Only a claim of its own can tell.
func isClaimed(ids store.IDs, key store.Key) (bool, error) {
	owner := store.NewToken()
	claim, err := ids.Claim(key, owner, time.Second)
	if claim == store.Acquired {
		err = ids.Release(key, owner)
	}
	return claim == store.InFlight, err
}

// report adds the answers to the total, and returns how many events are erased.
func (e *erasure) report(total *Erased) (done int) {
	for _, key := range e.keys {
		switch answer, reached := e.answers[key]; {
		case errors.Is(answer, queue.ErrUndelivered):
			total.skip(Undelivered)
		case answer != nil:
			total.skip(inFlight)
		case reached:
			if done++; len(total.Sample) < sampleSize {
				total.Sample = append(total.Sample, Ref{Gate: e.gate.Name, Tenant: key.Tenant, ID: key.ID})
			}
		}
	}
	total.Done += done
	return done
}

// change leaves the subject out of the audit log, where it would outlast the erasing.
func (e *erasure) change(req EraseRequest, done int) Change {
	change := Change{Action: "erase", Gate: e.gate.Name, Tenant: req.Tenant, Events: done}
	if req.ID != "" {
		change.Tenant, change.ID = e.keys[0].Tenant, e.keys[0].ID
	}
	return change
}
