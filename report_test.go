package webhookgate

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/telemetry"
)

// This test is not in package telemetry, where it would cost each run of the tests another link of Caddy.
func TestReportingAnAcceptedRequestDoesNotAllocate(t *testing.T) {
	reporter := telemetry.NewReporter("allocations", zap.NewNop(), telemetry.Credentials{})
	record := &outcome.Record{Result: outcome.Result{Outcome: outcome.Delivered}, Began: time.Now(), Authentic: true, Tenant: "acme", Key: "0a0c0643"}
	r, sent := httptest.NewRequest(http.MethodPost, "/", nil), new(store.Request)
	if n := testing.AllocsPerRun(100, func() {
		reporter.Request(record, r, sent)
		reporter.Delivery(time.Millisecond)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
