package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// FileName is the name of the store's file in the data folder.
const FileName = "webhook_gate.db"

// The buckets. Numbers in keys are big-endian, so keys sort by time.
var (
	// "format" → version, and fullKey
	metaBucket = []byte("meta")
	// expiry, sequence → the digests committed together with that expiry, and their gate
	idsBucket = []byte("ids")
	// summaryKey → store.Summary, followed by each deliveryKey → store.Delivery
	eventsBucket = []byte("events")
	// sequence number, and the number of each chunk but the first → a chunk of a store.Request
	requestsBucket = []byte("requests")
	// digest → sequence number, for each event with nothing pending, and for a while longer (leftovers.go)
	keysBucket = []byte("keys")
	// the listKeys of each delivery that is not pending, of which the first → its Since and Size
	listsBucket = []byte("lists")
	// queueKey → store.Settings
	settingsBucket = []byte("settings")
	// the end of a group's delay, and whose it is → nothing
	delaysBucket = []byte("delays")
	// blockKey → a block of history, without its notes
	blocksBucket = []byte("blocks")
	// notesPrefix, and the number of the chunk → a chunk of a block's notes
	notesBucket = []byte("notes")
	// name → store.Memo
	memosBucket = []byte("memos")
	// padding, which a probe writes and deletes
	probeBucket = []byte("probe")
	// the first part of the reserve
	reserveBucket = []byte("reserve")

	formatKey   = []byte("format")
	dataBuckets = [][]byte{
		metaBucket, idsBucket, eventsBucket, requestsBucket, keysBucket, listsBucket, settingsBucket, delaysBucket,
		blocksBucket, notesBucket, memosBucket,
	}
)

// lockTimeout is how long to wait for the file, which a process that is exiting may still have
// locked.
const lockTimeout = 3 * time.Second

// explainOpening returns an error that tells the operator what to do.
func explainOpening(path string, err error) error {
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is locked by another process; stop that one, or give each Caddy its own data_dir", path)
	case errors.Is(err, store.ErrDamaged):
		return fmt.Errorf("%s is damaged and was left untouched; restore a backup, or move it away to start with no ids or events: %w", path, err)
	}
	return fmt.Errorf("opening %s: %w", path, err)
}

// open creates the file if there is none, checks it and reads it. Only then does it open the file for
// writing, so that a damaged one stays as it was found.
func (s *Store) open() error {
	info, err := os.Stat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = createFile(s.path, writeEmpty)
	} else if err == nil && info.Size() == 0 {
		// createFile never leaves an empty file, so this one has lost its content. bbolt would take it
		// for a new database, and the loss would go unnoticed.
		err = fmt.Errorf("%w: the file is empty", store.ErrDamaged)
	}
	if err != nil {
		return err
	}
	checked, err := openChecked(s.path)
	if err != nil {
		return err
	}
	var unfinished *migration
	var incomplete bool
	err = checked.view(func(tx *bbolt.Tx) (err error) {
		s.lastTx, incomplete = tx.ID(), slices.ContainsFunc(dataBuckets, func(name []byte) bool { return tx.Bucket(name) == nil })
		if err := s.loadIDs(tx); err != nil {
			return err
		}
		if unfinished, err = planMigration(tx, 1); err != nil || unfinished != nil {
			return err
		}
		return s.loadQueues(tx)
	})
	if err := errors.Join(err, checked.db.Close()); err != nil {
		return err
	}
	if s.file, err = openFile(s.path, false); err != nil {
		return err
	}
	// The file was unlocked for a moment. If another process has used it, memory is out of date.
	err = s.view(func(tx *bbolt.Tx) error {
		if tx.ID() != s.lastTx || !os.SameFile(s.info, checked.info) {
			return bolterrors.ErrTimeout
		}
		return nil
	})
	if err == nil && unfinished != nil {
		err = s.migrate(unfinished)
	} else if err == nil && incomplete {
		_, err = s.update(func(tx *bbolt.Tx) (bool, error) { return true, createBuckets(tx) })
	}
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	// A draft that cannot be removed only wastes space, and Scrub reports it.
	_ = removeDrafts(s.path)
	return nil
}

// file is an open and locked bbolt file.
type file struct {
	db *bbolt.DB
	// handle is bbolt's own, and info identifies what it leads to, whatever has become of the name.
	handle *os.File
	info   fs.FileInfo
	// length is the greatest that the file has been seen to have.
	length *atomic.Int64
}

func openFile(path string, readOnly bool) (f file, err error) {
	options := fileOptions(readOnly)
	f.length = new(atomic.Int64)
	options.OpenFile = func(name string, flag int, mode fs.FileMode) (*os.File, error) {
		handle, err := os.OpenFile(name, flag, mode)
		// bbolt opens the target of a copy through this function too.
		if err == nil && f.info == nil {
			if f.info, err = handle.Stat(); err == nil {
				f.handle = handle
				f.length.Store(f.info.Size())
			}
		}
		return handle, err
	}
	err = reportingDamage(func() error {
		f.db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	return f, err
}

func (f *file) view(read func(*bbolt.Tx) error) error {
	return reportingDamage(func() error { return f.db.View(read) })
}

func fileOptions(readOnly bool) *bbolt.Options {
	return &bbolt.Options{
		ReadOnly: readOnly,
		// A usual event is just over 2 KiB, so a page of the default 4 KiB would fit one and waste the
		// rest. An existing file keeps the page size that it was made with.
		PageSize: 8 << 10,
		Timeout:  lockTimeout,
		// A large backlog leaves a long list of free pages once it has drained, and each commit would
		// write all of it. With this, bbolt rebuilds the list on opening.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
	}
}

func writeEmpty(path string) error {
	db, err := bbolt.Open(path, 0o600, fileOptions(false))
	if err != nil {
		return err
	}
	return errors.Join(db.Update(createBuckets), db.Close())
}

// createBuckets adds the buckets that are missing, and marks the file as being of this build's format.
func createBuckets(tx *bbolt.Tx) error {
	for _, name := range dataBuckets {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, store.Encoder(nil).Int(store.FormatVersion).Seal())
}

// createFile has the file written under another name, so that a crash leaves no half-made one.
func createFile(path string, write func(draft string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft := draftName(path)
	defer os.Remove(draft)
	if err := write(draft); err != nil {
		return err
	}
	// Another process may have just made the file, or path may be a symbolic link to a volume that is
	// not mounted. A rename would replace either, whereas a hard link fails and leaves it.
	if err := os.Link(draft, path); err != nil {
		// The error need not say that the name is taken, since that process may also have deleted the draft.
		if _, absent := os.Lstat(path); absent != nil {
			return err
		}
	}
	// Windows cannot sync a folder, so the error is ignored.
	_ = syncFolder(path)
	return nil
}

// syncFolder makes a file's name durable. A power cut that took the name would take every event with it.
func syncFolder(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// openChecked opens the file read-only and checks it. Any failure to open that is not the system's or
// the lock's means that bbolt did not recognise the content.
func openChecked(path string) (file, error) {
	f, err := openFile(path, true)
	if _, isOS := errors.AsType[*fs.PathError](err); isOS || errors.Is(err, bolterrors.ErrTimeout) {
		return f, err
	} else if err != nil {
		return f, fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	// The lock that was waited for may be that of a file which its owner has replaced with a smaller one.
	if checkName(path, f.info) != nil {
		return f, errors.Join(bolterrors.ErrTimeout, f.db.Close())
	}
	err = f.view(func(tx *bbolt.Tx) error {
		if err := checkPages(tx); err != nil {
			return err
		}
		return checkFormat(tx)
	})
	if err != nil {
		return f, errors.Join(err, f.db.Close())
	}
	return f, nil
}

func checkFormat(tx *bbolt.Tx) error {
	d := store.Open(tx.Bucket(metaBucket).Get(formatKey))
	if version := d.Int(); version > store.FormatVersion {
		return fmt.Errorf("format version %d was written by a newer Webhook Gate; upgrade this one", version)
	}
	return d.Close()
}
