package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
)

// longestTrail is how many pages "Newer events" can go back one by one.
const longestTrail = 20

type eventsPage struct {
	admin.EventPage
	Filter admin.Filter
	Terms  []term
	Total  admin.Total
	// Gates, Queues and States are the form's choices. Queues is empty if no queue has a name.
	Gates, Queues, States []string
	Tenants               bool
	// Problem is what is wrong with the filter.
	Problem string
	// Bulk is the filter as a bulk action, or nil if it does not pick one queue and one state.
	Bulk *admin.Filter
	// Erase is set if the filter has a subject.
	Erase *admin.EraseRequest
	// Here is this page's query, and Top that of the list's first page.
	Here, Top string
	// These are links, and are empty where there is no such page.
	Newest, Newer, Older string
	Periods              []anchor
}

func (v *visit) events() error {
	trail := v.params["trail"]
	v.params = admin.Understood[admin.EventsRequest](v.params)
	v.params.Del("oldest_first")
	q, err := admin.Decode[admin.EventsRequest](v.params)
	if err != nil {
		return err
	}
	status, err := v.service.Status(v.ctx, admin.StatusRequest{})
	if err != nil {
		return err
	}
	v.found = status.Problems
	page := eventsPage{Filter: q.Filter, Terms: v.terms(q.Filter), Here: admin.Encode(q).Encode(), Top: admin.Encode(q.Filter).Encode()}
	page.offerChoices(status.Gates)
	if page.EventPage, err = v.search(q); err == nil {
		page.Total.Count = len(page.Events)
		if q.Cursor != "" || page.Next != "" {
			page.Total, err = v.service.Count(q.Filter)
			// The search for this page may have read further than the count.
			page.Total.Count = max(page.Total.Count, len(page.Events))
		}
	}
	if err != nil {
		failure := admin.AsError(err)
		page.Problem = failure.Message
		render(v, failure.HTTPStatus(), "events", "Events", page)
		return nil
	}
	page.linkPages(q, trail)
	page.offerBulk(status.Gates, q.Cursor == "" && page.Next == "")
	if q.Subject != "" {
		page.Erase = &admin.EraseRequest{Gate: q.Gate, Tenant: q.Tenant, Subject: q.Subject}
	}
	render(v, http.StatusOK, "events", "Events", page)
	return nil
}

// search goes on past pages without a match, for as long as one page may take.
func (v *visit) search(q admin.EventsRequest) (admin.EventPage, error) {
	for began := time.Now(); ; {
		page, err := v.service.Events(v.ctx, q)
		if err != nil || len(page.Events) > 0 || page.Next == "" || time.Since(began) > pageTime {
			return page, err
		}
		q.Cursor = page.Next
	}
}

// offerChoices always includes the filter's own values, or the form would show another filter than the rows have.
func (p *eventsPage) offerChoices(gates []admin.GateStatus) {
	p.Tenants = p.Filter.Tenant != ""
	for _, gate := range gates {
		p.Gates = append(p.Gates, gate.Name)
		p.Tenants = p.Tenants || gate.Tenants || gate.Mode == admin.Removed
		for _, queue := range gate.Queues {
			p.Queues = append(p.Queues, queue.Name)
		}
	}
	if slices.Sort(p.Queues); !slices.ContainsFunc(p.Queues, named) {
		p.Queues = nil
	}
	for _, state := range history.States {
		p.States = append(p.States, string(state))
	}
	with := func(choices []string, chosen string) []string {
		if chosen == "" || slices.Contains(choices, chosen) {
			return slices.Compact(choices)
		}
		return append(slices.Compact(choices), chosen)
	}
	p.Gates, p.Queues, p.States = with(p.Gates, p.Filter.Gate), with(p.Queues, p.Filter.Queue), with(p.States, p.Filter.State)
	for _, period := range [][3]string{{"Last hour", "1h", ""}, {"Today", "today", ""}, {"Yesterday", "yesterday", "yesterday"}} {
		filter := p.Filter
		filter.Since, filter.Until = period[1], period[2]
		p.Periods = append(p.Periods, anchor{period[0], link("events", filter)})
	}
}

// linkPages carries the cursors of the pages before in trail, since a cursor leads only one way.
func (p *eventsPage) linkPages(q admin.EventsRequest, trail []string) {
	at := func(cursor string, trail []string) string {
		page := q
		page.Cursor = cursor
		if len(trail) == 0 {
			return link("events", page)
		}
		return link("events", page) + "&" + url.Values{"trail": trail[max(len(trail)-longestTrail, 0):]}.Encode()
	}
	if q.Cursor != "" {
		p.Newest = at("", nil)
		if n := len(trail) - 1; n >= 0 {
			p.Newer = at(trail[n], trail[:n])
		}
		trail = append(trail, q.Cursor)
	}
	if p.Next != "" {
		p.Older = at(p.Next, trail)
	}
}

// offerBulk finds the one queue and state that the list is about. If the page is the whole list, its rows
// can settle what the filter leaves open.
func (p *eventsPage) offerBulk(gates []admin.GateStatus, whole bool) {
	narrowed := func(gate, queue, state string) admin.Filter {
		filter := p.Filter
		filter.Gate, filter.Queue, filter.State = gate, queue, state
		return filter
	}
	var covered []admin.Filter
	for _, event := range p.Events {
		if event.Stored && event.State != admin.Damaged {
			covered = append(covered, narrowed(event.Gate, event.Queue, event.State))
		}
	}
	if p.Filter.ID != "" || !slices.ContainsFunc(p.Events, func(e admin.Event) bool { return e.Stored }) {
		return
	}
	if !whole || len(covered) < len(p.Events) {
		covered = nil
		for _, gate := range gates {
			for _, queue := range gate.Queues {
				if p.Filter.State != "" && cmp.Or(p.Filter.Gate, gate.Name) == gate.Name && cmp.Or(p.Filter.Queue, queue.Name) == queue.Name {
					covered = append(covered, narrowed(gate.Name, queue.Name, p.Filter.State))
				}
			}
		}
	}
	if covered = slices.Compact(covered); len(covered) == 1 {
		p.Bulk = &covered[0]
	}
}
