package backup

import (
	"slices"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// eventRef names an event among those of all gates.
type eventRef struct {
	gate string
	key  store.Key
}

// latestCopies finds the records that are out of date. An event that gains a delivery by a move while a backup
// runs is copied again. A restore skips an event that it already has, so it must get only the latest copy.
type latestCopies struct {
	records source
	// places has the place of each replayed event's last record. It is nil until all have been read once.
	places map[eventRef]int
}

// all passes on every record, and notes the places on its way.
func (l *latestCopies) all(emit func(record) error) error {
	places, place := map[eventRef]int{}, 0
	err := l.records(func(r record) error {
		place++
		if v, isEvent := r.(*event); isEvent && slices.ContainsFunc(v.deliveries, func(d delivery) bool { return d.Replays > 0 }) {
			places[eventRef{v.gate, v.summary.Key}] = place
		}
		return emit(r)
	})
	if err == nil {
		l.places = places
	}
	return err
}

// current leaves out the events of which a later copy follows.
func (l *latestCopies) current(emit func(record) error) error {
	if l.places == nil {
		if err := l.all(func(record) error { return nil }); err != nil {
			return err
		}
	}
	place := 0
	return filtered(l.records, func(r record) bool {
		place++
		v, isEvent := r.(*event)
		return !isEvent || place >= l.places[eventRef{v.gate, v.summary.Key}]
	})(emit)
}
