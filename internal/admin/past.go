package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// pastSource yields the events of one gate's history, each with what the store has of it now.
type pastSource struct {
	service *Service
	gate    Gate
	filter  Filter
	view    *history.View
	// scanned are the times for which other sources read the stored deliveries.
	scanned windows

	// query asks for the page after that of matches, and rows are those of the match before them.
	query   history.Query
	matches []*found
	rows    []row
	// progress follows the matches, to say how far their page has looked.
	progress []row
	ended    bool
}

func (p *pastSource) peek() (_ *row, err error) {
	for len(p.rows) == 0 && err == nil {
		switch {
		case len(p.matches) > 0:
			p.rows, p.matches = p.rowsOf(p.matches[0]), p.matches[1:]
		case len(p.progress) > 0:
			p.rows, p.progress = p.progress, nil
		case p.ended:
			return nil, nil
		default:
			err = p.readPage()
		}
	}
	if err != nil {
		return nil, err
	}
	return &p.rows[0], nil
}

func (p *pastSource) skip() { p.rows = p.rows[1:] }

func (p *pastSource) readPage() error {
	page, err := p.view.List(p.query)
	if err != nil {
		return err
	}
	if p.ended = page.Next.At == 0; !p.ended {
		p.progress = []row{{place: place{Position: page.Next, gate: p.gate.Name}, cost: scanPage}}
	}
	p.query.Cursor, p.query.Limit = page.Next, scanPage
	var keys []store.Key
	var asked []*found
	for _, summary := range page.Summaries {
		match := &found{Ref: Ref{Gate: p.gate.Name, Tenant: summary.Tenant, ID: summary.ID}, summary: summary}
		p.matches = append(p.matches, match)
		// Of an event that it cannot have, the store can only tell whether a pending delivery has ended well.
		if len(p.gate.Queues) > 0 || slices.ContainsFunc(summary.Results, func(r history.Result) bool { return r.State == history.Pending }) {
			keys, asked = append(keys, summary.Key), append(asked, match)
		}
	}
	known, err := p.service.Store.Gate(p.gate.Name).LookUp(keys)
	for i := range known {
		asked[i].entries, asked[i].remembered = known[i].Entries, known[i].Remembered
	}
	return err
}

// rowsOf returns at least one row, in order of queue.
func (p *pastSource) rowsOf(match *found) (rows []row) {
	summary := match.summary
	events := match.pastEvents()
	for i := range match.entries {
		// An event that was stored without a note of it has another place, where the store's own list has it.
		entry := &match.entries[i]
		if entry.Key == summary.Key && (entry.Seq == summary.Arrived || entry.State == store.Finished || !p.scanned.contain(entry.Seq)) {
			events = append(events, match.storedEvent(entry))
		}
	}
	var requestSize int64
	if len(match.entries) > 0 {
		requestSize = match.entries[0].Summary.Size
	}
	at := place{Position: history.PositionOf(summary.Arrived, summary.Key), gate: p.gate.Name}
	for i, event := range events {
		queue := event.Queue
		if queue == "" && !p.gate.queueing() {
			queue = store.InlineQueue
		}
		if cmp.Or(p.filter.State, event.State) == event.State && cmp.Or(p.filter.Queue, queue) == queue {
			rows = append(rows, row{place: place{at.Position, at.gate, cmp.Or(event.Queue, anyQueue)}, event: &events[i], cost: 1, requestSize: requestSize})
		}
	}
	if len(rows) == 0 {
		return []row{{place: at, cost: 1}}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.queue, b.queue) })
	return rows
}

// storedEvent returns the row of one of the event's deliveries.
func (f *found) storedEvent(entry *store.Entry) Event {
	event := newEvent(f.Gate, entry)
	if event.summary = f.summary; f.summary != nil {
		event.Duplicates = f.summary.Duplicates
	}
	return event
}

// pastEvents returns a row for each receiver that only the history knows to have had the event.
func (f *found) pastEvents() (events []Event) {
	for _, result := range f.summary.Results {
		if slices.ContainsFunc(f.entries, func(e store.Entry) bool { return result.Queue == "" || result.Queue == e.Queue }) {
			continue
		}
		event := pastEvent(f.Gate, f.summary)
		event.Queue, event.State, event.Attempts = result.Queue, string(result.State), result.Attempts
		event.Status, event.Reason = result.Status, string(result.Reason)
		// The delivery has left the store, though no note says so. One may be on its way from another node.
		switch {
		case result.State == history.Dead:
			event.State = string(history.Dropped)
		case result.State == history.Pending && len(f.entries) == 0 && !f.remembered.IsZero():
			event.State, event.Status, event.Reason = string(history.Delivered), 0, ""
		case result.State == history.Pending:
			event.State = Unknown
		}
		events = append(events, event)
	}
	return events
}

// pastEvent returns what all rows of an event in the history have in common.
func pastEvent(gate string, summary *history.Summary) Event {
	var arrived time.Time
	if summary.Arrived != 0 {
		arrived = summary.Arrived.Time().UTC()
	}
	return Event{
		Ref:  Ref{Gate: gate, Tenant: summary.Tenant, ID: summary.ID},
		Type: summary.Type, DeliveryID: summary.DeliveryID, Subject: summary.Subject,
		Received: arrived, Queued: arrived, Duplicates: summary.Duplicates, summary: summary,
	}
}

// known is scope, together with the removed gates of which nothing but history is left.
func (s *Service) known(name, queue string) ([]Gate, error) {
	gates, err := s.scope(name, queue)
	if queue != "" || err == nil && name != "" || err != nil && AsError(err).Code != UnknownGate {
		return gates, err
	}
	stored, storeErr := s.Store.Gates()
	if storeErr != nil {
		return nil, storeErr
	}
	for _, other := range stored {
		if cmp.Or(name, other) == other && !slices.ContainsFunc(gates, func(g Gate) bool { return g.Name == other }) {
			gates, err = append(gates, Gate{Name: other, removed: true}), nil
		}
	}
	return gates, err
}
