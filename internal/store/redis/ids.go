package redis

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// IDAction is what an [IDOp] does.
type IDAction uint8

// The values are positions among the arguments of lua/ids.lua.
const (
	ClaimID IDAction = iota
	CommitID
	ReleaseID
)

// IDOp is one claim, commit or release, as [store.IDs] describes them.
type IDOp struct {
	Action IDAction
	Digest store.Digest
	Owner  store.Token
	// Span is the lease's length, or the id's lifetime.
	Span time.Duration
	// Arrived is when the operation began to wait.
	Arrived time.Time

	// Claim and Err are the answer.
	Claim store.Claim
	Err   error
}

// RunIDs runs up to a thousand operations as one call of lua/ids.lua. A full Redis refuses single claims,
// while any other error fails them all. Calls on one gate must not overlap.
//
// A batch may have waited behind one that timed out. Its deadline counts from the arrival of its first
// operation, so that no sender waits for two timeouts in a row.
func (g *Gate) RunIDs(ops []*IDOp) {
	defer g.store.served()
	g.listSoon()
	ctx, cancel := context.WithDeadline(context.Background(), ops[0].Arrived.Add(quickTimeout))
	defer cancel()
	_ = g.store.withRoom(ctx, g.keys[0], func() error { // each operation has its own error
		var refused []*IDOp
		g.sendIDs(ctx, ops)
		for _, op := range ops {
			if op.Err != nil {
				refused = append(refused, op)
			}
		}
		if ops = refused; len(ops) == 0 {
			return nil
		}
		return ops[0].Err
	})
}

func (g *Gate) sendIDs(ctx context.Context, ops []*IDOp) {
	const shardPrefix, headSize = "i:", 2
	packed := [3]packer{g.packedIDs[0][:0], g.packedIDs[1][:0], g.packedIDs[2][:0]}
	for _, op := range ops {
		p := packed[op.Action]
		switch op.Action {
		case ClaimID:
			p = append(append(append(p, g.base...), shardPrefix...), op.Digest[:]...).word(uint64(op.Owner)).number(max(op.Span.Microseconds(), 1))
		case CommitID:
			p = append(append(append(p, g.base...), shardPrefix...), op.Digest[:]...).number(wholeSeconds(op.Span))
		case ReleaseID:
			p = append(p, op.Digest[headSize:]...).word(uint64(op.Owner))
		}
		packed[op.Action] = p
	}
	g.packedIDs = packed
	args := scriptArgs{[]byte(packed[0]), []byte(packed[1]), []byte(packed[2]), strconv.Itoa(len(g.base) + len(shardPrefix) + headSize)}
	exceptions, err := g.runWithin(ctx, g.store.quick, idsScript, args).Slice()
	if err == nil {
		err = answerClaims(ops, exceptions)
	}
	if err != nil {
		for _, op := range ops {
			op.Claim, op.Err = 0, err
		}
	}
}

// answerClaims gives every claim its lease, apart from those that the script's reply names.
func answerClaims(ops []*IDOp, exceptions []any) (err error) {
	var claims []*IDOp
	for _, op := range ops {
		if op.Err = nil; op.Action == ClaimID {
			if op.Claim = store.Acquired; len(exceptions) > 0 {
				claims = append(claims, op)
			}
		}
	}
	for r := (reply{exceptions, &err}); len(r.rest) > 0; {
		position := r.number()
		if position < 1 || position > int64(len(claims)) {
			return errReply
		}
		if op := claims[position-1]; r.atText() {
			op.Claim, op.Err = 0, errors.New(r.text())
		} else {
			op.Claim = store.Claim(r.number())
		}
	}
	return err
}
