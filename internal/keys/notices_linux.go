package keys

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// localFileSystems can be changed only through this kernel, which therefore sees every change.
var localFileSystems = []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfsMagic}

const zfsMagic = 0x2fc12fc1

// notices are the kernel's reports of changes in one folder.
type notices struct {
	inotify int
	path    string
	folder  fs.FileInfo
	// owner closes inotify, at the latest when it is collected: a source may be loaded and never watched.
	owner *os.File
}

// noticesFor returns nil if the kernel would not report every change in the folder.
func noticesFor(path string) *notices {
	var system unix.Statfs_t
	folder, err := os.Stat(path)
	if err != nil || unix.Statfs(path, &system) != nil || !slices.Contains(localFileSystems, uint32(system.Type)) {
		return nil
	}
	inotify, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	n := &notices{inotify: inotify, path: path, folder: folder, owner: os.NewFile(uintptr(inotify), "inotify")}
	const changes = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	if _, err := unix.InotifyAddWatch(inotify, path, changes); err != nil {
		n.close()
		return nil
	}
	return n
}

// none reports whether nothing has changed in the folder, and its path still leads to it.
func (n *notices) none() bool {
	if n == nil {
		return false
	}
	var notice [unix.SizeofInotifyEvent + unix.NAME_MAX + 1]byte
	_, err := unix.Read(n.inotify, notice[:])
	folder, statErr := os.Stat(n.path)
	return errors.Is(err, unix.EAGAIN) && statErr == nil && os.SameFile(folder, n.folder)
}

func (n *notices) close() {
	if n != nil {
		_ = n.owner.Close()
	}
}

// hasOtherNames reports whether a file can be changed by a hard link, of which its folder gets no notice.
func hasOtherNames(file fs.FileInfo) bool { return file.Sys().(*syscall.Stat_t).Nlink > 1 }
