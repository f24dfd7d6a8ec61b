package direct

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

type sink struct{ bytes.Buffer }

func (*sink) Flush() {}

// moody is a receiver that treats each event as the first part of its path says. An event's body is its
// path, repeated, and every answer quotes the path.
type moody struct {
	t       *testing.T
	arrived sync.Map
	open    atomic.Int64
}

var moods = []string{"plain", "plain", "echo", "early", "refuse", "close", "hangup"}

func (m *moody) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	event := r.URL.Path
	if _, again := m.arrived.LoadOrStore(event, true); again {
		m.t.Errorf("%s arrived twice", event)
	}
	w.Header().Set("Event", event)
	control, copyTo := http.NewResponseController(w), io.Discard
	switch strings.Split(event, "/")[1] {
	case "hangup":
		panic(http.ErrAbortHandler)
	case "refuse":
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	case "close":
		w.Header().Set("Connection", "close")
	case "echo":
		_, copyTo = control.EnableFullDuplex(), w
	case "early":
		_, _ = control.EnableFullDuplex(), control.Flush()
	}
	got, _ := io.ReadAll(io.TeeReader(r.Body, copyTo))
	if !bytes.HasPrefix(bytes.Repeat([]byte(event), len(got)/len(event)+1), got) {
		m.t.Errorf("%s arrived with bytes that are not its own", event)
	}
}

func (m *moody) count(_ net.Conn, state http.ConnState) {
	m.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
}

// send overwrites the event's body as soon as it may.
func send(t *testing.T, pool *Pool, mood string, n, repeats int) {
	event := "/" + mood + "/" + strconv.Itoa(n)
	payload := bytes.Repeat([]byte(event), repeats)
	answer := pool.Send(httptest.NewRequest(http.MethodPost, event, nil), false, &deliver.Message{Event: new(store.Event), Body: body.Of(payload), Timeout: time.Minute})
	defer clear(payload)
	defer answer.Close()
	if answer.Accepted() == (mood == "refuse" || mood == "hangup") {
		t.Errorf("%s: %q, %v", event, answer.Reason, answer.Err)
	}
	if !answer.HasReply() {
		return
	}
	var reply sink
	_, err := answer.Reply.CopyTo(&reply)
	if got := answer.Header.Get("Event"); got != event || mood == "echo" && (err != nil || !bytes.Equal(reply.Bytes(), payload)) {
		t.Errorf("%s got the answer to %s, with %d bytes (%v)", event, got, reply.Len(), err)
	}
}

func TestConcurrentEventsArriveOnceGetTheirOwnAnswersAndLeaveNoConnection(t *testing.T) {
	for _, secure := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", secure), func(t *testing.T) {
			receiver := &moody{t: t}
			server := httptest.NewUnstartedServer(receiver)
			server.Config.ConnState = receiver.count
			defer server.Close()
			upstream := Upstream{Network: "tcp", Address: server.Listener.Addr().String()}
			if secure {
				server.StartTLS()
				upstream.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
				upstream.TLS.ServerName = "127.0.0.1"
			} else {
				server.Start()
			}

			const senders, each = 6, 25
			pool := NewPool(upstream)
			var sending sync.WaitGroup
			for sender := range senders {
				sending.Go(func() {
					random := rand.New(rand.NewPCG(1, uint64(sender)))
					for i := range each {
						if sender == 0 && i == each-1 {
							// A reload closes the pool while events are under way.
							pool.Close()
						}
						send(t, pool, moods[random.IntN(len(moods))], sender*each+i, []int{0, 100, 4000, 30_000}[random.IntN(4)])
					}
				})
			}
			sending.Wait()
			for deadline := time.Now().Add(time.Minute); receiver.open.Load() > 0; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("%d connections are still open", receiver.open.Load())
				}
			}
		})
	}
}
