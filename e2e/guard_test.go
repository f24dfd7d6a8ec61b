package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestGuardClosesNearMissesAndNothingElse(t *testing.T) {
	t.Parallel()
	l := startLayouts(t)
	const hook, app = "handle /hooks/stripe { GATE; PROXY }; ", "handle { PROXY }"
	for _, tt := range []struct{ name, config, closed, open string }{
		{
			"the commonest layout", layout(hook + app),
			"/hooks/stripe/ /hooks/stripe// /hooks/stripe.json /hooks/stripe/.json /hooks/stripe;x /HOOKS/Stripe.JSON/;x /hooks;v=1/stripe /hooks/%73tripe/ " +
				`/hooks/stripe%2f /hooks/stripe.a%2Fb /x/../hooks/stripe/ /x/..;/hooks/stripe /hooks\stripe /hooks/stripe%20 /hooks/stripe%00 ` +
				"/index.php/hooks/stripe /hooks/stripe.php/x //hooks/stripe/ /hooks/stripe/?a=b",
			"/ /hooks /hooks/stripe/settings /hooks/stripe/settings.json /hooks/stripes /hooks/stripe-old /x/hooks/stripe /index.php",
		},
		{
			"spellings that Caddy is told to let through",
			testrig.WithGlobal(layout(hook+app), "servers {\nexpected_underscore_headers Webhook_Gate_Id\nexpected_dot_headers Webhook.Gate.Tenant\n}"),
			"/hooks/stripe/", "/",
		},
		{"no other route", layout("handle /hook { GATE; PROXY }"), "/hook/ /hook.json", ""},
		{"no other route in a site with a host", layoutWords.Replace("http://a.test:{$PORT} { handle /hook { QUEUE } }"), "a.test/hook/", ""},
		{"a page that is named", layout(hook + "handle /hooks/stripe.html { PROXY }; " + app), "/hooks/stripe.html/ /hooks/stripe.htm", "/hooks/stripe.html"},
		{"a path that is rewritten to the gate's", layout(hook + "handle_path /v2/* { PROXY }"), "/v2/hooks/stripe", "/v2/hooks"},
		{"the path that the receiver sees", layout("handle /hook { GATE; rewrite * /events }; PROXY"), "/events /events/ /hook/", "/events/1"},
		{"a gate that delivers directly", layout("handle /hook { DIRECT }; " + app), "/hook/ /hook.json", "/ /hook/x"},
		{"the path that it delivers to", layout("handle_path /in/* { handle /hook { DIRECT } }; " + app), "/hook /hook/", "/ /other"},
		{"the paths of two queues", layout("handle /hook { GATE { queue a { deliver { rewrite * /a; PROXY } }; queue b { deliver { rewrite * /b; PROXY } } } }; " + app), "/a /b", "/ /c"},
		{"one path for a wildcard's events", layout("handle /hooks/* { GATE; rewrite * /events; PROXY }; " + app), "/events /events/", "/ /events/1"},
		{"the gate's proxy rewrites", layout("handle /hook { GATE; PROXY { rewrite /events } }; " + app), "/events /hook/", "/ /events/1"},
		{"another proxy rewrites", layout(hook + "handle { PROXY { rewrite /hooks{path} } }"), "/stripe /stripe/", "/ /other"},
		{"a suffix beside a folder", layout("@hook path */webhook; handle @hook { GATE; PROXY }; handle /api/* { PROXY }"), "/api/webhook/ /api/webhook.json", "/api/other"},
		{"an expression", layout("@hook `{path} == '/hook'`; handle @hook { GATE; PROXY }; " + app), "/hook/ /HOOK", "/ /hook/x"},
		{"an expression with a query", layout("@hook `path('/') && {query.route} == 'hook'`; handle @hook { GATE; PROXY }; " + app), "/?route=hook", "/"},
		{"a host's block after the gate", layout(hook + "@app host a.test; handle @app { PROXY }"), "a.test/hooks/stripe/", "a.test/"},
		{
			"host blocks in a wildcard site",
			layoutWords.Replace("http://*.test:{$PORT} { @a host a.test; @b host b.test; route { handle @b { PROXY }; " + hook + "handle @a { PROXY } } }"),
			"a.test/hooks/stripe/ a.test/hooks/stripe.json", "a.test/ b.test/hooks/stripe",
		},
		{"a script that the receiver runs", layout("handle /hook { GATE; rewrite * /hook.php; PROXY }; " + app), "/hook.php /hook.php/x", "/index.php"},
		{"a rewrite that the pages share", layout("handle /hook { GATE; rewrite * /app; PROXY }; handle { rewrite * /app; PROXY }"), "/hook/", "/ /app"},
		{
			"a hook that is a query", layout("@hook { path /index.php; query route=hook }; handle @hook { GATE; PROXY }; " + app),
			"/index.php/?route=hook /index.php?route=hook&%zz", "/index.php /index.php?route=cart",
		},
		{"a stripped prefix", layout("handle_path /api/* { handle /hook { GATE; PROXY }; " + app + " }; " + app), "/api/hook/ /hook", "/api/other /api/api/hook/x"},
		{
			"a wildcard", layout("handle /shops/* { GATE; PROXY }; handle /shops/help/* { PROXY }; " + app),
			"/shops /shops;x/acme /shops/acme/../../x /shops/help/..;/acme", "/shops/help/a.html /shopsx /",
		},
		{"an exception", layout("@hook { path /hooks/*; not path /hooks/help/* /hooks/index.html }; handle @hook { GATE; PROXY }; " + app), "/hooks;x/a", "/hooks/help/a /hooks/index.html"},
		{"a regexp", layout(`@hook path_regexp ^/hooks/\d+$; handle @hook { GATE; PROXY }; ` + app), "/hooks/12/ /HOOKS/12 /hooks/12.json", "/hooks/new /hooks/12/edit"},
		{"an allow-list", layout("@hook { path /hook; remote_ip 192.0.2.1 }; handle @hook { GATE; PROXY }; " + app), "/hook /hook/", "/"},
		{"an observing gate", layout("handle /hook { GATE { observe }; PROXY }; " + app), "", "/hook /hook/"},
		{"an observing neighbour", layout(hook + "handle /hooks/* { GATE { name new; observe }; PROXY }"), "/hooks/stripe/", "/hooks/other"},
		{"another name for the receiver", layout(hook + "handle { reverse_proxy " + strings.Replace(l.Receiver.Addr, "127.0.0.1", "tcp/127.0.0.1", 1) + " }"), "/hooks/stripe/", "/"},
		{
			"sites", layout("PROXY }; http://a.test:{$PORT} { " + hook + app + " }; http://b.test:{$PORT} { PROXY"),
			"a.test/hooks/stripe/ A.TEST:80/hooks/stripe/ a.test./hooks/stripe", "a.test/ b.test/hooks/stripe c.test/hooks/stripe/",
		},
		{"a gate for any host", layout(hook + app + " }; http://b.test:{$PORT} { PROXY"), "a.test/hooks/stripe/", "b.test/hooks/stripe"},
		{"JSON", l.jsonSite(`{"match":[{"path":["/hook"]}],"handle":[GATE,PROXY]},{"handle":[PROXY]}`, ""), "/hook/", "/"},
		{
			"JSON with the gate in a named route",
			l.jsonSite(`{"match":[{"path":["/hook"]}],"handle":[{"handler":"invoke","name":"gate"}]},{"handle":[{"handler":"invoke","name":"app"}]}`,
				`"gate":{"handle":[GATE]},"app":{"handle":[PROXY]}`),
			"/hook/", "/",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l.mustLoad(t, tt.config)
			for target := range strings.FieldsSeq(tt.closed) {
				if reply, leaked := l.unsigned(t, "POST "+target); leaked != nil || reply.Outcome() != "rejected" {
					t.Errorf("%s got %s, and reached the receiver: %v", target, reply, leaked != nil)
				}
			}
			for target := range strings.FieldsSeq(tt.open) {
				reply, page := l.unsigned(t, "POST "+target)
				if page == nil {
					t.Errorf("the page %s got %s", target, reply)
					continue
				}
				for name := range page.Header {
					if strings.HasPrefix(strings.ToLower(name), "webhook") {
						t.Errorf("%s was given the client's %s", target, name)
					}
				}
			}
		})
	}
}

func TestGuardLeavesDeliberateRoutesAlone(t *testing.T) {
	t.Parallel()
	l := startLayouts(t)
	l.mustLoad(t, layout("@form { method GET; path /hook }; route { handle @form { PROXY }; handle /hook { GATE; PROXY }; "+
		"handle /hook/ { GATE { name second }; PROXY }; handle { OTHER } }"))
	testrig.Expect(t, l.event("/hook/"), http.StatusOK, "delivered")
	if reply, page := l.unsigned(t, "GET /hook"); page == nil {
		t.Errorf("the form got %s", reply)
	}
	if reply, _ := l.unsigned(t, "POST /hook.json"); len(l.other.Deliveries()) != 1 {
		t.Errorf("the other receiver's page got %s", reply)
	}
}

func TestQueuedEventPassesTheGuardOfANamedRoute(t *testing.T) {
	t.Parallel()
	g := testrig.StartGate(t, layout("handle /hook { GATE { queue { deliver { invoke app } } } }; handle { invoke app } }; &(app) { PROXY"))
	testrig.Expect(t, g.Event("/hook", "evt_1"), http.StatusOK, "queued")
	g.Receiver.WaitFor(1)
	testrig.ExpectRefusal(t, postTo(g.URL("/hook/"), "{}"), http.StatusNotFound, "wrong_path")
	g.WaitLog(testrig.LogLine{"msg": "webhook", "gate": "standard-webhooks", "reason": "wrong_path"})
}

func TestMalformedRequestCannotForgeAHeaderThroughErrorRoutes(t *testing.T) {
	t.Parallel()
	l := startLayouts(t)
	l.mustLoad(t, layout("handle /hook { GATE; PROXY }; handle_errors { PROXY }"))
	method := strings.Repeat("X", 40)
	if _, leaked := l.unsigned(t, method+" /hook"); leaked != nil {
		t.Error("the request reached the receiver")
	}
	if _, page := l.unsigned(t, method+" /"); page == nil || page.Header.Get("Webhook-Gate-Name") != "" {
		t.Errorf("the error page got %v", page)
	}
}

func TestTrailerCannotForgeAGatesHeader(t *testing.T) {
	t.Parallel()
	l := startLayouts(t)
	trailers := make(chan http.Header, 1)
	page := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		trailers <- r.Trailer
	}))
	defer page.Close()
	l.mustLoad(t, layout("handle /hook { GATE; PROXY }; handle { reverse_proxy "+page.Listener.Addr().String()+" }"))
	wire := testrig.Dial(t, l.Addr())
	defer wire.Close()
	reply := wire.Send("POST /page HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\nTrailer: Checksum, Webhook-Gate-Name\r\n\r\n" +
		"2\r\n{}\r\n0\r\nChecksum: 1\r\nWebhook-Gate-Name: a\r\nWebhook-Gate-Id: 1\r\n\r\n").Reply()
	if reply.Status != http.StatusOK {
		t.Fatalf("the page got %s", reply)
	}
	if got := <-trailers; len(got) != 1 || got.Get("Checksum") != "1" {
		t.Errorf("the page was given the trailers %v", got)
	}
}

func TestAutomaticHTTPSAndMetricsSeeAGuardedSite(t *testing.T) {
	t.Parallel()
	httpsPort := testrig.FreePort(t)
	l := startLayouts(t)
	config := layoutWords.Replace(fmt.Sprintf("{ default_bind 127.0.0.1; persist_config off; local_certs; skip_install_trust; "+
		"http_port %d; https_port %d; metrics { per_host }; servers { protocols h1 } }; "+
		"shop.test { handle /hook { GATE; PROXY }; handle { PROXY } }; http://plain.test { GATE { name plain }; PROXY }", l.nextPort, httpsPort))
	reply := testrig.MustDo(t, testrig.NewRequest(http.MethodPost, "http://"+l.Admin+"/load", []byte(config), "Content-Type", "text/caddyfile"))
	if strings.Contains(reply.Body, `{"error":`) {
		t.Fatal(reply.Body)
	}
	l.Port = l.nextPort
	if reply, _ := l.unsigned(t, "POST shop.test/hook"); reply.Header.Get("Location") != "https://shop.test/hook" {
		t.Errorf("plain HTTP got %s", reply)
	}
	// The certificate is from this Caddy's own authority, so only its name is checked.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{ServerName: "shop.test", InsecureSkipVerify: true}}}
	testrig.Eventually(t, "the guard's refusal under the site's certificate", func() bool {
		response, err := client.Do(onHost("shop.test", postTo(fmt.Sprintf("https://127.0.0.1:%d/hook/", httpsPort), "{}")))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.TLS.PeerCertificates[0].VerifyHostname("shop.test") == nil && response.Header.Get("Webhook-Gate") == "rejected"
	})
	testrig.Eventually(t, "the request in Caddy's metrics", func() bool {
		metrics, err := testrig.Do(testrig.NewRequest(http.MethodGet, "http://"+l.Admin+"/metrics", nil))
		return err == nil && strings.Contains(metrics.Body, `caddy_http_requests_total{handler="subroute",host="shop.test"`)
	})
}

func TestTokenSentToANearMissIsInNoLog(t *testing.T) {
	t.Parallel()
	l := startLayouts(t)
	l.other.Down()
	const gate = "log; handle /gitlab { webhook_gate gitlab-token " + textSecret + "; PROXY }; "
	for rest, status := range map[string]int{
		"handle { respond 404 }": http.StatusNotFound, "handle { PROXY }": http.StatusNotFound, "handle { OTHER }": http.StatusBadGateway,
	} {
		l.mustLoad(t, layout(gate+rest))
		if reply := testrig.MustDo(t, postTo(l.URL("/gitlab/"), "{}", "X-Gitlab-Token", textSecret)); reply.Status != status {
			t.Errorf("%s: got %s", rest, reply)
		}
	}
	// A request without a token is still logged.
	testrig.MustDo(t, postTo(l.URL("/gitlab/"), "{}"))
	l.WaitLog(testrig.LogLine{"msg": "handled request"})
	l.Stop()
	expectNotIn(t, "the log", l.Output(), textSecret)
}
