package e2e

import (
	"net/http"
	"strings"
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

func TestHandlersAroundAGateLogNoTokenHeader(t *testing.T) {
	t.Parallel()
	const sign = "sign gitlab-token {env.DOOR}"
	auth := testrig.StartReceiver(t)
	g := testrig.StartGate(t, testrig.Site("debug", layoutWords.Replace(`
		handle /inline { route { GATE { name inline; `+sign+` }; rewrite * /events/inline; PROXY } }
		handle /queue { GATE { name queued; `+sign+`; queue { deliver { rewrite * /events/queue; PROXY } } } }
		handle /named { GATE { name named; `+sign+`; queue { deliver { invoke app } } } }
		handle /auth { route { forward_auth `+auth.Addr+` { uri /check }; webhook_gate gitlab-token {env.DOOR}; PROXY } }
		}; &(app) { rewrite * /events/named; PROXY`)), "DOOR="+placedSecret)
	testrig.Expect(t, g.Event("/inline", "evt_1"), http.StatusOK, "delivered")
	testrig.Expect(t, g.Event("/queue", "evt_2"), http.StatusOK, "queued")
	testrig.Expect(t, g.Event("/named", "evt_3"), http.StatusOK, "queued")
	for _, got := range g.Receiver.WaitFor(3) {
		if !strings.HasPrefix(got.URI, "/events/") || got.Header.Get("X-Gitlab-Token") != placedSecret {
			t.Errorf("the receiver got %s with %v", got.URI, got.Header)
		}
	}
	testrig.Expect(t, postTo(g.URL("/auth"), "{}", "X-Gitlab-Token", placedSecret), http.StatusOK, "delivered")
	if got := auth.WaitFor(1)[0].Header.Get("X-Gitlab-Token"); got != placedSecret {
		t.Errorf("forward_auth sent the token %q", got)
	}
	g.Stop()
	expectNotIn(t, "the log", g.Output(), placedStart)
}
