package bolt

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// readClosed returns a line for each thing in a file. Versions are left out, since a migration makes new ones.
func readClosed(t *testing.T, path string) string {
	var lines strings.Builder
	line := func(parts ...any) error {
		_, err := fmt.Fprintln(&lines, parts...)
		return err
	}
	before := testrig.ReadFile(t, path)
	c, err := OpenClosed(path)
	must(t, err)
	must(t, errors.Join(
		c.EachID(func(gate string, ids []store.RememberedID) error {
			return line("ids of", strconv.Quote(gate), len(ids))
		}),
		c.EachQueue(func(gate, queue string, settings store.Settings) error {
			return line(gate, queue, "paused", settings.Paused())
		}),
		c.EachEvent(func(gate string, entries []store.Entry, request []byte) error {
			e := entries[0]
			return line(gate, e.ID, e.State, e.Seq, e.Queue, e.Since, e.Due, e.History, len(entries), request)
		}),
		c.EachBlock(func(gate string, block store.Block) error { return line(gate, "block", block.ID, len(block.Notes)) }),
		c.Close()))
	if testrig.ReadFile(t, path) != before {
		t.Error("reading has changed the file")
	}
	return lines.String()
}

func TestClosedFileReadsTheSameBeforeAndAfterItsMigration(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs enough events for two transactions")
	}
	t.Parallel()
	path := releasedFile(t)
	edit(t, path, func(tx *bbolt.Tx) (err error) {
		for n := range migratedAtOnce + 10 {
			err = errors.Join(err, putOld(tx, n, strconv.Itoa(n%migratedAtOnce), []byte("request")))
		}
		if plan, _ := planMigration(tx, 3); len(plan.superseded) != 10 {
			t.Errorf("three passes found %d superseded records", len(plan.superseded))
		}
		return err
	})
	want := readClosed(t, path)
	for _, part := range []string{`ids of "" 2`, "shop default paused true", "shop dead dead", "shop kept delivered"} {
		if !strings.Contains(want, part) {
			t.Errorf("%q is missing", part)
		}
	}
	var migrated bool
	s, err := Open(path, func(commit func() error) error {
		err := commit()
		got := readClosed(t, testrig.WriteFile(t, filepath.Join(t.TempDir(), FileName), testrig.ReadFile(t, path)))
		if got != want && !migrated {
			t.Errorf("after a step of the migration:\n%.1500s\nbefore:\n%.1500s", got, want)
		}
		return err
	})
	must(t, err)
	migrated = true
	must(t, s.Gate("inline").Commit(store.Key{ID: "a"}, time.Hour))
	_, err = s.Gate("inline").WriteBlocks([]store.BlockWrite{{Block: store.Block{ID: 7, Version: 1, Notes: make([]byte, 5000)}}})
	must(t, errors.Join(err, s.Close()))
	if got := readClosed(t, path); !strings.Contains(got, `ids of "inline" 1`) || !strings.HasSuffix(got, "inline block 7 5000\n") {
		t.Error("the new id or the block is missing")
	}
}
