package redis

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// notUploaded is the answer of lua/insert.lua when every condition holds but chunks are missing.
const notUploaded = store.Full + 1

// syncWait covers the once-a-second sync of appendfsync everysec.
const syncWait = 900 * time.Millisecond

// insertOp is one event for lua/insert.lua. The three arguments are parts of buffer.
type insertOp struct {
	buffer                    packer
	insertion, event, request []byte
	arrived                   time.Time
	bestEffort                bool

	inserted store.Inserted
	err      error
}

// insertOps keeps the buffers, which hold a small request at most.
var insertOps = sync.Pool{New: func() any { return new(insertOp) }}

// Insert implements [store.Events]. A small request travels with its event. A large one is uploaded in
// chunks first, so the call that stores an event is always short, and many events can share it.
func (g *Gate) Insert(in *store.Insertion) (store.Inserted, error) {
	if err := g.requireClock(); err != nil {
		return store.Inserted{}, err
	}
	if in.BestEffort {
		if err := g.requireRoomToKeep(in.Event.Size); err != nil {
			return store.Inserted{}, err
		}
	}
	op := insertOps.Get().(*insertOp)
	defer insertOps.Put(op)
	op.bestEffort = in.BestEffort
	size := int(in.Event.Request.SealedSize())
	if size <= store.SmallRequest {
		op.pack(g.name, in, size, 0)
		// A worker may take the event before this call has its answer, so the request is kept first.
		g.store.recent.add(op.event, op.request, countPending(in.Placements))
		inserted, err := g.insert(op)
		if err != nil || inserted.Result != store.Stored {
			g.store.recent.forget(string(op.event))
		}
		return inserted, err
	}

	upload := store.NewToken()
	op.pack(g.name, in, size, upload)
	// Nothing is uploaded for an event that is a duplicate or does not fit, nor to a Redis that cannot take it.
	if inserted, err := g.rehearse(op); err != nil || inserted.Result != notUploaded {
		return inserted, err
	}
	if err := g.upload(upload, in.Event.Request.Seal(), size); err != nil {
		return store.Inserted{}, err
	}
	inserted, err := g.insert(op)
	// The chunks themselves may be what filled Redis, so they do not wait for a sweep.
	if isFull(err) || err == nil && inserted.Result != store.Stored {
		g.discard(upload)
	}
	if inserted.Result == notUploaded {
		return store.Inserted{}, errors.New("the Redis server lost part of a request during its upload")
	}
	return inserted, err
}

// rehearse runs an insertion whose chunks are still missing, and which therefore stores nothing. The answer
// notUploaded promises nothing, so it waits for no replica or sync. Any other may acknowledge a duplicate, and does.
func (g *Gate) rehearse(op *insertOp) (store.Inserted, error) {
	if op.bestEffort {
		return g.insert(op)
	}
	audit, err := g.durableSoon()
	if err != nil {
		return store.Inserted{}, err
	}
	if audit.waitForSync || g.store.durability.Replicas > 0 {
		op.bestEffort = true
		inserted, err := g.insert(op)
		if op.bestEffort = false; err != nil || inserted.Result == notUploaded {
			return inserted, err
		}
	}
	return g.insert(op)
}

func countPending(placements []store.Placement) (count int) {
	for i := range placements {
		if placements[i].Delivery.State == store.Pending {
			count++
		}
	}
	return count
}

// pack builds the arguments, which include the request unless it has an upload.
func (op *insertOp) pack(gate string, in *store.Insertion, size int, upload store.Token) {
	var chunks int
	if upload != 0 {
		chunks = chunksOf(size)
	}
	var replaced store.Seq
	if len(in.Replaces) > 0 {
		replaced = in.Replaces[0].Seq
	}
	digest := in.Event.Digest(gate)
	p := append(op.buffer[:0], digest[:]...).count(chunks).flag(in.EvenIfRemembered).number(int64(in.Seq)).number(int64(replaced))
	p = p.count(len(in.Replaces)).count(len(in.Placements))
	for i := range in.Replaces {
		p = p.text(in.Replaces[i].Queue).word(uint64(in.Replaces[i].Version))
	}
	for i := range in.Placements {
		placement := &in.Placements[i]
		p = p.text(placement.Queue).delivery(&placement.Delivery).limit(placement.Limit)
	}
	eventAt := len(p)
	p = p.event(digest, int64(size), upload, in.Event.Encode())
	requestAt := len(p)
	if upload == 0 {
		p = in.Event.Request.AppendSealed(p)
	}
	op.buffer, op.insertion, op.event, op.request = p, p[:eventAt], p[eventAt:requestAt], p[requestAt:]
}

// insert runs op in a batch. Where each write waits for a sync, it would hold up the batches behind
// it, so there it runs alone.
func (g *Gate) insert(op *insertOp) (store.Inserted, error) {
	op.arrived, op.inserted = time.Now(), store.Inserted{}
	if op.bestEffort {
		g.bestEffort.Do(op)
		return op.inserted, op.err
	}
	if audit := g.audited.Load(); audit != nil && !audit.waitForSync {
		g.inserts.Do(op)
		return op.inserted, op.err
	}
	audit, err := g.durableSoon()
	if err != nil {
		return store.Inserted{}, err
	}
	timeout := quickTimeout
	if audit.waitForSync {
		timeout += syncWait
	}
	g.sendInserts([]*insertOp{op}, g.store.slow, timeout)
	return op.inserted, op.err
}

func (g *Gate) runInserts(ops []*insertOp) { g.sendInserts(ops, g.store.quick, quickTimeout) }

func (g *Gate) runUnderBackpressure(ops []*insertOp) {
	hold := g.backpressure.holdFor(len(ops), ops[0].arrived)
	g.runInserts(ops)
	hold.wait()
	g.inserts.SetLimit(g.backpressure.limitAfter(ops[0].arrived))
}

func (g *Gate) sendInserts(ops []*insertOp, client redis.UniversalClient, timeout time.Duration) {
	defer g.store.served()
	args := make(scriptArgs, 0, 3*len(ops))
	for _, op := range ops {
		args = append(args, op.insertion, op.event, op.request)
	}
	ctx, cancel := context.WithDeadline(context.Background(), ops[0].arrived.Add(timeout))
	defer cancel()
	sent := time.Now()
	var elements []any
	var err error
	if !ops[0].bestEffort {
		elements, err = g.runDurably(ctx, client, insertScript, args)
	} else if _, err = g.currentAudit(ctx); err == nil {
		elements, err = g.runWithin(ctx, client, insertScript, args).Slice()
	}
	if err == nil {
		r := reply{elements, &err}
		g.clock.observe(sent, r.number())
		for _, op := range ops {
			op.inserted = r.inserted()
		}
	}
	for _, op := range ops {
		op.err = err
	}
}

func (r *reply) inserted() store.Inserted {
	if !r.atList() {
		return store.Inserted{Result: store.Stored, Seq: store.Seq(r.number())}
	}
	refusal := r.list()
	inserted := store.Inserted{Result: store.InsertResult(refusal.number())}
	switch inserted.Result {
	case store.Exists:
		existing := refusal.list()
		inserted.Existing, inserted.IsRemembered = byQueue(existing.entries()), refusal.number() == 1
	case store.Full:
		for usages := refusal.list(); len(usages.rest) > 0; {
			inserted.Usage = append(inserted.Usage, usages.usage())
		}
	}
	return inserted
}
