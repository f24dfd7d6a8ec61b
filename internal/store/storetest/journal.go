package storetest

import (
	"bytes"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// block has notes of that length, whose bytes differ from those of any other block.
func block(id store.Seq, length int) store.Block {
	b := store.Block{ID: id, Version: store.NewToken(), Index: []byte("\x00index"), Notes: make([]byte, length)}
	for i := range b.Notes {
		b.Notes[i] = byte(uint64(b.Version)>>8 + uint64(i%251))
	}
	b.Size = int64(len(b.Index) + length)
	return b
}

func (f *fixture) writeBlock(b store.Block, replaces store.Token, want bool) {
	f.Helper()
	made, err := f.gate.WriteBlocks([]store.BlockWrite{{Block: b, Replaces: replaces}})
	f.must(err)
	same(f, "made", made, []bool{want})
}

// expectBlocks expects these to be all of the gate's blocks.
func (f *fixture) expectBlocks(want ...store.Block) {
	f.Helper()
	listed, total, err := f.gate.ListBlocks(0, 100)
	f.must(err)
	equal(f, "blocks", len(listed), len(want))
	for i, b := range want {
		read, err := f.gate.ReadBlocks([]store.Seq{b.ID})
		f.must(err)
		equal(f, "notes are as written", len(read) == 1 && bytes.Equal(read[0].Notes, b.Notes), true)
		b.Notes, read[0].Notes = nil, nil
		same(f, "listed", listed[i], b)
		same(f, "read", read[0], b)
		total -= b.Size
	}
	equal(f, "bytes beyond those of the blocks", total, 0)
}

func (f *fixture) expectGates(want ...string) {
	f.Helper()
	gates, err := f.store.Gates()
	f.must(err)
	same(f, "gates", gates, want)
}

func (f *fixture) writeMemo(name string, memo store.Memo, replaces store.Token, want bool) {
	f.Helper()
	made, err := f.store.WriteMemo(name, memo, replaces)
	f.must(err)
	equal(f, "made", made, want)
}

func (f *fixture) expectMemo(name string, want store.Memo) {
	f.Helper()
	memo, err := f.store.ReadMemo(name)
	f.must(err)
	same(f, "memo "+name, memo, want)
}

var journalCases = map[string]func(*fixture){
	"a block is replaced only by a write that names its version": func(f *fixture) {
		first, grown, shrunk := block(5, 100), block(5, 50_000), block(5, 4000)
		f.writeBlock(first, 9, false)
		f.expectBlocks()
		f.writeBlock(first, 0, true)
		f.writeBlock(first, 0, true)
		f.writeBlock(grown, 0, false)
		f.expectBlocks(first)
		f.writeBlock(grown, first.Version, true)
		f.expectBlocks(grown)
		f.writeBlock(shrunk, first.Version, false)
		f.writeBlock(shrunk, grown.Version, true)
		f.reopen()
		f.expectBlocks(shrunk)
		f.writeBlock(store.Block{ID: 5, Version: 7}, grown.Version, false)
		f.writeBlock(store.Block{ID: 5, Version: 7}, shrunk.Version, true)
		f.writeBlock(grown, shrunk.Version, false)
		f.expectBlocks()
	},
	"blocks are listed by id and read as asked": func(f *fixture) {
		now := store.SeqAt(f.start)
		a, b, c := block(now, 1), block(now+1, 2000), block(now+2, 2001)
		made, err := f.gate.WriteBlocks([]store.BlockWrite{{Block: c}, {Block: block(9, 9), Replaces: 9}, {Block: a}, {Block: b}})
		f.must(err)
		same(f, "made", made, []bool{true, false, true, true})
		f.expectBlocks(a, b, c)
		page, total, err := f.gate.ListBlocks(a.ID, 1)
		f.must(err)
		equal(f, "the page has the second alone", len(page) == 1 && page[0].ID == b.ID, true)
		equal(f, "total", total, a.Size+b.Size+c.Size)
		read, err := f.gate.ReadBlocks([]store.Seq{c.ID, 9, a.ID})
		f.must(err)
		same(f, "read", read, []store.Block{c, a})
	},
	"history is a gate's own and is enough to name it": func(f *fixture) {
		mine, theirs := block(5, 10), block(5, 20)
		f.writeBlock(mine, 0, true)
		f.gate = f.store.Gate("gate2")
		f.expectBlocks()
		f.writeBlock(theirs, 0, true)
		f.expectBlocks(theirs)
		f.expectGates("gate", "gate2")
		f.reopen()
		f.expectGates("gate", "gate2")
		f.expectBlocks(mine)
	},
	"a memo is replaced only by a write that names its version": func(f *fixture) {
		first := store.Memo{Version: store.NewToken(), Value: []byte("\x00\xff")}
		second := store.Memo{Version: 1<<64 - 1, Value: bytes.Repeat([]byte("2"), 300<<10)}
		f.expectMemo("a", store.Memo{})
		f.writeMemo("a", first, 9, false)
		f.writeMemo("a", first, 0, true)
		f.writeMemo("a", first, 0, true)
		f.writeMemo("a", second, 0, false)
		f.expectMemo("a", first)
		f.expectMemo("b", store.Memo{})
		f.writeMemo("a", second, first.Version, true)
		f.reopen()
		f.expectMemo("a", second)
		f.writeMemo("a", store.Memo{Version: 3}, first.Version, false)
		f.writeMemo("a", store.Memo{Version: 3}, second.Version, true)
		f.expectMemo("a", store.Memo{})
	},
}
