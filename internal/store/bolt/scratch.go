package bolt

import (
	"errors"
	"io/fs"
	"os"
)

// scratchSize has room for the first part of the reserve and for a few hundred small events.
const scratchSize = 4 << 20

// OpenScratch is [Open] for tests that need many stores and are not about the disk. Its commits are not
// synced, so a power cut can destroy the file, and no gate may use it.
func OpenScratch(path string) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createRoomy(path); err != nil {
			return nil, err
		}
	}
	s, err := Open(path, nil)
	if err != nil {
		return nil, err
	}
	return s, s.betweenWrites(func() error {
		s.db.NoSync = true
		return nil
	})
}

// createRoomy makes an empty store in a sparse file of scratchSize. A file that grows from nothing is mapped
// anew each time that it doubles, and bbolt then copies the whole reserve, which takes most of a short test's time.
func createRoomy(path string) error {
	return errors.Join(writeEmpty(path), os.Truncate(path, scratchSize))
}
