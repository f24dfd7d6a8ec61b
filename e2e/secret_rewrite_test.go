package e2e

import (
	"net/http"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestRewritesLogNoToken(t *testing.T) {
	t.Parallel()
	g := testrig.StartGate(t, testrig.Site("debug", layoutWords.Replace(`rewrite /alias /grid
		handle_path /in/* { handle /gitlab { webhook_gate gitlab-token {env.DOOR}; PROXY } }
		handle /grid { webhook_gate token {env.DOOR} { query door; id off }; rewrite * /events; PROXY }
		handle_path /pages/* { respond 204 }`)), "DOOR="+placedSecret)
	testrig.Expect(t, postTo(g.URL("/alias?a=1&door="+placedSecret), "{}"), http.StatusOK, "delivered")
	testrig.Expect(t, postTo(g.URL("/in/gitlab"), "{}", "X-Gitlab-Token", placedSecret), http.StatusOK, "delivered")
	if got := g.Receiver.WaitFor(2); got[0].URI != "/events?a=1" || got[1].URI != "/gitlab" {
		t.Errorf("the rewrites gave %s and %s", got[0].URI, got[1].URI)
	}

	// A request that can hold no token is still logged.
	testrig.Expect(t, postTo(g.URL("/pages/about"), "{}"), http.StatusNoContent, "")
	g.WaitLog(testrig.LogLine{"msg": "rewrote request", "uri": "/about"})
	g.Stop()
	expectNotIn(t, "the log", g.Output(), placedStart)
}
