package bolt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// operation is one caller's durable write, in a transaction that it shares with others.
type operation struct {
	// bytes is the size of the body that it may store.
	bytes int
	// run runs a second time if the transaction fails, so it must set all of its results each time.
	run func(*change)
	// alone, which an operation has in place of run, is called while no transaction can write.
	alone func() error
	// forOptional marks an operation that only starts a transaction for the optional writes.
	forOptional bool
	err         error
}

// transactionBytes bounds the bodies in one transaction, since bbolt copies them all to the heap in
// order to commit. A larger body has a transaction to itself.
const transactionBytes = 4 << 20

// delayAfterFailure is how long new events are refused after a write has failed. Each failed
// transaction makes bbolt rescan the whole file, so on a full disk a try for every request would
// starve the deliveries that can free some room.
const delayAfterFailure = time.Second

// write runs one operation. Without an error, all that it wrote and all that it read is durable.
func (s *Store) write(bytes int, run func(*change)) error {
	op := &operation{bytes: bytes, run: run}
	s.writes.Do(op)
	return op.err
}

// betweenWrites runs do as a batch would, with the same rights. Writers wait for it, so it must be brief.
func (s *Store) betweenWrites(do func() error) error {
	op := &operation{alone: do}
	s.writes.Do(op)
	return op.err
}

func (s *Store) runBatch(ops []*operation) {
	defer s.busySince.Store(nil)
	for len(ops) > 0 {
		s.busySince.Store(new(time.Now()))
		if ops[0].alone != nil {
			ops[0].err, ops = ops[0].alone(), ops[1:]
			continue
		}
		count := 1
		for bytes := ops[0].bytes; count < len(ops) && ops[count].alone == nil && bytes+ops[count].bytes <= transactionBytes; count++ {
			bytes += ops[count].bytes
		}
		err := s.transactOrMakeRoom(ops[:count])
		for _, op := range ops[:count] {
			op.err = err
		}
		ops = ops[count:]
	}
}

// transactOrMakeRoom tries again after a failure, whose likely cause is a full disk. First the optional
// writes are left out, and then history is given up. After that the failure goes on record, so that new events
// are refused. If the other writes fail even so, they are given the reserve.
func (s *Store) transactOrMakeRoom(ops []*operation) error {
	optional, shed, recorded := s.takeOptional(ops), int64(firstShed), false
	for {
		all := slices.Clip(ops)
		for _, r := range optional {
			all = append(all, &r.operation)
		}
		landed, err := s.transact(all)
		for _, r := range optional {
			r.done <- err
		}
		if err == nil {
			return nil
		}
		if isFull(err) {
			s.historyFrom = time.Now().Add(historyDelay)
		}
		final := landed || errors.Is(err, store.ErrNotDurable)
		if !final && (len(optional) > 0 || isFull(err) && s.shedHistory(shed)) {
			optional, shed = nil, min(2*shed, mostShed)
			continue
		}
		s.mu.Lock()
		s.writeErr, s.failedAt = err, time.Now()
		s.mu.Unlock()
		if final || recorded && !s.spendReserve() {
			return err
		}
		recorded = true
	}
}

// transact runs operations in one transaction, and brings memory into line with the file.
func (s *Store) transact(ops []*operation) (landed bool, err error) {
	c := &change{
		store: s, writer: &writer{}, now: time.Now(),
		ids: map[store.Digest]notedID{}, keys: map[store.Digest]store.Seq{}, settings: map[*queue]*store.Settings{},
		deliveries: map[deliveryRef]written{}, reserved: map[store.Digest]bool{}, bytes: map[sum]int64{},
	}
	if s.copying {
		c.touched = map[place]struct{}{}
	}
	if s.writeErr != nil && c.now.Sub(s.failedAt) < delayAfterFailure {
		c.refusal = s.writeErr
	}
	// The file's name is checked after the sync, which is when it matters. After a failure it is checked
	// beforehand too, so that nothing more goes into a file that is known to be lost.
	if s.writeErr != nil {
		err = s.keepName()
	}
	if err == nil {
		landed, err = s.update(func(tx *bbolt.Tx) (bool, error) { return c.run(tx, ops) })
	}
	if err == nil {
		err = s.keepName()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if landed {
		for _, do := range c.landed {
			do()
		}
		s.unsynced = err != nil
		maps.Copy(s.touched, c.touched)
	}
	for _, do := range c.finally {
		do()
	}
	for digest := range c.reserved {
		s.endWriting(digest)
	}
	if err != nil {
		return landed, err
	}
	if landed {
		s.committedAt = time.Now()
	}
	// A full disk takes small changes for a long time, so only growth shows that it has room again.
	if landed && c.refusal == nil && (c.grows || !isFull(s.writeErr)) || errors.Is(s.writeErr, store.ErrNotDurable) {
		s.writeErr = nil
	}
	return landed, nil
}

// run fills the transaction, and reports whether it must be committed. After a failed sync even an
// empty one must be, since an answer such as "this event exists" may rest on what that sync left undone.
func (c *change) run(tx *bbolt.Tx, ops []*operation) (commit bool, err error) {
	c.tx = tx
	for _, op := range ops {
		op.run(c)
	}
	c.writeIDs()
	if c.grows {
		c.wrote(fillReserve(tx, c.store.pending))
	}
	return c.dirty || c.store.unsynced, c.err
}

// update runs a write transaction, and commits it if fill says so. It reports whether the file has
// the transaction, which can be so despite an error: when the last sync fails, bbolt has already written
// all of it, and later transactions build on it.
func (s *Store) update(fill func(*bbolt.Tx) (commit bool, err error)) (landed bool, err error) {
	if err := s.checkLength(); err != nil {
		return false, err
	}
	var tx *bbolt.Tx
	if err := reportingDamage(func() (err error) { tx, err = s.db.Begin(true); return err }); errors.Is(err, store.ErrDamaged) {
		return false, s.noteLoss(err)
	} else if err != nil {
		return false, err
	}
	id, committing := tx.ID(), false
	if id <= s.lastTx {
		return false, errors.Join(s.noteLoss(errors.New("it has gone back to an earlier state")), tx.Rollback())
	}
	defer func() {
		if landed {
			s.lastTx = id
		}
	}()
	err = reportingDamage(func() (err error) {
		defer tx.Rollback() //nolint:errcheck // it fails only if the transaction is already over
		if committing, err = fill(tx); err != nil || !committing {
			return err
		}
		return s.around(tx.Commit)
	})
	if err == nil {
		return committing, nil
	}
	_ = s.view(func(tx *bbolt.Tx) error {
		landed = tx.ID() == id
		return nil
	})
	return landed, err
}

func (s *Store) view(read func(*bbolt.Tx) error) error {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	if loss := s.loss.Load(); loss != nil {
		return loss
	}
	err := s.file.view(read)
	if errors.Is(err, store.ErrDamaged) {
		return cmp.Or(s.checkLength(), err)
	}
	return err
}

// reportingDamage turns a panic into an error, so that the server keeps running. bbolt panics on a
// damaged page, and a bucket whose name is damaged is nil. The file is mapped into memory, so a bad
// sector shows as a memory fault, which is made a panic too.
func reportingDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", store.ErrDamaged, cause)
		}
	}()
	return use()
}
