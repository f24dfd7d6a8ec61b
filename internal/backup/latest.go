package backup

import (
	"hash/maphash"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// eventRef names an event among those of all gates.
type eventRef struct {
	gate string
	key  store.Key
}

// latestCopies finds the records that are out of date. An event is copied again if, while a backup runs, it
// gains a delivery by a move or is replaced by a resend. A restore skips an event that it already has, so it must
// get only the latest copy.
type latestCopies struct {
	records source
	// places has the place of the last record of each event that may have had an earlier one. It is nil until
	// all records have been read once.
	places map[eventRef]int
}

// all passes on every record, and notes the places on its way. To save memory it keeps only a hash of each
// event's name. If two names share one, a place is noted that was not needed, which does no harm.
func (l *latestCopies) all(emit func(record) error) error {
	places, seen, seed, place := map[eventRef]int{}, map[uint64]bool{}, maphash.MakeSeed(), 0
	err := l.records(func(r record) error {
		place++
		if v, isEvent := r.(*event); isEvent {
			ref := eventRef{v.gate, v.summary.Key}
			hash := maphash.Comparable(seed, ref)
			if seen[hash] {
				places[ref] = place
			}
			seen[hash] = true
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

// count counts each event that keep accepts once. It reads the records twice only if some may be out of date.
func (l *latestCopies) count(keep func(record) bool, progress func(Contents)) (Contents, error) {
	contents, err := count(filtered(l.all, keep), progress)
	if err != nil || len(l.places) == 0 {
		return contents, err
	}
	return count(filtered(l.current, keep), func(Contents) {})
}

func everyRecord(record) bool { return true }
