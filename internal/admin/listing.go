package admin

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// anyQueue is the place of a row that does not know its event's queues. It sorts after every name.
const anyQueue = "~"

// place is where a row stands in a list. The store and the history give one delivery the same place.
type place struct {
	history.Position
	gate, queue string
}

func (p place) sameEvent(other place) bool {
	return p.Position == other.Position && p.gate == other.gate
}

// row is a step through a list. It has no event if it only says how far a source has looked.
type row struct {
	place
	event *Event
	// cost is about how many stored deliveries could have been read in the time that it took.
	cost int
	// requestSize is set for a row from the history if the event is stored, perhaps only for another queue.
	requestSize int64
}

// source yields rows in the order of their list.
type source interface {
	// peek returns nil at the end.
	peek() (*row, error)
	skip()
}

// listing merges sources into one list.
type listing struct {
	window
	oldestFirst bool
	// reached is the place of the last row that was dealt with, on this page or an earlier one.
	reached place
	sources []source
	pasts   []*pastSource
}

func (l *listing) cursor() string {
	w := l.window
	w.gate, w.queue = l.reached.gate, l.reached.queue
	return fmt.Sprintf("%d:%d:%s", l.reached.At, l.reached.Tie, w.cursor())
}

// resumeListing returns a listing, as yet without sources, that starts at the request's cursor.
func resumeListing(req EventsRequest) (*listing, error) {
	list := &listing{oldestFirst: req.OldestFirst}
	var err error
	if req.Cursor == "" {
		list.window, err = req.window("", time.Now())
		return list, err
	}
	atText, rest, _ := strings.Cut(req.Cursor, ":")
	tieText, rest, _ := strings.Cut(rest, ":")
	at, atErr := strconv.ParseUint(atText, 10, 53)
	tie, tieErr := strconv.ParseUint(tieText, 10, 32)
	if list.window, err = parseCursor(rest); errors.Join(atErr, tieErr, err) != nil {
		return nil, errBadCursor
	}
	list.reached = place{history.Position{At: store.Seq(at), Tie: uint32(tie)}, list.gate, list.queue}
	return list, nil
}

// left returns the exclusive bounds of what is left to read. They include the microsecond that was reached,
// in which other rows may follow.
func (l *listing) left() (after, before store.Seq) {
	switch {
	case l.reached.At == 0:
		return l.after, l.before
	case l.oldestFirst:
		return max(l.after, l.reached.At-1), l.before
	}
	return l.after, min(cmp.Or(l.before, l.reached.At+1), l.reached.At+1)
}

func (l *listing) compare(a, b place) int {
	direction := -1
	if l.oldestFirst {
		direction = 1
	}
	return cmp.Or(direction*cmp.Compare(a.At, b.At), cmp.Compare(a.gate, b.gate), direction*cmp.Compare(a.Tie, b.Tie), cmp.Compare(a.queue, b.queue))
}

// next takes the first row beyond the place that was reached. An event can leave the store between the
// reading of two sources, so a row that does not know its queue gives way to any that does.
func (l *listing) next() (_ row, found bool, _ error) {
	for {
		var first *row
		var from source
		for _, s := range l.sources {
			head, err := s.peek()
			if err != nil {
				return row{}, false, err
			}
			if head != nil && (first == nil || l.compare(head.place, first.place) < 0) {
				first, from = head, s
			}
		}
		if first == nil {
			return row{}, false, nil
		}
		taken := *first
		from.skip()
		if l.reached.At == 0 || l.compare(taken.place, l.reached) > 0 && (taken.queue != anyQueue || !taken.sameEvent(l.reached)) {
			return taken, true, nil
		}
	}
}

// storedSource yields the deliveries in one state of one queue.
type storedSource struct {
	*reader
	selection history.Filter
	head      *row
}

func (s *storedSource) peek() (*row, error) {
	if s.head != nil {
		return s.head, nil
	}
	if more, err := s.more(); !more {
		return nil, err
	}
	entry := s.take()
	s.head = &row{place: place{history.PositionOf(entry.Seq, entry.Key), s.gate, entry.Queue}, cost: 1}
	if s.selection.Matches(&entry.Summary) {
		s.head.event = new(newEvent(s.gate, entry))
	}
	return s.head, nil
}

func (s *storedSource) skip() { s.head = nil }
