package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// The tests here send the same events through direct delivery and through reverse_proxy, and compare
// all that the receiver and the sender see.

// exchangeCase is one event, and what the receiver does with it.
type exchangeCase struct {
	name string
	// request is the method, the target after the gate's prefix, and the version. The default is a POST.
	request string
	headers []string
	size    int
	// reply is written as it is. The default is a short 200.
	reply string
	// then follows the reply: "close" ends the connection, and "wait" does nothing until it is ended.
	then string
	// want is in what both must report, so that two equal failures do not pass for agreement.
	want string
}

const shortOK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func gzipped(text string) string {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return buffer.String()
}

func replyWith(status, body string, headers ...string) string {
	return fmt.Sprintf("HTTP/1.1 %s\r\nContent-Length: %d\r\n%s\r\n%s", status, len(body), strings.Join(append(headers, ""), "\r\n"), body)
}

// Without a type, net/http guesses one for a stream if its first bytes come before the first flush, which is a race.
const (
	typed       = "Content-Type: text/plain"
	chunkedHead = "HTTP/1.1 200 OK\r\n" + typed + "\r\nTransfer-Encoding: chunked\r\n"
)

var forwardedHeaders = []string{
	"X-Forwarded-For: 203.0.113.7, 198.51.100.1", "X-Forwarded-For: 198.51.100.2",
	"X-Forwarded-Proto: gopher", "X-Forwarded-Proto: https", "X-Forwarded-Host: public.example", "Forwarded: for=203.0.113.7",
}

var requestCases = []exchangeCase{
	{name: "plain", size: 100, want: "Via: 1.1 Caddy"},
	{name: "gate-headers", size: 10, headers: forgedGateHeaders(), want: "Webhook-Gate-Attempt: 1\r\nWebhook-Gate-Id: evt-gate-headers\r\n"},
	{name: "forwarded", size: 10, headers: forwardedHeaders, want: "Forwarded: for=203.0.113.7"},
	{name: "forwarded-empty", size: 10, headers: []string{"X-Forwarded-For:", "X-Forwarded-Proto:", "X-Forwarded-Host:"}, want: "X-Forwarded-For: 127.0.0.1"},
	{name: "repeated", size: 10, want: "X-List: b\r\nX-List: a\r\nX-List: \r\n", headers: []string{
		"X-List: b", "x-list: a", "X-List:", "Cookie: a=1", "Cookie: b=2", "User-Agent: one", "User-Agent: two", "Via: 1.0 other", "X-Text: café \t au lait",
	}},
	{name: "hop", size: 10, want: "Te: trailers", headers: []string{
		"Keep-Alive: 5", "Proxy-Authorization: Basic eDp5", "Proxy-Connection: close", "TE: deflate, trailers", "Connection: X-Kept", "X-Kept: 1", "Alt-Svc: clear",
	}},
	{name: "odd-path", request: "POST a%2Fb/%7Ec%20d/caf%C3%A9;v=1/{x}|é HTTP/1.1", size: 10, want: "/caf%C3%A9;v=1/"},
	{name: "odd-query", request: "POST x?b=2&a=%zz;c=+%20&&d[]=é HTTP/1.1", size: 10, want: "?b=2&a=%zz;c=+%20&&d[]=é"},
	{name: "empty-query", request: "POST x? HTTP/1.1", size: 10, want: "/x?\n"},
	{name: "old-sender", request: "POST x HTTP/1.0", size: 10, want: "delivered"},
	{name: "no-body", want: "Content-Length: 0"},
	{name: "own-encoding", size: 10, headers: []string{"Accept-Encoding: br"}, want: "Accept-Encoding: br\r\n"},
	{name: "range", size: 10, headers: []string{"Range: bytes=0-1"}, want: "delivered"},
	{name: "middling-body", size: 60 << 10, want: "delivered"},
	{name: "large-body", size: 3 << 20, want: "delivered"},
}

var replyCases = []exchangeCase{
	{name: "no-content", reply: "HTTP/1.1 204 No Content\r\n\r\n", want: "204 No Content"},
	{name: "informational", reply: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + shortOK, want: "delivered"},
	{name: "refusal", reply: replyWith("429 Slow Down", "later", "Retry-After: 7"), want: "Retry-After: 7"},
	{name: "redirect", reply: replyWith("302 Found", "", "Location: /elsewhere"), want: "Location: /elsewhere"},
	{name: "reply-headers", want: "Set-Cookie: a=1\r\nSet-Cookie: b=2", reply: replyWith("200 OK", "ok", "Set-Cookie: a=1", "Set-Cookie: b=2", "Server: app",
		"Via: 1.1 inner", "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Alt-Svc: h3=\":443\"", "Webhook-Gate: duplicate", "lower-case: 1")},
	{name: "chunked", reply: chunkedHead + "\r\n3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n", want: "onetwo"},
	{name: "trailers", reply: chunkedHead + "Trailer: X-Sum\r\n\r\n3\r\none\r\n0\r\nX-Sum: 1\r\n\r\n", want: "X-Sum:[1]"},
	{name: "unannounced-trailers", reply: chunkedHead + "\r\n3\r\none\r\n0\r\nX-Sum: 1\r\n\r\n", want: "X-Sum:[1]"},
	{name: "until-close", reply: "HTTP/1.0 200 OK\r\n" + typed + "\r\n\r\nto the end", then: "close", want: "Via: 1.0 Caddy"},
	{name: "closing", reply: replyWith("200 OK", "ok", "Connection: close"), then: "close", want: "delivered"},
	{name: "inflated", reply: replyWith("200 OK", gzipped("readable"), "Content-Encoding: gzip", typed), want: "readable"},
	{name: "left-compressed", headers: []string{"Accept-Encoding: gzip"}, reply: replyWith("200 OK", gzipped("x"), "Content-Encoding: gzip"), want: "Content-Encoding: gzip"},
	{name: "empty-compressed", reply: replyWith("200 OK", "", "Content-Encoding: gzip"), want: "delivered"},
	{name: "bad-gzip", reply: replyWith("200 OK", "not gzip at all", "Content-Encoding: gzip", typed), want: "unexpected EOF"},
	{name: "huge", reply: replyWith("200 OK", strings.Repeat("long ", 1<<20)), want: "5242880 bytes"},
	{name: "huge-head", reply: replyWith("200 OK", "", "X-Long: "+strings.Repeat("a", 11<<20)), then: "close", want: "receiver_error"},
	{name: "cut-short", reply: "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf", then: "close", want: "unexpected EOF"},
	{name: "bad-chunk", reply: chunkedHead + "\r\n3\r\none\r\nzz\r\n", then: "close", want: "unexpected EOF"},
	{name: "not-http", reply: "-ERR unknown command\r\n", then: "close", want: "receiver_error"},
	{name: "status-99", reply: replyWith("099 Odd", "no"), want: "502 Bad Gateway"},
	{name: "status-0", reply: replyWith("000 None", ""), want: "502 Bad Gateway"},
	{name: "status-999", reply: replyWith("999 Odd", "no"), want: "Webhook-Gate: failed"},
	{name: "not-modified", reply: "HTTP/1.1 304 Not Modified\r\nContent-Length: 7\r\n\r\n", want: "304 Not Modified"},
	{name: "no-content-with-body", reply: replyWith("204 No Content", "surplus"), then: "close", want: "delivered"},
	{name: "folded-header", reply: replyWith("200 OK", "ok", "X-Folded: a", " b"), want: "X-Folded: a b"},
	{name: "length-and-chunks", reply: chunkedHead + "Content-Length: 1\r\n\r\n3\r\none\r\n0\r\n\r\n", want: `3 bytes "one"`},
	{name: "two-lengths", reply: replyWith("200 OK", "ok", "Content-Length: 3"), then: "close", want: "receiver_error"},
	{name: "hangs-up", reply: "H", then: "close", want: "receiver_error"},
	{name: "switches", reply: "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n", then: "close", want: "502 Bad Gateway"},
	// The 500 belongs to no event, and the next one must not get it.
	{name: "surplus", reply: shortOK + replyWith("500 Surplus", ""), want: "delivered"},
	{name: "after-surplus", want: "delivered"},
	{name: "closes-when-idle", then: "close", want: "delivered"},
	{name: "after-idle-close", want: "delivered"},
	{name: "times-out", reply: "HTTP/1.1 2", then: "wait", want: "receiver_timeout"},
	{name: "reply-stalls", reply: "HTTP/1.1 200 OK\r\nContent-Length: 5000\r\n\r\nhalf", then: "wait", want: "unexpected EOF"},
}

// scriptedReceiver answers each event as its case says, and keeps what it got.
type scriptedReceiver struct {
	cases       map[string]exchangeCase
	connections atomic.Int64
	// finished gets a value once the receiver has done all that a case asks of it.
	finished chan struct{}

	mu  sync.Mutex
	got []string
}

func (r *scriptedReceiver) serve(t *testing.T, listener net.Listener) {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.connections.Add(1)
			go r.converse(conn)
		}
	}()
}

func (r *scriptedReceiver) converse(conn net.Conn) {
	defer conn.Close()
	for requests := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		body, err := io.ReadAll(request.Body)
		c := r.cases[request.Header.Get("X-Case")]
		r.mu.Lock()
		r.got = append(r.got, fmt.Sprintf("%s %s\nhost %s, %s %v\n%s%s", request.Method, request.RequestURI, request.Host, request.Proto,
			request.TransferEncoding, headerText(request.Header, "Webhook-Timestamp", "Webhook-Signature"), bodyText(body, err)))
		r.mu.Unlock()
		if c.reply == "" {
			c.reply = shortOK
		}
		if _, _ = io.WriteString(conn, c.reply); c.then == "close" {
			_ = conn.Close()
		}
		r.finished <- struct{}{}
	}
}

// take returns the requests that have come since it was last called.
func (r *scriptedReceiver) take() (got []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	got, r.got = r.got, nil
	return got
}

// headerText leaves out the headers that depend on the time.
func headerText(header http.Header, omitted ...string) string {
	var text strings.Builder
	for _, name := range omitted {
		header.Del(name)
	}
	_ = header.Write(&text)
	return text.String()
}

func bodyText(body []byte, err error) string {
	return fmt.Sprintf("%d bytes %.20q %x, error: %v\n", len(body), body, sha256.Sum256(body), err)
}

// bothWays is a Caddy for each way of delivering, with gates for the same receiver.
type bothWays struct {
	t               *testing.T
	sender          *testrig.Sender
	receiver        *scriptedReceiver
	direct, proxied *testrig.Caddy
}

func startBothWays(t *testing.T, global string) *bothWays {
	b := &bothWays{t: t, sender: testrig.NewSender(t), receiver: &scriptedReceiver{cases: map[string]exchangeCase{}, finished: make(chan struct{}, 100)}}
	for _, c := range append(requestCases, replyCases...) {
		b.receiver.cases[c.name] = c
	}
	listen := func(network, address string) net.Listener {
		listener, err := net.Listen(network, address)
		failOn(t, err)
		return listener
	}
	certificates := testrig.NewCertificates(t)
	plain, secured, unix := listen("tcp", "127.0.0.1:0"), listen("tcp", "127.0.0.1:0"), listen("unix", filepath.Join(t.TempDir(), "s"))
	b.receiver.serve(t, plain)
	b.receiver.serve(t, tls.NewListener(secured, certificates.ClientConfig()))
	b.receiver.serve(t, unix)

	tenants := t.TempDir()
	testrig.WriteFile(t, filepath.Join(tenants, "acme"), b.sender.Secret)

	start := func(inline, queued string) *testrig.Caddy {
		var routes strings.Builder
		gate := func(block, name, rest, upstream string) {
			fmt.Fprintf(&routes, "%s /%s/* {\nwebhook_gate %s {\nname %[2]s\n%[4]s\n}\n", block, name, testrig.Standard, fmt.Sprintf(rest, upstream))
		}
		for name, upstream := range map[string]string{
			"tcp": plain.Addr().String(), "tls": "https://" + secured.Addr().String(), "unix": "unix/" + unix.Addr().String(),
			"closed": testrig.Addr(testrig.FreePort(t)), "not-tls": "https://" + plain.Addr().String(),
		} {
			gate("handle", name, inline, upstream)
		}
		gate("handle", "hasty", "timeout 1s\n"+inline, plain.Addr().String())
		gate("handle_path", "stripped", inline, plain.Addr().String())
		gate("handle", "queued", queued, plain.Addr().String())
		fmt.Fprintf(&routes, "handle /tenants/* {\nwebhook_gate standard-webhooks {\nname tenants\ntenant {path.1}\nsecret_dir %s\nkeep_delivered 1h\n%s\n}\n",
			tenants, fmt.Sprintf(inline, plain.Addr()))
		return testrig.StartCaddy(t, testrig.Site("debug\n"+global, routes.String()), "SECRET="+b.sender.Secret, "SSL_CERT_FILE="+certificates.CAFile)
	}
	b.direct = start("deliver %s\n}", "queue {\ndeliver %s\n}\n}")
	b.proxied = start("}\nreverse_proxy %s", "queue {\ndeliver {\nreverse_proxy %s\n}\n}\n}")
	t.Cleanup(func() {
		usesProxy := func(c *testrig.Caddy) bool { return len(c.Logs(testrig.LogLine{"msg": "selected upstream"})) > 0 }
		if usesProxy(b.direct) || !usesProxy(b.proxied) {
			t.Error("the two Caddys did not deliver in different ways")
		}
	})
	return b
}

// send returns all that the receiver and the sender saw of one event.
func (b *bothWays) send(through *testrig.Caddy, gate string, c exchangeCase) string {
	method, rest, _ := strings.Cut(c.request, " ")
	if c.request == "" {
		method, rest = http.MethodPost, "hook HTTP/1.1"
	}
	body := bytes.Repeat([]byte{0, 'a', '\r', '\n', 0xff}, c.size/5)
	wire := testrig.Dial(b.t, through.Addr())
	defer wire.Close()
	wire.Send(fmt.Sprintf("%s /%s/%s\r\nHost: Hooks.example:8443\r\nX-Case: %s\r\nContent-Length: %d\r\n%s%s\r\n%s", method, gate, rest, c.name, len(body),
		headerText(b.sender.Request("/", "evt-"+c.name, body).Header), strings.Join(append(c.headers, ""), "\r\n"), body))
	response, err := http.ReadResponse(bufio.NewReader(wire), nil)
	failOn(b.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)

	if gate != "closed" && gate != "not-tls" {
		b.awaitReceiver(fmt.Sprintf("%s/%s, whose sender got %s,", gate, c.name, response.Status))
	}
	got := b.receiver.take()
	if len(got) > 1 {
		b.t.Errorf("%s/%s arrived %d times", gate, c.name, len(got))
	}
	return fmt.Sprintf("%s\n%s %v\n%s%s%v\n", strings.Join(got, ""), response.Status, response.TransferEncoding,
		headerText(response.Header, "Date"), bodyText(reply, err), response.Trailer)
}

func (b *bothWays) awaitReceiver(what string) {
	select {
	case <-b.receiver.finished:
	case <-time.After(testrig.Patience):
		b.t.Fatalf("%s did not reach the receiver", what)
	}
}

// compare sends all cases one way and then the other, so that each meets the connections that the
// one before it has left.
func (b *bothWays) compare(gate string, cases []exchangeCase) {
	b.t.Helper()
	var seen [2][]string
	for i, through := range []*testrig.Caddy{b.direct, b.proxied} {
		for _, c := range cases {
			if c.then == "wait" {
				seen[i] = append(seen[i], b.send(through, "hasty", c))
				continue
			}
			seen[i] = append(seen[i], b.send(through, gate, c))
			if through == b.proxied && (c.then == "close" || c.name == "surplus") {
				// net/http notices either on a goroutine of its own.
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
	for i, c := range cases {
		b.expectSame(gate+"/"+c.name, c.want, seen[0][i], seen[1][i])
	}
}

func (b *bothWays) expectSame(what, want, direct, proxied string) {
	b.t.Helper()
	if direct != proxied || !strings.Contains(direct, want) || strings.Contains(direct, forgedValue) {
		b.t.Errorf("%s should show %q, and nothing forged.\n--- directly:\n%s--- through reverse_proxy:\n%s", what, want, direct, proxied)
	}
}

// without returns the cases for which omit is false.
func without(cases []exchangeCase, omit func(exchangeCase) bool) (kept []exchangeCase) {
	for _, c := range cases {
		if !omit(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// queuedCases are the requests as a queue delivers them, whose sender has had its answer by then.
func queuedCases() (cases []exchangeCase) {
	for _, c := range requestCases {
		c.want = strings.Replace(c.want, "delivered", "Webhook-Gate-Queue: default", 1)
		cases = append(cases, c)
	}
	return cases
}

func TestDirectDeliveryShowsWhatReverseProxyDoes(t *testing.T) {
	t.Parallel()
	b := startBothWays(t, "")
	b.compare("tcp", append(requestCases, replyCases...))
	quick := without(replyCases, func(c exchangeCase) bool { return c.then == "wait" || strings.HasPrefix(c.name, "huge") })
	b.compare("tls", append(quick, requestCases...))
	b.compare("unix", append(quick, requestCases...))
	b.compare("queued", queuedCases())
	b.compare("tcp", []exchangeCase{{name: "host", want: "\nhost Hooks.example:8443, "}})
	b.compareGateHeaders()
	b.compare("stripped", []exchangeCase{{name: "plain", want: "POST /hook\n"}})
	b.compare("closed", []exchangeCase{{name: "plain", want: "receiver_unreachable"}})
	b.compare("not-tls", []exchangeCase{{name: "plain", want: "receiver_error"}})
}

func TestDirectDeliveryTrustsTheProxiesThatReverseProxyDoes(t *testing.T) {
	t.Parallel()
	b := startBothWays(t, "servers {\ntrusted_proxies static 127.0.0.1/32\n}")
	cases := without(requestCases, func(c exchangeCase) bool { return !strings.HasPrefix(c.name, "forwarded") && c.name != "plain" })
	cases[1].want = "X-Forwarded-For: 203.0.113.7, 198.51.100.1, 198.51.100.2, 127.0.0.1\r\nX-Forwarded-Host: public.example\r\nX-Forwarded-Proto: https"
	b.compare("tcp", cases)
	b.compare("queued", cases)

	before := b.receiver.connections.Load()
	for _, gate := range []string{"tls", "unix"} {
		for _, c := range requestCases {
			b.send(b.direct, gate, c)
		}
	}
	if made := b.receiver.connections.Load() - before; made > 4 {
		t.Errorf("%d events in a row took %d connections", 2*len(requestCases), made)
	}
}
