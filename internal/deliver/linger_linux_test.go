package deliver

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func failOn(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// backedUp returns a connection whose peer has read none of the bytes that were written until no more fitted.
func backedUp(t *testing.T) (conn *net.TCPConn, peer net.Conn, written int64) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	failOn(t, err)
	defer listener.Close()
	conn, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	failOn(t, err)
	accepted, err := listener.AcceptTCP()
	failOn(t, err)
	// A fixed buffer cannot grow to take everything at once.
	failOn(t, accepted.SetReadBuffer(128<<10))
	t.Cleanup(func() {
		_, _ = conn.Close(), accepted.Close()
		awaitClosing(t)
	})

	for err == nil {
		failOn(t, conn.SetDeadline(time.Now().Add(200*time.Millisecond)))
		var n int
		n, err = conn.Write(make([]byte, 1<<20))
		written += int64(n)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	failOn(t, errors.Join(conn.SetDeadline(time.Time{}), accepted.SetDeadline(time.Now().Add(testrig.Patience))))
	return conn, accepted, written
}

func lingerFor(t *testing.T, conn *net.TCPConn, patience time.Duration) {
	raw, err := conn.SyscallConn()
	failOn(t, err)
	failOn(t, raw.Control(func(descriptor uintptr) { linger(int(descriptor), patience) }))
	if lingering.Load() != 1 {
		t.Fatal("a full socket is not kept open")
	}
}

func awaitClosing(t *testing.T) {
	testrig.Eventually(t, "the end of the lingering", func() bool { return lingering.Load() == 0 })
}

// expectWhole sends a stray line, which would reset a closed connection, and reads to the end.
func expectWhole(t *testing.T, peer net.Conn, want int64) {
	t.Helper()
	_, err := io.WriteString(peer, "\r\n")
	failOn(t, err)
	// The line is never read, so the end comes as a reset.
	if got, err := io.Copy(io.Discard, peer); got != want || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the receiver got %d bytes of %d, and then %v", got, want, err)
	}
}

func TestASocketBeneathTLSStaysOpenUntilTheReceiverHasEverything(t *testing.T) {
	for name, wrap := range map[string]func(net.Conn) net.Conn{"bare": func(conn net.Conn) net.Conn { return conn }, "watched": WatchClose} {
		t.Run(name, func(t *testing.T) {
			socket, peer, written := backedUp(t)
			conn := wrap(socket)
			Linger(tls.Client(conn, &tls.Config{}))
			failOn(t, conn.Close())
			expectWhole(t, peer, written)
		})
	}
}

// A proxy may also carry requests that are no events.
func TestAWatchedSocketLingersOnlyIfAsked(t *testing.T) {
	socket, _, _ := backedUp(t)
	conn := WatchClose(socket)
	failOn(t, conn.Close())
	Linger(conn)
	if _, listed := owing.Load(conn); listed || lingering.Load() != 0 {
		t.Error("the socket is still held")
	}
}

func TestAnExitWaitsForAWatchedSocketThatIsStillOpen(t *testing.T) {
	socket, peer, written := backedUp(t)
	conn := WatchClose(socket)
	defer conn.Close()
	Linger(conn)
	var reading atomic.Bool
	time.AfterFunc(4*lingerPoll, func() {
		reading.Store(true)
		_, _ = io.CopyN(io.Discard, peer, written)
	})
	if AwaitLingering(); !reading.Load() {
		t.Error("the exit did not wait for the receiver")
	}
}

func TestASlowReceiverIsWaitedForWhileItReads(t *testing.T) {
	const patience, steps = 2 * time.Second, 30
	conn, peer, written := backedUp(t)
	lingerFor(t, conn, patience)
	failOn(t, conn.Close())
	// Reading this half takes longer than the patience.
	step := written / 2 / steps
	for range steps {
		time.Sleep(patience / 20)
		_, err := io.CopyN(io.Discard, peer, step)
		failOn(t, err)
	}
	expectWhole(t, peer, written-steps*step)
}

func TestLingeringEnds(t *testing.T) {
	for name, tt := range map[string]struct {
		then     func(conn, peer net.Conn, written int64)
		patience time.Duration
	}{
		"when the receiver hangs up": {func(_, peer net.Conn, _ int64) { _ = peer.Close() }, time.Hour},
		"when it never reads":        {func(net.Conn, net.Conn, int64) {}, 10 * lingerPoll},
		"though later requests wait": {func(conn, peer net.Conn, written int64) {
			go func() { _, _ = conn.Write(make([]byte, 4*written)) }()
			for read, err := int64(0), error(nil); read <= written && err == nil; read += written / 20 {
				time.Sleep(10 * time.Millisecond)
				_, err = io.CopyN(io.Discard, peer, written/20)
			}
		}, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			conn, peer, written := backedUp(t)
			lingerFor(t, conn, tt.patience)
			tt.then(conn, peer, written)
			awaitClosing(t)
		})
	}
}
