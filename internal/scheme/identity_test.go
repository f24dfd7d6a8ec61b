package scheme_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	. "github.com/webhookgate/caddy-webhookgate/internal/scheme/schemetest"
)

func TestWhichRequestsAreTheSameEvent(t *testing.T) {
	type delivery struct {
		body    string
		headers []string
		earlier time.Duration
	}
	d := func(body string, headers ...string) delivery { return delivery{body: body, headers: headers} }
	retried := func(d delivery) delivery { d.earlier = time.Minute; return d }
	const (
		same, distinct, neverDuplicate = "the same", "distinct", "never duplicates"
		twilioToken                    = "I-Twilio-Idempotency-Token"
		zendeskID                      = "X-Zendesk-Webhook-Invocation-Id"
	)
	a, b := AdyenEntry("P1", "r", "true"), AdyenEntry("P2", "r", "true")
	dated := func(code, date, status string) string {
		return AdyenBatch(fmt.Sprintf(`{"NotificationRequestItem":{"pspReference":"P","eventCode":%q,"eventDate":%q,"additionalData":{"disputeStatus":%q}}}`, code, date, status))
	}
	for _, c := range []struct {
		sender, name  string
		first, second delivery
		want          string
	}{
		{"github", "new delivery id", d(`{"after":"a"}`, "X-GitHub-Delivery", "1"), d(`{"after":"a"}`, "X-GitHub-Delivery", "2"), same},
		{"github", "stolen delivery id", d("{}", "X-GitHub-Delivery", "1"), d("[]", "X-GitHub-Delivery", "1"), distinct},
		{"gitea", "JSON resent as a form", d(`{"after":"a"}`), d("payload=" + url.QueryEscape(`{"after":"a"}`)), same},
		{"shopify", "retry", d("{}", "X-Shopify-Webhook-Id", "1"), d("{}", "X-Shopify-Webhook-Id", "1"), same},
		{"shopify", "two topics", d("{}", "Shopify-Event-Id", "1", "Shopify-Topic", "a"), d("{}", "Shopify-Event-Id", "1", "Shopify-Topic", "b"), distinct},
		{"woocommerce", "one second", d("{}", "X-WC-Webhook-Delivery-ID", "1"), d("{}", "X-WC-Webhook-Delivery-ID", "1"), neverDuplicate},
		{"stripe", "changed retry", d(`{"data":{"id":"x"},"id":"e"}`), retried(d(`{"data":{"id":"y"},"id":"e"}`)), same},
		{"stripe", "byte order mark", d("\uFEFF" + `{"id":"e","n":1}`), retried(d("\uFEFF" + `{"id":"e","n":2}`)), same},
		{"stripe", "close numbers", d(`{"id":9007199254740992}`), d(`{"id":9007199254740993}`), distinct},
		{"stripe", "null ids", d(`{"id":null,"n":1}`), d(`{"id":null,"n":2}`), distinct},
		{"slack", "two commands", d(`text={"event_id":"x"}&n=1`), d(`text={"event_id":"x"}&n=2`), distinct},
		{"slack", "two apps", d(`{"api_app_id":"A1","event_id":"E"}`), d(`{"api_app_id":"A2","event_id":"E"}`), distinct},
		{"slack", "retry", d(`{"api_app_id":"A1","event_id":"E"}`), retried(d(`{"api_app_id":"A1","event_id":"E"}`)), same},
		{"vercel", "no id and no time", d("{}"), d("{}"), neverDuplicate},
		{"pagerduty", "no id but a delivery id", d("{}", "X-Webhook-Id", "1"), d("{}", "X-Webhook-Id", "2"), distinct},
		{"adyen", "authorisation with a new date", d(dated("AUTHORISATION", "1", "")), d(dated("AUTHORISATION", "2", "")), same},
		{"adyen", "chargeback with a new date", d(dated("CHARGEBACK", "1", "Pending")), d(dated("CHARGEBACK", "2", "Pending")), distinct},
		{"adyen", "chargeback with a new status", d(dated("CHARGEBACK", "1", "Pending")), d(dated("CHARGEBACK", "1", "Lost")), distinct},
		{"adyen", "chargeback retried", d(dated("CHARGEBACK", "1", "Lost")), d(dated("CHARGEBACK", "1", "Lost")), same},
		{"zendesk", "equal templates", d("{}", zendeskID, "1"), d("{}", zendeskID, "2"), distinct},
		{"zendesk", "re-signed retry", d("{}", zendeskID, "1"), retried(d("{}", zendeskID, "1")), same},
		{"twilio", "reordered form", d("a=1&b=2", "Content-Type", FormType, twilioToken, "1"), d("b=%32&a=1", "Content-Type", FormType, twilioToken, "1"), same},
		{"twilio", "no token", d("", twilioToken, ""), d("", twilioToken, ""), neverDuplicate},
		{"paystack", "charge", d(`{"data":{"reference":"r"}}`), d(`{"data":{"reference":"r"}}`), same},
		{"paystack", "reminder", d(`{"data":{"id":1}}`), d(`{"data":{"id":1}}`), neverDuplicate},
		{"dropbox", "equal bodies", d("{}"), d("{}"), neverDuplicate},
		{"token", "no id", d("{}"), d("{}"), neverDuplicate},
		{"adyen", "success flips", d(AdyenBatch(a)), d(AdyenBatch(AdyenEntry("P1", "r", "false"))), distinct},
		{"adyen", "batch with a new item", d(AdyenBatch(a)), d(AdyenBatch(a, b)), distinct},
		{"adyen", "shuffled and padded", d(AdyenBatch(a, b)), d(AdyenBatch(b, a, a) + " "), same},
		{"mercadopago", "replay with another body", d("{}", "X-Request-Id", "1"), d("[]", "X-Request-Id", "1"), same},
		{"mercadopago", "no request id", d("{}", "X-Request-Id", ""), d("[]", "X-Request-Id", ""), distinct},
	} {
		t.Run(c.sender+"/"+c.name, func(t *testing.T) {
			g := NewGate(c.sender, scheme.Options{})
			id := func(d delivery) string {
				return g.Want(t, Gate{Engine: g.WithoutDeliveryID(), Keys: g.Keys}.SignedAt(Post(d.body, d.headers...), "", TestNow.Add(-d.earlier)), "").ID
			}
			first, second, got := id(c.first), id(c.second), distinct
			if first == "" || second == "" {
				got = neverDuplicate
			} else if first == second {
				got = same
			}
			if got != c.want {
				t.Errorf("%q and %q are %s, want %s", first, second, got, c.want)
			}
		})
	}
}

func TestSenderCannotChooseAnIDOfAnotherKind(t *testing.T) {
	g := NewGate("stripe", scheme.Options{})
	withID := func(id string) string { return g.Want(t, g.Signed(`{"id":`+scheme.QuoteJSON(id)+`}`), "").ID }
	seen := map[string]bool{g.Want(t, g.Signed("{}"), "").ID: true}
	for _, id := range []string{"a b", "é", strings.Repeat("x", 129), g.Want(t, g.Signed("{}"), "").ID, withID("a b")} {
		got := withID(id)
		if seen[got] || !scheme.Printable(got) || len(got) > scheme.MaxIDBytes {
			t.Errorf("%q became %q", id, got)
		}
		seen[got] = true
	}
	if got := withID("content-42"); got != "content-42" {
		t.Errorf("an ordinary id became %q", got)
	}
}

func TestVerdictOutlivesTheBodyBuffer(t *testing.T) {
	for _, s := range Plain() {
		g := NewGate(s.Name, scheme.Options{})
		r := g.Signed(string(g.SampleEvent("evt_1")))
		v := g.Want(t, r, "")
		before := fmt.Sprint(v)
		clear(r.Body)
		g.Judge(g.Signed(string(g.SampleEvent("evt_2"))))
		if after := fmt.Sprint(v); after != before {
			t.Errorf("%s: %s became %s", s.Name, before, after)
		}
	}
}

func TestTypeAndDeliveryIDAreSafeToShow(t *testing.T) {
	g := NewGate("github", scheme.Options{})
	v := g.Want(t, g.Signed("{}", "X-GitHub-Event", "a\r\n\x1b[2J\xff", "X-GitHub-Delivery", strings.Repeat("é", 500)), "")
	if v.Type != "a\uFFFD\uFFFD\uFFFD[2J\uFFFD" || len(v.DeliveryID) != scheme.MaxLabelBytes || !utf8.ValidString(v.DeliveryID) {
		t.Errorf("type %q, delivery id %q", v.Type, v.DeliveryID)
	}
}
