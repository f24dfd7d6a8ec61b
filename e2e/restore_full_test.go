package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestRestoreBeyondMaxSizeSaysSoAndLosesNothing(t *testing.T) {
	operateOnEachStore(t, operatedQueue("billing", testrig.Standard), func(t *testing.T, o operated) {
		o.run(0, "pause")
		ids, file := numbered("evt", 30), filepath.Join(t.TempDir(), "backup")
		for _, id := range ids {
			o.queue("/billing", id, "a")
		}
		o.run(0, "backup", file)

		o.restartOn(otherKindOf(t, o.store), operatedQueue("billing", testrig.Standard, "max_size 8KiB"))
		o.mentions(o.run(0, "restore", file), "Restored 30 events", "is full", "max_size is 8.0 KiB", "resume")
		o.mentions(o.run(1, "status", "--check"), "is full")
		testrig.ExpectRefusal(t, o.Event("/billing", "new"), http.StatusServiceUnavailable, "queue_full")
		testrig.Expect(t, o.Event("/billing", ids[0]), http.StatusOK, "duplicate")

		// Most of those that fail find no room among the dead letters, and so must stay pending.
		o.receiverFails("not yet")
		o.run(0, "resume")
		o.Receiver.WaitFor(len(ids))
		o.Receiver.Respond(http.StatusOK)
		testrig.Eventually(t, "the queue to drain", func() bool { return len(o.ids("--state", "pending")) == 0 })
		o.run(0, "replay", "--gate", "billing", "--state", "dead")
		o.waitBacklog("billing", 0, 0)
		// An id is remembered only once the receiver has accepted its event.
		for _, id := range ids {
			testrig.Expect(t, o.Event("/billing", id), http.StatusOK, "duplicate")
		}
		o.queue("/billing", "new", "a")
	})
}
