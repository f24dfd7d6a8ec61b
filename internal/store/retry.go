package store

import (
	"context"
	"errors"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
)

// The wait between two tries doubles from firstRetry to lastRetry, which adds up to about eight seconds.
const firstRetry, lastRetry = 250 * time.Millisecond, 4 * time.Second

// Retry makes a call again while the store fails, so that a moment's stall does not end a long job. It
// returns the last error. [ErrNotFound] and [ErrDamaged] are answers, and are returned at once.
func Retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for wait := firstRetry; ; wait *= 2 {
		result, err := call()
		if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrDamaged) || wait > lastRetry {
			return result, err
		}
		if !sleep.For(wait, ctx.Done()) {
			return result, err
		}
	}
}
