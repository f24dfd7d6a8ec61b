package webhookgate

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver/caddyroute"
	"github.com/webhookgate/caddy-webhookgate/internal/inject"
	"github.com/webhookgate/caddy-webhookgate/internal/keys"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/routing"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/preset"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	customScheme = "custom"
	// maxTenantLength is the longest file name. Anything longer is cut before it is logged.
	maxTenantLength = 255
)

// verifier gives a verdict on a request, from a gate's scheme, window and keys. It never touches
// the store.
type verifier struct {
	engine    *scheme.Engine
	keys      *keys.Source
	publicURL string
	// tenant is a placeholder, and empty for a gate without tenants.
	tenant string
	limits body.Limits
	// observes leaves the request as it came, and the confirming of subscriptions to the receiver.
	observes bool
}

// verdict is what a verifier makes of one request. Its Reason is empty if the request is an
// authentic event or a good handshake.
type verdict struct {
	scheme.Verdict
	// tenant is as the request named it, and is empty for a gate without tenants.
	tenant        string
	unknownTenant bool
	// whole is false if the body broke off on its way, so that not even an observing gate can
	// forward the request.
	whole bool
}

// cause returns what the log should say beyond the reason, or nil.
func (v *verdict) cause() error {
	if v.Detail == "" {
		return nil
	}
	return errors.New(v.Detail)
}

func (v *verdict) authentic() bool { return v.Reason == "" && v.Handshake == nil }

// verify judges r. It reads the body into payload only if the head leaves a chance, and describes
// in sent what arrived.
func (v *verifier) verify(w http.ResponseWriter, r *http.Request, began time.Time, sent *store.Request, payload *body.Body) verdict {
	// The deadline is set first, since net/http also reads the bodies that the gate does not.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(began.Add(inject.BodyDeadline))
	if v.engine.CarriesCredential() && (len(v.engine.CredentialHeaders()) > 0 || r.URL.RawQuery != "") {
		routing.MarkSecret(r)
	}

	// The sender signed the request as it sent it, before any rewrite.
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	request := scheme.Request{Method: original.Method, URI: original.RequestURI, Header: r.Header}
	// An earlier gate may have taken its token out of the query.
	if _, query, _ := strings.Cut(request.URI, "?"); !strings.HasPrefix(request.URI, "/") || query != original.URL.RawQuery {
		request.URI = original.URL.RequestURI()
	}
	if v.engine.NeedsOrigin() {
		request.Origin = v.origin(r, routing.FromTrustedProxy(r))
	}
	if v.engine.JudgesPeer() {
		request.Peer = routing.IdentifyPeer(r)
	}
	*sent = store.Request{Method: request.Method, Host: r.Host, URI: request.URI, RemoteAddr: r.RemoteAddr, TLS: r.TLS != nil, Header: r.Header}
	if strings.HasPrefix(request.URI, "//") {
		collapseLeadingSlashes(r.URL)
		collapseLeadingSlashes(original.URL)
		r.RequestURI = r.URL.RequestURI()
	}

	result := verdict{whole: true}
	if v.tenant != "" {
		result.tenant = caddyroute.Replacer(r).ReplaceAll(v.tenant, "")
		result.tenant = result.tenant[:min(len(result.tenant), maxTenantLength+1)]
	}
	if result.Verdict = v.engine.Screen(&request, began); result.Reason != scheme.MethodNotAllowed && ambiguousPath(original.URL.Path) {
		result.Reason = outcome.BadPath
	}
	if result.Reason != "" {
		return result
	}
	err := payload.Read(control, r, v.limits)
	if request.Body, sent.Body = payload.Bytes(), payload.Bytes(); err != nil {
		result.Reason = bodyReasons[err]
		result.whole = !payload.Evicted() && result.Reason != outcome.BodyTooSlow && result.Reason != outcome.BodyIncomplete
		return result
	}

	// The time is judged as of the arrival, so that a slow upload does not expire. But only within the
	// leeway: a replayer must not be able to trickle a body until the id has been forgotten.
	judgedAt := began.Add(max(0, time.Since(began)-v.engine.Leeway()))
	if fetcher := v.keys.Fetcher(); fetcher != nil {
		result.Verdict = fetcher.Verify(r.Context(), &request, clientAddress(r), judgedAt)
	} else {
		candidates, known := v.keys.ForTenant(result.tenant)
		result.Verdict, result.unknownTenant = v.engine.Verify(&request, candidates, judgedAt), !known
	}
	if result.Handshake != nil && !v.observes {
		v.keys.Confirm(r.Context(), &result.Verdict, clientAddress(r))
	}
	if result.authentic() && strings.HasPrefix(sent.URI, "//") {
		// This one is for the receiver. A refused request keeps its own, for `verify` to judge.
		sent.URI = original.URL.RequestURI()
	}
	if name := v.engine.CredentialQuery(); name != "" && result.authentic() && !v.observes {
		caddyroute.RemoveParameter(r, name)
		sent.URI = scheme.WithoutParameter(sent.URI, name)
	}
	return result
}

// clientAddress returns who is calling, as far as Caddy's trusted_proxies tell.
func clientAddress(r *http.Request) netip.Addr {
	text, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	address, _ := netip.ParseAddr(text)
	return address
}

var bodyReasons = map[error]outcome.Reason{
	body.ErrTooLarge: outcome.BodyTooLarge, body.ErrTooSlow: outcome.BodyTooSlow,
	body.ErrIncomplete: outcome.BodyIncomplete, body.ErrOutOfMemory: outcome.OutOfMemory,
}

// collapseLeadingSlashes turns //hook into /hook. A sender posts to the first when its base URL ends
// in a slash. Caddy has matched it as the second, so that is what the receiver must get. Escaped
// slashes are left alone, and so are refused as ambiguous.
func collapseLeadingSlashes(u *url.URL) {
	escaped := u.EscapedPath()
	if extra := len(escaped) - len(strings.TrimLeft(escaped, "/")) - 1; extra > 0 {
		u.Path, u.RawPath = u.Path[extra:], escaped[extra:]
	}
}

func knownScheme(name string) bool {
	_, err := preset.Lookup(name)
	return err == nil || name == customScheme
}

// newVerifier needs no running Caddy, so the offline commands use it too.
func (h *Handler) newVerifier(log *zap.Logger) (*verifier, error) {
	engine, err := h.compileScheme()
	if err != nil {
		return nil, err
	}
	v := &verifier{engine: engine, tenant: h.Tenant, observes: h.Observe}
	if v.publicURL, err = checkPublicURL(h.PublicURL); err != nil {
		return nil, err
	}
	if v.keys, err = h.loadKeys(engine, log); err != nil {
		return nil, err
	}
	return v, nil
}

// loadKeys reads the keys from wherever the handler has them. Tenants exclude other secrets, which
// would otherwise verify requests for every tenant.
func (h *Handler) loadKeys(engine *scheme.Engine, log *zap.Logger) (*keys.Source, error) {
	switch {
	case (h.Tenant == "") != (h.SecretDir == ""):
		return nil, errors.New("tenant and secret_dir need each other; add the missing one")
	case h.Tenant != "" && (len(h.Secrets) > 0 || h.SecretFile != ""):
		return nil, errors.New("a tenant's secrets come from its file in secret_dir alone; remove secret and secret_file")
	case h.Tenant != "" && !strings.Contains(h.Tenant, "{"):
		return nil, errors.New("tenant is a placeholder, such as {path.1} or {header.X-Tenant}")
	}
	file, err := resolvePath(h.SecretFile)
	if err != nil {
		return nil, fmt.Errorf("secret_file %s: %w", keys.Path{Configured: h.SecretFile}, err)
	}
	dir, err := resolvePath(h.SecretDir)
	if err != nil {
		return nil, fmt.Errorf("secret_dir %s: %w", keys.Path{Configured: h.SecretDir}, err)
	}
	return keys.Load(engine, keys.Config{
		Gate:    h.name(),
		Secrets: h.Secrets,
		File:    keys.Path{Configured: h.SecretFile, Resolved: file},
		Dir:     keys.Path{Configured: h.SecretDir, Resolved: dir},
	}, log)
}

// resolveOptional expands the value of an option that may be absent.
func resolveOptional(option, configured string) (string, error) {
	if configured == "" {
		return "", nil
	}
	value, err := keys.Resolve(configured)
	if err != nil {
		return "", fmt.Errorf("%s: %w", option, err)
	}
	return value, nil
}

// resolvePath expands the placeholders in a path, and makes it absolute.
func resolvePath(configured string) (string, error) {
	path, err := caddy.NewReplacer().ReplaceOrErr(configured, true, true)
	if err != nil {
		// Caddy's error quotes the placeholder, which may have a secret in the place of a name.
		return "", errors.New("a placeholder in it is unknown, unset or empty")
	}
	return filepath.Abs(path)
}

// compileScheme applies the handler's options to its preset or its custom description.
func (h *Handler) compileScheme() (*scheme.Engine, error) {
	var description scheme.Scheme
	var err error
	switch {
	case h.Scheme == "":
		return nil, errors.New("no scheme; `caddy webhook schemes` lists them")
	case h.Scheme == customScheme && h.Custom == nil:
		return nil, errors.New("a custom scheme needs algorithm, signed, signature and id")
	case h.Scheme == customScheme:
		description = *h.Custom
	default:
		if description, err = preset.Lookup(h.Scheme); err != nil {
			return nil, err
		} else if h.Custom != nil {
			return nil, errors.New("a preset's signing cannot be changed; use the scheme custom, or remove the lines that describe one")
		}
	}
	options := scheme.Options{
		Tolerance: time.Duration(h.Tolerance), Remember: time.Duration(h.Remember), ID: h.ID, Type: h.Type, TokenHeader: h.Header,
		TokenQuery: h.Query, Subject: h.Subject, ReadBatches: h.filtersTypes(),
	}
	if options.Settings, err = h.resolveSettings(); err != nil {
		return nil, err
	}
	return scheme.Compile(description, options)
}

// settingFields are the settings that have a field of their own in the handler.
func (h *Handler) settingFields() map[string]*string {
	return map[string]*string{"endpoint_id": &h.EndpointID, "verify_token": &h.VerifyToken}
}

// resolveSettings returns all of the preset's own options, with their placeholders expanded.
func (h *Handler) resolveSettings() (scheme.Settings, error) {
	settings := scheme.Settings{}
	for name, values := range h.Settings {
		settings[name] = slices.Clone(values)
	}
	for name, field := range h.settingFields() {
		if *field != "" {
			settings[name] = append(settings[name], *field)
		}
	}
	for name, values := range settings {
		for i, configured := range values {
			var err error
			if values[i], err = resolveOptional(name, configured); err != nil {
				return nil, err
			}
		}
	}
	return settings, nil
}

// checkPublicURL returns public_url without a slash at its end, or "" if it is not set.
func checkPublicURL(configured string) (string, error) {
	address, err := resolveOptional("public_url", configured)
	if address == "" {
		return "", err
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Host == "" || strings.ContainsAny(address, "?#@") {
		return "", errors.New("public_url is scheme://host[:port][/prefix], such as https://hooks.example.com; the request's own path follows it")
	}
	return strings.TrimSuffix(address, "/"), nil
}

// ambiguousPath reports a path that Caddy matches in one form and a receiver may resolve to
// another. Few senders sign the path, so a replayer could aim a genuine event elsewhere.
func ambiguousPath(path string) bool {
	// Some servers take a backslash for a slash, and cut a segment at its semicolon.
	for segment := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' || c == '\\' }) {
		if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
			return true
		}
	}
	return strings.Contains(path, "//")
}

// origin returns what the sender put before the URI when it signed. Forwarded headers count only from
// a trusted proxy, or a replayer could make a request for another host verify here.
func (v *verifier) origin(r *http.Request, proxied bool) string {
	if v.publicURL != "" {
		return v.publicURL
	}
	protocol, host := scheme.DefaultProtocol, r.Host
	if proxied {
		protocol, host = lastForwarded(r, "X-Forwarded-Proto", protocol), lastForwarded(r, "X-Forwarded-Host", host)
	}
	return protocol + "://" + host
}

// lastForwarded returns the value that the trusted proxy itself added.
func lastForwarded(r *http.Request, name, otherwise string) string {
	values := strings.Join(r.Header[name], ",")
	if last := strings.TrimSpace(values[strings.LastIndexByte(values, ',')+1:]); last != "" {
		return last
	}
	return otherwise
}
