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
	// moved has the events that have been copied and that look moved, so that none is copied twice.
	moved map[eventRef]bool
}

type eventRef struct {
	gate string
	seq  store.Seq
}

func (c *copier) readLastMove() (time.Time, error) {
	return store.Retry(c.ctx, func() (time.Time, error) { return lastMove.Read(c.from) })
}

func (c *copier) watchMoves() (err error) {
	c.began, c.moved = time.Now(), map[eventRef]bool{}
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

// looksMoved is true of an event that was replayed in its own gate, too.
func looksMoved(event []store.Entry, since time.Time) bool {
	return slices.ContainsFunc(event, func(e store.Entry) bool { return e.Replays > 0 && e.Since.After(since) })
}

func (c *copier) noteMoved(gate string, page [][]store.Entry) {
	since := c.movedSince(gate)
	for _, event := range page {
		if looksMoved(event, since) {
			c.moved[eventRef{gate, event[0].Seq}] = true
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
			return event[0].Seq > c.read[gate] || !looksMoved(event, since) || c.moved[eventRef{gate, event[0].Seq}]
		})
		if err := c.copyPage(gate, page); err != nil {
			return err
		}
	}
	return nil
}
