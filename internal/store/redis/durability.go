package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// serverAudit is what one server's settings allow. A reply from Redis does not say whether the
// write would survive a crash, so the settings are read before an event is entrusted to it.
type serverAudit struct {
	// These explain a setting that is at fault, as in store.Health, and are empty if none is.
	mayEvict, notDurable string
	// waitForSync means that Redis syncs after it replies, so WAITAOF must follow each write.
	waitForSync bool
	memory      memory
	// kept is the size of the delivered events that this node has stored since the audit.
	kept atomic.Int64

	// An audit is valid for this server, until Store.connections changes or auditLifetime has passed.
	server      *redis.Client
	connections int64
	at          time.Time
}

// auditLifetime bounds how long a CONFIG SET goes unnoticed. A restart or a failover needs a new
// connection, and so is noticed at once.
const auditLifetime = time.Second

// audit reads a server's settings. Its error means that the server cannot be used at all.
func (s *Store) audit(ctx context.Context, server *redis.Client) (*serverAudit, error) {
	audit := &serverAudit{server: server, connections: s.connections.Load(), at: time.Now()}
	// Managed services often refuse CONFIG GET, so each command's result is judged by itself.
	var info *redis.InfoCmd
	var fsync, rewrite *redis.MapStringStringCmd
	var probe func() error
	_, _ = server.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		probe = s.probeMaster(ctx, pipe)
		info, fsync, rewrite = pipe.InfoMap(ctx), pipe.ConfigGet(ctx, "appendfsync"), pipe.ConfigGet(ctx, "no-appendfsync-on-rewrite")
		return nil
	})
	if err := probe(); err != nil {
		return nil, err
	}
	if err := info.Err(); redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command") {
		if !s.durability.Unchecked {
			audit.notDurable = "Redis refuses INFO, so its settings cannot be checked; allow INFO, or set durability unchecked"
		}
		return audit, nil
	} else if err != nil {
		return nil, err
	}
	if info.Item("Persistence", "loading") == "1" {
		return nil, errors.New("the Redis server is loading its data")
	}
	if info.Item("Replication", "role") == "slave" {
		refreshRoutes(ctx, s.quick)
		return nil, errors.New("the Redis server is a replica")
	}
	if version := info.Item("Server", "redis_version"); version != "" && !atLeast(version, 6, 2) {
		return nil, fmt.Errorf("this is Redis %s, which is not supported; use Redis 6.2 or later, or Valkey", version)
	}

	audit.memory = memoryOf(info)
	if limit, policy := info.Item("Memory", "maxmemory"), info.Item("Memory", "maxmemory_policy"); cmp.Or(limit, "0") != "0" && policy != "noeviction" {
		audit.mayEvict = fmt.Sprintf("Redis may evict keys: maxmemory-policy is %s; set it to noeviction", policy)
		// A volatile policy takes only keys with a TTL, which are ids and never events. Any other deletes
		// events that were acknowledged. That is seen and not merely unchecked, so no durability allows it.
		if !strings.HasPrefix(policy, "volatile-") {
			audit.notDurable = audit.mayEvict
			return audit, nil
		}
	}
	if s.durability.Fsync {
		audit.waitForSync, audit.notDurable = judgeFsync(info, fsync.Val()["appendfsync"], rewrite.Val()["no-appendfsync-on-rewrite"])
	}
	if replicas, _ := strconv.Atoi(info.Item("Replication", "connected_slaves")); audit.notDurable == "" && replicas < s.durability.Replicas {
		audit.notDurable = fmt.Sprintf("durability asks for %d replicas and Redis has %d; add one, or set durability fsync", s.durability.Replicas, replicas)
	}
	return audit, nil
}

// atLeast reports whether a server's version is the given one or later.
func atLeast(version string, major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

// judgeFsync decides how a write is known to be on disk: by Redis syncing before it replies, or by
// WAITAOF, which came with Redis 7.2. If neither will do, problem says what to change. The two
// settings are empty where CONFIG GET is refused.
func judgeFsync(info *redis.InfoCmd, appendfsync, skipOnRewrite string) (waitForSync bool, problem string) {
	switch {
	case info.Item("Persistence", "aof_enabled") != "1":
		return false, "Redis has no append-only file; set appendonly yes and appendfsync always, or choose another durability"
	case appendfsync == "always" && skipOnRewrite != "yes":
		return false, ""
	case appendfsync != "no" && atLeast(info.Item("Server", "redis_version"), 7, 2):
		return true, ""
	case appendfsync == "":
		return false, "Redis refuses CONFIG GET, so appendfsync cannot be checked; allow it, or choose another durability"
	case appendfsync == "always":
		return false, "Redis stops syncing during rewrites; set no-appendfsync-on-rewrite no"
	}
	return false, fmt.Sprintf("Redis replies before it syncs: appendfsync is %s; set appendfsync always, or choose another durability", appendfsync)
}

// currentAudit returns a current audit of the gate's server.
func (g *Gate) currentAudit(ctx context.Context) (*serverAudit, error) {
	s := g.store
	server, err := master(ctx, s.quick, g.keys[0])
	if err != nil {
		return nil, err
	}
	audit := g.audited.Load()
	if audit == nil || audit.server != server || audit.connections != s.connections.Load() || time.Since(audit.at) > auditLifetime {
		if audit, err = s.audit(ctx, server); err != nil {
			return nil, err
		}
		// Later audits list the gate again in case the set of gates was lost. The set may be on another
		// Cluster node, which may be down, so they do not wait.
		if g.audited.Load() != nil {
			go s.quick.SAdd(context.Background(), s.gatesKey(), g.name)
		} else if err := g.list(ctx); err != nil {
			return nil, err
		}
		g.audited.Store(audit)
	}
	return audit, nil
}

// durable returns a current audit of the gate's server, or store.ErrNotDurable.
func (g *Gate) durable(ctx context.Context) (*serverAudit, error) {
	audit, err := g.currentAudit(ctx)
	if err == nil && audit.notDurable != "" {
		return nil, fmt.Errorf("%w: %s", store.ErrNotDurable, audit.notDurable)
	}
	return audit, err
}

// durableSoon is durable within the short deadline, which is how a call that may take longer notices
// a frozen Redis in time.
func (g *Gate) durableSoon() (*serverAudit, error) {
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	return g.durable(ctx)
}

// runDurably runs a script and returns its reply once its writes are as safe as was asked.
func (g *Gate) runDurably(ctx context.Context, client redis.UniversalClient, script *redis.Script, args scriptArgs) (replies []any, err error) {
	err = g.followMaster(ctx, client, func() (err error) {
		replies, err = g.tryDurably(ctx, client, script, args)
		return err
	})
	return replies, err
}

var errServerChanged = errors.New("the Redis server changed during a write")

// tryDurably is one try of runDurably. It addresses the gate's master directly, because WAIT has no
// key by which a Cluster client could route it.
func (g *Gate) tryDurably(ctx context.Context, client redis.UniversalClient, script *redis.Script, args scriptArgs) ([]any, error) {
	audit, err := g.durable(ctx)
	if err != nil {
		return nil, err
	}
	server, err := master(ctx, client, g.keys[0])
	if err != nil {
		return nil, err
	}
	replies, err := g.pipeDurably(ctx, server, audit, script.EvalSha, args)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		replies, err = g.pipeDurably(ctx, server, audit, script.Eval, args)
	}
	if err != nil || audit.connections == g.store.connections.Load() {
		return replies, err
	}
	// A connection was made since the audit, so the write may have reached another server. It counts
	// only if that server passes too, and needs no WAITAOF that was left out.
	current, err := g.durable(ctx)
	if err == nil && current.waitForSync && !audit.waitForSync {
		err = errServerChanged
	}
	return replies, err
}

type evalFunc = func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// pipeDurably runs a script and waits for its replicas and its sync. WAIT and WAITAOF cover only
// the writes of their own connection, so they go in one pipeline with the script.
func (g *Gate) pipeDurably(ctx context.Context, server *redis.Client, audit *serverAudit, eval evalFunc, args scriptArgs) ([]any, error) {
	wanted := g.store.durability.Replicas
	if wanted == 0 && !audit.waitForSync {
		return eval(ctx, server, g.keys, args...).Slice()
	}
	deadline, _ := ctx.Deadline()
	// Redis is told to give up shortly before the deadline, so that the error can say what was missing
	// and not just that time ran out. To Redis, zero would mean no limit.
	waitMillis := max(time.Until(deadline).Milliseconds()*9/10, 1)
	replicated, synced := redis.NewIntCmd(ctx, "wait", wanted, waitMillis), redis.NewIntSliceCmd(ctx, "waitaof", 1, 0, waitMillis)
	pipe := server.Pipeline()
	written := eval(ctx, pipe, g.keys, args...)
	if wanted > 0 {
		_ = pipe.Process(ctx, replicated)
	}
	if audit.waitForSync {
		_ = pipe.Process(ctx, synced)
	}
	switch _, err := pipe.Exec(ctx); {
	case err != nil:
		return nil, err
	case replicated.Val() < int64(wanted):
		return nil, fmt.Errorf("%w: durability asks for %d replicas and %d answered in time", store.ErrNotDurable, wanted, replicated.Val())
	case audit.waitForSync && (len(synced.Val()) == 0 || synced.Val()[0] < 1):
		return nil, fmt.Errorf("%w: Redis did not sync in time; set appendfsync always", store.ErrNotDurable)
	}
	return written.Slice()
}
