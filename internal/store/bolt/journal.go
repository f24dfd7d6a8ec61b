package bolt

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// notesChunk lets four chunks of a block's notes fill a page. With small values, a block that has grown
// dirties only its last page, and history needs no runs of free pages, which a full disk may not have.
const notesChunk = 2000

// errNoRoomForHistory is the answer to writes that would add to history, in the time after a write has failed.
var errNoRoomForHistory = errors.New("the disk is full or failing, so no history is added")

func blockPrefix(gate string) []byte { return slices.Clip(store.Encoder(nil).Text(gate).Seal()) }

func blockKey(gate string, id store.Seq) []byte { return appendNumber(blockPrefix(gate), id) }

// gateOfBlock returns false for a damaged key.
func gateOfBlock(key []byte) (string, bool) {
	d := store.Open(key[:max(0, len(key)-numberSize)])
	gate := d.Text()
	return gate, d.Close() == nil
}

// notesPrefix has a hash in place of the gate's name, so that all chunks take the same room.
func notesPrefix(gate string, id store.Seq) []byte {
	sum := sha256.Sum256([]byte(gate))
	return slices.Clip(appendNumber(sum[:numberSize], id))
}

// decodeBlock leaves out the notes. A damaged block has no index, and a version by which it can be deleted.
func decodeBlock(key, sealed []byte) store.Block {
	id, d := seqAt(key[len(key)-numberSize:]), store.Open(sealed)
	block := store.Block{ID: id, Version: store.Token(d.Int()), Size: d.Int(), Index: bytes.Clone(d.Bytes())}
	if d.Close() != nil {
		return store.Block{ID: id, Version: store.VersionOf(sealed), Size: int64(len(sealed))}
	}
	return block
}

// findBlock returns the zero Block if there is none.
func findBlock(tx *bbolt.Tx, gate string, id store.Seq) store.Block {
	key := blockKey(gate, id)
	if sealed := tx.Bucket(blocksBucket).Get(key); sealed != nil {
		return decodeBlock(key, sealed)
	}
	return store.Block{}
}

func withNotes(tx *bbolt.Tx, gate string, block store.Block) store.Block {
	block.Notes = appendChunks(make([]byte, 0, block.Size), tx.Bucket(notesBucket), notesPrefix(gate, block.ID))
	return block
}

// eachBlock visits all gates' blocks, without their notes.
func eachBlock(tx *bbolt.Tx, visit func(gate string, block store.Block) error) error {
	if tx.Bucket(blocksBucket) == nil {
		return nil
	}
	return tx.Bucket(blocksBucket).ForEach(func(key, sealed []byte) error {
		if gate, intact := gateOfBlock(key); intact {
			return visit(gate, decodeBlock(key, sealed))
		}
		return nil
	})
}

func (s *Store) loadJournal(tx *bbolt.Tx) {
	_ = eachBlock(tx, func(gate string, block store.Block) error {
		s.gate(gate).history.add(1, block.Size)
		return nil
	})
}

// ListBlocks implements [store.Journal].
func (g *gate) ListBlocks(after store.Seq, limit int) (blocks []store.Block, total int64, err error) {
	err = g.store.view(func(tx *bbolt.Tx) error {
		cursor, prefix := tx.Bucket(blocksBucket).Cursor(), blockPrefix(g.name)
		for key, sealed := cursor.Seek(blockKey(g.name, max(0, after+1))); bytes.HasPrefix(key, prefix) && len(blocks) < limit; key, sealed = cursor.Next() {
			blocks = append(blocks, decodeBlock(key, sealed))
		}
		return nil
	})
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	return blocks, g.history.bytes, err
}

// ReadBlocks implements [store.Journal].
func (g *gate) ReadBlocks(ids []store.Seq) (blocks []store.Block, err error) {
	err = g.store.view(func(tx *bbolt.Tx) error {
		for _, id := range ids {
			if block := findBlock(tx, g.name, id); block.Version != 0 {
				blocks = append(blocks, withNotes(tx, g.name, block))
			}
		}
		return nil
	})
	return blocks, err
}

// WriteBlocks implements [store.Journal]. If the writes fail as optional ones, those that add nothing are made
// like any other write, and so can use the reserve. Alongside an error, made tells which those were.
func (g *gate) WriteBlocks(writes []store.BlockWrite) (made []bool, err error) {
	var refusal error
	made = make([]bool, len(writes))
	write := func(c *change, mayGrow bool) {
		refusal = nil
		for i := range writes {
			w := &writes[i]
			old := findBlock(c.tx, g.name, w.ID)
			grows := len(w.Notes) > 0 && int64(len(w.Index)+len(w.Notes)) > old.Size
			switch made[i] = old.Version == w.Replaces; {
			case !made[i]:
				made[i] = old.Version != 0 && old.Version == w.Version
			case grows && !mayGrow:
				made[i], refusal = false, errNoRoomForHistory
			default:
				c.grows = c.grows || grows
				c.replaceBlock(g, old, &w.Block)
			}
		}
	}
	s := g.store
	if s.writeOptional(func(c *change) { write(c, s.writeErr == nil && !c.now.Before(s.historyFrom)) }) != nil {
		if err := s.write(0, func(c *change) { write(c, false) }); err != nil {
			return make([]bool, len(writes)), err
		}
	}
	return made, refusal
}

// replaceBlock deletes the block if to has no notes.
func (c *change) replaceBlock(g *gate, old store.Block, to *store.Block) {
	prefix, chunks := notesPrefix(g.name, to.ID), uint32(0)
	for chunk := range slices.Chunk(to.Notes, notesChunk) {
		if key := binary.BigEndian.AppendUint32(prefix, chunks); !bytes.Equal(c.tx.Bucket(notesBucket).Get(key), chunk) {
			c.wrote(c.append(notesBucket, key, chunk))
		}
		chunks++
	}
	c.wrote(c.deleteFrom(notesBucket, prefix, binary.BigEndian.AppendUint32(prefix, chunks)))
	if old.Version != 0 {
		c.landed = append(c.landed, func() { g.history.add(-1, old.Size) })
	}
	if chunks == 0 {
		c.wrote(c.delete(blocksBucket, blockKey(g.name, to.ID)))
		return
	}
	size := int64(len(to.Index) + len(to.Notes))
	c.wrote(c.append(blocksBucket, blockKey(g.name, to.ID), store.Encoder(nil).Int(int64(to.Version)).Int(size).Bytes(to.Index).Seal()))
	c.landed = append(c.landed, func() { g.history.add(1, size) })
}
