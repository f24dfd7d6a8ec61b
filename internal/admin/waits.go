package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// Wait says why replayed events are not on their way to the receiver yet.
type Wait struct {
	Gate   string `json:"gate"`
	Queue  string `json:"queue"`
	Paused bool   `json:"paused,omitempty"`
	// Blocked says that one of them waits behind an event that was not replayed with it. Behind is that
	// event, unless the queue is too long to search.
	Blocked bool `json:"blocked,omitempty"`
	Behind  *Ref `json:"behind,omitempty"`
}

func (w Wait) remarks() (remarks []string) {
	place := "queue " + w.Queue + " of gate " + w.Gate
	if w.Queue == store.DefaultQueue || w.Queue == store.InlineQueue {
		place = "gate " + w.Gate
	}
	if w.Paused {
		remarks = append(remarks, fmt.Sprintf("Nothing is delivered yet: %s is paused.", place))
	}
	if w.Behind != nil {
		remarks = append(remarks, fmt.Sprintf("In %s, the replay waits behind %s, which must be delivered, buried or dropped first.", place, w.Behind.ID))
	} else if w.Blocked {
		remarks = append(remarks, fmt.Sprintf("In %s, the replay waits behind an earlier event.", place))
	}
	return remarks
}

// waits looks at the queues into which entries have just been replayed. The replay is made whatever the
// store says now, so a failure only leaves a wait untold.
func (s *Service) waits(target Gate, entries []store.Entry) (waits []Wait) {
	events := s.Store.Gate(target.Name)
	for _, q := range target.Queues {
		backlog, _ := events.Backlog(q.Name)
		wait := Wait{Gate: target.Name, Queue: q.Name, Paused: backlog.Settings.Paused()}
		if lane := blockedLane(events, q.Policy, entries); lane != 0 {
			wait.Blocked, wait.Behind = true, s.headOf(target.Name, q.Name, lane)
		}
		if wait.Paused || wait.Blocked {
			waits = append(waits, wait)
		}
	}
	return waits
}

// blockedLane returns a lane in which the first of entries is blocked, or zero. The later ones in a lane
// wait for the first, which is no news.
func blockedLane(events store.Events, p *queue.Policy, entries []store.Entry) store.Lane {
	seen := map[store.Lane]bool{0: true}
	var lanes []store.Lane
	var firsts []store.Key
	for i := range entries {
		if lane := p.Order.Lane(&entries[i].Summary); !seen[lane] {
			seen[lane], lanes, firsts = true, append(lanes, lane), append(firsts, entries[i].Key)
		}
	}
	now, _ := events.LookUp(firsts)
	for i := range now {
		if slices.ContainsFunc(now[i].Entries, func(e store.Entry) bool { return e.Queue == p.Name && e.Blocked }) {
			return lanes[i]
		}
	}
	return 0
}

// headOf returns the delivery that the rest of a lane waits for, or nil if a short search does not find it.
func (s *Service) headOf(gate, name string, lane store.Lane) *Ref {
	list, began := s.read(gate, store.Page{Queue: name, State: store.Pending, Limit: scanPage}), time.Now()
	for read := 0; !scanIsOver(read, began); read++ {
		if more, _ := list.more(); !more {
			break
		}
		if entry := list.take(); entry.Lane == lane && !entry.Blocked {
			return &Ref{Gate: gate, Queue: name, Tenant: entry.Tenant, ID: entry.ID}
		}
	}
	return nil
}
