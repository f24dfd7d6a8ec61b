package main

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// sink is a receiver that answers 204 and counts.
type sink struct {
	port int
	// upstream is its address as a Caddyfile has it, and certificate is the file to trust if it speaks TLS.
	upstream, certificate string

	requests, bytes atomic.Int64
	began           time.Time
	// latest is the time.Duration from began to the last request.
	latest atomic.Int64
}

// socket is how a sink is reached.
type socket int

const (
	tcpSocket socket = iota
	tlsSocket
	unixSocket
)

func startSink(tb testrig.TB, kind socket) *sink {
	s := &sink{port: testrig.FreePort(tb), began: time.Now()}
	listener := s.listen(tb, kind)
	tb.Cleanup(func() { check(tb, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

func (s *sink) listen(tb testrig.TB, kind socket) net.Listener {
	network, address, prefix := "tcp", testrig.Addr(s.port), ""
	if kind == unixSocket {
		network, address, prefix = "unix", filepath.Join(tb.TempDir(), "sink"), "unix/"
	}
	listener, err := net.Listen(network, address)
	check(tb, err)
	if kind == tlsSocket {
		s.certificate, _ = selfSigned(tb)
		pair, err := tls.LoadX509KeyPair(s.certificate, s.certificate)
		check(tb, err)
		listener, prefix = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), "https://"
	}
	s.upstream = prefix + address
	return listener
}

func (s *sink) serve(conn net.Conn) {
	defer conn.Close()
	in := wire{Reader: bufio.NewReaderSize(conn, 64<<10)}
	for in.next() == nil {
		s.latest.Store(int64(time.Since(s.began)))
		s.bytes.Add(int64(in.length))
		s.requests.Add(1)
		if _, err := io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n"); err != nil || in.closing {
			return
		}
	}
}

func (s *sink) lastDelivery() time.Time { return s.began.Add(time.Duration(s.latest.Load())) }

// expect fails unless exactly count bodies of that size have come since the last call.
func (s *sink) expect(tb testrig.TB, count, size int) {
	requests, bytes := s.requests.Swap(0), s.bytes.Swap(0)
	if requests != int64(count) || bytes != int64(count*size) {
		tb.Fatalf("the receiver got %d requests with %d bytes, want %d with %d", requests, bytes, count, count*size)
	}
}
