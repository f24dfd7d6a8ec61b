package redis

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
)

// This file finds a gate's master, and finds it again after a failover.

// followMaster makes a call that addresses the gate's master directly. If the gate's keys have moved to
// another server, it tries again until ctx ends.
func (g *Gate) followMaster(ctx context.Context, client redis.UniversalClient, call func() error) error {
	for {
		err := g.persist(ctx, call)
		if err == nil {
			return nil
		}
		refreshRoutes(ctx, client)
		refreshRoutes(ctx, g.store.quick)
		if _, moved := redis.IsMovedError(err); !moved && !errors.Is(err, errServerChanged) {
			return err
		}
		if !sleep.For(10*time.Millisecond, ctx.Done()) {
			return err
		}
	}
}

// refreshRoutes makes a Cluster client look for the new master now. Left alone, it does so
// only when a node redirects it, which a dead node never does.
func refreshRoutes(ctx context.Context, client redis.UniversalClient) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}

// master returns a client of the one server that holds key.
func master(ctx context.Context, client redis.UniversalClient, key string) (*redis.Client, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return client.(*redis.Client), nil
}

// probeLua fails only on a replica. A master that refuses writes for another reason can still be read.
const probeLua = `local reply = redis.pcall('DEL', KEYS[1])
return type(reply) == 'table' and string.find(reply.err, 'READONLY') and reply or 0`

// probeMaster starts a pipeline of reads, and returns a function that tells whether they reached a replica.
// After a failover behind one address, a connection may still lead to the old master, which answers
// reads for ever. The client drops it, and tries again, only if a pipeline's first reply is READONLY. A
// Cluster client needs none of this, since it addresses each node by itself.
func (s *Store) probeMaster(ctx context.Context, pipe redis.Pipeliner) func() error {
	if _, cluster := s.quick.(*redis.ClusterClient); cluster {
		return func() error { return nil }
	}
	probe := pipe.Eval(ctx, probeLua, []string{s.prefix + ":absent"})
	return func() error {
		if redis.IsReadOnlyError(probe.Err()) {
			return probe.Err()
		}
		return nil
	}
}
