package redis

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// relay is the network between a store and Redis.
type relay struct {
	// target is where new connections go. Those that exist stay where they are.
	target atomic.Pointer[string]
	// rate, unless it is zero, is the bytes a second that all connections share in each direction.
	rate int
	// replacements are applied to what passes, and must keep its length.
	replacements map[string]string
	// The bytes around holdAt, and all that follow them, pass only once held is closed.
	holdAt string
	held   chan struct{}
	// Raising era ends the connections that exist, but each only when it is next used.
	era atomic.Int64
}

// wire is one direction of a relay. It is free again once the bytes that it has accepted have passed.
type wire struct {
	mu   sync.Mutex
	free time.Time
}

// start returns the relay's URL.
func (r *relay) start(t *testing.T, target string) string {
	r.target.Store(&target)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	var outward, inward wire
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", *r.target.Load())
			if err != nil {
				client.Close()
				continue
			}
			go r.copy(server, client, &outward)
			go r.copy(client, server, &inward)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func (r *relay) copy(to, from net.Conn, w *wire) {
	defer to.Close()
	buffer, era := make([]byte, 64<<10), r.era.Load()
	for {
		n, err := from.Read(buffer)
		if err != nil || r.era.Load() != era {
			return
		}
		passing := buffer[:n]
		for old, replacement := range r.replacements {
			passing = bytes.ReplaceAll(passing, []byte(old), []byte(replacement))
		}
		if r.holdAt != "" && bytes.Contains(passing, []byte(r.holdAt)) {
			<-r.held
		}
		if r.rate > 0 {
			w.mu.Lock()
			w.free = time.Now().Add(max(time.Until(w.free), 0) + time.Duration(n)*time.Second/time.Duration(r.rate))
			passed := w.free
			w.mu.Unlock()
			time.Sleep(time.Until(passed))
		}
		if _, err := to.Write(passing); err != nil {
			return
		}
	}
}
