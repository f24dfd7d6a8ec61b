package e2e

import (
	"net/http"
	"os"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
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

func TestACaddyWithAnotherStoreAndTheSameDataFolderHidesNoReset(t *testing.T) {
	t.Parallel()
	routes := operatedQueue("billing", testrig.Standard)
	o := startOperated(t, testrig.EmbeddedStore(t), routes)
	file := operatedJSON[admin.Status](o, "status").Store.Location
	o.restartOn(testrig.EmbeddedStore(t), routes)
	testrig.Expect(t, o.Event("/billing", "evt"), http.StatusOK, "queued")
	o.Receiver.WaitFor(1)
	o.waitProblems()
	failOn(t, os.Remove(file))
	o.restartOn(o.store, routes)
	o.waitProblems("store_reset")
}
