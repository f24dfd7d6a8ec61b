// Package direct delivers events to one upstream over HTTP/1.1, on connections of its own.
//
// It does for a single receiver what Caddy's reverse_proxy does with no options, and both receiver and
// sender see the same either way. It is faster because the event is already in memory: the goroutine
// that has the event writes it in one system call and then reads the answer itself, where a proxy
// copies the request and passes it through three goroutines.
//
// A request is never sent twice. An idle connection is checked just before it is used, and if it breaks
// after that, the attempt fails, since the receiver may have got the event.
package direct

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
)

// The first three are reverse_proxy's defaults.
const (
	dialTimeout   = 3 * time.Second
	probeInterval = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	// maxIdle is above the deliveries that a busy gate has under way, so that none has to dial.
	maxIdle = 256
)

// Upstream is where a receiver listens.
type Upstream struct {
	// Network and Address are as for [net.Dial].
	Network, Address string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// Pool sends events to one upstream, and keeps the connections for the next. It is safe for
// concurrent use.
type Pool struct {
	upstream Upstream

	mu sync.Mutex
	// idle is in order of last use. The latest is used first, which lets the surplus expire.
	idle []*conn
	// expiring means that a timer is going to close the connections that have been idle too long.
	expiring bool
	closed   bool
}

// NewPool returns a pool that has no connections yet.
func NewPool(upstream Upstream) *Pool { return &Pool{upstream: upstream} }

// conn is a connection with its buffers. One attempt at a time uses it.
type conn struct {
	// Conn speaks TLS if the upstream does, and socket is what lies beneath.
	net.Conn
	socket net.Conn
	raw    syscall.RawConn

	// reader reads through limit, which bounds the head of a reply.
	reader *bufio.Reader
	limit  io.LimitedReader

	idleSince time.Time
}

// Close does not wait to say goodbye over TLS, which a receiver that has stopped reading would hold up.
func (c *conn) Close() error { return c.socket.Close() }

// hasNoSurplus reports whether nothing was read beyond the end of the reply. A surplus would be taken for
// the answer to the next event.
func (c *conn) hasNoSurplus() bool {
	if c.Conn == c.socket {
		return c.reader.Buffered() == 0
	}
	// TLS has a buffer too, which is all that a read can reach once its deadline has passed.
	_ = c.SetReadDeadline(time.Unix(1, 0))
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// dial returns a new connection, or the reason why there is none.
func (p *Pool) dial(deadline time.Time) (*conn, outcome.Reason, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Deadline: deadline, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Interval: probeInterval}}
	socket, err := dialer.Dial(p.upstream.Network, p.upstream.Address)
	if err != nil {
		return nil, outcome.ReceiverUnreachable, err
	}
	socket = deliver.WatchClose(socket)
	c := &conn{Conn: socket, socket: socket}
	if c.raw, err = socket.(syscall.Conn).SyscallConn(); err == nil {
		err = socket.SetDeadline(deadline)
	}
	if err == nil && p.upstream.TLS != nil {
		secured := tls.Client(socket, p.upstream.TLS)
		c.Conn, err = secured, secured.Handshake()
	}
	if err != nil {
		_ = c.Close()
		return nil, reasonAt(deadline), err
	}
	c.limit.R = c.Conn
	c.reader = bufio.NewReader(&c.limit)
	return c, "", nil
}

// takeIdle returns nil if no connection is idle.
func (p *Pool) takeIdle() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

// keep takes back a connection whose request and reply are both complete.
func (p *Pool) keep(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		_ = c.Close()
		return
	}
	if p.idle = append(p.idle, c); !p.expiring {
		p.expiring = true
		time.AfterFunc(idleTimeout, p.expire)
	}
}

func (p *Pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeIdle(func(c *conn) bool { return time.Since(c.idleSince) >= idleTimeout })
	if p.expiring = len(p.idle) > 0; p.expiring {
		time.AfterFunc(time.Until(p.idle[0].idleSince.Add(idleTimeout)), p.expire)
	}
}

func (p *Pool) closeIdle(unwanted func(*conn) bool) {
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		if !unwanted(c) {
			return false
		}
		_ = c.Close()
		return true
	})
}

// Close closes the idle connections, and keeps none from now on. Attempts still work, because Caddy
// cleans up a configuration while its requests are running.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.closeIdle(func(*conn) bool { return true })
}
