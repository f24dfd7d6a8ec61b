// Package keys reads a gate's keys from where people put them: values in the configuration, a
// file, or a folder with a file for each tenant. The commands read theirs with the same code. A gate
// that is given none gets them through package fetch, if its sender publishes them.
//
// A request passes if any key verifies it, so stray text that became a key would let forgeries in
// while honest events went on passing. Each line therefore gives the key that was meant, is a
// comment, or is refused. The prefix "literal:" makes a line a secret whatever it looks like.
// Errors name the place and the cause, and never quote a value.
package keys

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/keys/fetch"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
)

// Config names the places of a gate's keys. Dir excludes the other two.
type Config struct {
	// Gate is the name under which fetched keys are kept across reloads.
	Gate string
	// Secrets are as they were configured, with their {env.*} and {file.*} placeholders.
	Secrets   []string
	File, Dir Path
}

// Source has a gate's current keys. Its methods may be called concurrently, but Watch only once.
type Source struct {
	engine *scheme.Engine
	// fixed are the keys in the configuration. files, if there are any, includes them.
	fixed        []scheme.Key
	fixedOrigins []Origin
	files        *keyFiles
	// fetcher is set if the sender publishes its keys, and fetches if they are the ones in use.
	fetcher *fetch.Fetcher
	fetches bool
}

// Load reads the keys once. It fails on any bad value, except in a tenant's file, which is logged.
func Load(engine *scheme.Engine, config Config, log *zap.Logger) (*Source, error) {
	s := &Source{engine: engine}
	if engine.JudgesPeer() {
		if len(config.Secrets) > 0 || config.File.Configured != "" || config.Dir.Configured != "" {
			return nil, fmt.Errorf("%s takes no secret: remove it, or use the scheme token", engine.Name())
		}
		return s, nil
	}
	if engine.Published() != nil {
		s.fetcher = fetch.New(config.Gate, engine)
	}
	r := reader{engine: engine, hasOtherKeys: len(config.Secrets) > 1 || config.File.Configured != ""}
	for i, secret := range config.Secrets {
		found, err := r.readConfigured(secret)
		if err != nil {
			// The Caddyfile's lexer splits a {$NAME} at its spaces, and we see only the pieces.
			if len(config.Secrets) > 1 && !placeholder.MatchString(secret) && !strings.Contains(secret, " ") {
				err = fmt.Errorf("%w. If it is one word of a secret with spaces, put that in quotes or use {env.NAME}, not {$NAME}", err)
			}
			if s.fetcher != nil {
				err = fmt.Errorf("%w. %s needs no secret: without one, it gets the sender's keys by itself", err, engine.Name())
			}
			return nil, fmt.Errorf("secret %d: %w", i+1, err)
		}
		found.warn(log, zap.Int("secret", i+1))
		s.fixed = append(s.fixed, found.keys...)
		s.fixedOrigins = append(s.fixedOrigins, found.configuredOrigins(secret, i+1)...)
	}
	var err error
	switch {
	case config.Dir.Configured != "":
		s.files, err = loadKeyDir(engine, config.Dir, log)
	case config.File.Configured != "":
		s.files, err = loadKeyFile(engine, config.File, s.fixed, log)
	case len(s.fixed) == 0 && s.fetcher != nil:
		s.fetches, err = true, engine.CanFetch()
	case len(s.fixed) == 0:
		err = errors.New("no secret; put one after the scheme, such as {env.WEBHOOK_SECRET}, or add secret_file")
	}
	return s, err
}

// Parse returns the keys of one configured value, which may hold {env.*} and {file.*}
// placeholders. It returns at least one key, or an error.
func Parse(engine *scheme.Engine, configured string) ([]scheme.Key, error) {
	found, err := reader{engine: engine}.readConfigured(configured)
	return found.keys, err
}

// ParseVariable returns the keys in the text of an environment variable, as {env.*} would.
func ParseVariable(engine *scheme.Engine, text string) ([]scheme.Key, error) {
	found, err := reader{engine: engine}.read(text, false)
	return found.keys, err
}

// ReadFile returns the keys in a file, as secret_file would. Its errors start with as much of
// the path as is safe to show.
func ReadFile(engine *scheme.Engine, path string) ([]scheme.Key, error) {
	var found keySet
	content, err := os.ReadFile(path)
	if err == nil {
		found, err = reader{engine: engine}.read(string(content), true)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Path{Configured: path}, withoutPath(err))
	}
	return found.keys, nil
}

// Watch applies changes to the files until stop is closed.
func (s *Source) Watch(stop <-chan struct{}) {
	if s.files == nil {
		return
	}
	defer s.files.stopNotices()
	for sleep.For(pollInterval, stop) {
		s.files.refresh()
	}
}

// Fetcher returns what gets the gate's keys, or nil if they are configured.
func (s *Source) Fetcher() *fetch.Fetcher {
	if !s.fetches {
		return nil
	}
	return s.fetcher
}

// Confirm makes the call that a verdict's handshake asks for, if any. If that fails, it turns the
// verdict into one that has the sender try again.
func (s *Source) Confirm(ctx context.Context, verdict *scheme.Verdict, caller netip.Addr) {
	if reply := verdict.Handshake; reply != nil && reply.Confirm != "" {
		if err := s.fetcher.Confirm(ctx, reply.Confirm, caller); err != nil {
			verdict.Handshake, verdict.Reason, verdict.Detail = nil, scheme.NotConfirmed, err.Error()
		}
	}
}

// ForTenant returns a tenant's keys, or the gate's for the empty tenant. An unknown tenant gets
// decoys, so that it looks like any other from outside.
func (s *Source) ForTenant(tenant string) (keys []scheme.Key, known bool) {
	if s.files == nil {
		return s.fixed, true
	}
	current := s.files.current.Load()
	if keys, known = current.byTenant[tenant]; len(keys) > 0 {
		return keys, true
	}
	return s.engine.DecoyKeys(append(slices.Clip(current.decoySeed), tenant...)), known
}

// ByTenant returns all real keys. The caller must not change the map.
func (s *Source) ByTenant() map[string][]scheme.Key {
	if s.files == nil {
		return map[string][]scheme.Key{"": s.fixed}
	}
	return s.files.current.Load().byTenant
}
