package main

import (
	"encoding/json"
	"net/http"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func sendTo(t *testing.T, s *sink, load traffic, want reply) ([]float64, error) {
	senders := []sender{&http1Sender{port: s.port}, &http1Sender{port: s.port}}
	for _, one := range senders {
		t.Cleanup(one.close)
	}
	return drive(senders, load.sign(), want)
}

func TestEveryRequestReachesTheSinkOnce(t *testing.T) {
	s := startSink(t, tcpSocket)
	for _, size := range []int{60, twoKiB, 300_000} {
		latencies, err := sendTo(t, s, traffic{size: size, count: 25}, proxied)
		if err != nil || len(latencies) != 25 || quantile(latencies, 0) <= 0 {
			t.Fatalf("%d bytes: %v, with latencies %v", size, err, latencies)
		}
		s.expect(t, 25, size)
	}
}

func TestAWrongReplyOrCountIsAnError(t *testing.T) {
	s, load := startSink(t, tcpSocket), traffic{size: twoKiB, count: 5}
	if _, err := sendTo(t, s, load, proxied); err != nil {
		t.Fatal(err)
	}
	if testrig.Run(func(tb testrig.TB) { s.expect(tb, 4, twoKiB) }) {
		t.Error("five deliveries passed for four")
	}
	for _, want := range []reply{{status: 200}, delivered, {status: 204, text: "bad_signature"}} {
		if _, err := sendTo(t, s, load, want); err == nil {
			t.Errorf("a bare 204 passed for %v", want)
		}
	}
}

func TestOnlyHonestTrafficPassesTheStandardWebhooksLibrary(t *testing.T) {
	verifier, err := standardwebhooks.NewWebhook(secretOf(0))
	check(t, err)
	for kind, honest := range map[trafficKind]bool{fresh: true, known: true, forged: false, stale: false} {
		r, header := traffic{size: twoKiB, count: 1, kind: kind}.sign()[0], http.Header{}
		for _, pair := range r.headers() {
			header.Set(pair[0], pair[1])
		}
		if err := verifier.Verify(r.body, header); (err == nil) != honest || !json.Valid(r.body) {
			t.Errorf("kind %d: %v, with the body %s", kind, err, r.body)
		}
	}
}
