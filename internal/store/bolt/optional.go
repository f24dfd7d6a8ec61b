package bolt

import (
	"bytes"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// History yields to all other writes. It joins their transactions, and it is the first thing
// to go when the disk is full.
const (
	// optionalWait is how long an optional write waits for a transaction.
	optionalWait = 100 * time.Millisecond
	// historyDelay is how long history does not grow once the disk has been found full. Each failed try
	// makes bbolt rescan the file, and the other writes would wait for that.
	historyDelay = 30 * time.Second
	// firstShed and mostShed bound the bytes of history that are given up at once. The amount doubles
	// with each failure of the same write.
	firstShed, mostShed = 512 << 10, 32 << 20
)

// optionalWrite is an operation that gets one try, and whose failure is not that of the others in its transaction.
type optionalWrite struct {
	operation
	done chan error
}

// writeOptional runs an operation in the next transaction, and starts one only if no other writer does.
func (s *Store) writeOptional(run func(*change)) error {
	r := &optionalWrite{operation{run: run}, make(chan error, 1)}
	s.mu.Lock()
	s.optional = append(s.optional, r)
	// Unless others have just written twice, the store is unlikely to get a write soon. The note of a lone
	// event follows that event's own write, and a crash could lose it for as long as it waited.
	wait := optionalWait - time.Since(s.othersAt[0])
	s.mu.Unlock()
	if wait > 0 {
		select {
		case err := <-r.done:
			return err
		case <-time.After(optionalWait):
		}
	}
	s.writes.Do(&operation{run: func(*change) {}, forOptional: true})
	return <-r.done
}

// takeOptional returns the optional writes that are to join the transaction of ops.
func (s *Store) takeOptional(ops []*operation) (optional []*optionalWrite) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(ops, func(op *operation) bool { return !op.forOptional }) {
		s.othersAt = [2]time.Time{s.othersAt[1], time.Now()}
	}
	optional, s.optional = s.optional, nil
	return optional
}

// shedHistory deletes about that many bytes of history, and reports whether it could delete any. Even
// deleting needs a few free pages, for which it may spend the reserve.
func (s *Store) shedHistory(amount int64) bool {
	for len(s.gatesWithHistory()) > 0 {
		landed, err := s.transact([]*operation{{run: func(c *change) { c.shed(amount) }}})
		if err == nil || landed {
			return landed
		}
		if !isFull(err) || !s.spendReserve() {
			break
		}
	}
	return false
}

// gatesWithHistory is exact for a change, since only changes alter the counts.
func (s *Store) gatesWithHistory() (gates []*gate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.gates {
		if g.history.count > 0 {
			gates = append(gates, g)
		}
	}
	return gates
}

// shed deletes the oldest blocks of all gates.
func (c *change) shed(amount int64) {
	gates := c.store.gatesWithHistory()
	for amount > 0 && c.err == nil {
		var oldest store.Block
		var owner *gate
		for _, g := range gates {
			prefix := blockPrefix(g.name)
			if key, sealed := c.tx.Bucket(blocksBucket).Cursor().Seek(prefix); bytes.HasPrefix(key, prefix) {
				if block := decodeBlock(key, sealed); owner == nil || block.ID < oldest.ID {
					oldest, owner = block, g
				}
			}
		}
		if owner == nil {
			return
		}
		c.replaceBlock(owner, oldest, &store.Block{ID: oldest.ID})
		amount -= oldest.Size
	}
}
