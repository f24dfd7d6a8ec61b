package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Save writes the backup that in yields to path, for its owner alone to read. The file appears only
// once all of the stream has been checked and is on disk, so a failure leaves any earlier backup as it was.
func Save(path string, in io.Reader, progress func(Contents)) (Contents, error) {
	if err := checkReplaceable(path); err != nil {
		return Contents{}, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return Contents{}, fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	// Each reading starts with what the draft has so far, so only the first takes anything from in.
	copies := latestCopies{records: func(emit func(record) error) error {
		if _, err := draft.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return readStream(io.MultiReader(draft, io.TeeReader(in, draft)))(emit)
	}}
	contents, err := copies.count(everyRecord, progress)
	if err == nil {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return Contents{}, err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return Contents{}, err
	}
	// A new name is durable only once its folder is synced, which Windows cannot do.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return contents, nil
}

// checkReplaceable keeps a slip from replacing a device, a Caddyfile or the store's own file.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if errors.Is(readStart(file), ErrNotBackup) {
		return fmt.Errorf("%s exists and is not a backup; choose another name", path)
	}
	return nil
}
