package admin

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// batchSize is how many events one step changes. A step is one write to the store, which
	// senders' writes must wait for, so it is kept short.
	batchSize = 256
	// On a busy store, a step of small events spends most of its time waiting for its turns. So later steps
	// take up to widestBatch events, if those of the step before suggest that they will fit in batchBytes.
	widestBatch, batchBytes = 1024, 4 << 20
	// sampleSize is how many events a dry run names.
	sampleSize = 10
)

// position is how far a bulk action has got. A cursor carries it from one step to the next.
type position struct {
	gate, queue string
	// left bounds the deliveries that are still to be read.
	left selection
	// taken are those that a dry run has counted. Of a real run, it only counts those done or skipped.
	taken selection
	// size is how many events the next step may change.
	size int
}

func (p position) cursor() string {
	return fmt.Sprintf("%s:%s:%d:%s:%s", p.left, p.taken, p.size, p.queue, p.gate)
}

// position returns where the request goes on from or, without a cursor, where it starts.
func (req ActionRequest) position() (at position, err error) {
	switch parts := strings.SplitN(req.Cursor, ":", 5); {
	case len(parts) == 5:
		left, leftOK := parseSelection(parts[0])
		size, err := strconv.Atoi(parts[2])
		if taken, ok := parseSelection(parts[1]); ok && leftOK && err == nil && size >= batchSize && size <= widestBatch {
			return position{gate: parts[4], queue: parts[3], left: left, taken: taken, size: size}, nil
		}
	case req.Cursor == "":
		bounds, err := req.window("", time.Now())
		return position{left: selection{after: bounds.after, before: bounds.before}, size: batchSize}, err
	}
	return at, fail(BadRequest, "the cursor is not one that an earlier call returned")
}

// bulkStep is one call's part of a bulk action.
type bulkStep struct {
	*Service
	// req has its gate, queue and state filled in.
	req   ActionRequest
	state store.State
	at    position
	// asked is what the dry run counted, if the request confirms one.
	asked    selection
	progress Progress
}

// actOnMany takes one step, oldest first, through the events of one queue and state.
func (s *Service) actOnMany(ctx context.Context, req ActionRequest, plan planner) (_ Progress, err error) {
	if !req.isBulk() {
		return Progress{}, fail(BadRequest, "give an id, or at least one of the filters state, type, since and until")
	}
	step := &bulkStep{Service: s, req: req}
	gate, err := step.resolve()
	if err != nil || gate == nil {
		return step.progress, err
	}
	act, err := plan(*gate, step.req.Queue)
	if err != nil {
		return Progress{}, err
	}
	if req.Cursor == "" && step.state == store.Delivered && len(act.target.Queues) > 0 {
		step.progress.Unkept = step.firstUnkept(ctx)
	}
	batch, reached, err := step.nextBatch()
	if err != nil {
		return Progress{}, err
	}
	if req.DryRun {
		step.count(batch)
	} else if settled, err := step.apply(act, batch); err != nil {
		return Progress{}, err
	} else if settled < len(batch) {
		// The rest of the batch found no room or time, so the next step starts with it.
		reached = batch[settled].Seq - 1
	}

	switch missing := step.asked.count - step.at.taken.count; {
	case reached != 0:
		step.at.left.after = reached
		step.progress.Next = step.at.cursor()
	case missing > 0 && step.at.taken.count == 0:
		return Progress{}, fail(Changed, "nothing was done: the %s that the dry run counted %s changed since",
			english.Plural(missing, step.req.State+" event", ""), english.PluralWord(missing, "has", "have all"))
	case missing > 0:
		step.progress.skip(changedCause, missing)
	case step.at.taken.count == 0 && req.State == "":
		step.progress.OtherStates = step.otherStates()
	}
	return step.progress, nil
}

// resolve works out the gate, the queue, the state and the bounds. It returns no gate if the action is
// already complete.
func (b *bulkStep) resolve() (*Gate, error) {
	req := &b.req
	req.State = cmp.Or(req.State, store.Dead.String())
	states, err := req.states()
	if err != nil {
		return nil, err
	}
	if b.at, err = req.position(); err != nil {
		return nil, err
	}
	gate, err := b.one(req.Gate, cmp.Or(req.Queue, b.at.queue), (*Gate).mayHaveEvents)
	switch {
	case err != nil:
		// A removed gate or queue is known only by its stored events. If an earlier step took the last
		// of them, the name is unknown by this step, and that means that the action is complete.
		code := AsError(err).Code
		if req.Cursor != "" && cmp.Or(req.Gate, b.at.gate) == b.at.gate && cmp.Or(req.Queue, b.at.queue) == b.at.queue && (code == UnknownGate || code == UnknownQueue) {
			b.progress, err = Progress{Gate: b.at.gate, Queue: b.at.queue, State: req.State}, nil
		}
		return nil, err
	case len(gate.Queues) > 1:
		return nil, fail(WhichQueue, "name one of the queues of gate %s: %s", gate.Name, strings.Join(queueNames(gate.Queues), ", "))
	case len(gate.Queues) == 1:
		req.Queue = gate.Queues[0].Name
	}
	req.Gate, b.at.gate, b.at.queue, b.state = gate.Name, gate.Name, req.Queue, states[0]
	if req.Confirm != "" {
		var same bool
		if b.asked, same, err = confirmed(req.Confirm, req.Filter); err != nil {
			return nil, err
		} else if !same {
			return nil, fail(BadRequest, "confirm is from a dry run with other filters")
		} else if req.Cursor == "" {
			b.at.left = b.asked
		}
	}
	b.progress = Progress{Gate: req.Gate, Queue: req.Queue, State: req.State}
	return &gate, nil
}

// nextBatch returns matching events and how far it read, which is zero at the end.
func (b *bulkStep) nextBatch() (batch []store.Entry, reached store.Seq, err error) {
	events, left, starts := b.Store.Gate(b.req.Gate), &b.at.left, b.req.Cursor+b.req.Confirm == ""
	page := store.Page{Queue: b.req.Queue, State: b.state, After: left.after, Before: left.before, NewestFirst: true, Limit: 1}
	if starts {
		// Ending at the newest event keeps the action from chasing arrivals.
		last, err := events.List(page)
		if err != nil || len(last) == 0 {
			return nil, 0, err
		}
		left.before = last[0].Seq + 1
		// The later steps leave out what enters the state from now on. This one has no such bound, and
		// raises it to what it finds, so that a clock which was set back puts no event out of reach.
		now := store.Micros(events.Now())
		defer func() {
			left.enteredBy = now
			for i := range batch {
				left.enteredBy = max(left.enteredBy, store.Micros(batch[i].Since))
			}
			b.progress.Start = b.at.cursor()
		}()
	}
	// Often every event matches. The step then needs its batch, and one more to tell whether it is the last.
	page.Before, page.NewestFirst, page.Limit = left.before, false, b.at.size+1
	list, began := b.read(b.req.Gate, page), time.Now()
	batch = make([]store.Entry, 0, b.at.size)
	for read := 0; ; read++ {
		if more, err := list.more(); !more {
			return batch, 0, err
		}
		if len(batch) == b.at.size && !b.req.DryRun || scanIsOver(read, began) {
			return batch, reached, nil
		}
		entry := list.take()
		if reached = entry.Seq; left.admits(entry) && b.req.matches(entry) {
			batch = append(batch, *entry)
		}
	}
}

// count is the step of a dry run.
func (b *bulkStep) count(batch []store.Entry) {
	for i := range batch {
		if b.at.taken.add(&batch[i]); i < sampleSize {
			b.progress.Sample = append(b.progress.Sample, newEvent(b.req.Gate, &batch[i]))
		}
	}
	if b.progress.Done = len(batch); b.at.taken.count > 0 {
		b.progress.Confirm = b.at.taken.confirmation(b.req.Filter)
	}
}

// apply is the step of a real run. It returns how many events at the start of batch need no further try.
func (b *bulkStep) apply(act action, batch []store.Entry) (settled int, err error) {
	if len(batch) == 0 {
		return 0, nil
	} else if b.req.Confirm != "" && b.at.taken.count+len(batch) > b.asked.count {
		// A restore can bring in events whose times lie within the bounds.
		return 0, fail(Changed, "more events match than the dry run counted; ask again")
	}
	settled, err = b.applyBatch(act, batch, &b.progress)
	if b.at.size = sizeAfter(batch[:settled]); b.progress.Done > 0 {
		b.changed(act, Change{Gate: b.req.Gate, Queue: b.req.Queue, Tenant: b.req.Tenant, Events: b.progress.Done})
		if b.at.taken.count == 0 {
			b.progress.Waits = b.waits(act.target, batch[:settled])
		}
	}
	b.at.taken.count += b.progress.Done
	for _, skipped := range b.progress.Skipped {
		b.at.taken.count += skipped
	}
	return settled, err
}

// sizeAfter returns the size of the step that follows one which has settled these events. After a few, as
// in a queue that is nearly full, a wide step would read many events in vain.
func sizeAfter(settled []store.Entry) int {
	if len(settled) < batchSize {
		return batchSize
	}
	var bytes int64
	for i := range settled {
		bytes += settled[i].Delivery.Size
	}
	return int(min(max(int64(len(settled))*batchBytes/max(bytes, 1), batchSize), widestBatch))
}
