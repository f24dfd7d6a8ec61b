package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestProxyForAHooksPathBeforeAGateWithNoPathIsRefused(t *testing.T) {
	t.Parallel()
	l := startLayouts(t, "HOOK=/hunter2/webhook")
	for _, matcher := range []string{
		"path /hook", "path /hook*", "path /health /api/Webhooks/*", "path */hook", "path /shop-webhook.php", "path {env.HOOK}",
		"path /standard-webhooks", "path /billing/", "path /hooks/billing", "path_regexp ^/hooks?/?$",
	} {
		for _, rest := range []string{"GATE { name billing }; PROXY", "handle { GATE { name billing }; PROXY }"} {
			refusal := l.load(t, layout("@early "+matcher+"; route { reverse_proxy @early {$RECEIVER}; "+rest+" }"))
			if !strings.Contains(refusal, "`reverse_proxy") || !strings.Contains(refusal, "put webhook_gate first") || strings.Contains(refusal, "hunter2") {
				t.Errorf("%s before %s: %q", matcher, rest, refusal)
			}
		}
	}

	for _, early := range []string{
		"reverse_proxy /hook {$SECOND}", "handle /docs/webhooks { PROXY }", "@get { method GET; path /hook }; reverse_proxy @get {$RECEIVER}",
		"reverse_proxy /webhooks/health {$RECEIVER}",
	} {
		l.mustLoad(t, layout("route { "+early+"; GATE; PROXY }"))
	}
	testrig.ExpectRefusal(t, postTo(l.URL("/hook"), "{}"), http.StatusUnauthorized, "missing_header")
	l.Stop()
	var warned []string
	for _, line := range l.Logs(testrig.LogLine{"level": "warn", "gate": "standard-webhooks"}) {
		if strings.Contains(line["msg"], "before the gate can") {
			warned = append(warned, line["msg"])
		}
	}
	if len(warned) != 1 || !strings.Contains(warned[0], "/webhooks/health") {
		t.Errorf("only the last layout should get a warning: %q", warned)
	}
}
