package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func backupSuite(b *bench) {
	events, ids := b.scaled(200_000), b.scaled(1_000_000)
	b.text(fmt.Sprintf("The store holds %s events of 512 bytes and %s ids, and there is no traffic. "+
		"Each command runs once, and the backup is restored into an empty store of the same kind.",
		humanize.Comma(int64(events)), humanize.Comma(int64(ids))))
	b.forEachStore("backup", func(tb testrig.TB, name string, kind storeKind) {
		filled := newStore(tb, kind, true)
		b.inStore(tb, name, "StoreEvents", events, filled)
		b.inStore(tb, name, "RememberIDs", ids, filled)
		from := setup{route: queueRoute(), store: kind, filled: filled, queued: true}.start(tb)
		to := setup{route: queueRoute(), store: kind, queued: true}.start(tb)

		file := filepath.Join(tb.TempDir(), "backup")
		b.timeCommand(name, from, "backup", file)
		info, err := os.Stat(file)
		check(tb, err)
		b.note(name, "MB in the backup", float64(info.Size())/1e6)
		b.timeCommand(name, to, "restore", file)
		if held := to.backlog(); held.Pending+held.Dead != int64(events) {
			tb.Fatalf("the restored store has %+v, want %d events", held, events)
		}
		if lines := b.timeCommand(name, from, "export"); lines != events {
			tb.Fatalf("the export has %d lines, want %d", lines, events)
		}
	})
}

// timeCommand notes how long a command takes, and returns how many lines it has printed.
func (b *bench) timeCommand(name string, s *server, command string, args ...string) int {
	var printed lineCounter
	var complaints strings.Builder
	// The rig's own way to run a command has a deadline, and keeps all that is printed.
	cmd := s.caddy.Cmd(context.Background(), append([]string{"webhook", command}, args...)...)
	cmd.Stdout, cmd.Stderr = &printed, &complaints
	began := time.Now()
	if err := cmd.Run(); err != nil {
		s.tb.Fatalf("%s: %v\n%s", command, err, &complaints)
	}
	b.note(name, "seconds for `caddy webhook "+command+"`", time.Since(began).Seconds())
	return int(printed)
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
