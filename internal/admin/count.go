package admin

import "github.com/webhookgate/caddy-webhookgate/internal/store"

// A total goes with each page of a list, so a count that has to read the events stops at countedEvents, or
// once it has read countedRows in search of them.
const countedEvents, countedRows = 4 * DefaultLimit, 4 * scanPage

// Total is how many rows a list has.
type Total struct {
	Count int `json:"count"`
	// More says that the counting stopped before the end, so that Count is only a lower bound.
	More bool `json:"more,omitempty"`
}

// Count counts the rows that [Service.Events] would list, at a cost that does not grow with the store. It is
// always exact for all the pending or all the dead events of a gate or a queue, whose numbers the store keeps.
func (s *Service) Count(filter Filter) (Total, error) {
	if filter == (Filter{Gate: filter.Gate, Queue: filter.Queue, State: filter.State}) {
		if stored, err := s.countStored(filter); err != nil || !stored.More || stored.Count > countedEvents {
			return stored, err
		}
	}
	page, err := s.listPage(EventsRequest{Filter: filter}, countedEvents, countedRows)
	return Total{Count: len(page.Events), More: page.Next != ""}, err
}

// countStored adds up the store's own numbers. They are a lower bound if the history can add to the list.
func (s *Service) countStored(filter Filter) (Total, error) {
	states, needsHistory, err := filter.listedStates()
	if err != nil {
		return Total{}, err
	}
	total := Total{More: needsHistory}
	gates, err := s.known(filter.Gate, filter.Queue)
	for _, gate := range gates {
		for _, q := range gate.Queues {
			backlog, err := s.Store.Gate(gate.Name).Backlog(q.Name)
			if err != nil {
				return Total{}, err
			}
			counts := [...]int64{store.Pending: backlog.Pending, store.Dead: backlog.Dead, store.Delivered: backlog.Delivered}
			for _, state := range states {
				total.Count += int(counts[state])
			}
		}
	}
	return total, err
}
