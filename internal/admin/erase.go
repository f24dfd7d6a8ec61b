package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// notesSettle is how long it takes until every node that can reach the store has written the notes that it has.
const notesSettle = 2 * history.FlushInterval

// EraseRequest asks to erase the event that ID names, or all that are about Subject.
type EraseRequest struct {
	Gate    string `param:"gate"`
	Tenant  string `param:"tenant"`
	ID      string `param:"id"`
	Subject string `param:"subject"`
	// Undelivered includes pending events and dead letters, which no receiver will then get.
	Undelivered bool `param:"undelivered"`
	// DryRun counts the events and changes nothing.
	DryRun bool `param:"dry_run"`
	// Confirm is from a dry run. With it, nothing is erased if other events match than it counted.
	Confirm string `param:"confirm"`
}

func (EraseRequest) isRequest() {}

// Erased is what Erase did, or would do.
type Erased struct {
	// Done counts the events of which nothing but the id is left.
	Done int `json:"done"`
	// Skipped counts, by cause, the events that match, or may match, and are still there.
	Skipped map[EraseCause]int `json:"skipped,omitempty"`
	// Sample names the first few of Done.
	Sample []Ref `json:"sample,omitempty"`
	// NoSubject counts the stored events that have no subject, and so could not be searched for one.
	NoSubject int `json:"no_subject,omitempty"`
	// Captures names the gates whose capture on this node mentioned the id or the subject, and is discarded.
	Captures []string `json:"captures,omitempty"`
	// Confirm is set by a dry run that found something to erase.
	Confirm string `json:"confirm,omitempty"`
	// Store is the kind of store. Only the embedded one can be cleared of deleted bytes.
	Store string `json:"store"`
}

func (e *Erased) skip(cause EraseCause) {
	if e.Skipped == nil {
		e.Skipped = map[EraseCause]int{}
	}
	e.Skipped[cause]++
}

// Erase removes the requests, replies and history of events, and keeps their ids. It then clears the store's
// file of all deleted bytes, even if nothing matched: a request that was deleted earlier may still be there.
// It is safe to repeat, and runs to its end in one call, which can take minutes on a large store.
func (s *Service) Erase(ctx context.Context, req EraseRequest) (Erased, error) {
	if (req.ID == "") == (req.Subject == "") {
		return Erased{}, fail(BadRequest, "give either an id or a subject")
	}
	// Such a subject would match nothing, and the recorded one is not taken unasked, since others may share it.
	if subject := strings.TrimSpace(req.Subject); scheme.RecordedSubject(subject) != subject {
		return Erased{}, fail(BadRequest, "this subject is too long or not printable, so gates record it as %q; give that, and check with a dry run that nobody else shares it", scheme.RecordedSubject(subject))
	}
	if req.DryRun && req.Confirm != "" {
		return Erased{}, fail(BadRequest, "give dry_run or confirm, not both")
	}
	if !req.DryRun {
		time.Sleep(notesSettle)
	}
	plan, err := s.planErasing(ctx, req)
	if err != nil {
		return Erased{}, err
	}
	// Nothing has changed so far, and nothing is refused from here on. Unless the one event has been found, the
	// notes that a full store has refused may be about others that are meant.
	var unsettled error
	if !req.DryRun && (req.ID == "" || plan.unknownID != nil) {
		unsettled = s.settleNotes()
		// The store may have taken some of those notes since the search.
		if later, err := s.planErasing(ctx, req); err == nil {
			plan = later
		} else if code := AsError(err).Code; code == Changed || code == Ambiguous {
			unsettled = fail(Conflict, "other events came to match while the first were being erased, and are still there; make a dry run")
		} else {
			unsettled = err
		}
	}
	// A failure to settle does not stop the erasing of requests, which may be what gives the store room again.
	if err := cmp.Or(s.runErasures(plan.erasures, req, &plan.erased), unsettled); err != nil {
		return Erased{}, fmt.Errorf("the erasing is incomplete, so run it again: %w", err)
	}
	return plan.erased, plan.unknownID
}

// erasingPlan is what a search has found to erase.
type erasingPlan struct {
	erasures []*erasure
	erased   Erased
	// unknownID is no refusal, since the store's file and the nodes' memory may still have traces of the event.
	unknownID error
}

// planErasing changes nothing, and finds every reason to refuse the request that depends on the store.
func (s *Service) planErasing(ctx context.Context, req EraseRequest) (plan erasingPlan, err error) {
	plan.erased.Store = s.Store.Health().Kind
	if plan.erasures, err = s.toErase(ctx, req, &plan.erased); err != nil && AsError(err).Code != UnknownID {
		return plan, err
	}
	if plan.unknownID = err; !req.DryRun && req.Confirm == "" {
		return plan, nil
	}
	confirm, err := confirmationOfErasures(plan.erasures, req)
	// With nothing left to erase, this is a repeat, which does no harm.
	if req.DryRun {
		plan.erased.Confirm = confirm
	} else if confirm != "" && confirm != req.Confirm {
		return plan, fail(Changed, "other events match than the dry run counted, so nothing was erased; make another dry run")
	}
	return plan, err
}

// settleNotes returns once each note that any node has taken is in the store, or never will be.
func (s *Service) settleNotes() error {
	now := time.Now()
	if len(s.Gates) > 0 {
		now = s.Store.Gate(s.Gates[0].Name).Now()
	}
	defer time.Sleep(notesSettle)
	return history.AnnounceErasure(s.Store, now)
}

func (s *Service) runErasures(erasures []*erasure, req EraseRequest, erased *Erased) error {
	var err, unsettled error
	if !req.DryRun && len(erasures) > 0 {
		anyErased := func() bool {
			return slices.ContainsFunc(erasures, func(e *erasure) bool { return e.report(new(Erased)) > 0 })
		}
		// Settling can cost other events their notes, so it waits until something has been erased.
		if err = passAll(erasures, req); err == nil && !anyErased() {
			time.Sleep(notesSettle)
			err = passAll(erasures, req)
		}
		// An attempt or an inline delivery that had just ended may leave a note or a request after a pass.
		if err == nil && anyErased() {
			unsettled = s.settleNotes()
			err = passAll(erasures, req)
		}
	}
	for _, e := range erasures {
		done := e.report(erased)
		if !req.DryRun && done > 0 {
			s.Audit(e.change(req, done))
		}
	}
	erased.Captures = s.discardCaptures(req)
	if err != nil || req.DryRun {
		return err
	}
	if err := s.Store.Scrub(); err != nil {
		return err
	}
	for _, e := range erasures {
		if e.historyErr != nil {
			return fmt.Errorf("gate %s may still have summaries: %w", e.gate.Name, e.historyErr)
		}
	}
	return unsettled
}

// toErase returns an erasure for each gate that has events which the request means.
func (s *Service) toErase(ctx context.Context, req EraseRequest, erased *Erased) (erasures []*erasure, err error) {
	if req.ID != "" {
		match, err := s.findAny(ctx, Ref{Gate: req.Gate, Tenant: req.Tenant, ID: req.ID})
		if err != nil {
			return nil, err
		}
		// Elsewhere the best match will do. Here it might be the wrong one for good, or leave a moved event's past.
		if slices.ContainsFunc(match.others, func(other Ref) bool { return other.Gate != match.Gate || other.Tenant != match.Tenant }) {
			return nil, &Error{Code: Ambiguous, Message: fmt.Sprintf("%q names more than one event", req.ID), Matches: append([]Ref{match.Ref}, match.others...)}
		}
		return []*erasure{s.newErasure(match.gate, []store.Key{match.key()})}, nil
	}
	gates, err := s.known(req.Gate, "")
	if err != nil {
		return nil, err
	}
	for _, gate := range gates {
		// The search sees only written notes. Those that the store refuses are given up in settleNotes.
		_ = s.History(gate.Name).Flush()
		keys, err := s.keysAbout(ctx, gate.Name, req, erased)
		if err != nil {
			return nil, err
		}
		if len(keys) > 0 {
			erasures = append(erasures, s.newErasure(gate, keys))
		}
	}
	return erasures, nil
}

// keysAbout searches both a gate's history and its stored events, since either may have what the other lacks.
func (s *Service) keysAbout(ctx context.Context, gate string, req EraseRequest, erased *Erased) (keys []store.Key, err error) {
	// A subject that is pasted may bring spaces, and a sender's own may have them too.
	filters := []history.Filter{{Tenant: req.Tenant, Subject: req.Subject}}
	if trimmed := strings.TrimSpace(req.Subject); trimmed != req.Subject && trimmed != "" {
		filters = append(filters, history.Filter{Tenant: req.Tenant, Subject: trimmed})
	}
	for after := store.Seq(0); ; {
		events, err := s.Store.Gate(gate).EventsAfter(after, scanPage)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		} else if len(events) == 0 {
			break
		}
		for _, event := range events {
			e := &event[0]
			switch after = e.Seq; {
			case slices.ContainsFunc(filters, func(f history.Filter) bool { return f.Matches(&e.Summary) }):
				keys = append(keys, e.Key)
			case e.Damaged && store.DamagedSeq(e.ID) != 0:
				erased.skip(unreadable)
			case e.Subject == "" && cmp.Or(req.Tenant, e.Tenant) == e.Tenant:
				erased.NoSubject++
			}
		}
	}
	view, err := s.History(gate).View()
	if err != nil {
		return nil, err
	}
	for _, filter := range filters {
		noted, err := view.Keys(filter)
		if err != nil {
			return nil, err
		}
		keys = append(keys, noted...)
	}
	slices.SortFunc(keys, func(a, b store.Key) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.ID, b.ID)) })
	return slices.Compact(keys), nil
}

// discardCaptures goes by the text alone, since a rejected request has neither an id nor a subject.
func (s *Service) discardCaptures(req EraseRequest) (gates []string) {
	text := []byte(strings.TrimSpace(req.ID + req.Subject))
	for _, gate := range s.configured(req.Gate) {
		if slices.ContainsFunc(gate.Activity.Capture(gate.Name).Requests, func(c activity.Captured) bool { return bytes.Contains(c.Raw, text) }) {
			if gates = append(gates, gate.Name); !req.DryRun {
				gate.Activity.ResetCapture(0)
			}
		}
	}
	return gates
}

// Erase calls [Service.Erase] on a running Caddy, and waits for as long as that takes.
func (c *Client) Erase(ctx context.Context, req EraseRequest) (Erased, error) {
	unhurried := *c
	unhurried.http.Timeout = 0
	return OpErase.Call(ctx, &unhurried, req)
}
