package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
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
			n.together("burst ", 32)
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

// together queues large events all at once, each of which takes a connection of its own.
func (n node) together(prefix string, count int) {
	var senders sync.WaitGroup
	for i := range count {
		in := insertion(fmt.Sprint(prefix, i), chunkSize/2, 0)
		senders.Go(func() {
			if _, err := n.Insert(in); err != nil {
				n.t.Errorf("%s: %v", in.Event.ID, err)
			}
		})
	}
	senders.Wait()
}

// Under TLS, the client cannot see that an idle connection has ended. One call's new connection says nothing of
// those that the others meet.
func TestSendersWhoComeTogetherAfterARestartLoseNoEvent(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a dozen servers")
	}
	t.Parallel()
	for _, topology := range testrig.Topologies {
		t.Run(string(topology), func(t *testing.T) {
			certificates := testrig.NewCertificates(t)
			fleet := testrig.StartFleet(t, testrig.FleetOptions{Topology: topology, TLS: certificates})
			n := open(t, Config{
				URL: fleet.URL(nil, nil), Cluster: topology == testrig.Cluster, Durability: &Durability{Fsync: true},
				CAFile: certificates.CAFile, CertFile: certificates.CertFile, KeyFile: certificates.KeyFile,
			})
			n.add(insertion("first", 10, 0))
			for round := range 3 {
				n.together(fmt.Sprint("burst ", round, " "), 16)
				server := fleet.Master(n.name)
				server.Kill()
				server.Restart()
				fleet.Settle()
				n.together(fmt.Sprint("after ", round, " "), 16)
			}
		})
	}
}

func TestACallGoesOnThoughAnotherHasDialled(t *testing.T) {
	hook, tries := &outlastStale{pool: 8}, 0
	dial := hook.DialHook(func(context.Context, string, string) (net.Conn, error) { return new(net.TCPConn), nil })
	check(t, hook.repeat(t.Context(), func(context.Context) error {
		if tries++; tries == 3 {
			return nil
		}
		check(t, hook.repeat(t.Context(), func(other context.Context) error {
			_, err := dial(other, "tcp", "")
			return errors.Join(err, hook.repeat(other, func(context.Context) error { return nil }))
		}))
		return io.EOF
	}))
}

// A handshake that is cut off ends in the same errors as a stale connection, and before any greeting.
func TestAHandshakeThatEndsIsNotTakenForStale(t *testing.T) {
	t.Parallel()
	address := new(relay).start(t, testrig.Addr(testrig.FreePort(t)))
	n := open(t, Config{URL: strings.Replace(address, "redis:", "rediss:", 1)})
	if err := n.store.quick.Ping(t.Context()).Err(); err == nil || showsStale(err) {
		t.Errorf("the call gave %v", err)
	}
}
