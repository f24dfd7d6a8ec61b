package main

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// traffic describes one round of Standard Webhooks requests.
type traffic struct {
	size, count int
	kind        trafficKind
	// tenants is how many the requests are spread over, each with its own path and secret.
	tenants int
	// subjects is how many values subjectHeader takes in turn. With none, it is left out.
	subjects int
}

const subjectHeader = "Customer"

type trafficKind int

const (
	fresh trafficKind = iota
	// known repeats the first ids that the store benchmarks remember.
	known
	forged
	stale
)

// request is signed before the clock starts. head is the same headers as HTTP/1.1 text.
type request struct {
	path, id, timestamp, signature, subject string
	head, body                              []byte
}

var runSecret = rand.Text()

// keyOf gives each tenant a key. A gate without tenants uses that of tenant 0.
func keyOf(tenant int) []byte {
	key := sha256.Sum256([]byte(runSecret + strconv.Itoa(tenant)))
	return key[:]
}

func secretOf(tenant int) string { return "whsec_" + base64.StdEncoding.EncodeToString(keyOf(tenant)) }

func tenantName(tenant int) string { return fmt.Sprintf("t%05d", tenant) }

// eventBody returns JSON of exactly size bytes.
func eventBody(size int) []byte {
	const start, item, end = `{"type":"order.paid","items":[`, `{"sku":"A-1042","name":"Cup \"Roma\"","price":1250},`, `{}]}`
	items := start + strings.Repeat(item, (size-len(start+end))/len(item))
	return []byte(items + strings.Repeat(" ", size-len(items+end)) + end)
}

func (t traffic) sign() []request {
	body, batch, at := eventBody(t.size), rand.Text()[:20], time.Now()
	if t.kind == stale {
		at = at.Add(-time.Hour)
	}
	requests := make([]request, t.count)
	for i := range requests {
		tenant := i % max(t.tenants, 1)
		r := request{path: "/" + tenantName(tenant), id: fmt.Sprint("msg_", batch, i), timestamp: fmt.Sprint(at.Unix()), body: body}
		if t.subjects > 0 {
			r.subject = fmt.Sprint("cus_", i%t.subjects)
		}
		switch t.kind {
		case known:
			r.id = fmt.Sprint("known_", i%connections)
		case forged:
			tenant = -1
		}
		mac := hmac.New(sha256.New, keyOf(tenant))
		mac.Write([]byte(r.id + "." + r.timestamp + "."))
		mac.Write(body)
		r.signature = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
		r.head = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n", r.path, len(body))
		for _, header := range r.headers() {
			r.head = fmt.Appendf(r.head, "%s: %s\r\n", header[0], header[1])
		}
		r.head = append(r.head, "\r\n"...)
		requests[i] = r
	}
	return requests
}

func (r *request) headers() [][2]string {
	headers := [][2]string{
		{"User-Agent", "bench"}, {"Content-Type", "application/json"},
		{"Webhook-Id", r.id}, {"Webhook-Timestamp", r.timestamp}, {"Webhook-Signature", r.signature},
	}
	if r.subject != "" {
		headers = append(headers, [2]string{subjectHeader, r.subject})
	}
	return headers
}
