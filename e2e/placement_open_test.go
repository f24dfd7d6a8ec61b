package e2e

import (
	"fmt"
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

// jsonSite expands a server's routes and named routes. OTHER is a gate with a name of its own.
func (l *layouts) jsonSite(routes, named string) string {
	const gate = `{"handler":"webhook_gate","scheme":"standard-webhooks","secrets":["{env.SECRET}"]`
	proxy := fmt.Sprintf(`{"handler":"reverse_proxy","upstreams":[{"dial":%q}]}`, l.Receiver.Addr)
	return strings.NewReplacer(
		"GATE", gate+`}`, "OTHER", gate+`,"name":"other"}`, "QUEUE", gate+`,"queue":{"deliver":[{"handle":[`+proxy+`]}]}}`, "PROXY", proxy,
	).Replace(fmt.Sprintf(`{"apps":{"http":{"servers":{"s":{"listen":["127.0.0.1:{$PORT}"],"automatic_https":{"disable":true},"routes":[%s],"named_routes":{%s}}}}}}`, routes, named))
}

// JSON needs no subroute around a block, so a proxy that is bare may still be none of the gate's concern.
func TestProxyBehindAnotherGateOrOnAnotherHostIsNoWayAround(t *testing.T) {
	t.Parallel()
	l := startLayouts(t)
	const hook = `{"match":[{"path":["/webhook"]}],"handle":`
	for _, gate := range []string{"GATE,PROXY", "QUEUE"} {
		site := func(early, named string) string {
			return l.jsonSite(early+`,{"match":[{"host":["hooks.a.test"]}],"handle":[`+gate+`]}`, named)
		}
		onHost := func(host string) string {
			return site(`{"match":[{"host":["`+host+`"],"path":["/webhook"]}],"handle":[PROXY]}`, "")
		}
		for _, config := range []string{
			site(hook+`[OTHER,PROXY]}`, ""), site(hook+`[OTHER]},`+hook+`[PROXY]}`, ""),
			site(hook+`[{"handler":"invoke","name":"other"},PROXY]}`, `"other":{"handle":[OTHER]}`),
			onHost("www.a.test"), onHost("*.b.test"),
		} {
			if refusal := l.load(t, config); refusal != "" {
				t.Errorf("refused: %s\n%s", refusal, config)
			}
		}
		for _, config := range []string{
			site(hook+`[PROXY]}`, ""), onHost("HOOKS.a.test"), onHost("*.a.test"),
			site(`{"match":[{"path":["/other"]}],"handle":[OTHER]},`+hook+`[PROXY]},{"match":[{"path":["/other"]}],"handle":[PROXY]}`, ""),
		} {
			if refusal := l.load(t, config); !strings.Contains(refusal, "before the gate can") {
				t.Errorf("got %q for %s", refusal, config)
			}
		}
	}
}
