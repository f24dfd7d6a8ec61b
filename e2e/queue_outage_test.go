package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func (q queueing) waitReceiverDown() {
	q.t.Helper()
	testrig.Eventually(q.t, "the receiver to count as down", func() bool { return q.status().ReceiverDown })
}

func TestQueueProbesADownReceiverAndDrainsOnItsReturn(t *testing.T) {
	t.Parallel()
	// 0 is a closed port.
	for _, status := range []int{0, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			queueOnEachStore(t, queueWith(endlessBackoff, "max_attempts 2"), func(t *testing.T, q queueing) {
				var busy overlap
				if status == 0 {
					q.Receiver.Down()
				}
				q.Receiver.Respond(max(status, http.StatusOK))
				ids := numbered("evt", 30)
				q.send(ids[:3]...)
				q.waitReceiverDown()
				q.Receiver.Handle(busy.during(func(w http.ResponseWriter, _ *http.Request) {
					time.Sleep(20 * time.Millisecond)
					w.WriteHeader(max(status, http.StatusOK))
				}))
				q.send(ids[3 : len(ids)-1]...)
				q.waitAttempts(5, testrig.LogLine{"probe": "true"})
				// A 502 or a 504 may have done work, so each event spends an attempt on it and backs off.
				spent := 0
				if status == http.StatusBadGateway || status == http.StatusGatewayTimeout {
					spent = 1
					q.waitAttempts(len(ids)-1, testrig.LogLine{"next": "pending"})
				}
				if free := q.Logs(testrig.LogLine{"probe": "true", "free": "true"}); (len(free) >= 5) != (spent == 0) {
					t.Errorf("%d probes are logged as free", len(free))
				}
				if busy.peak() > 1 {
					t.Errorf("%d probes ran at once", busy.peak())
				}
				for _, id := range ids[3 : len(ids)-1] {
					if event := q.show(id); event.Attempts != spent {
						t.Errorf("the outage cost %+v", event)
					}
				}

				q.Receiver.Respond(http.StatusOK)
				if status == 0 {
					q.Receiver.Up()
				}
				if spent == 0 {
					q.waitDrained()
				}
				// Where all are backing off, it takes a new event to find the receiver back.
				q.send(ids[len(ids)-1])
				q.waitDrained()
				q.waitAttempts(len(ids), testrig.LogLine{"next": "delivered"})
				if ups := q.Logs(testrig.LogLine{"msg": "the receiver is up"}); len(ups) != 1 || q.status().ReceiverDown {
					t.Errorf("its return was logged %d times; status is %+v", len(ups), q.status())
				}
			})
		})
	}
}

func TestQueueDoesNotTakeBadEventsForAnOutage(t *testing.T) {
	queueOnEachStore(t, queueWith(quickBackoff, "max_attempts 4"), func(t *testing.T, q queueing) {
		q.Receiver.Handle(refuseBad(http.StatusBadGateway))
		q.send("bad_alone")
		if dead := q.waitState("bad_alone", "dead"); dead.Attempts != 4 {
			t.Errorf("%+v", dead)
		}

		// A run of them does look like one, until another event passes.
		bad, good := numbered("bad", 6), numbered("evt", 200)
		q.send(bad...)
		testrig.Eventually(t, "the receiver to count as down", func() bool {
			return len(q.Logs(testrig.LogLine{"msg": "the receiver is down; probing with one event at a time"})) > 0
		})
		for _, id := range good {
			q.send(id)
			q.waitState(id, "remembered")
			if q.status().Backlog.Pending == 0 {
				break
			}
		}
		q.waitBacklog("hook", 0, 7)
	})
}

// Every event is sent until it is acknowledged, as a sender would, while the receiver is down.
func TestQueueKeepsTenThousandEventsThroughKills(t *testing.T) {
	const events, senders, concurrency = 10000, 32, 16
	queueOnEachStore(t, queueWith(), func(t *testing.T, q queueing) {
		q.Receiver.Down()
		bodies := map[string][]byte{}
		for i, id := range numbered("evt", events) {
			bodies[id] = randomBody(i % 1500)
		}
		var acknowledged atomic.Int64
		var sending sync.WaitGroup
		defer sending.Wait()
		for share := range slices.Chunk(numbered("evt", events), events/senders) {
			sending.Go(func() {
				client := &http.Client{Transport: new(http.Transport), Timeout: testrig.Patience}
				defer client.CloseIdleConnections()
				for deadline := time.Now().Add(3 * testrig.Patience); len(share) > 0 && time.Now().Before(deadline) && !t.Failed(); {
					if resp, err := client.Do(q.Sender.Request(q.URL("/hook"), share[0], bodies[share[0]])); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
						share = share[1:]
						acknowledged.Add(1)
					} else {
						time.Sleep(50 * time.Millisecond)
					}
				}
			})
		}
		killCaddy := func() { q.Kill(); q.Restart() }
		killStore := killCaddy
		if redis := q.store.Redis; redis != nil {
			killStore = func() { redis.Kill(); redis.Restart() }
		}
		for i, next := range []func(){killCaddy, killStore, killCaddy, killStore, sending.Wait} {
			testrig.Eventually(t, "more events to be acknowledged", func() bool { return acknowledged.Load() >= int64(i+1)*events/6 })
			next()
		}
		q.waitBacklog("hook", events, 0)

		q.Receiver.Up()
		returned := time.Now()
		t.Logf("draining began %s after the receiver's return", q.Receiver.WaitFor(1)[0].At.Sub(returned))
		q.Receiver.WaitFor(events / 3)
		killStore()
		q.Receiver.WaitFor(2 * events / 3)
		killCaddy()
		q.waitDrained()

		deliveries, missing := q.Receiver.Deliveries(), len(bodies)
		seen := map[string]bool{}
		for _, got := range deliveries {
			id := got.Header.Get("Webhook-Id")
			if want, sent := bodies[id]; !sent || !bytes.Equal(got.Body, want) {
				t.Fatalf("%s arrived changed", id)
			}
			if !seen[id] {
				seen[id], missing = true, missing-1
			}
		}
		if repeats := len(deliveries) - len(seen); missing > 0 || repeats > 2*concurrency {
			t.Errorf("%d events are missing, and %d came twice across two kills", missing, repeats)
		}
	})
}
