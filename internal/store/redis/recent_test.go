package redis

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestRecentRequestsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recent recentRequests
		request := make([]byte, store.SmallRequest)
		const fitting = recentBytes/store.SmallRequest - 1
		for i := range 2 * fitting {
			recent.add(fmt.Append(nil, i), request, 2)
		}
		if recent.take(fmt.Sprint(fitting-1)) == nil || recent.take(fmt.Sprint(fitting)) != nil {
			t.Error("it is not the first requests that are kept, up to the limit")
		}
		for i, want := range []bool{true, true, false} {
			if given := recent.take("0") != nil; given != want {
				t.Errorf("take %d of a request for two queues found it: %t", i+1, given)
			}
		}
		if recent.add([]byte("new"), request, 1); recent.take("new") == nil {
			t.Error("a request that was taken left no room")
		}

		time.Sleep(recentPeriod * 3 / 2)
		if recent.take("1") == nil {
			t.Error("a request was forgotten after one period")
		}
		time.Sleep(recentPeriod)
		synctest.Wait()
		if recent.take("2") != nil || recent.aging {
			t.Error("a request or the timer outlasted two periods")
		}
	})
}

// A take guesses from the one before whether its requests will be in memory. Each guess is made to fail in turn.
func TestLeasesHaveTheirRequestsWhicheverNodeStoredThem(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t, "--appendonly", "no")
	config := Config{URL: server.URL(), Durability: &Durability{Unchecked: true}}
	taker, other := open(t, config), open(t, config)
	for round, storers := range [][]node{{taker}, {taker, taker}, {other, taker, other}, {other}, {taker, other}, {taker}, {other}} {
		bodies := map[string][]byte{}
		for i, n := range storers {
			for _, size := range []int{0, 2000, store.SmallRequest / 2 * (round % 2)} {
				in := insertion(fmt.Sprint(round, "_", i, "_", len(bodies)), size, 0)
				n.add(in)
				bodies[in.Event.ID] = in.Event.Request.Body
			}
		}
		leases := taker.take(100)
		if len(leases) != len(bodies) {
			t.Fatalf("round %d: took %d of %d", round, len(leases), len(bodies))
		}
		for _, lease := range leases {
			if request, err := store.DecodeRequest(lease.Request); err != nil || !bytes.Equal(request.Body, bodies[lease.ID]) {
				t.Errorf("round %d: %s did not come with its own request: %v", round, lease.ID, err)
			}
		}
	}
}

func TestOnlyTheStoredCopyOfAnEventIsDelivered(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t, "--appendonly", "no")
	config := Config{URL: server.URL(), Durability: &Durability{Unchecked: true}}
	n, other := open(t, config), open(t, config)
	copyWith := func(body string) *store.Insertion {
		in := insertion("same id", len(body), 0)
		in.Event.Request.Body = []byte(body)
		return in
	}

	// This node has the first copy in memory, and has seen a second refused. Another node then replaces the event.
	seq := n.add(copyWith("one"))
	if inserted, err := n.Insert(copyWith("two")); err != nil || inserted.Result != store.Exists {
		t.Fatalf("the second copy gave %+v, %v", inserted, err)
	}
	entries, err := other.Get(seq)
	check(t, err)
	other.replace(&entries[0], nil)
	other.add(copyWith("new"))

	if request, err := store.DecodeRequest(n.take(1)[0].Request); err != nil || string(request.Body) != "new" {
		t.Errorf("the lease came with %+v, %v", request, err)
	}
}

func TestARequestThatWasJustStoredIsNotReadBack(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t, "--appendonly", "no")
	n, client := open(t, Config{URL: server.URL(), Durability: &Durability{Unchecked: true}}), server.Client()
	for i := range 3 {
		check(t, client.ConfigResetStat(t.Context()).Err())
		n.add(insertion(fmt.Sprint(i), 2000, 0))
		_, err := store.DecodeRequest(n.take(1)[0].Request)
		check(t, err)
		// The first take has nothing to guess from, so it asks for the request.
		if reads := client.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_mget"); (reads != "") != (i == 0) {
			t.Errorf("take %d: MGET had %q", i, reads)
		}
	}
}
