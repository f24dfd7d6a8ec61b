package direct

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
)

const (
	forwardedFor   = "X-Forwarded-For"
	forwardedProto = "X-Forwarded-Proto"
	forwardedHost  = "X-Forwarded-Host"
	// unixPeer is the remote address of a request that came over a Unix socket.
	unixPeer = "@"
)

// hopHeaders concern one connection, and are passed on in neither direction.
var hopHeaders = []string{
	"Alt-Svc", "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// notCopied has the request's headers that appendHead leaves out or writes itself.
var notCopied = func() map[string]bool {
	names := map[string]bool{"Host": true, "User-Agent": true, "Content-Length": true, forwardedFor: true, forwardedProto: true, forwardedHost: true}
	for _, name := range hopHeaders {
		names[name] = true
	}
	return names
}()

// DependsOnTrust reports whether it makes a difference to the receiver that r came from a trusted proxy.
func DependsOnTrust(r *http.Request) bool {
	return r.Header[forwardedFor] != nil || r.Header[forwardedProto] != nil || r.Header[forwardedHost] != nil || r.RemoteAddr == unixPeer
}

// asksForGzip reports whether the reply is asked for in gzip, and then inflated, on behalf of a sender
// that named no encoding.
func asksForGzip(r *http.Request) bool {
	return first(r.Header["Accept-Encoding"]) == "" && first(r.Header["Range"]) == "" && r.Method != http.MethodHead
}

// head is the start of a request, up to its body.
type head struct {
	text []byte
	// err names a value that could have ended its line, and so added a header or a request of its own.
	err error
}

func (h *head) line(name string, value ...string) {
	h.text = append(append(h.text, name...), ": "...)
	for _, part := range value {
		if !httpguts.ValidHeaderFieldValue(part) {
			// The value may be a secret.
			h.err = fmt.Errorf("the header %q has a control character", name)
		}
		h.text = append(h.text, part...)
	}
	h.text = append(h.text, "\r\n"...)
}

// appendHead appends the head of the request for m, which r describes. It leaves r's headers as they are.
func (u *Upstream) appendHead(text []byte, r *http.Request, trusted bool, m *deliver.Message) ([]byte, error) {
	h, target, size := head{text: text}, r.URL.RequestURI(), len(m.Body.Bytes())
	if strings.ContainsFunc(target, func(c rune) bool { return c < ' ' || c == 0x7f }) || !httpguts.ValidHeaderFieldName(r.Method) {
		return nil, errors.New("the request's method or URL has a control character")
	}
	for _, part := range [...]string{r.Method, " ", target, " HTTP/1.1\r\n"} {
		h.text = append(h.text, part...)
	}
	h.line("Host", u.host(r))
	if agent := first(r.Header["User-Agent"]); agent != "" {
		h.line("User-Agent", agent)
	}
	if size > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		h.line("Content-Length", strconv.Itoa(size))
	}
	h.copy(r.Header)
	for name, value := range m.GateHeaders {
		h.line(name, value)
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		h.line("Te", "trailers")
	}
	if r.TLS != nil && !r.TLS.HandshakeComplete {
		h.line("Early-Data", "1")
	}
	if asksForGzip(r) {
		h.line("Accept-Encoding", "gzip")
	}
	h.line("Via", via(r.ProtoMajor, r.ProtoMinor))
	h.forwarded(r, trusted)
	return append(h.text, "\r\n"...), h.err
}

// copy writes the sender's headers in order of name, as net/http would.
func (h *head) copy(header http.Header) {
	const usualCount = 32
	names := make([]string, 0, usualCount)
	for name := range header {
		if !notCopied[name] && httpguts.ValidHeaderFieldName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range header[name] {
			h.line(name, value)
		}
	}
}

// host returns the Host header. A receiver behind TLS gets its own name, which its certificate is for.
func (u *Upstream) host(r *http.Request) string {
	if u.TLS != nil {
		return u.Address
	}
	return validHost(cmp.Or(r.Host, u.Address))
}

func validHost(host string) string {
	if host, err := httpguts.PunycodeHostPort(host); err == nil && httpguts.ValidHostHeader(host) {
		return host
	}
	return ""
}

// forwarded tells the receiver where the request came from. What the request itself says of that
// counts only if it came from a trusted proxy.
func (h *head) forwarded(r *http.Request, trusted bool) {
	var earlier, separator string
	protocol, host := "http", r.Host
	if r.TLS != nil {
		protocol = "https"
	}
	if !httpguts.ValidHeaderFieldValue(host) {
		host = ""
	}
	if trusted {
		if earlier = strings.Join(r.Header[forwardedFor], ", "); earlier != "" {
			separator = ", "
		}
		protocol, host = cmp.Or(last(r.Header[forwardedProto]), protocol), cmp.Or(last(r.Header[forwardedHost]), host)
	}
	switch peer, _, err := net.SplitHostPort(r.RemoteAddr); {
	case err == nil:
		peer, _, _ = strings.Cut(peer, "%")
		h.line(forwardedFor, earlier, separator, peer)
	case r.RemoteAddr != unixPeer || !trusted:
		return
	case earlier != "":
		h.line(forwardedFor, earlier)
	}
	h.line(forwardedProto, protocol)
	h.line(forwardedHost, host)
}

// via returns what a proxy adds to the Via header of a message that it got in this version of HTTP.
func via(major, minor int) string {
	if major == 1 && minor == 1 {
		return "1.1 Caddy"
	}
	return strconv.Itoa(major) + "." + strconv.Itoa(minor) + " Caddy"
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func last(values []string) string { return first(values[max(len(values)-1, 0):]) }
