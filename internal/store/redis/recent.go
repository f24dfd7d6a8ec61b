package redis

import (
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// recentBytes is the most that a node keeps of recent requests, for all gates together.
	recentBytes = 16 << 20
	// A recent request is kept for between one and two of these.
	recentPeriod = 2 * time.Second
)

// recentRequests keeps the small requests that this node has just stored, until it takes their deliveries.
// Most events are delivered at once and by the node that they came to, which then need not read them back.
// It is only a short cut: what is not found here is read from Redis.
//
// A request is filed under its event's value in the summaries hash, which has the digest and the time of
// arrival to the nanosecond. So it can be filed before Redis has given it a sequence number, and a later
// event with the same id never finds it.
type recentRequests struct {
	mu sync.Mutex
	// periods has the requests of the present period, and those of the one before.
	periods [2]recentPeriodRequests
	// aging means that a timer is going to end the present period.
	aging bool
}

type recentPeriodRequests struct {
	byEvent map[string]recentRequest
	bytes   int
}

type recentRequest struct {
	sealed []byte
	// takes is how many queues have yet to take the event.
	takes int
}

// add keeps a copy of sealed until it has been taken this often. If there is no room, it is the new
// request that is left out, since the older ones are delivered first.
func (r *recentRequests) add(event, sealed []byte, takes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	present, size := &r.periods[0], len(event)+len(sealed)
	if takes == 0 || present.bytes+r.periods[1].bytes+size > recentBytes {
		return
	}
	if present.byEvent == nil {
		present.byEvent = map[string]recentRequest{}
	}
	present.byEvent[string(event)] = recentRequest{slices.Clone(sealed), takes}
	if present.bytes += size; !r.aging {
		r.aging = true
		time.AfterFunc(recentPeriod, r.age)
	}
}

// take returns an event's request or nil. Other queues may be given the same bytes.
func (r *recentRequests) take(event string) []byte { return r.use(event, 1) }

// forget is for an event that was not stored after all.
func (r *recentRequests) forget(event string) { r.use(event, math.MaxInt) }

func (r *recentRequests) use(event string, takes int) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.periods {
		period := &r.periods[i]
		if request, found := period.byEvent[event]; found {
			if request.takes -= takes; request.takes > 0 {
				period.byEvent[event] = request
			} else {
				delete(period.byEvent, event)
				period.bytes -= len(event) + len(request.sealed)
			}
			return request.sealed
		}
	}
	return nil
}

// age forgets what other nodes have taken, and what waits in a backlog.
func (r *recentRequests) age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.periods = [2]recentPeriodRequests{1: r.periods[0]}
	if r.aging = r.periods[1].byEvent != nil; r.aging {
		time.AfterFunc(recentPeriod, r.age)
	}
}
