// Package redis is the store that several nodes share, on Redis or Valkey: one server, Sentinel or
// Cluster. Together with Claim, Commit and Release, which are in the root package's
// dedupe_redis.go, it meets the contract of package store.
//
// Each step is one Lua script, so it is atomic. Times are by Redis's clock, which each node follows, so
// the nodes' own need not agree. All keys of a gate are in one Cluster slot; docs/redis.md lists them.
// Every call has a deadline. An event is acknowledged only after the server's settings have been
// found to give the configured [Durability].
package redis

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/batch"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	idsScript        = newScript("ids")
	insertScript     = newScript("gather", "deliveries", "events", "insert")
	exchangeScript   = newScript("gather", "deliveries", "events", "exchange", "take")
	operationsScript = newScript("gather", "deliveries", "events", "operations")
	migrateScript    = newScript("gather", "deliveries", "events", "migrate")
	journalScript    = newScript("gather", "journal")
	memoScript       = redis.NewScript(luaText("memo"))
	markerScript     = redis.NewScript(luaText("version", "marker"))
	// uploadLua is sent as text, since a server that has lost its scripts would still write the chunk beside it.
	uploadLua = luaText("upload")
)

// newScript joins the prelude and the named files, since one script cannot call another.
func newScript(names ...string) *redis.Script {
	settings := fmt.Sprintf("local FORMAT, MIGRATES = '%d', %t\n", store.FormatVersion, slices.Contains(names, "migrate"))
	return redis.NewScript(settings + luaText("version", "prelude") + luaText(names...))
}

func luaText(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		file, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		text.Write(file)
	}
	return text.String()
}

const (
	// quickTimeout is the deadline of an ordinary call. Senders wait only a few seconds, and when
	// Redis is frozen they should get a 503 within that time.
	quickTimeout = time.Second
	// slowTimeout is the most that any call may take.
	slowTimeout = 30 * time.Second
)

// Store keeps ids and events in Redis. The key layout is described in lua/prelude.lua.
type Store struct {
	*Target
	// quick is the client for ordinary calls.
	quick redis.UniversalClient
	// slow is the client for large bodies and for writes that wait for a sync. Those occupy a
	// connection for long, so they have a pool of their own and cannot starve the claims.
	slow redis.UniversalClient
	// connections counts those ever made. A new one may lead to a restarted or different server, so a
	// change in the count makes every audit out of date.
	connections atomic.Int64
	// outward and inward make large requests take turns, across all gates.
	outward, inward link
	// background counts the migrations under way, which end when the clients are closed.
	background sync.WaitGroup
	watch      watch
	recent     recentRequests

	bulk store.Pacer
	// servedAt is how long after opened a call for senders last ended. Unlike a time of day, it never goes back.
	servedAt atomic.Int64
	opened   time.Time

	mu    sync.Mutex
	gates map[string]*Gate
}

// Gate is one gate's part of the store. It has all of [store.Gate] but Claim, Commit and Release.
type Gate struct {
	store *Store
	name  string
	// base is what all the gate's keys start with, and keys are those that every script declares.
	base string
	keys []string

	// packedIDs is reused from one call of RunIDs to the next.
	packedIDs [3]packer

	clock     clock
	migration atomic.Pointer[migration]
	// bestEffort has the insertions that do not wait for durability.
	inserts, bestEffort batch.Batcher[*insertOp]
	backpressure        backpressure
	// audited is the last audit of the gate's server, or nil before the first Insert.
	audited atomic.Pointer[serverAudit]
	// allRecent means that the last take found all of its requests among the recent ones.
	allRecent atomic.Bool
	// listed means that listSoon has added the gate to the set of gates, or is doing so.
	listed atomic.Bool
}

// scriptArgs are a script's ARGV, in the form the client library takes.
type scriptArgs = []any

// RouteLog sends the client library's remarks to debugf. They would otherwise go to standard
// error, and break Caddy's JSON there. Each failure that matters also comes back as an error.
func RouteLog(debugf func(format string, values ...any)) { redis.SetLogger(clientLog(debugf)) }

type clientLog func(format string, values ...any)

func (l clientLog) Printf(_ context.Context, format string, values ...any) { l(format, values...) }

// Open returns a store without connecting to it, because Caddy must start while Redis is down.
func Open(target *Target) *Store {
	s := &Store{Target: target, outward: newLink(), inward: newLink(), gates: map[string]*Gate{}}
	s.watch.checks.Run, s.watch.checks.Limit, s.watch.markers = s.runChecks, math.MaxInt, map[string]marker{}
	s.opened, s.bulk = time.Now(), store.Pacer{Percent: bulkPercent, Busy: s.isServing}
	count := func(context.Context, *redis.Conn) error {
		s.connections.Add(1)
		return nil
	}
	s.quick = target.connect(tuning{timeout: quickTimeout, poolSize: 32, onConnect: count})
	// A Cluster client learns of a failover by asking a node, which may be the frozen one. The slow
	// client would wait out its long timeout there, so it asks through the quick one.
	slots := func(ctx context.Context) ([]redis.ClusterSlot, error) { return s.quick.ClusterSlots(ctx).Result() }
	s.slow = target.connect(tuning{timeout: slowTimeout, poolSize: 256, onConnect: count, slots: slots})
	return s
}

// Gate returns the same handle for every call with one name, so that its callers share batches.
func (s *Store) Gate(name string) *Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gates[name]
	if g == nil {
		base := s.prefix + ":{" + name + "}:"
		g = &Gate{store: s, name: name, base: base, keys: []string{base + "format", base + "absent"}}
		g.inserts = batch.Batcher[*insertOp]{Run: g.runUnderBackpressure, Limit: mostInserts, Remote: true}
		if s.durability.Replicas > 0 {
			// Deliveries already have the time in which a batch waits for replicas, so smaller batches would only slow senders.
			g.inserts.Run = g.runInserts
		}
		g.bestEffort = batch.Batcher[*insertOp]{Run: g.runInserts, Limit: mostInserts, Remote: true}
		s.gates[name] = g
	}
	return g
}

// openGates names, in order, the gates that this node has a handle on.
func (s *Store) openGates() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.gates))
}

// gatesKey is the set of the gates that have ever had an id, an event or history.
func (s *Store) gatesKey() string { return s.prefix + ":gates" }

// list adds the gate to the set of gates. Operators must find its data even after it has left the config,
// so this goes before the first event or block.
func (g *Gate) list(ctx context.Context) error {
	s := g.store
	return s.withRoom(ctx, s.gatesKey(), func() error { return s.quick.SAdd(ctx, s.gatesKey(), g.name).Err() })
}

// Gates names every gate that has ever had an id, an event or history under this prefix.
func (s *Store) Gates() ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	pipe := s.quick.Pipeline()
	probe, members := s.probeMaster(ctx, pipe), pipe.SMembers(ctx, s.gatesKey())
	_, _ = pipe.Exec(ctx) // each command has its own error
	if err := probe(); err != nil {
		return nil, err
	}
	names, err := members.Result()
	slices.Sort(names)
	return names, err
}

// Close closes the connections.
func (s *Store) Close() error {
	defer s.background.Wait()
	return errors.Join(s.quick.Close(), s.slow.Close())
}

// run runs a script, and gives up at the deadline.
func (g *Gate) run(client redis.UniversalClient, deadline time.Time, script *redis.Script, args scriptArgs) *redis.Cmd {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	return g.runWithin(ctx, client, script, args)
}

func (g *Gate) runWithin(ctx context.Context, client redis.UniversalClient, script *redis.Script, args scriptArgs) *redis.Cmd {
	var reply *redis.Cmd
	err := g.persist(ctx, func() error {
		reply = script.Run(ctx, client, g.keys, args...)
		return reply.Err()
	})
	if err != nil {
		reply.SetErr(err)
		refreshRoutes(ctx, client)
	}
	return reply
}

// persist makes a call, and makes it again if that needs only the gate's migration, or the room that history has.
func (g *Gate) persist(ctx context.Context, call func() error) error {
	err := g.store.withRoom(ctx, g.keys[0], call)
	if needsMigration(err) {
		if err = g.awaitMigration(ctx); err == nil {
			err = g.store.withRoom(ctx, g.keys[0], call)
		}
	}
	return err
}

// wholeSeconds rounds up, so that an id is never remembered for less time than was asked.
func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
