package notify

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/problem"
)

const (
	// A node that has problems renews its mark every heartbeat, and is gone when the mark is goneAfter old.
	heartbeat = time.Minute
	goneAfter = 5 * time.Minute
	// spacing is the least time between two messages, so that what happens together is told together.
	spacing = 15 * time.Second
	// sendingLease keeps other nodes quiet while one sends. It is well over the time that a post may take.
	sendingLease = 2 * time.Minute
	// A failed message is tried again after spacing, and then twice as late each time, up to longestRetry.
	longestRetry = 10 * time.Minute
	// day is how often signatures_failing may be announced for a gate, and how long news is worth retrying.
	day = 24 * time.Hour
	// tenantsKept is how many tenants' problems of one kind a ledger has for a gate. Others are only counted,
	// which keeps it small.
	tenantsKept = 10
)

// ledger is what a URL has been told, and which nodes still have each problem.
type ledger struct {
	Entries []*entry `json:"entries,omitempty"`
	// Nodes has the last heartbeat of each node that holds an entry.
	Nodes map[string]time.Time `json:"nodes,omitempty"`
	// Muted has, by gate, when signatures_failing was last entered.
	Muted map[string]time.Time `json:"muted,omitempty"`
	// QuietUntil is the earliest time for the next message, and Failures counts the failed ones in a row.
	QuietUntil time.Time `json:"quiet_until,omitzero"`
	Failures   int       `json:"failures,omitempty"`
}

// entry is one problem, from when it first lasts on any node until its end has been told.
type entry struct {
	problem.Key
	Since time.Time `json:"since"`
	// Holders are the nodes that have the problem. Ended is when the last let go of it.
	Holders []string  `json:"holders,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`
	Told    bool      `json:"told,omitempty"`
}

func (l *ledger) find(key problem.Key) *entry {
	if i := slices.IndexFunc(l.Entries, func(e *entry) bool { return e.Key == key }); i >= 0 {
		return l.Entries[i]
	}
	return nil
}

// encode returns nothing for a ledger with nothing to remember, which deletes its memo.
func (l *ledger) encode() []byte {
	if len(l.Entries)+len(l.Muted) == 0 && l.QuietUntil.IsZero() {
		return nil
	}
	value, _ := json.Marshal(l) // no field can fail to encode
	return value
}

// decodeLedger starts afresh if a ledger is missing or damaged, which at worst repeats a message.
func decodeLedger(value []byte) (l ledger) {
	if json.Unmarshal(value, &l) != nil {
		return ledger{}
	}
	return l
}

// setProblems records that node has exactly these problems, and that the nodes which are gone have none.
func (l *ledger) setProblems(node string, problems map[problem.Key]sighting, now time.Time) {
	maps.DeleteFunc(l.Muted, func(_ string, at time.Time) bool { return now.Sub(at) >= day })
	l.enter(problems, now)

	holding := map[string]time.Time{}
	for _, e := range l.Entries {
		_, held := problems[e.Key]
		e.Holders = slices.DeleteFunc(e.Holders, func(other string) bool { return other == node || now.Sub(l.Nodes[other]) >= goneAfter })
		if held {
			e.Holders = append(e.Holders, node)
			slices.Sort(e.Holders)
		}
		for _, holder := range e.Holders {
			holding[holder] = l.Nodes[holder]
		}
		if len(e.Holders) > 0 {
			e.Ended = time.Time{}
		} else if e.Ended.IsZero() {
			e.Ended = now.UTC()
		}
	}
	if last, holds := holding[node]; holds && now.Sub(last) >= heartbeat {
		holding[node] = now.UTC()
	}
	l.Nodes = holding
	l.Entries = slices.DeleteFunc(l.Entries, func(e *entry) bool { return !e.Ended.IsZero() && now.Sub(e.Ended) >= day })
}

// enter adds the problems that are new, as far as the limits allow.
func (l *ledger) enter(problems map[problem.Key]sighting, now time.Time) {
	kind := func(key problem.Key) problem.Key { return problem.Key{Code: key.Code, Gate: key.Gate} }
	entered, tenants, muted := map[problem.Key]bool{}, map[problem.Key]int{}, maps.Clone(l.Muted)
	add := func(key problem.Key) {
		if entered[key] = true; key.Tenant != "" {
			tenants[kind(key)]++
		}
	}
	for _, e := range l.Entries {
		add(e.Key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(problems), problem.Key.Compare) {
		if entered[key] || key.Tenant != "" && tenants[kind(key)] >= tenantsKept {
			continue
		}
		if key.Code == problem.SignaturesFailing {
			if _, told := muted[key.Gate]; told {
				continue
			}
			if l.Muted == nil {
				l.Muted = map[string]time.Time{}
			}
			l.Muted[key.Gate] = now.UTC()
		}
		add(key)
		l.Entries = append(l.Entries, &entry{Key: key, Since: problems[key].Since})
	}
}

// claim returns the message that node is to send, or nil. Only a node that has a problem can describe it,
// so it leaves the start of any other to that problem's holders.
func (l *ledger) claim(problems map[problem.Key]sighting, now time.Time) *message {
	if now.Before(l.QuietUntil) {
		return nil
	}
	l.QuietUntil = time.Time{}
	news, unlisted := new(message), maps.Clone(problems)
	for _, e := range l.Entries {
		delete(unlisted, e.Key)
		if seen, held := problems[e.Key]; held && !e.Told {
			news.Started = append(news.Started, seen.Problem)
		} else if !e.Ended.IsZero() {
			news.Ended = append(news.Ended, ended{Key: e.Key, Since: e.Since, Until: e.Ended})
		}
	}
	if len(news.Started)+len(news.Ended) == 0 {
		return nil
	}
	for key := range unlisted {
		if slices.ContainsFunc(news.Started, func(p problem.Problem) bool { return p.Code == key.Code && p.Gate == key.Gate }) {
			news.Unlisted++
		}
	}
	l.QuietUntil = now.Add(sendingLease).UTC()
	return news
}

// record notes how sending a claimed message went.
func (l *ledger) record(news *message, accepted bool, now time.Time) {
	if !accepted {
		l.QuietUntil = now.Add(min(spacing<<min(l.Failures, 10), longestRetry)).UTC()
		l.Failures++
		return
	}
	l.QuietUntil, l.Failures = now.Add(spacing).UTC(), 0
	for _, p := range news.Started {
		if e := l.find(p.Key); e != nil {
			e.Told = true
		}
	}
	for _, over := range news.Ended {
		if e := l.find(over.Key); e != nil && len(e.Holders) > 0 {
			// It came back while its end was being told, so its start is news again.
			e.Told = false
		} else {
			l.Entries = slices.DeleteFunc(l.Entries, func(other *entry) bool { return other == e })
		}
	}
}

// renewHeartbeats is for after an outage of the store or of the whole fleet. The holders would otherwise
// all seem gone, and their problems would be ended before anyone had looked again.
func (l *ledger) renewHeartbeats(now time.Time) {
	for node := range l.Nodes {
		l.Nodes[node] = now.UTC()
	}
}
