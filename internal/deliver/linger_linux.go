package deliver

import (
	"crypto/tls"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lingerPatience is how long a receiver may go without taking more of a request that has been written.
	lingerPatience = time.Minute
	lingerPoll     = 50 * time.Millisecond
)

// Linger keeps conn's socket open, even if conn is closed, until the receiver has all that was written to it.
// It does not wait.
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
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	// This fails only if conn is closed already.
	_ = raw.Control(func(descriptor uintptr) {
		if _, sending := progress(int(descriptor)); !sending {
			return
		}
		// A socket stays open for as long as any descriptor refers to it.
		if duplicate, err := unix.FcntlInt(descriptor, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			go closeOnceSent(duplicate, lingerPatience)
		}
	})
}

func closeOnceSent(descriptor int, patience time.Duration) {
	defer unix.Close(descriptor)
	var before uint64
	for movedAt := time.Now(); time.Since(movedAt) < patience; time.Sleep(lingerPoll) {
		taken, sending := progress(descriptor)
		if !sending {
			return
		} else if taken != before {
			before, movedAt = taken, time.Now()
		}
	}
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
