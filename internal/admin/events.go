package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// DefaultLimit and MaxLimit are page sizes for Events.
	DefaultLimit = 50
	MaxLimit     = 1000

	// A filter that rarely matches could read the whole store for one page, so a call returns with
	// a cursor once it has read this long or this much.
	scanTime = 80 * time.Millisecond
	scanRows = 20000
	// scanPage is how many rows a filter reads from the store at once.
	scanPage = 500
)

// Event is a row of a list: one event in one queue, or at an inline gate.
type Event struct {
	Ref
	Type       string `json:"type,omitempty"`
	DeliveryID string `json:"delivery_id,omitempty"`
	Subject    string `json:"subject,omitempty"`
	// State is a [history.State], [Damaged] or [Unknown].
	State string `json:"state"`
	// Stored says that the store has the request. Only the history knows of any other event.
	Stored   bool      `json:"stored"`
	Received time.Time `json:"received,omitzero"`
	// Queued is when the store or the history took the event, by which lists are ordered. A replay does
	// not change it.
	Queued   time.Time `json:"queued,omitzero"`
	Attempts int       `json:"attempts"`
	// Status is the receiver's last, if it gave one. Reason is why the last attempt failed, or why the gate
	// made none.
	Status int    `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Duplicates counts the sender's further copies, which were dropped.
	Duplicates int `json:"duplicates,omitempty"`
	// Size is what the delivery counts against max_size.
	Size int64 `json:"size"`

	// summary is what the history knows of the event, if the row came from there.
	summary *history.Summary
}

func newEvent(gate string, entry *store.Entry) Event {
	event := Event{
		Ref:  Ref{Gate: gate, Queue: entry.Queue, Tenant: entry.Tenant, ID: entry.ID},
		Type: entry.Type, DeliveryID: entry.DeliveryID, Subject: entry.Subject, State: entry.State.String(), Stored: true,
		Received: entry.Received.UTC(), Queued: entry.Seq.Time().UTC(), Attempts: entry.Attempts, Size: entry.Delivery.Size,
	}
	if n := len(entry.History); n > 0 {
		event.Status, event.Reason = entry.History[n-1].Status, entry.History[n-1].Reason
	}
	if queue.HandedOn(entry) {
		event.State = string(history.Moved)
	}
	if entry.Damaged {
		event.State = Damaged
	}
	return event
}

// EventPage is part of a list. It can be short, or empty, and still have a Next.
type EventPage struct {
	Events []Event `json:"events"`
	// Next is the cursor for further events, and is empty at the end.
	Next string `json:"next,omitempty"`
	// Coverage has the gates whose history does not know all of the time that was asked about.
	Coverage []Coverage `json:"coverage,omitempty"`
}

// Events lists the events that match, by arrival. It merges the stored deliveries with the history.
func (s *Service) Events(_ context.Context, req EventsRequest) (EventPage, error) {
	limit := cmp.Or(req.Limit, DefaultLimit)
	if limit < 1 || limit > MaxLimit {
		return EventPage{}, fail(BadRequest, "limit must be from 1 to %d", MaxLimit)
	}
	return s.listPage(req, limit, scanRows)
}

// listPage stops at limit events, or once it has read mostRead rows in search of them.
func (s *Service) listPage(req EventsRequest, limit, mostRead int) (EventPage, error) {
	list, err := s.openListing(req, limit+1)
	if err != nil {
		return EventPage{}, err
	}
	page := EventPage{Events: []Event{}}
	for began, read := time.Now(), 0; ; {
		row, found, err := list.next()
		if err != nil {
			return EventPage{}, err
		}
		if !found {
			break
		}
		if len(page.Events) == limit || read >= mostRead || scanIsOver(read, began) {
			page.Next = list.cursor()
			break
		}
		if list.reached, read = row.place, read+row.cost; row.event != nil {
			page.Events = append(page.Events, *row.event)
		}
	}
	for _, past := range list.pasts {
		if known, partial := coverageWithin(past.gate.Name, past.view, list.window); partial {
			page.Coverage = append(page.Coverage, known)
		}
	}
	return page, nil
}

// scanIsOver lets a call read one page however slow the store is, so that it always advances.
func scanIsOver(rows int, began time.Time) bool {
	return rows >= scanRows || rows >= scanPage && time.Since(began) > scanTime
}

// openListing opens a source for each history, and for each queue and state, that the filter covers.
func (s *Service) openListing(req EventsRequest, firstPage int) (*listing, error) {
	list, err := resumeListing(req)
	if err != nil {
		return nil, err
	}
	states, needsHistory, err := req.listedStates()
	if err != nil {
		return nil, err
	}
	gates, err := s.known(req.Gate, req.Queue)
	if err != nil {
		return nil, err
	}
	after, before := list.left()
	for _, gate := range gates {
		scanned := allOfTime
		if needsHistory {
			past := &pastSource{service: s, gate: gate, filter: req.Filter, query: history.Query{
				Filter: req.selection(), After: after, Before: before, OldestFirst: req.OldestFirst, Limit: firstPage,
			}}
			if past.view, err = s.History(gate.Name).View(); err != nil {
				return nil, err
			}
			if req.Subject != "" || req.ID != "" {
				if scanned, err = s.toScan(gate, past.view); err != nil {
					return nil, err
				}
			}
			past.scanned = scanned
			// Of two rows for one delivery the first is listed, and the history's has more to say.
			list.pasts, list.sources = append(list.pasts, past), slices.Insert(list.sources, 0, source(past))
		}
		for _, page := range scanned.within(after, before).pages(gate, states) {
			page.NewestFirst, page.Limit = !req.OldestFirst, firstPage
			list.sources = append(list.sources, &storedSource{reader: s.read(gate.Name, page), selection: req.selection()})
		}
	}
	return list, nil
}
