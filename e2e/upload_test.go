package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// earlyReceiver answers as soon as it has a request's head, and then leaves the body to read. It
// returns the line of the environment that makes it the gate's receiver. Each late part follows the answer
// after a pause.
func earlyReceiver(t *testing.T, answer string, read func(io.Reader), late ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	failOn(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for requests := bufio.NewReader(conn); ; {
					request, err := http.ReadRequest(requests)
					if err != nil {
						return
					}
					_, _ = io.WriteString(conn, answer)
					for _, part := range late {
						time.Sleep(100 * time.Millisecond)
						_, _ = io.WriteString(conn, part)
					}
					if read(request.Body); strings.Contains(answer, "Connection: close") {
						return
					}
				}
			}()
		}
	}()
	return "RECEIVER=" + listener.Addr().String()
}

// directRoute is [testrig.Route] for a gate that makes the call itself.
func directRoute(path string, options ...string) string {
	return fmt.Sprintf("handle %s {\nwebhook_gate %s {\nname direct\n%s\n%s\n}\n}\n", path, testrig.Standard, toReceiver, strings.Join(options, "\n"))
}

// eachWay runs test with an inline gate on /hook that is followed by reverse_proxy, and with one that
// delivers directly.
func eachWay(t *testing.T, options string, test func(t *testing.T, route string)) {
	t.Parallel()
	for name, route := range map[string]string{"proxied": testrig.Route("/hook", testrig.Standard, options), "direct": directRoute("/hook", options)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, route)
		})
	}
}

const earlyOK = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

func hangUp(io.Reader) { time.Sleep(100 * time.Millisecond) }

func TestReceiverThatAnswersBeforeItReadsGetsTheWholeBody(t *testing.T) {
	t.Parallel()
	// After the first part of each answer, the gate is done with the reply.
	for name, answer := range map[string][]string{
		"closing":      {earlyOK},
		"keep-alive":   {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"},
		"a stray line": {earlyOK, "\r\n"},
		"a surplus":    {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokay", "\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if t.Parallel(); len(answer) > 1 && runtime.GOOS != "linux" {
				t.Skip("only on Linux does the gate ask what a socket has yet to send")
			}
			bodies := make(chan []byte, 1)
			g := testrig.StartGate(t, testrig.Site("", testrig.Route("/hook", testrig.Standard)+directRoute("/direct")+
				"handle /queued {\n"+queueGate(testrig.Standard, "", toReceiver)+"}"),
				earlyReceiver(t, answer[0], func(body io.Reader) {
					time.Sleep(300 * time.Millisecond)
					got, _ := io.ReadAll(body)
					bodies <- got
				}, answer[1:]...))
			for path, outcome := range map[string]string{"/hook": "delivered", "/direct": "delivered", "/queued": "queued"} {
				for _, size := range []int{2 << 10, 200 << 10, 1 << 20, 8 << 20} {
					body := randomBody(size)
					g.Sender.Send(g.URL(path), fmt.Sprint("evt_", size), body).Expect(t, http.StatusOK, outcome)
					if got := <-bodies; !bytes.Equal(got, body) {
						t.Errorf("%s: the receiver got %d bytes of %d", path, len(got), size)
					}
				}
			}
		})
	}
}

func TestAGateThatStopsWaitsForAReceiverThatIsStillToRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does the gate ask what a socket has yet to send")
	}
	eachWay(t, "", func(t *testing.T, route string) {
		const size = 1 << 20
		// The stray line comes a second after the answer.
		sizes, late := make(chan int64, 1), append(make([]string, 9), "\r\n")
		g := testrig.StartGate(t, testrig.Site("", route), earlyReceiver(t, earlyOK, func(body io.Reader) {
			got, _ := io.Copy(io.Discard, body)
			sizes <- got
		}, late...))
		g.Sender.Send(g.URL("/hook"), "evt_1", randomBody(size)).Expect(t, http.StatusOK, "delivered")
		g.Stop()
		if got := <-sizes; got != size {
			t.Errorf("the receiver got %d bytes", got)
		}
	})
}

func TestReceiverOnHTTP2ThatAnswersBeforeItReadsGetsTheWholeBody(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	failOn(t, err)
	sizes := make(chan int64, 1)
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		time.Sleep(300 * time.Millisecond)
		size, _ := io.Copy(io.Discard, r.Body)
		sizes <- size
	})}
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	// With this timeout, waiting in the wrong place would fail the event.
	g := testrig.StartGate(t, testrig.Site("", testrig.Route("/hook", testrig.Standard, "timeout 4500ms")), "RECEIVER=h2c://"+listener.Addr().String())
	g.Sender.Send(g.URL("/hook"), "evt_1", randomBody(4<<20)).Expect(t, http.StatusOK, "delivered")
	if size := <-sizes; size != 4<<20 {
		t.Errorf("the receiver got %d bytes", size)
	}
}

func TestEventIsNotDeliveredUnlessItsWholeBodyWasSent(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(io.Reader){
		"hangs up":    hangUp,
		"never reads": func(io.Reader) { time.Sleep(20 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, "", func(t *testing.T, route string) {
				g := testrig.StartGate(t, testrig.Site("", route), earlyReceiver(t, earlyOK, read))
				testrig.ExpectRefusal(t, g.Sender.Request(g.URL("/hook"), "evt_1", randomBody(24<<20)), http.StatusBadGateway, "body_not_read")
				// The id is still free, and a body that fits in the socket's buffer is sent whole.
				g.Sender.Send(g.URL("/hook"), "evt_1", []byte("{}")).Expect(t, http.StatusOK, "delivered")
			})
		})
	}
}

func TestEarlyRefusalReachesTheSender(t *testing.T) {
	eachWay(t, "", func(t *testing.T, route string) {
		// A receiver that hangs up at once breaks the upload before its answer has been looked at.
		for _, read := range []func(io.Reader){hangUp, func(io.Reader) {}} {
			g := testrig.StartGate(t, testrig.Site("", route),
				earlyReceiver(t, "HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 3\r\n\r\nbig", read))
			for body, i := randomBody(8<<20), 0; i < 10; i++ {
				if reply := g.Sender.Send(g.URL("/hook"), "evt_1", body); reply.Status != http.StatusRequestEntityTooLarge || reply.Body != "big" {
					t.Errorf("got %s", reply)
				}
			}
		}
	})
}

// Behind reverse_proxy, the gate cannot read a status before it has waited for the upload, so that wait must
// end when the receiver has read nothing for 5 s, well before most senders give up.
func TestRefusalFromAReceiverThatStopsReadingComesInTime(t *testing.T) {
	eachWay(t, "timeout 9s", func(t *testing.T, route string) {
		g := testrig.StartGate(t, testrig.Site("", route),
			earlyReceiver(t, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", func(body io.Reader) {
				time.Sleep(300 * time.Millisecond)
				_, _ = io.CopyN(io.Discard, body, 4<<20)
				time.Sleep(20 * time.Second)
			}))
		g.Sender.Send(g.URL("/hook"), "evt_1", randomBody(24<<20)).Expect(t, http.StatusRequestEntityTooLarge, "failed")
	})
}

func TestReceiverThatEchoesALargeBodyGetsAllOfIt(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	failOn(t, err)
	sizes := make(chan int64, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		size, _ := io.Copy(w, r.Body)
		sizes <- size
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	g := testrig.StartGate(t, testrig.Site("", testrig.Route("/hook", testrig.Standard)+directRoute("/direct")+
		"handle /queued {\n"+queueGate(testrig.Standard, "", toReceiver)+"}"), "RECEIVER="+listener.Addr().String())
	for path, outcome := range map[string]string{"/hook": "delivered", "/direct": "delivered", "/queued": "queued"} {
		for _, size := range []int{1 << 20, 16 << 20} {
			g.Sender.Send(g.URL(path), fmt.Sprint("evt_", size), randomBody(size)).Expect(t, http.StatusOK, outcome)
			if got := <-sizes; got != int64(size) {
				t.Errorf("%s: the receiver got %d bytes of %d", path, got, size)
			}
		}
	}
}

func TestReceiverGetsTheWholeBodyEvenIfNobodyWantsItsReply(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	for name, route := range map[string]string{
		"sender hangs up": testrig.Route("/hook", testrig.Standard), "sender hangs up on a direct gate": directRoute("/hook"),
		"handle_response": "webhook_gate " + testrig.Standard + "\nreverse_proxy {$RECEIVER} {\nhandle_response {\nheader X-Seen 1\n}\n}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			failOn(t, err)
			sizes := make(chan int64, 1)
			server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				control := http.NewResponseController(w)
				_ = control.EnableFullDuplex()
				for range 10 {
					_, _ = io.WriteString(w, "working\n")
					_ = control.Flush()
					time.Sleep(50 * time.Millisecond)
				}
				got, _ := io.Copy(io.Discard, r.Body)
				sizes <- got
			})}
			go func() { _ = server.Serve(listener) }()
			t.Cleanup(func() { _ = server.Close() })
			g := testrig.StartGate(t, testrig.Site("", route), "RECEIVER="+listener.Addr().String())
			// Closing a reply that is unfinished hangs up.
			reply, err := http.DefaultClient.Do(g.Sender.Request(g.URL("/hook"), "evt_1", randomBody(size)))
			failOn(t, err)
			failOn(t, reply.Body.Close())
			if got := <-sizes; got != size || reply.StatusCode != http.StatusOK {
				t.Errorf("the receiver got %d bytes, and the sender the status %d", got, reply.StatusCode)
			}
		})
	}
}

func TestQueueGivesUpOnAReceiverThatNeverReads(t *testing.T) {
	t.Parallel()
	q := startQueue(t, testrig.EmbeddedStore(t), queueWith(quickBackoff), earlyReceiver(t, earlyOK, hangUp))
	testrig.Expect(t, q.sized("evt_1", 24<<20), http.StatusOK, "queued")
	if line := q.WaitLog(testrig.LogLine{"msg": "attempt", "next": "dead"}); line["attempt"] != "3" || line["reason"] != "body_not_read" {
		t.Errorf("the last attempt was %v", line)
	}
}
