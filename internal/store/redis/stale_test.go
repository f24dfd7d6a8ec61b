package redis

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// A sender that never retries may be the first to come, however long after the burst that is.
func TestStaleConnectionsFromABurstCostNoEvent(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(t *testing.T, address *relay, old *testrig.Redis){
		"ended unnoticed": func(_ *testing.T, address *relay, _ *testrig.Redis) { address.era.Add(1) },
		"left on a replica": func(t *testing.T, address *relay, old *testrig.Redis) {
			check(t, old.Client().Do(t.Context(), "replicaof", "127.0.0.1", testrig.FreePort(t)).Err())
			address.target.Store(new(testrig.StartRedis(t).Addr()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, address := testrig.StartRedis(t), new(relay)
			n := open(t, Config{URL: address.start(t, old.Addr())})
			var burst sync.WaitGroup
			for i := range 32 {
				burst.Go(func() {
					if _, err := n.Insert(insertion(fmt.Sprint(i), chunkSize/2, 0)); err != nil {
						t.Error(err)
					}
				})
			}
			burst.Wait()
			spoil(t, address, old)
			if in := insertion("after", chunkSize/2, 0); !n.hasBody(n.add(in), in.Event.Request.Body) {
				t.Error("the event did not come back")
			}
		})
	}
}

// A load balancer with no server behind it accepts each connection and ends it.
func TestANewConnectionThatEndsIsNotTakenForStale(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: new(relay).start(t, testrig.Addr(testrig.FreePort(t)))})
	greetings := new(commandCount)
	n.store.quick.AddHook(greetings)
	if err := n.store.quick.Ping(t.Context()).Err(); err == nil || greetings.Load() > 10 {
		t.Errorf("the call gave %v, after %d commands", err, greetings.Load())
	}
}

// commandCount is a hook that counts single commands, including those with which a connection starts.
type commandCount struct{ atomic.Int64 }

func (*commandCount) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*commandCount) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (c *commandCount) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		c.Add(1)
		return next(ctx, command)
	}
}
