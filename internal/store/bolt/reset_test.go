package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func TestOnlyAFileThatVanishedUnannouncedIsAReset(t *testing.T) {
	t.Parallel()
	path, localFolder := filepath.Join(t.TempDir(), FileName), t.TempDir()
	start := func(when string, wantReset bool) time.Time {
		t.Helper()
		s, err := OpenTracked(path, localFolder, nil)
		must(t, err)
		reset := s.Health().Reset
		if must(t, s.Close()); reset.IsZero() == wantReset {
			t.Errorf("%s, the reset is at %v", when, reset)
		}
		return reset
	}
	start("at first", false)
	start("after a restart", false)

	must(t, os.Rename(path, path+".away"))
	if found, again := start("without the file", true), start("after another restart", true); !again.Equal(found) {
		t.Errorf("the reset moved from %v to %v", found, again)
	}
	must(t, os.Rename(path+".away", path))
	start("with the file put back", false)

	must(t, os.Truncate(path, 0))
	if _, err := OpenTracked(path, localFolder, nil); !errors.Is(err, store.ErrDamaged) {
		t.Fatalf("an empty file gives %v", err)
	}
	must(t, os.Remove(path))
	start("with a damaged file moved away", false)
}
