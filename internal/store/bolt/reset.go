package bolt

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/localfile"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// resetMemo has the time at which the file was made in place of one that had vanished. It is in the file
// so that it outlasts a restart, and goes when the old file is put back.
const resetMemo = "reset"

// OpenTracked is [Open], and records in localFolder that the file exists. If a file that was recorded is
// missing, the health of the new one has a Reset.
func OpenTracked(path, localFolder string, around func(commit func() error) error) (*Store, error) {
	existence, existed := localfile.Open[bool](localFolder, localfile.Store, path)
	_, missing := os.Stat(path)
	s, err := Open(path, around)
	if errors.Is(err, store.ErrDamaged) {
		// The error tells the operator to move the file away, so its absence will be no news.
		existence.Write(false)
	}
	if err != nil {
		return nil, err
	}
	existence.Write(true)
	if existed && errors.Is(missing, fs.ErrNotExist) {
		s.reset = time.Now()
		value, _ := s.reset.MarshalText()
		// If this fails, the reset is still shown until the next restart.
		_, _ = s.WriteMemo(resetMemo, store.Memo{Version: store.NewToken(), Value: value}, 0)
	} else if memo, err := s.ReadMemo(resetMemo); err == nil {
		_ = s.reset.UnmarshalText(memo.Value) // most files have none
	}
	return s, nil
}
