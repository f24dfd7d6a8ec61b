package redis

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// shortBackoff is the least wait between a client's tries. It lets one call get through a whole pool in its time.
const shortBackoff = time.Millisecond

// outlastStale is a hook that keeps idle connections from failing a call. They go stale all together: a
// restart or a load balancer ends them, which under TLS shows only when one is used, or a failover leaves them
// leading to the old master. The client drops such a connection and tries another, but only three times, and
// a burst may have left dozens. So a call goes on until it has been tried on a new connection.
type outlastStale struct {
	// pool is the most connections that a call can meet.
	pool int
}

// watch adds the hook to a client of one server.
func (t tuning) watch(client *redis.Client) { client.AddHook(&outlastStale{pool: t.poolSize}) }

// dialError marks a failure to connect. A TLS handshake that is cut off would otherwise look like a stale connection.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func (*outlastStale) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err != nil {
			return nil, dialError{err}
		}
		return conn, nil
	}
}

func (o *outlastStale) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		return o.repeat(ctx, func(ctx context.Context) error { return next(ctx, command) })
	}
}

func (o *outlastStale) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		return o.repeat(ctx, func(ctx context.Context) error { return next(ctx, commands) })
	}
}

func (o *outlastStale) repeat(ctx context.Context, call func(context.Context) error) error {
	// A call within a call is the greeting on a new connection, which is not stale if it fails. Only its own
	// greeting ends a call's tries, since another call may dial while this one is failing on an old connection.
	if greeted, within := ctx.Value(o).(*atomic.Bool); within {
		greeted.Store(true)
		return call(ctx)
	}
	greeted := new(atomic.Bool)
	ctx = context.WithValue(ctx, o, greeted)
	err := call(ctx)
	for tries := 0; err != nil && tries < o.pool && showsStale(err) && !greeted.Load(); tries++ {
		err = call(ctx)
	}
	return err
}

func showsStale(err error) bool {
	if _, dialling := errors.AsType[dialError](err); dialling {
		return false
	}
	netErr, _ := errors.AsType[*net.OpError](err)
	return redis.IsReadOnlyError(err) || errors.Is(err, io.EOF) || netErr != nil && !netErr.Timeout()
}
