package backup

import (
	"context"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// retried returns what read does, and calls it again if the store fails.
func retried[T any](ctx context.Context, read func() (T, error)) (result T, err error) {
	err = store.Retry(ctx, func() (err error) {
		result, err = read()
		return err
	})
	return result, err
}
