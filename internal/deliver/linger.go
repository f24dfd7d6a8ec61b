package deliver

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const lingerPoll = 50 * time.Millisecond

var (
	// lingering counts the sockets that are being kept open.
	lingering atomic.Int64
	// owing has the open connections that are to linger when they are closed, each as a key.
	owing sync.Map
)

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
	switch conn := conn.(type) {
	case *watchedConn:
		conn.owe()
	case syscall.Conn:
		lingerNow(conn)
	}
}

// WatchClose returns conn in a form that makes [Linger] cheaper. The system is then asked what it has yet to
// send only when the connection is closed, and not after every event.
func WatchClose(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &watchedConn{TCPConn: tcp}
	}
	return conn
}

type watchedConn struct {
	*net.TCPConn

	mu     sync.Mutex
	closed bool
}

func (c *watchedConn) owe() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		owing.LoadOrStore(c, nil)
	}
}

func (c *watchedConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, owes := owing.Load(c); owes {
		lingerNow(c.TCPConn)
		owing.Delete(c)
	}
	c.closed = true
	return c.TCPConn.Close()
}

// AwaitLingering is for a process that is about to exit, which would close the sockets that [Linger] is to keep
// open. It waits for them for at most [UploadPatience].
func AwaitLingering() {
	for conn := range owing.Range {
		lingerNow(conn.(*watchedConn))
	}
	for began := time.Now(); lingering.Load() > 0 && time.Since(began) < UploadPatience; {
		time.Sleep(lingerPoll)
	}
}
