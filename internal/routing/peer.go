package routing

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

// IdentifyPeer returns what a request's connection proves about its sender. It also corrects Caddy's
// client_ip, so that logs and lists of rejections name the client that was judged.
func IdentifyPeer(r *http.Request) *scheme.Peer {
	peer := &scheme.Peer{Address: parseAddress(r.RemoteAddr), WhyNoAddress: "The connection has no IP address."}
	shown := peer.Address
	if FromTrustedProxy(r) {
		peer.Address, peer.WhyNoAddress = forwardedClient(r)
	}
	if peer.Address.IsValid() {
		shown = peer.Address
	}
	if shown.IsValid() {
		caddyhttp.SetVar(r.Context(), caddyhttp.ClientIPVarKey, shown.String())
	}

	switch {
	case r.TLS == nil || len(r.TLS.PeerCertificates) == 0:
		peer.WhyNoCertificate = "The client showed no certificate. Check that the site has client_auth, and that TLS ends at this Caddy."
	case len(r.TLS.VerifiedChains) == 0:
		peer.WhyNoCertificate = "The certificate was not verified. The site's client_auth needs the mode require_and_verify or verify_if_given."
	case r.TLS.ServerName == "" || !strings.EqualFold(r.TLS.ServerName, (&url.URL{Host: r.Host}).Hostname()):
		// The server name chose the authorities that were trusted, and the host has chosen the gate.
		peer.WhyNoCertificate = "The TLS server name is not the request's host, so the certificate may have been verified for another site."
	default:
		peer.Certificate = r.TLS.VerifiedChains[0][0]
	}
	return peer
}

// forwardedClient returns the client that a trusted proxy names, or else why there is none. Caddy's
// own answer will not do: it is by default the leftmost address, which the caller wrote, and even in
// strict mode it skips what it cannot read and falls back on the proxy.
func forwardedClient(r *http.Request) (client netip.Addr, whyNone string) {
	server := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	whyNone = "The connection is from one of trusted_proxies, which named no readable client outside those ranges."
	for _, name := range server.ClientIPHeaders {
		values := r.Header.Values(name)
		if len(values) == 0 {
			continue
		}
		named := lastUntrusted(server, strings.Split(strings.Join(values, ","), ","))
		if !named.IsValid() {
			return named, whyNone
		} else if client.IsValid() && client != named {
			// The proxy may write only one of the headers, and pass on the caller's copy of the other.
			return netip.Addr{}, "The headers in client_ip_headers name different clients."
		}
		client = named
	}
	return client, whyNone
}

// maxHops bounds the work that one request can cause.
const maxHops = 16

// lastUntrusted returns the last hop that is no trusted proxy. All that precedes it is the caller's own text.
func lastUntrusted(server *caddyhttp.Server, hops []string) netip.Addr {
	for _, hop := range slices.Backward(hops[max(0, len(hops)-maxHops):]) {
		if address := parseAddress(hop); !address.IsValid() || !trusts(server, address) {
			return address
		}
	}
	return netip.Addr{}
}

// trusts reports whether an address is in the server's trusted_proxies. Caddy keeps those ranges to
// itself, and they may change while it runs, so it is asked to prepare a request from that address.
func trusts(server *caddyhttp.Server, address netip.Addr) bool {
	r := &http.Request{RemoteAddr: netip.AddrPortFrom(address, 0).String(), URL: new(url.URL), Header: http.Header{}}
	return FromTrustedProxy(caddyhttp.PrepareRequest(r.WithContext(context.Background()), caddy.NewEmptyReplacer(), nil, server))
}

// parseAddress reads an address with or without a port, and returns the zero address for anything else.
func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().WithZone("").Unmap()
	}
	address, _ := netip.ParseAddr(strings.Trim(text, "[]"))
	return address.WithZone("").Unmap()
}

// CheckClientAuth refuses a server that verifies no client's certificate. With private, it also refuses
// one that verifies any against the system's public authorities. It must be called from a handler's
// Provision method, while the server's TLS policies are still as they were configured.
func CheckClientAuth(server *caddyhttp.Server, private bool) error {
	verifies := false
	for _, policy := range server.TLSConnPolicies {
		auth := policy.ClientAuthentication
		if auth == nil {
			continue
		}
		ownPool := auth.CARaw != nil || len(auth.TrustedCACerts)+len(auth.TrustedCACertPEMFiles) > 0 //nolint:staticcheck // older configs still have these
		if auth.Mode != "require_and_verify" && auth.Mode != "verify_if_given" && (auth.Mode != "" || !ownPool) {
			continue
		}
		if verifies = true; private && (!ownPool || bytes.Contains(auth.CARaw, []byte(`"system"`))) {
			return errors.New("a common name proves nothing under public authorities, which this server's client_auth trusts; " +
				"give client_cert a DNS name, or give client_auth a trust_pool with the sender's own authority")
		}
	}
	if !verifies {
		return errors.New("client_cert needs a verified certificate, and this server verifies none; " +
			"add `tls { client_auth { trust_pool file <the sender's authority> } }` to the site, without the mode request or require")
	}
	return nil
}
