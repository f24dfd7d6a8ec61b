package deliver

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// backedUp returns a descriptor of a socket whose peer has read nothing of what was written, and that peer.
func backedUp(t *testing.T) (descriptor int, peer net.Conn) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	defer conn.Close()
	peer, err = listener.Accept()
	check(err)
	t.Cleanup(func() { _ = peer.Close() })

	for err == nil {
		check(conn.SetDeadline(time.Now().Add(50 * time.Millisecond)))
		_, err = conn.Write(make([]byte, 1<<20))
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	raw, err := conn.(*net.TCPConn).SyscallConn()
	check(err)
	check(raw.Control(func(original uintptr) { descriptor, err = unix.Dup(int(original)) }))
	check(err)
	return descriptor, peer
}

func TestLingeringEnds(t *testing.T) {
	for name, tt := range map[string]struct {
		receiver func(net.Conn)
		patience time.Duration
	}{
		"when the receiver has everything": {func(peer net.Conn) { _, _ = io.Copy(io.Discard, peer) }, time.Hour},
		"when it hangs up":                 {func(peer net.Conn) { _ = peer.Close() }, time.Hour},
		"when it never reads":              {func(net.Conn) {}, 3 * lingerPoll},
	} {
		t.Run(name, func(t *testing.T) {
			descriptor, peer := backedUp(t)
			if _, sending := progress(descriptor); !sending {
				t.Fatal("a full socket seems to have nothing to send")
			}
			ended := make(chan struct{})
			go func() {
				closeOnceSent(descriptor, tt.patience)
				close(ended)
			}()
			go tt.receiver(peer)
			select {
			case <-ended:
			case <-time.After(30 * time.Second):
				t.Error("the socket is still open")
			}
		})
	}
}
