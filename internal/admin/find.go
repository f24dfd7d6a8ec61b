package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// maxMatches is how many candidates an ambiguous ID reports.
const maxMatches = 10

// found is what is known under one key: a stored event, a remembered id, a summary, or several of those.
type found struct {
	Ref
	gate Gate
	// entries are the event's deliveries, or only the one in Ref.Queue if that is set.
	entries    []store.Entry
	remembered time.Time
	// sealed is the event's request, if that has been read ahead.
	sealed []byte
	// summary is nil if the history does not know the event, or was not asked. coverage is set if it was.
	summary  *history.Summary
	coverage *Coverage
	// rank says how well the event fits what was asked for, and others are those that fit less well.
	rank   rank
	others []Ref
}

// rank orders the events that one ID could mean. Only those of the same rank are ambiguous.
type rank int

const (
	pastByDeliveryID rank = iota
	pastByID
	storedByDeliveryID
	// storedByID includes an id that is only remembered, if the request named its key in full.
	storedByID
)

// delivery returns the only one that suits, or nil if none does.
func (f *found) delivery(suits func(*store.Entry) bool) (entry *store.Entry, err error) {
	var choices []Ref
	for i := range f.entries {
		if suits(&f.entries[i]) {
			entry, choices = &f.entries[i], append(choices, f.in(f.entries[i].Queue))
		}
	}
	if len(choices) > 1 {
		return nil, &Error{Code: Ambiguous, Message: fmt.Sprintf("%q is in more than one queue", f.ID), Matches: choices}
	}
	return entry, nil
}

// refusal words the error of a change to this event.
func (f *found) refusal(err error) error {
	if cause, ok := skipCause(err); ok {
		return fail(Conflict, "%q is %s", f.ID, SkipText(cause))
	}
	return err
}

// inStore reports whether the event is stored or its id remembered.
func (f *found) inStore() bool { return len(f.entries) > 0 || !f.remembered.IsZero() }

// find resolves req.ID to exactly one event that is stored, or whose id is remembered.
func (s *Service) find(ctx context.Context, req Ref) (*found, error) {
	match, err := s.findAny(ctx, req)
	if err == nil && !match.inStore() {
		return nil, fail(UnknownID, "the id %q is neither stored nor remembered; the history has it as %s", match.ID, match.pastEvents()[0].State)
	}
	return match, err
}

// findAny is find, except that the event may be one that only the history knows.
func (s *Service) findAny(ctx context.Context, req Ref) (*found, error) {
	if req.ID == "" {
		return nil, fail(BadRequest, "an event's id is required")
	}
	gates, err := s.known(req.Gate, req.Queue)
	if err != nil {
		return nil, err
	}
	searches := make([]*search, len(gates))
	for i, gate := range gates {
		searches[i] = &search{service: s, gate: gate, filter: Filter{Tenant: req.Tenant, ID: req.ID}.selection()}
		if err := searches[i].lookUp(); err != nil {
			return nil, err
		}
	}
	// An exact match rules out a scan for delivery ids. It does not rule out the same id under a tenant of
	// another gate, and whether a removed gate had tenants is not known.
	exact := slices.ContainsFunc(searches, func(s *search) bool { return s.exact })
	var matches []*found
	for _, search := range searches {
		if !exact || !search.exact && req.Tenant == "" && (search.gate.Tenants || search.gate.removed) {
			if err := search.scan(ctx); err != nil {
				return nil, err
			}
		}
		matches = append(matches, search.matches...)
	}
	if len(matches) == 0 {
		return nil, unknownID(req, gates, searches)
	}
	match, err := bestMatch(req, matches)
	if err != nil || req.Queue == "" || len(match.entries) == 0 {
		return match, err
	}
	match.Queue = req.Queue
	if match.entries = slices.DeleteFunc(match.entries, func(e store.Entry) bool { return e.Queue != req.Queue }); len(match.entries) == 0 {
		return nil, fail(NotFound, "%q is stored, but not in queue %s", match.ID, req.Queue)
	}
	return match, nil
}

func bestMatch(req Ref, matches []*found) (*found, error) {
	slices.SortStableFunc(matches, func(a, b *found) int { return int(b.rank - a.rank) })
	var refs []Ref
	for _, match := range matches[:min(len(matches), maxMatches)] {
		refs = append(refs, match.in(req.Queue))
	}
	if len(matches) > 1 && matches[1].rank == matches[0].rank {
		return nil, &Error{Code: Ambiguous, Message: fmt.Sprintf("%q names more than one event", req.ID), Matches: refs}
	}
	matches[0].others = refs[1:]
	return matches[0], nil
}

// unknownID says how far the answer can be trusted, since the event may have come before the history starts.
func unknownID(req Ref, gates []Gate, searches []*search) error {
	parts := []string{fmt.Sprintf("the id %q is neither stored nor remembered, nor in the history (gates searched: %s)", req.ID, names(gates))}
	for _, search := range searches[:min(len(searches), maxMatches)] {
		parts = append(parts, search.coverage().String())
	}
	if req.Tenant == "" && slices.ContainsFunc(gates, func(g Gate) bool { return g.Tenants }) {
		parts = append(parts, "beyond the history, a tenant's remembered id is found only with its tenant")
	}
	return fail(UnknownID, "%s", strings.Join(parts, "; "))
}

// lookUp returns nil if the gate's store knows nothing of key.
func (s *Service) lookUp(gate Gate, key store.Key) (*found, error) {
	match, err := s.readKey(gate, key)
	if err != nil || !match.inStore() {
		return nil, err
	}
	return match, nil
}

// readKey returns what the gate's store has under key, which may be nothing.
func (s *Service) readKey(gate Gate, key store.Key) (*found, error) {
	matches, err := s.readKeys(gate, []store.Key{key})
	if err != nil {
		return nil, err
	}
	return matches[0], nil
}

// readKeys is readKey for many keys, in few round trips.
func (s *Service) readKeys(gate Gate, keys []store.Key) ([]*found, error) {
	kept := s.Store.Gate(gate.Name)
	known, err := kept.LookUp(keys)
	if err != nil {
		return nil, err
	}
	matches := make([]*found, len(keys))
	for i, key := range keys {
		matches[i] = &found{Ref: Ref{Gate: gate.Name, Tenant: key.Tenant, ID: key.ID}, gate: gate, entries: known[i].Entries, remembered: known[i].Remembered}
		if seq := store.DamagedSeq(key.ID); seq != 0 && len(known[i].Entries) == 0 {
			// A record whose own id cannot be read is listed under one that is made from its sequence number.
			if entries, err := kept.Get(seq); err == nil && entries[0].Key == key {
				matches[i].entries = entries
			} else if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
		}
	}
	return matches, nil
}
