package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
)

// batchBytes is the size at which a batch is full. It is small enough to be sent and stored within
// seconds, and large enough for hundreds of events to share a sync.
const batchBytes = 1 << 20

// File is a backup or an embedded file, open for restoring. It is never changed.
type File struct {
	io.Closer
	// Fingerprint is that of an embedded file, for [MarkRestored]. It is empty for a backup.
	Fingerprint string

	// count reads the records in any order, and ordered has every event before any id.
	count   func(keep func(record) bool, progress func(Contents)) (Contents, error)
	ordered source
	// keep says which records the file seems to have.
	keep func(record) bool
}

// Open opens a backup, or the embedded file of a Caddy that has stopped using it.
func Open(path string) (*File, error) {
	// This comes first, because opening a named pipe would wait for a writer.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, which it must be to be checked before it is restored", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if !errors.Is(readStart(file), ErrNotBackup) {
		return openBackup(file, info.Size()), nil
	}
	if embedded := bolt.IsFile(file); file.Close() != nil || !embedded {
		return nil, fmt.Errorf("%s is neither a Webhook Gate backup nor an embedded file", path)
	}
	return openEmbedded(path, info.ModTime())
}

func openBackup(file *os.File, size int64) *File {
	copies := &latestCopies{records: func(emit func(record) error) error { return readStream(io.NewSectionReader(file, 0, size))(emit) }}
	only := func(kinds ...kind) source {
		return filtered(copies.current, func(r record) bool { return slices.Contains(kinds, r.kind()) })
	}
	return &File{Closer: file, count: copies.count, keep: everyRecord, ordered: inTurn(only(pauseKind, eventKind), only(idsKind, blockKind))}
}

// openEmbedded takes lastWrite for the time at which the file's events stopped ageing.
func openEmbedded(path string, lastWrite time.Time) (*File, error) {
	closed, err := bolt.OpenClosed(path)
	if err != nil {
		if _, cause := bolt.Peek(path); errors.Is(cause, bolt.ErrLocked) {
			err = fmt.Errorf("%s is in use by a running Caddy; stop that one, or use `caddy webhook backup` on it", path)
		}
		return nil, err
	}
	glimpse, err := bolt.Peek(path)
	if err != nil {
		return nil, errors.Join(err, closed.Close())
	}
	known := pauses{}
	all := inTurn(
		func(emit func(record) error) error {
			return closed.EachQueue(func(gate, queue string, settings store.Settings) error {
				known[Queue{gate, queue}] = settings.Pauses
				return emitPause(emit, Queue{gate, queue}, settings)
			})
		},
		func(emit func(record) error) error {
			return closed.EachEvent(func(gate string, entries []store.Entry, request []byte) error {
				return known.emitEvent(emit, gate, entries, request, lastWrite)
			})
		},
		func(emit func(record) error) error {
			return closed.EachID(func(gate string, list []store.RememberedID) error { return emit(&ids{gate, list}) })
		},
		func(emit func(record) error) error {
			return closed.EachBlock(func(gate string, b store.Block) error { return emit(&block{gate, b}) })
		},
	)
	countAll := func(keep func(record) bool, progress func(Contents)) (Contents, error) {
		return count(filtered(all, keep), progress)
	}
	return &File{Closer: closed, Fingerprint: glimpse.Fingerprint, count: countAll, keep: everyRecord, ordered: all}, nil
}

func inTurn(sources ...source) source {
	return func(emit func(record) error) error {
		for _, records := range sources {
			if err := records(emit); err != nil {
				return err
			}
		}
		return nil
	}
}

func filtered(records source, keep func(record) bool) source {
	return func(emit func(record) error) error {
		return records(func(r record) error {
			if !keep(r) {
				return nil
			}
			return emit(r)
		})
	}
}

// SkipDelivered makes the file seem to lack the events that all their queues have delivered. Their ids
// and their history stay.
func (f *File) SkipDelivered() {
	f.keep = func(r record) bool {
		v, isEvent := r.(*event)
		return !isEvent || v.undelivered()
	}
}

// Check reads all of the file, and fails if it is cut or damaged. A single damaged event of an embedded
// file is no failure, and is reported in the contents.
func (f *File) Check(progress func(Contents)) (Contents, error) { return f.count(f.keep, progress) }

// Batches passes the file to send, in batches for [Merge]. Each must be merged before the next, because
// all events come before any id: the file's own ids would otherwise hide its events. The last batch may
// be empty. A batch is valid only during the call.
func (f *File) Batches(send func(batch []byte, last bool) error) error {
	var content bytes.Buffer
	w := newWriter(&content)
	flush := func(last bool) error {
		if err := w.close(); err != nil {
			return err
		}
		err := send(content.Bytes(), last)
		content.Reset()
		w = newWriter(&content)
		return err
	}
	err := filtered(f.ordered, f.keep)(func(r record) error {
		if err := w.write(r); err != nil || w.written < batchBytes {
			return err
		}
		return flush(false)
	})
	if err != nil {
		return err
	}
	return flush(true)
}
