package backup

import (
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	eventPage = 256
	blockPage = 32
	// Requests are fetched many at a time, so that Redis does not cost a round trip for each. That takes about
	// readBytes of memory, and one request more.
	readBytes = 4 << 20
	// maxRounds bounds the rounds of catching up, which under load would never end by themselves.
	maxRounds = 3
)

// ErrReset ends a backup that lacks what the store lost while it ran.
var ErrReset = errors.New("the store lost data during the backup, so keep the earlier one; see `caddy webhook status`")

// Write writes a backup of a store that is in use. configured has the queues of each gate in the
// configuration, since a store need not know of a gate or queue that has no events.
//
// A store offers no snapshot, so the order of reading makes the backup consistent:
//
//  1. Events come first. One that is delivered before it is read leaves its id for the next step.
//  2. Then come the ids.
//  3. Then come the events that arrived meanwhile. An id can be remembered while its event is still
//     undelivered, if another queue has delivered it or it has moved to another gate.
//
// History comes last, and so covers the rest. A read that fails is repeated, as [store.Retry] does.
func Write(ctx context.Context, out io.Writer, from store.Store, configured map[string][]string) error {
	w := newWriter(out)
	c := copier{ctx: ctx, from: from, configured: configured, pauses: pauses{}, read: map[string]store.Seq{}}
	c.emit = func(r record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return w.write(r)
	}
	reset := from.Health().Reset
	for _, step := range []func() error{c.watchMoves, c.copyEvents, c.copyIDs, c.copyEvents, c.copyHistory} {
		if err := step(); err != nil {
			return err
		}
	}
	// A repeated read succeeds on a Redis that has restarted empty, too.
	if !from.Health().Reset.Equal(reset) {
		return ErrReset
	}
	return w.close()
}

// copier is one backup under way.
type copier struct {
	ctx        context.Context
	from       store.Store
	configured map[string][]string
	emit       func(record) error
	// pauses has an entry for each queue that has been seen.
	pauses pauses
	// read has the sequence number up to which each gate's events have been copied.
	read map[string]store.Seq
	// listed counts the events that have been seen.
	listed int
	moves
}

// gates is asked afresh at each step, since a reload or another node can add one.
func (c *copier) gates() ([]string, error) {
	names, err := store.Retry(c.ctx, c.from.Gates)
	for name := range c.configured {
		names = append(names, name)
	}
	for name := range c.read {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// copyEvents copies the events that have not been copied yet. A resend that replaces a dead letter stores
// it anew at the end, where the next round finds it. Events that are moved between gates take more care.
func (c *copier) copyEvents() error {
	for round := 0; ; round++ {
		gates, err := c.gates()
		before := c.listed
		for i := 0; i < len(gates) && err == nil; i++ {
			if c.missedMoves {
				err = c.copyMoved(gates[i])
			}
			if err == nil {
				err = c.copyGate(gates[i])
			}
		}
		if err == nil {
			err = c.checkMoves(round)
		}
		// An event that escapes is never seen, so even a first round that finds nothing proves nothing.
		if err != nil || !c.missedMoves && round > 0 && (c.listed == before || round+1 >= maxRounds) {
			return err
		}
	}
}

// copyGate copies a gate's new events, up to the one that is the newest as it begins.
func (c *copier) copyGate(gate string) error {
	newest, err := c.visitQueues(gate)
	for err == nil && c.read[gate] < newest {
		var page [][]store.Entry
		if page, err = c.eventsAfter(gate, c.read[gate]); err != nil || len(page) == 0 {
			break
		}
		c.read[gate], c.listed = page[len(page)-1][0].Seq, c.listed+len(page)
		err = c.copyPage(gate, page)
	}
	return err
}

func (c *copier) eventsAfter(gate string, after store.Seq) ([][]store.Entry, error) {
	return store.Retry(c.ctx, func() ([][]store.Entry, error) { return c.from.Gate(gate).EventsAfter(after, eventPage) })
}

// visitQueues copies the pause of each queue that it has not seen before, and returns a sequence number
// that none of the gate's events is above. The clock alone will not do, since it can be set back.
func (c *copier) visitQueues(gate string) (newest store.Seq, err error) {
	g := c.from.Gate(gate)
	names, err := store.Retry(c.ctx, g.Queues)
	if err != nil {
		return 0, err
	}
	for _, name := range slices.Concat(names, c.configured[gate]) {
		q := Queue{gate, name}
		if _, seen := c.pauses[q]; seen {
			continue
		}
		backlog, err := store.Retry(c.ctx, func() (store.Backlog, error) { return g.Backlog(name) })
		if err != nil {
			return 0, err
		}
		c.pauses[q] = backlog.Settings.Pauses
		if err := emitPause(c.emit, q, backlog.Settings); err != nil {
			return 0, err
		}
	}
	for _, name := range names {
		// Pending is read again, for a delivery that is replayed meanwhile.
		for _, state := range []store.State{store.Pending, store.Dead, store.Delivered, store.Pending} {
			page := store.Page{Queue: name, State: state, NewestFirst: true, Limit: 1}
			entries, err := store.Retry(c.ctx, func() ([]store.Entry, error) { return g.List(page) })
			if err != nil {
				return 0, err
			} else if len(entries) > 0 {
				newest = max(newest, entries[0].Seq)
			}
		}
	}
	return max(newest, store.SeqAt(g.Now())), nil
}

func (c *copier) copyPage(gate string, page [][]store.Entry) error {
	g := c.from.Gate(gate)
	c.noteMoved(gate, page)
	for len(page) > 0 {
		var seqs []store.Seq
		for size := int64(0); len(seqs) < len(page) && size < readBytes; {
			entry := &page[len(seqs)][0]
			seqs, size = append(seqs, entry.Seq), size+entry.Summary.Size
		}
		requests, err := store.Retry(c.ctx, func() ([][]byte, error) { return g.ReadRequests(seqs) })
		for i := 0; i < len(seqs) && err == nil; i++ {
			err = c.copyEvent(gate, page[i], requests[i])
		}
		if err != nil {
			return err
		}
		page = page[len(seqs):]
	}
	return nil
}

// copyEvent leaves out an event that has gone since it was listed. One that has only lost its request is
// copied without it.
func (c *copier) copyEvent(gate string, entries []store.Entry, request []byte) error {
	g := c.from.Gate(gate)
	if request == nil {
		_, err := store.Retry(c.ctx, func() ([]store.Entry, error) { return g.Get(entries[0].Seq) })
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return c.pauses.emitEvent(c.emit, gate, entries, request, g.Now())
}

func (c *copier) copyIDs() error {
	gates, err := c.gates()
	if err != nil {
		return err
	}
	return c.from.EachID(gates, func(gate string, list []store.RememberedID) error { return c.emit(&ids{gate, list}) })
}

func (c *copier) copyHistory() error {
	gates, err := c.gates()
	for i := 0; i < len(gates) && err == nil; i++ {
		err = c.copyBlocks(gates[i])
	}
	return err
}

func (c *copier) copyBlocks(gate string) error {
	g := c.from.Gate(gate)
	for after := store.Seq(0); ; {
		listed, err := store.Retry(c.ctx, func() ([]store.Block, error) {
			listed, _, err := g.ListBlocks(after, blockPage)
			return listed, err
		})
		if err != nil || len(listed) == 0 {
			return err
		}
		wanted := make([]store.Seq, len(listed))
		for i := range listed {
			wanted[i] = listed[i].ID
		}
		blocks, err := store.Retry(c.ctx, func() ([]store.Block, error) { return g.ReadBlocks(wanted) })
		for i := 0; i < len(blocks) && err == nil; i++ {
			err = c.emit(&block{gate, blocks[i]})
		}
		if err != nil {
			return err
		}
		after = wanted[len(wanted)-1]
	}
}

// sideBySide calls do for each number below n, up to limit at a time, and starts no more after an error.
func sideBySide(n, limit int, do func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(limit)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
