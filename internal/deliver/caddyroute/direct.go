package caddyroute

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver/direct"
)

// bareProxy is all that the JSON of a reverse_proxy may say for package direct to do its work.
type bareProxy struct {
	Handler   string
	Upstreams []struct{ Dial string }
	// Transport is how the Caddyfile says that the upstream's address began with https.
	Transport *struct {
		Protocol string
		TLS      *struct{}
	}
}

// asBareProxy returns nil unless routes, not yet provisioned, are one reverse_proxy with one upstream
// and no options.
func asBareProxy(routes caddyhttp.RouteList) *bareProxy {
	if len(routes) != 1 || len(routes[0].MatcherSetsRaw) > 0 || len(routes[0].HandlersRaw) != 1 {
		return nil
	}
	proxy, config := new(bareProxy), json.NewDecoder(bytes.NewReader(routes[0].HandlersRaw[0]))
	config.DisallowUnknownFields()
	if config.Decode(proxy) != nil || proxy.Handler != "reverse_proxy" || len(proxy.Upstreams) != 1 ||
		proxy.Transport != nil && (proxy.Transport.Protocol != "http" || proxy.Transport.TLS == nil) {
		return nil
	}
	return proxy
}

// IsBareProxy reports whether routes, not yet provisioned, have the form that is delivered directly.
func IsBareProxy(routes caddyhttp.RouteList) bool { return asBareProxy(routes) != nil }

// directUpstream returns the upstream to which routes can be replaced by direct calls, if there is one.
// There is none if the address differs from event to event, or is to be reached through an HTTP proxy.
func directUpstream(routes caddyhttp.RouteList) (upstream direct.Upstream, ok bool) {
	proxy := asBareProxy(routes)
	if proxy == nil || !direct.Supported {
		return upstream, false
	}
	dial := caddy.NewReplacer().WithoutFile().ReplaceKnown(proxy.Upstreams[0].Dial, "")
	address, err := caddy.ParseNetworkAddress(dial)
	if err != nil || strings.Contains(dial, "{") || address.PortRangeSize() != 1 || address.Network != "tcp" && address.Network != "unix" {
		return upstream, false
	}
	upstream = direct.Upstream{Network: address.Network, Address: address.JoinHostPort(0)}
	target := &url.URL{Scheme: "http", Host: upstream.Address}
	if proxy.Transport != nil {
		target.Scheme, upstream.TLS = "https", &tls.Config{ServerName: address.Host}
	}
	if address.IsUnixNetwork() {
		return upstream, upstream.TLS == nil
	}
	through, err := http.ProxyFromEnvironment(&http.Request{URL: target})
	return upstream, through == nil && err == nil
}
