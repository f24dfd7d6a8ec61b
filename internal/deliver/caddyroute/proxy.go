package caddyroute

import (
	"bytes"
	"context"
	"io"
	"iter"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/fastcgi"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
)

// Three things that reverse_proxy does cannot be seen or mended from the handlers around it:
//
//   - When a reply breaks off, it logs the request that it sent, with every header but four. That
//     would put a token that is meant for the receiver in the log.
//   - With a handle_response that writes nothing, it passes the request on as if the receiver had
//     never been asked, and drops the connection with the reply unread.
//   - It hides from net/http that the body is in memory, so head and body take a write each.
//
// All are within reach of the proxy's transport, so the proxies get a wrapper around it.

// WatchProxies prepares the proxies among handlers for deliveries. withSecrets says whether a secret
// may be sent through them. It must be called after they are provisioned and before they serve.
func WatchProxies(handlers iter.Seq[caddyhttp.MiddlewareHandler], withSecrets bool) {
	for handler := range handlers {
		proxy, ok := handler.(*reverseproxy.Handler)
		if !ok {
			continue
		}
		// Active health checks are already using the transport. It is not changed under them for speed alone.
		inUse := proxy.HealthChecks != nil && proxy.HealthChecks.Active != nil
		if inUse && !withSecrets && len(proxy.HandleResponse) == 0 {
			continue
		}
		switch transport := proxy.Transport.(type) {
		case *reverseproxy.HTTPTransport:
			proxy.Transport = watchedHTTP{transport}
			if !inUse {
				watchCloses(transport.Transport)
			}
		case *fastcgi.Transport:
			proxy.Transport = watchedFastCGI{transport}
		}
	}
}

func watchCloses(transport *http.Transport) {
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return deliver.WatchClose(conn), err
	}
}

// The wrappers embed the concrete transports, so that the proxy still finds their optional methods.
type (
	watchedHTTP    struct{ *reverseproxy.HTTPTransport }
	watchedFastCGI struct{ *fastcgi.Transport }
)

func (t watchedHTTP) RoundTrip(r *http.Request) (*http.Response, error) {
	return roundTrip(t.HTTPTransport, r)
}

func (t watchedFastCGI) RoundTrip(r *http.Request) (*http.Response, error) {
	return roundTrip(t.Transport, r)
}

// HideSecrets returns a copy of r whose named headers no watched proxy will log. It is for a request
// that goes to the receiver as it came, and not as a message.
func HideSecrets(r *http.Request, headers []string) *http.Request {
	return r.WithContext((&proxied{secretHeaders: headers}).attach(r.Context()))
}

// proxied is what one request and the watched proxies that it passes tell each other.
type proxied struct {
	secretHeaders []string
	// size is the length of the event's body.
	size int64

	mu sync.Mutex
	// secrets has the real values of the headers that have been redacted.
	secrets http.Header
	// small is all that was read from the body smallSource. The proxy offers the same body again when it
	// tries another upstream.
	small       *body.Buffer
	smallSource io.ReadCloser
	// readers counts the round trips and the uploads that are under way, since nothing else reads small.
	// FastCGI reads within its round trip. An HTTP upload may outlast that, but every version of HTTP calls
	// the trace's GotConn within the round trip, and WroteRequest at most once and after its last read.
	readers atomic.Int32
	// status is the answer to the last request that carried the event.
	status int
}

type proxiedKey struct{}

func (p *proxied) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, proxiedKey{}, p)
}

func (p *proxied) lastStatus() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status
}

func roundTrip(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	p, ours := r.Context().Value(proxiedKey{}).(*proxied)
	if !ours {
		return transport.RoundTrip(hideQuery(r, redactUndelivered(r)))
	}
	p.readers.Add(1)
	defer p.readers.Add(-1)
	if err := p.inlineSmallBody(r); err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(hideQuery(r, p.redact(r)))
	// forward_auth also answers 2xx and passes the request on. Its subrequest has no body, and says
	// in a header which method it stands for. Taking that for a delivery would lose the event.
	subrequest := r.ContentLength != p.size || r.Method == http.MethodGet && r.Header["X-Forwarded-Method"] != nil
	if err == nil && !subrequest {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.status = response.StatusCode
		if p.size > 0 && successful(p.status) {
			response.Body = drainedBody{response.Body}
		}
	}
	return response, err
}

// drainedBody is a reply that is read to its end even if a handle_response has no use for it. To
// close a connection with a reply unread resets it, and a receiver that answered early would lose
// whatever it has not yet read of the request. The attempt's timeout bounds the reading.
type drainedBody struct{ io.ReadCloser }

func (b drainedBody) Close() error {
	_, _ = io.Copy(io.Discard, b.ReadCloser)
	return b.ReadCloser.Close()
}

// smallBody and a usual head fit in the buffer that net/http writes a request from.
const smallBody = 3 << 10

// inlineSmallBody gives r a body that net/http knows to be in memory, and so sends in one write with
// the head. The proxy makes a new r for each round trip.
func (p *proxied) inlineSmallBody(r *http.Request) error {
	if r.ContentLength != p.size || p.size == 0 || p.size > smallBody || r.Body == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.smallSource != r.Body {
		// The bytes come from r, since a handler on the way may have changed or limited them.
		small := body.NewBuffer(int(p.size))
		if _, err := io.ReadFull(r.Body, small.Bytes[:p.size]); err != nil {
			return err
		}
		p.small, p.smallSource = small, r.Body
	}
	r.Body = io.NopCloser(bytes.NewReader(p.small.Bytes[:p.size]))
	return nil
}

// freeSmallBody lets the copy's memory be reused. If anything may still read it, it is left to the collector.
func (p *proxied) freeSmallBody() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.small != nil && p.readers.Load() == 0 {
		p.small.Free()
		p.small, p.smallSource = nil, nil
	}
}

// redacted is what Caddy itself logs in place of a credential.
var redacted = []string{"REDACTED"}

// redact returns the request to send. The proxy logs r after the round trip, so r is left with its
// secrets redacted. If the proxy tries r again on another upstream, they are put back in the copy.
func (p *proxied) redact(r *http.Request) *http.Request {
	if len(p.secretHeaders) == 0 {
		return r
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.secrets == nil {
		p.secrets = http.Header{}
	}
	sent := r.WithContext(r.Context())
	sent.Header = r.Header.Clone()
	for _, name := range p.secretHeaders {
		if values := r.Header[name]; slices.Equal(values, redacted) {
			sent.Header[name] = p.secrets[name]
		} else if values != nil {
			p.secrets[name] = values
		}
	}
	for name := range p.secrets {
		if r.Header[name] != nil {
			r.Header[name] = redacted
		}
	}
	return sent
}
