package bolt

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// surelyLeadsTo reports true only if path leads to the open file. Unlike os.Stat, it does not ask for the
// file's times. Once those have been read, Linux records the next write's time exactly, which slows each commit.
func surelyLeadsTo(path string, open fs.FileInfo) bool {
	var found unix.Statx_t
	known, ok := open.Sys().(*syscall.Stat_t)
	return ok && unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &found) == nil && found.Mask&unix.STATX_INO != 0 &&
		found.Ino == known.Ino && unix.Mkdev(found.Dev_major, found.Dev_minor) == uint64(known.Dev) //nolint:unconvert // Dev is narrower on MIPS
}
