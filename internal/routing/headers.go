package routing

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// CheckHeadersArrive returns an error if the server drops one of the request headers that a gate reads.
func CheckHeadersArrive(server *caddyhttp.Server, names []string) error {
	for _, name := range names {
		if option := optionThatAdmits(server, name); option != "" {
			return fmt.Errorf("Caddy drops the header %s before any handler sees it; add `servers { %s %s }` to the global options, on three lines", //nolint:staticcheck // Caddy is a name
				name, option, name)
		}
	}
	return nil
}

// optionThatAdmits returns the server option without which a request header never arrives, or "".
// Caddy drops headers with _ or . in their names, because CGI would confuse them with others.
func optionThatAdmits(server *caddyhttp.Server, name string) string {
	underscore, dot := strings.Contains(name, "_"), strings.Contains(name, ".")
	admits := func(entry string) bool {
		// An entry may end in a wildcard, which Caddy does not apply to a name with both characters.
		prefix, wildcard := strings.CutSuffix(http.CanonicalHeaderKey(entry), "*")
		return prefix == name || wildcard && underscore != dot && strings.HasPrefix(name, prefix)
	}
	switch {
	case underscore && slices.ContainsFunc(server.ExpectedUnderscoreHeaders, admits), dot && slices.ContainsFunc(server.ExpectedDotHeaders, admits):
		return ""
	case underscore:
		return "expected_underscore_headers"
	case dot:
		return "expected_dot_headers"
	}
	return ""
}
