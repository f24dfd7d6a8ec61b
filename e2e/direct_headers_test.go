package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/bolt"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// forgedValue is in every header that must not reach the receiver.
const forgedValue = "forged"

var gateHeaderNames = append([]string{deliver.OutcomeHeader, deliver.SecretPathHeader, "Webhook-Gate-Other"}, deliver.GateHeaderNames[:]...)

func forgedGateHeaders() (lines []string) {
	for _, name := range gateHeaderNames {
		lines = append(lines, name+": "+forgedValue)
	}
	return lines
}

// compareGateHeaders covers the headers that only a tenant, a replay or a retry has.
func (b *bothWays) compareGateHeaders() {
	const tenantEvent = "Webhook-Gate-Attempt: 1\r\nWebhook-Gate-Id: evt-tenant\r\nWebhook-Gate-Name: tenants\r\n"
	b.compare("tenants", []exchangeCase{{
		name: "tenant", request: "POST acme HTTP/1.1", size: 10, headers: forgedGateHeaders(), want: tenantEvent + "Webhook-Gate-Tenant: acme\r\n",
	}})
	b.compareAfter("a replay", tenantEvent+"Webhook-Gate-Replay: 1\r\nWebhook-Gate-Tenant: acme\r\n",
		[]string{"replay", "evt-tenant", "--gate", "tenants"})
	b.compareAfter("a restored event",
		"Webhook-Gate-Attempt: 3\r\nWebhook-Gate-Id: evt-restored\r\nWebhook-Gate-Name: queued\r\nWebhook-Gate-Queue: default\r\nX-Forwarded-For:",
		[]string{"restore", b.fileWithForgedHeaders()}, []string{"resume", "--gate", "queued"})
}

// compareAfter compares the one delivery that some commands cause.
func (b *bothWays) compareAfter(what, want string, commands ...[]string) {
	b.t.Helper()
	var seen [2]string
	for i, through := range []*testrig.Caddy{b.direct, b.proxied} {
		for _, command := range commands {
			// An inline gate keeps its copy only after the sender has the answer.
			testrig.Eventually(b.t, command[0]+" to succeed", func() bool {
				return through.Command(append([]string{"webhook"}, command...)...).Code == 0
			})
		}
		b.awaitReceiver(what)
		seen[i] = strings.Join(b.receiver.take(), "")
	}
	b.expectSame(what, want, seen[0], seen[1])
}

// fileWithForgedHeaders returns an embedded file whose one event has failed twice. Its request has
// headers that no gate would have stored.
func (b *bothWays) fileWithForgedHeaders() string {
	event := &store.Event{
		Summary: store.Summary{Key: store.Key{ID: "evt-restored"}, Received: time.Now()},
		Request: store.Request{Method: http.MethodPost, Host: "hooks.example", URI: "/queued/hook", RemoteAddr: "127.0.0.1:1", Header: http.Header{}, Body: []byte("{}")},
	}
	for _, name := range gateHeaderNames {
		event.Request.Header.Set(name, forgedValue)
	}
	event.Size = event.Request.SealedSize()
	path := filepath.Join(b.t.TempDir(), "old.db")
	file := mustSucceed(bolt.Open(path, nil))
	mustSucceed(file.Gate("queued").Insert(&store.Insertion{Event: event, Placements: []store.Placement{{
		Queue: "default", Delivery: store.Delivery{Version: 1, State: store.Pending, Due: time.Now(), Size: event.Size, Attempts: 2},
	}}}))
	failOn(b.t, file.Close())
	return path
}
