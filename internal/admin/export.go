package admin

import (
	"context"
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// A page of an export ends at this many events, or once their requests have this many bytes.
const exportEvents, exportBytes = 1000, 4 << 20

// ExportRequest asks for the next page of an export.
type ExportRequest struct {
	Filter
	// Cursor is the Next of the page before.
	Cursor string `param:"cursor"`
}

// Exported is one event with all its deliveries, and its body if that is kept.
type Exported struct {
	Detail
	// Body is set for a body that is UTF-8, and BodyBase64 for any other, which a JSON string cannot carry.
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"body_base64,omitempty"`
}

// ExportPage is part of an export. It can be short, or empty, and still have a Next.
type ExportPage struct {
	Events []Exported `json:"events"`
	Next   string     `json:"next,omitempty"`
}

// Export returns the events of which [Service.Events] would list a row, oldest first and each once. It
// leaves out what arrives after its first page, or it might never end.
func (s *Service) Export(_ context.Context, req ExportRequest) (ExportPage, error) {
	gates, err := s.known(req.Gate, req.Queue)
	if err != nil {
		return ExportPage{}, err
	}
	if req.Until == "" && len(gates) > 0 {
		// A node knows the store's clock only roughly.
		req.Until = s.Store.Gate(gates[0].Name).Now().Add(time.Second).UTC().Format(time.RFC3339Nano)
	}
	list, err := s.openListing(EventsRequest{Filter: req.Filter, Cursor: req.Cursor, OldestFirst: true}, scanPage)
	if err != nil {
		return ExportPage{}, err
	}
	rows, next, err := nextEvents(list)
	if err != nil {
		return ExportPage{}, err
	}
	if req.Cursor == "" {
		s.Audit(Change{Action: "export", Gate: req.Gate, Queue: req.Queue, Tenant: req.Tenant})
	}

	page := ExportPage{Events: make([]Exported, len(rows)), Next: next}
	byGate := map[string][]int{}
	for i, row := range rows {
		byGate[row.Gate] = append(byGate[row.Gate], i)
	}
	for name, places := range byGate {
		gate := Gate{Name: name, removed: true}
		if at := slices.IndexFunc(gates, func(g Gate) bool { return g.Name == name }); at >= 0 {
			gate = gates[at]
		}
		if err := s.exportRows(gate, rows, places, page.Events); err != nil {
			return ExportPage{}, err
		}
	}
	return page, nil
}

// exportRows fills in the events at these places, which are those of one gate's rows.
func (s *Service) exportRows(gate Gate, rows []*Event, places []int, events []Exported) error {
	var keys []store.Key
	var asked []int
	for _, i := range places {
		if row := rows[i]; len(gate.Queues) == 0 && row.summary != nil {
			// The gate stores no events, so the store has nothing to add.
			events[i].Detail = (&found{Ref: row.Whole(), summary: row.summary}).recalled()
		} else {
			keys, asked = append(keys, row.key()), append(asked, i)
		}
	}
	matches, err := s.readWithRequests(gate, keys)
	if err != nil {
		return err
	}
	for n, i := range asked {
		matches[n].summary = rows[i].summary
		detail, err := s.detail(matches[n])
		if err != nil {
			return err
		}
		events[i] = exported(detail, rows[i])
	}
	return nil
}

// readWithRequests is readKeys, and reads the requests of the stored events ahead.
func (s *Service) readWithRequests(gate Gate, keys []store.Key) ([]*found, error) {
	matches, err := s.readKeys(gate, keys)
	if err != nil {
		return nil, err
	}
	stored := slices.DeleteFunc(slices.Clone(matches), func(f *found) bool { return len(f.entries) == 0 })
	seqs := make([]store.Seq, len(stored))
	for i, match := range stored {
		seqs[i] = match.entries[0].Seq
	}
	requests, err := s.Store.Gate(gate.Name).ReadRequests(seqs)
	if err != nil {
		return nil, err
	}
	for i, match := range stored {
		match.sealed = requests[i]
	}
	return matches, nil
}

// ExportLines is [ExportPage] for a client that passes the events on, and so need not decode them.
type ExportLines struct {
	Events []json.RawMessage `json:"events"`
	Next   string            `json:"next"`
}

// ExportLines calls [OpExport].
func (c *Client) ExportLines(ctx context.Context, req ExportRequest) (ExportLines, error) {
	return exchange[ExportLines](ctx, c, OpExport.method, OpExport.path, req, nil)
}

// nextEvents returns one row for each of the next events. A page never ends between an event's rows.
func nextEvents(list *listing) (rows []*Event, cursor string, err error) {
	var size int64
	var taken place
	for began, read := time.Now(), 0; ; {
		row, found, err := list.next()
		if err != nil || !found {
			return rows, "", err
		}
		if !row.sameEvent(list.reached) && (len(rows) == exportEvents || size >= exportBytes || scanIsOver(read, began)) {
			return rows, list.cursor(), nil
		}
		if list.reached, read = row.place, read+row.cost; row.event != nil && !row.sameEvent(taken) {
			rows, size, taken = append(rows, row.event), size+max(row.event.Size, row.requestSize), row.place
		}
	}
}

func exported(detail Detail, row *Event) Exported {
	e := Exported{Detail: detail}
	switch {
	case !e.Stored && row.summary == nil:
		// The event has left the store since it was listed, and the row knows more of it.
		e.Event = *row
		e.Stored, e.State = false, detail.State
	case e.Outcome != "":
		// An export has the states of a list, which --state selects by.
		e.State, e.Outcome = e.Outcome, ""
	}
	if e.Request != nil && utf8.Valid(e.Request.Body) {
		e.Body = new(string(e.Request.Body))
	} else if e.Request != nil {
		e.BodyBase64 = e.Request.Body
	}
	return e
}
