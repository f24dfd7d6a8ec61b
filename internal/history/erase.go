package history

import (
	"errors"
	"slices"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// maxEraseRounds bounds the tries at blocks that their writers keep changing meanwhile.
const maxEraseRounds = 8

// Erase removes every note of the events with these keys, which [View.Keys] finds for an id or a subject.
// It returns those that had any. The notes that other nodes have yet to write are out of its reach, as are
// those that the store has refused. So [AnnounceErasure] must come [FlushInterval] before it.
func (h *History) Erase(keys ...store.Key) (had []store.Key, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	// A note that is left in memory would bring the event back.
	_ = h.Flush() // a full store refuses new notes, but still lets blocks shrink
	blocks, _, err := h.catalog.refresh(h.store)
	if err != nil {
		return nil, err
	}
	found, ids := map[store.Key]bool{}, make([]string, len(keys))
	for i, key := range keys {
		found[key], ids[i] = false, key.ID
	}
	var suspects []store.Seq
	wanted := newSieve(ids...)
	for i := range blocks {
		if blocks[i].damaged || wanted.catches(&blocks[i]) {
			suspects = append(suspects, blocks[i].id)
		}
	}
	for chunk := range slices.Chunk(suspects, blocksAtOnce) {
		if err := h.eraseFrom(chunk, found); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key store.Key) bool { return !found[key] }), nil
}

// eraseFrom rewrites blocks without the notes of the keys in found, and marks the keys that it finds.
func (h *History) eraseFrom(ids []store.Seq, found map[store.Key]bool) error {
	for range maxEraseRounds {
		blocks, err := h.store.ReadBlocks(ids)
		if err != nil {
			return err
		}
		var writes []store.BlockWrite
		for i := range blocks {
			if block, changed := without(&blocks[i], found); changed {
				writes = append(writes, store.BlockWrite{Block: block, Replaces: blocks[i].Version})
			}
		}
		if len(writes) == 0 {
			return nil
		}
		// Whether each write was made shows when the blocks are read again.
		if _, err := h.store.WriteBlocks(writes); err != nil {
			return err
		}
	}
	return errors.New("the history keeps changing")
}

func without(block *store.Block, found map[store.Key]bool) (_ store.Block, changed bool) {
	x := decodeIndex(block)
	notes, err := decodeNotes(block)
	if x.damaged || err != nil {
		// Nobody can tell what is in a damaged block, and nobody can read it, so it goes as a whole.
		return store.Block{ID: block.ID}, true
	}
	for i := range notes {
		if _, wanted := found[notes[i].Key]; wanted && notes[i].Kind != blank {
			found[notes[i].Key], notes[i], changed = true, Note{}, true
		}
	}
	return seal(x, notes), changed
}
