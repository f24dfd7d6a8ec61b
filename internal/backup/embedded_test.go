package backup

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
)

func TestFormat1FileIsRestoredAndLeftAsItWas(t *testing.T) {
	t.Parallel()
	unpacker, err := gzip.NewReader(bytes.NewReader(read(t, "../../testdata/format-1/embedded.db.gz")))
	check(t, err)
	content, err := io.ReadAll(unpacker)
	check(t, err)
	path, to := write(t, content), newSite(t)
	if found := NewLeftovers(filepath.Dir(path)).Unrestored(to); found == nil || !found.HasIDs || !found.HasEvents {
		t.Errorf("stranded: %+v", found)
	}
	to.restore(path)
	if b := to.backlog("shop", store.DefaultQueue); b.Pending != 2 || b.Dead != 1 || b.Delivered != 1 || !b.Settings.Paused() || !to.remembers("shop", "inline") {
		t.Errorf("restored %+v", b)
	}
	if dead, err := to.Gate("shop").Find(store.Key{Tenant: "acme", ID: "dead"}); err != nil || len(dead[0].History) != 1 || dead[0].History[0].Status != 500 {
		t.Errorf("the dead letter is %+v, %v", dead, err)
	}
	if !bytes.Equal(read(t, path), content) {
		t.Error("the file has changed")
	}
}

func TestOpenSaysWhyAFileWillNotDo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.send("a", "evt", 100_000, "one")
		newer := read(t, s.backUp(s.Store))
		newer[len(magic)]++
		for path, want := range map[string]string{
			write(t, []byte("localhost {\n}\n")): "neither",
			write(t, nil):                        "cut short",
			write(t, newer):                      "upgrade",
			write(t, read(t, s.path)[:40_000]):   "damaged",
			t.TempDir():                          "not a regular file",
			s.path:                               "in use",
		} {
			file, err := Open(path)
			if err == nil {
				_, err = file.Check(quietly)
				check(t, file.Close())
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestFileIsStrandedUntilItIsRestoredAsItIs(t *testing.T) {
	t.Parallel()
	defaultFolder, old, current := t.TempDir(), newSite(t), newSite(t)
	check(t, LeaveTrail(defaultFolder, old.path))
	check(t, LeaveTrail(defaultFolder, current.path))
	leftovers := NewLeftovers(defaultFolder)
	expect := func(when string, want bool) {
		t.Helper()
		for _, l := range []*Leftovers{leftovers, NewLeftovers(defaultFolder)} {
			if found := l.Unrestored(current); (found != nil) != want {
				t.Fatalf("%s: %+v", when, found)
			}
		}
	}
	use := func(change func(store.Gate) error) {
		old = openSite(t, old.path)
		check(t, change(old.Gate("a")))
		expect("while it is in use", false)
		old.stop()
		// File times can be too coarse to tell two quick writes apart.
		info, err := os.Stat(old.path)
		check(t, err)
		check(t, os.Chtimes(old.path, time.Time{}, info.ModTime().Add(time.Duration(store.NewToken()%1e9))))
	}
	old.stop()
	expect("while it is empty", false)
	use(func(g store.Gate) error { return g.Commit(store.Key{ID: "forgotten"}, time.Hour) })
	expect("with an id", true)
	use(func(g store.Gate) error { _, err := g.Forget(store.Key{ID: "forgotten"}); return err })
	expect("once the id is forgotten", false)
	use(func(g store.Gate) error { return g.Commit(store.Key{ID: "first"}, time.Hour) })

	file, err := Open(write(t, read(t, old.path)))
	check(t, err)
	defer file.Close()
	check(t, MarkRestored(current, file.Fingerprint))
	expect("once a copy has been restored", false)
	use(func(g store.Gate) error { return g.Commit(store.Key{ID: "second"}, time.Hour) })
	expect("once it has been used again", true)

	check(t, os.Remove(old.path))
	expect("once it is gone", false)
	check(t, os.WriteFile(filepath.Join(defaultFolder, bolt.FileName), bytes.Repeat([]byte("noise"), 9000), 0o600))
	expect("if the default file cannot be read", true)
}
