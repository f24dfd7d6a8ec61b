package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// renameShop reloads with the gate of operatedQueues under the name `market`.
func (o operated) renameShop(queues ...string) {
	o.t.Helper()
	o.Reload(o.store.Site(operatedConsole + strings.Replace(operatedQueues(queues...), "name shop", "name market", 1)))
}

func TestAdviceForARenamedGateRepeatsNothingInItsOtherQueues(t *testing.T) {
	operateOnEachStore(t, operatedQueues("analytics", "billing"), func(t *testing.T, o operated) {
		o.run(0, "pause", "--queue", "analytics")
		o.queueAbout("cus_1", "evt_1")
		o.waitBacklog("shop", 1, 0)
		o.renameShop("analytics", "billing")

		advice := operatedJSON[admin.Status](o, "status").Problems[0].Advice
		command := regexp.MustCompile("`caddy webhook (replay .*?)`").FindStringSubmatch(advice)[1]
		o.run(0, strings.Fields(strings.NewReplacer("GATE", "market", "QUEUE", "analytics").Replace(command))...)
		o.waitBacklog("market", 0, 0)
		expectOrder(t, o.through("analytics"), []string{"evt_1"})
		expectOrder(t, o.through("billing"), []string{"evt_1"})
		o.mentions(advice, "pause GATE")
	})
}

// expectStates checks what `events` says of the gate `shop`, by id and queue.
func (o operated) expectStates(want map[string]string) {
	o.t.Helper()
	got := map[string]string{}
	for _, event := range operatedJSON[admin.EventPage](o, "events", "--gate", "shop").Events {
		got[event.ID+" "+event.Queue] = event.State
	}
	if !maps.Equal(got, want) {
		o.t.Errorf("the states are %v, want %v", got, want)
	}
}

func TestEventsTakenFromARenamedGateAreNotCalledDelivered(t *testing.T) {
	operateOnEachStore(t, operatedQueues("analytics", "billing"), func(t *testing.T, o operated) {
		o.run(0, "pause", "--queue", "billing")
		o.queueAbout("cus_1", "evt_dropped", "evt_moved")
		o.waitBacklog("shop", 2, 0)
		o.renameShop("analytics", "billing")
		o.Stop()
		o.Restart()

		o.run(0, "pause", "--gate", "market")
		o.run(0, "drop", "evt_dropped", "--queue", "billing")
		o.run(0, "replay", "evt_moved", "--queue", "billing", "--to", "market", "--to-queue", "billing")
		o.expectStates(map[string]string{
			"evt_dropped analytics": "delivered", "evt_dropped billing": "dropped",
			"evt_moved analytics": "delivered", "evt_moved billing": "moved",
		})
	})
}

func TestARemovedGateThatKeptNoHistoryIsGivenNone(t *testing.T) {
	routes := strings.Replace(operatedQueues("billing"), "name shop", "name shop\nhistory_size off", 1)
	operateOnEachStore(t, routes, func(t *testing.T, o operated) {
		o.run(0, "pause")
		o.queueAbout("cus_1", "evt_1", "evt_2")
		o.renameShop("billing")
		o.Stop()
		o.Restart()

		o.run(0, "drop", "evt_1")
		o.mentions(o.run(1, "show", "evt_1"), "nor in the history")
	})
}

func TestAMovedEventIsNotCalledDeliveredWhileAnotherQueueKeepsIt(t *testing.T) {
	routes := operatedQueues("analytics\nkeep_delivered 1h", "audit", "billing") + operatedQueue("other", testrig.Standard)
	operateOnEachStore(t, routes, func(t *testing.T, o operated) {
		o.run(0, "pause", "--queue", "audit")
		o.run(0, "pause", "--queue", "billing")
		o.queueAbout("cus_1", "evt_1", "evt_2")
		o.waitBacklog("shop", 4, 0)
		o.run(0, "pause", "--gate", "other")

		o.run(0, "replay", "evt_1", "--gate", "shop", "--queue", "billing", "--to", "other")
		o.run(0, "replay", "evt_2", "--gate", "shop", "--queue", "analytics", "--to", "other")
		o.expectStates(map[string]string{
			"evt_1 analytics": "delivered", "evt_1 audit": "pending", "evt_1 billing": "moved",
			"evt_2 analytics": "delivered", "evt_2 audit": "pending", "evt_2 billing": "pending",
		})
		o.mentions(o.run(0, "show", "evt_1", "--gate", "shop"), "Queue billing: moved")

		file := filepath.Join(t.TempDir(), "webhooks.backup")
		o.run(0, "backup", file)
		o.restartOn(otherKindOf(t, o.store), routes)
		o.run(0, "restore", file)
		o.mentions(o.run(0, "show", "evt_1", "--gate", "shop"), "Queue analytics: delivered", "Queue billing: moved")
		o.mentions(o.run(0, "show", "evt_2", "--gate", "shop"), "Queue analytics: delivered")
	})
}

// A full disk records that a delivery has finished, but not the receiver's answer.
func TestAnEventDeliveredOnAFullDiskIsNotCalledMoved(t *testing.T) {
	t.Parallel()
	o := startOperated(t, testrig.EmbeddedStore(t), operatedQueues("audit\n"+quickBackoff, "billing"))
	o.run(0, "pause", "--queue", "audit")
	o.run(0, "pause", "--queue", "billing")
	outputOf(t, exec.Command(testrig.Program(t, "prlimit"), "--fsize=5000000", "--pid", strconv.Itoa(o.PID())))
	body, queued := fmt.Appendf(nil, `{"filler":%q}`, strings.Repeat("x", 3000)), int64(0)
	for o.Sender.Send(o.URL("/shop"), fmt.Sprint("evt_", queued), body).Status == http.StatusOK {
		queued++
	}
	// The records of these failures use up what room is left.
	o.Receiver.Handle(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("a stack trace ", 50), http.StatusInternalServerError)
	})
	o.run(0, "resume", "--queue", "audit")
	o.Receiver.WaitFor(8 * int(queued))
	o.run(0, "pause", "--queue", "audit")
	o.Receiver.Respond(http.StatusOK)
	o.run(0, "resume", "--queue", "billing")
	testrig.Eventually(t, "the delivery", func() bool { return !strings.Contains(o.run(0, "show", "evt_0"), "Queue billing: pending") })
	o.mentions(o.run(0, "show", "evt_0"), "Queue billing: delivered")
}
