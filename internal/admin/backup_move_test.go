package admin

import (
	"bytes"
	"path/filepath"
	"sync"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/backup"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// beforeGate is a store that does something just before one gate is first asked for.
type beforeGate struct {
	store.Store
	gate string
	do   func()
}

func (s beforeGate) Gate(name string) store.Gate {
	if name == s.gate {
		s.do()
	}
	return s.Store.Gate(name)
}

func TestBackupHasAnEventThatAReplayMovesMeanwhile(t *testing.T) {
	t.Parallel()
	r := newBulkRig(t)
	r.add("b", "", "moved")
	r.add("a", "", "later")
	reading := beforeGate{r.Store, "b", sync.OnceFunc(func() {
		r.repeat(r.Replay, ActionRequest{Filter: Filter{Gate: "b", State: "pending"}, To: "a"})
	})}
	var stream bytes.Buffer
	if err := backup.Write(t.Context(), &stream, reading, nil); err != nil {
		t.Fatal(err)
	}
	r.expect("a", "moved", "later")
	if saved, err := backup.Save(filepath.Join(t.TempDir(), "backup"), &stream, func(backup.Contents) {}); err != nil || saved.Events != 2 {
		t.Errorf("saved %+v, %v", saved, err)
	}
}
