package deliver

import (
	"crypto/tls"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lingerPatience is how long a receiver may go without taking more of a request that has been written.
const lingerPatience = time.Minute

// Linger keeps conn's socket open, even if conn is closed, until the receiver has all that has been written to
// it so far. It does not wait.
//
// A write ends when the system has the bytes, which can be megabytes ahead of a receiver that answered early.
// The system goes on sending them after a close. But if the receiver then sends anything, even a stray line
// ending, the system resets the connection and discards the rest of an event that counts as delivered.
func Linger(conn net.Conn) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		// This fails only if conn is closed already.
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
