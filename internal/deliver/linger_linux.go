package deliver

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lingerPatience is how long a receiver may go without taking more of a request that has been written.
const lingerPatience = time.Minute

// lingerNow keeps a socket open if the receiver has yet to take some of what has been written to it.
func lingerNow(socket syscall.Conn) {
	if raw, err := socket.SyscallConn(); err == nil {
		// This fails only if the socket is closed already.
		_ = raw.Control(func(descriptor uintptr) { linger(int(descriptor), lingerPatience) })
	}
}

func linger(descriptor int, patience time.Duration) {
	owed, err := unix.IoctlGetInt(descriptor, unix.SIOCOUTQ)
	if err != nil || owed == 0 {
		return
	}
	taken, sending := progress(descriptor)
	if !sending {
		return
	}
	// A socket stays open for as long as any descriptor refers to it.
	duplicate, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	lingering.Add(1)
	go func() {
		defer lingering.Add(-1)
		defer unix.Close(duplicate)
		// What is written later does not count, since a connection that is shared may never be quiet.
		for goal, movedAt := taken+uint64(owed), time.Now(); sending && taken < goal && time.Since(movedAt) < patience; {
			time.Sleep(lingerPoll)
			before := taken
			if taken, sending = progress(duplicate); taken != before {
				movedAt = time.Now()
			}
		}
	}()
}

// progress returns how many bytes the peer has acknowledged, and whether more are on their way. None are on a
// Unix socket, where a write puts them straight in the peer's buffer.
func progress(descriptor int) (taken uint64, sending bool) {
	info, err := unix.GetsockoptTCPInfo(descriptor, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, false
	}
	return info.Bytes_acked, info.State != unix.BPF_TCP_CLOSE && (info.Unacked > 0 || info.Notsent_bytes > 0)
}
