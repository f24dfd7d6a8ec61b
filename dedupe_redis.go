package webhookgate

import (
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/batch"
	"github.com/webhookgate/caddy-webhookgate/internal/store/redis"
)

// redisStore completes the Redis store with the three steps of the inline path: claim, commit and
// release. Package redis has the connection, the key names and everything about queued events.
type redisStore struct {
	*redis.Store

	mu    sync.Mutex
	gates map[string]*redisGate
}

// redisGate sends the steps of concurrent requests to Redis together, as one call of
// internal/store/redis/lua/ids.lua. Under load, that shares one round trip among many requests.
type redisGate struct {
	*redis.Gate
	name string
	ids  batch.Batcher[*redis.IDOp]
}

// routeRedisLog runs once, because the client library has one logger for the whole process.
var routeRedisLog = sync.OnceFunc(func() {
	redis.RouteLog(func(format string, values ...any) { caddy.Log().Named("go-redis").Sugar().Debugf(format, values...) })
})

// openRedis returns a store without connecting to it, because Caddy must start while Redis is down.
func openRedis(target *redis.Target) *redisStore {
	routeRedisLog()
	return &redisStore{Store: redis.Open(target), gates: map[string]*redisGate{}}
}

// Gate returns the same handle for every call with one name, so that its callers share batches.
func (s *redisStore) Gate(name string) store.Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gates[name]
	if g == nil {
		g = &redisGate{Gate: s.Store.Gate(name), name: name}
		g.ids = batch.Batcher[*redis.IDOp]{Run: g.RunIDs, Limit: 256, WorthWaitingFor: 8, Remote: true}
		s.gates[name] = g
	}
	return g
}

// Claim takes or renews a lease, which runs out by Redis's clock, so that it ends by itself if this node is killed.
func (g *redisGate) Claim(key store.Key, owner store.Token, lease time.Duration) (store.Claim, error) {
	return g.doID(redis.ClaimID, key, owner, lease)
}

// Commit remembers the id and ends its lease. It needs no owner, because the receiver has the event
// even if the lease has meanwhile passed to another request.
func (g *redisGate) Commit(key store.Key, remember time.Duration) error {
	_, err := g.doID(redis.CommitID, key, 0, remember)
	return err
}

// Release ends owner's lease after a failed delivery, so that the sender's retry is let through.
func (g *redisGate) Release(key store.Key, owner store.Token) error {
	_, err := g.doID(redis.ReleaseID, key, owner, 0)
	return err
}

var idOps = sync.Pool{New: func() any { return new(redis.IDOp) }}

// doID returns the operation's answer once its batch has run.
func (g *redisGate) doID(action redis.IDAction, key store.Key, owner store.Token, span time.Duration) (store.Claim, error) {
	op := idOps.Get().(*redis.IDOp)
	defer idOps.Put(op)
	*op = redis.IDOp{Action: action, Digest: key.Digest(g.name), Owner: owner, Span: span, Arrived: time.Now()}
	g.ids.Do(op)
	return op.Claim, op.Err
}
