package e2e

import (
	"os"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
)

func TestAResetIsDismissedUntilTheNextOne(t *testing.T) {
	operateOnEachStore(t, operatedInline("crm"), func(t *testing.T, o operated) {
		location := operatedJSON[admin.Status](o, "status").Store.Location
		o.mentions(o.run(1, "dismiss", "store_reset"), "nothing to dismiss")
		o.mentions(o.run(2, "dismiss", "dead_letters"), "only store_reset")
		for range 2 {
			if o.store.Redis != nil {
				failOn(t, o.store.Redis.Client().FlushAll(t.Context()).Err())
			} else {
				o.Stop()
				failOn(t, os.Remove(location))
				o.Restart()
			}
			o.mentions(o.waitProblems("store_reset")[0].Advice, "caddy webhook dismiss store_reset")
			o.run(0, "dismiss", "store_reset")
			o.run(0, "status", "--check")
		}
		o.Stop()
		o.Restart()
		o.run(0, "status", "--check")
		if o.store.Redis != nil {
			o.store.Redis.Kill()
			o.waitProblems("store_down")
		}
	})
}
