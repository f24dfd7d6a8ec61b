package redis

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// chunkSize is just under 256 KiB, so that a chunk and its header fill one of Redis's allocations.
	chunkSize = 256<<10 - 32
	// largestValue is the most that Redis keeps in one piece, and bounds a size that may be damaged.
	largestValue = 512 << 20
	// chunksAtOnce bounds the bytes on the link in each direction, and so the delay to other calls.
	chunksAtOnce = 8
	// transfersAtOnce is how many requests of several chunks share the link. The others wait, so that the
	// first are done early instead of all being late, and requests of one chunk still find room.
	transfersAtOnce = 4
	// slowestLink is the rate, in bytes a second, that chunks are given time for.
	slowestLink = 2 << 20
	// chunkTimeout counts from a chunk's turn, so a transfer lasts for as long as it makes progress.
	chunkTimeout = quickTimeout + chunksAtOnce*chunkSize*time.Second/slowestLink
)

func chunksOf(size int) int { return (size + chunkSize - 1) / chunkSize }

// turns lets a few callers work at once, and the others wait in order.
type turns struct {
	slots chan struct{}

	mu sync.Mutex
	// stalled is closed, and replaced, when a turn times out.
	stalled chan struct{}
}

func newTurns(atOnce int) *turns {
	return &turns{slots: make(chan struct{}, atOnce), stalled: make(chan struct{})}
}

var errStalled = errors.New("the Redis server stopped answering while a large request waited for its turn")

// do runs work in its turn. Waiting has no deadline, since those ahead are making progress. But if one
// of them times out, all who wait give up, instead of timing out one after the other.
func (t *turns) do(work func() error) error {
	t.mu.Lock()
	stalled := t.stalled
	t.mu.Unlock()
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-stalled:
		return errStalled
	}
	err := work()
	if isTimeout(err) {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.stalled)
		t.stalled = make(chan struct{})
	}
	return err
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// link is one direction of the way to Redis.
type link struct{ transfers, chunks *turns }

func newLink() link { return link{newTurns(transfersAtOnce), newTurns(chunksAtOnce)} }

// carry calls move for each chunk in order, each in its turn.
func (l link) carry(chunks int, move func(position int) error) error {
	transfer := func() (err error) {
		for position := 0; position < chunks && err == nil; position++ {
			err = l.chunks.do(func() error { return move(position) })
		}
		return err
	}
	if chunks == 1 {
		return transfer()
	}
	return l.transfers.do(transfer)
}

// upload stores a sealed request's chunks. They need no wait for durability of their own: they precede
// the insertion in Redis's log, and the insertion checks that all are there.
func (g *Gate) upload(upload store.Token, request [3][]byte, size int) error {
	err := g.store.outward.carry(chunksOf(size), func(position int) error {
		return g.writeChunk(upload, position, cut(&request, chunkSize))
	})
	// A Redis that has filled up needs the room back at once. One that does not answer is not asked again.
	if _, refused := errors.AsType[redis.Error](err); refused {
		g.discard(upload)
	}
	return err
}

// writeChunk addresses the gate's master directly. While the slot is moving, a Cluster client would take the
// chunk to the next master, where nothing lists it.
func (g *Gate) writeChunk(upload store.Token, position int, chunk []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), chunkTimeout)
	defer cancel()
	keys := []string{g.chunksKey(upload), g.base + "uploads"}
	return g.followMaster(ctx, g.store.slow, func() error {
		server, err := master(ctx, g.store.slow, g.keys[0])
		if err != nil {
			return err
		}
		pipe := server.Pipeline()
		pipe.Eval(ctx, uploadLua, keys, tokenField(upload))
		pipe.HSet(ctx, keys[0], position, chunk)
		pipe.Eval(ctx, uploadLua, keys, tokenField(upload))
		_, err = pipe.Exec(ctx)
		return err
	})
}

func (g *Gate) chunksKey(upload store.Token) string {
	return g.base + "c:" + string(tokenField(upload))
}

// cut removes up to n bytes from the front of parts, and copies them only if they span several.
func cut(parts *[3][]byte, n int) []byte {
	var chunk []byte
	for i, part := range parts {
		taken := min(n-len(chunk), len(part))
		if len(chunk) == 0 {
			chunk = part[:taken:taken]
		} else {
			chunk = append(chunk, part[:taken]...)
		}
		parts[i] = part[taken:]
	}
	return chunk
}

// discard deletes an upload's chunks unless an event has them. If it fails, a later take deletes them.
func (g *Gate) discard(upload store.Token) { g.operate("discard", tokenField(upload)) }

// ReadRequest implements [store.Events]. What is missing of a stored event's request is left out,
// so that decoding reports the damage.
func (g *Gate) ReadRequest(seq store.Seq, buffer []byte) ([]byte, error) {
	located, err := g.locate(seq)
	if err != nil {
		return nil, err
	} else if len(located) > 1 {
		return append(buffer, located[1]...), nil
	}
	event := unpacker(located[0])
	digest, size, upload := event.bytes(len(store.Digest{})), event.number(), store.Token(event.unsigned(8))
	// The size is stored twice, and only the summary's has a checksum.
	size = min(max(size, 0), largestValue)
	if summary, err := store.DecodeSummary(event); err == nil {
		size = summary.Size
	}
	start := len(buffer)
	buffer = slices.Grow(buffer, int(size))
	if upload == 0 {
		// Format 1 stored a request of any size in one piece, and the migration leaves it so.
		err = g.store.inward.transfers.do(func() (err error) {
			buffer, err = g.appendPiece(buffer, slowTimeout, "get", g.requestKey(string(digest)))
			return err
		})
	} else {
		err = g.store.inward.carry(chunksOf(int(size)), func(position int) (err error) {
			buffer, err = g.appendPiece(buffer, chunkTimeout, "hget", g.chunksKey(upload), position)
			return err
		})
	}
	// The event may have been deleted meanwhile. Then what was read is not damaged but gone, and
	// under a digest it may even be the request of another event with the same key.
	if err == nil && (len(buffer)-start != int(size) || upload == 0) {
		_, err = g.locate(seq)
	}
	if err != nil {
		return nil, err
	}
	return buffer, nil
}

func (g *Gate) locate(seq store.Seq) ([]string, error) {
	located, err := g.operate("locate", seqField(seq), store.SmallRequest).StringSlice()
	if err == nil && len(located) == 0 {
		return nil, store.ErrNotFound
	}
	return located, err
}

// appendPiece reads a value from the socket straight into buffer's spare room. The client library never
// repeats such a read, and a former master would just say that the value is missing. So after any
// failure but a timeout a script reads it, which is repeated and which only a master answers.
func (g *Gate) appendPiece(buffer []byte, timeout time.Duration, command ...any) ([]byte, error) {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	read := redis.NewZeroCopyStringCmd(ctx, buffer[len(buffer):cap(buffer)], command...)
	if err := g.store.slow.Process(ctx, read); err == nil || isTimeout(err) {
		return buffer[:len(buffer)+read.Val()], err
	}
	piece, err := g.run(g.store.slow, deadline, operationsScript, append(scriptArgs{"piece"}, command[1:]...)).Text()
	return append(buffer, piece...), err
}
