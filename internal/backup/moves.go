package backup

import (
	"errors"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// An event keeps its sequence number when it is moved to another gate. It can thus arrive behind the place
// that a backup has read up to, and leave its first gate before that one is read. So each move changes a
// memo after it has added the event and before it removes it. A round of reading in which the memo stays
// the same has lost nothing to a move, and after any other the backup looks for the moved events again.

const (
	lastMove store.TimeMemo = "last-move"
	// A backup waits for moves to end for maxMoveRounds, with movePause between them.
	maxMoveRounds, movePause = 30, time.Second
	// longestMove is far more than the time from a moved delivery's Since to its being stored.
	longestMove = 5 * time.Minute
)

// ErrMoving ends a backup that cannot be sure of having every event.
var ErrMoving = errors.New("events keep being moved between gates; back up again once that replay has ended")

// MovingFrom returns the events of a gate for [queue.MoveToGate] to take from.
func MovingFrom(s store.Store, gate string) store.Events { return movingFrom{s.Gate(gate), s} }

type movingFrom struct {
	store.Events
	memos store.Memos
}

// Exchange is what removes an event that the other gate has stored.
func (m movingFrom) Exchange(queue string, exchange *store.Exchange) (*store.Exchanged, error) {
	if err := lastMove.Advance(m.memos, m.Now()); err != nil {
		return nil, err
	}
	return m.Events.Exchange(queue, exchange)
}

// moves is what a backup knows of the moves that are made while it runs.
type moves struct {
	began time.Time
	// lastMove is the memo as it was before the present round, and missedMoves says that the round
	// before that saw it change.
	lastMove    time.Time
	missedMoves bool
	// copied has the moves whose deliveries have been copied. An event is copied again only for a further one.
	copied map[move]bool
}

// move is the arrival of one delivery in a queue. An event's deliveries can be moved one at a time.
type move struct {
	eventRef
	queue   string
	replays int
}

func (c *copier) readLastMove() (time.Time, error) {
	return store.Retry(c.ctx, func() (time.Time, error) { return lastMove.Read(c.from) })
}

func (c *copier) watchMoves() (err error) {
	c.began, c.copied = time.Now(), map[move]bool{}
	c.lastMove, err = c.readLastMove()
	return err
}

// checkMoves ends a round.
func (c *copier) checkMoves(round int) error {
	latest, err := c.readLastMove()
	c.missedMoves, c.lastMove = !latest.Equal(c.lastMove), latest
	switch {
	case err != nil || !c.missedMoves || round < maxRounds:
		return err
	case round >= maxMoveRounds:
		return ErrMoving
	}
	sleep.For(movePause, c.ctx.Done())
	return c.ctx.Err()
}

// movedSince returns a time, by the store's clock, that no move during the backup is before.
func (c *copier) movedSince(gate string) time.Time {
	return c.from.Gate(gate).Now().Add(-time.Since(c.began) - longestMove)
}

// movesOf takes a replay within the event's own gate for a move, too.
func movesOf(gate string, event []store.Entry, since time.Time) (found []move) {
	for i := range event {
		if e := &event[i]; e.Replays > 0 && e.Since.After(since) {
			found = append(found, move{eventRef{gate, e.Key}, e.Queue, e.Replays})
		}
	}
	return found
}

func (c *copier) noteMoved(gate string, page [][]store.Entry) {
	since := c.movedSince(gate)
	for _, event := range page {
		for _, m := range movesOf(gate, event, since) {
			c.copied[m] = true
		}
	}
}

// copyMoved goes again through the part of a gate that has been read, and copies what has been moved there.
func (c *copier) copyMoved(gate string) error {
	since := c.movedSince(gate)
	for after := store.Seq(0); after < c.read[gate]; {
		page, err := c.eventsAfter(gate, after)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1][0].Seq
		page = slices.DeleteFunc(page, func(event []store.Entry) bool {
			return event[0].Seq > c.read[gate] || !slices.ContainsFunc(movesOf(gate, event, since), func(m move) bool { return !c.copied[m] })
		})
		if err := c.copyPage(gate, page); err != nil {
			return err
		}
	}
	return nil
}
