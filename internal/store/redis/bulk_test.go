package redis

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestBulkChangesWaitOnlyWhileSendersAreServed(t *testing.T) {
	t.Parallel()
	url := testrig.StartRedis(t, "--appendonly", "no").URL()
	synctest.Test(t, func(t *testing.T) {
		const batch = 5 * time.Millisecond
		n := open(t, Config{URL: url})
		for _, senders := range []bool{false, true} {
			time.Sleep(time.Second)
			n.Yield(func() { time.Sleep(batch) })
			if senders {
				n.store.served()
			}
			began := time.Now()
			if n.Yield(func() {}); senders != (time.Since(began) > batch) {
				t.Errorf("with senders: %t, the next batch waited for %s", senders, time.Since(began))
			}
		}
	})
}

func TestAnInsertionCountsAsServingASender(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: testrig.StartRedis(t, "--appendonly", "no").URL(), Durability: &Durability{Unchecked: true}})
	if n.backlog(); n.store.servedAt.Load() != 0 {
		t.Error("a read counts as serving a sender")
	}
	if n.add(insertion("a", 0, 0)); n.store.servedAt.Load() == 0 {
		t.Error("an insertion does not count")
	}
}
