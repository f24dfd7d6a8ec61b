package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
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
