// Package fetch gets and caches the keys that senders publish.
//
// A request names the key that it needs before it is known to be authentic, so a stranger chooses
// much of what is asked for. Whatever is sent:
//
//   - only the scheme's own hosts are asked, over HTTPS, without redirects, and within limits of
//     size and time (client.go);
//   - concurrent requests share one fetch, a known address is fetched at most once in five
//     seconds, and unknown ones are limited so that no caller can use up the others' share (limiter.go);
//   - the cache is bounded, and a key that has verified an event is the last to leave it.
//
// Cached keys outlive an outage of their host by a week, and a reload. Nothing is fetched before
// a request needs it.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

const (
	// fresh is how long keys are used without asking again, and so how long a withdrawn one lasts.
	// For as long again, they are used while they are fetched anew in the background.
	fresh = time.Hour
	// lastResort is how long keys are used while their host fails.
	lastResort = 7 * 24 * time.Hour
	// pause is the least time between two fetches of a known address. It equals the Retry-After
	// that a sender is told.
	pause = 5 * time.Second
)

var (
	errUnknownKey = errors.New("the sender's keys do not include the one that the request names")
	errUntrusted  = errors.New("the request's certificates are not the sender's")

	errTooSoon  = errors.New("the key is unknown, and the sender's keys were fetched a moment ago")
	errRationed = errors.New("too many requests have named unknown keys")
)

// Fetcher has one gate's published keys. Its methods may be called concurrently.
type Fetcher struct {
	engine    *scheme.Engine
	published *scheme.Published
	*cache
}

// New returns the fetcher for an engine whose sender publishes its keys. It shares the cache of an
// earlier fetcher for the same gate, if that is still in use. The empty name shares nothing.
func New(gate string, engine *scheme.Engine) *Fetcher {
	published := engine.Published()
	identity := cacheIdentity{gate, engine.Name(), engine.Scheme().Algorithm, published.Scope}
	return &Fetcher{engine: engine, published: published, cache: cacheFor(identity)}
}

// document is the keys at one address, at one moment. It never changes.
type document struct {
	all     []scheme.Key
	byID    map[string][]scheme.Key
	fetched time.Time
}

// named returns the keys with an id, or all for the empty id. A document that gives no ids has only
// the key that was asked for.
func (d *document) named(id string) []scheme.Key {
	if d == nil || time.Since(d.fetched) > lastResort {
		return nil
	} else if id == "" {
		return d.all
	} else if keys := d.byID[id]; keys != nil {
		return keys
	}
	return d.byID[""]
}

// Verify reads which key a request needs, gets it, and checks the request with it. caller is the
// client's address, if it is known.
func (f *Fetcher) Verify(ctx context.Context, r *scheme.Request, caller netip.Addr, now time.Time) scheme.Verdict {
	reading := f.engine.Read(r, now)
	defer reading.Release()
	name, needed := reading.Needs()
	if !needed {
		return reading.Check(nil)
	}
	verdict, err := f.check(ctx, reading, name, caller)
	if err != nil {
		return Refusal(err)
	}
	return verdict
}

// Refusal returns the verdict on a request whose key could not be had. It asks the sender to try
// again, unless the error shows that the key is not the sender's.
func Refusal(err error) scheme.Verdict {
	verdict := scheme.Verdict{Reason: scheme.KeyUnavailable, Detail: err.Error()}
	if errors.Is(err, errUnknownKey) {
		verdict.Reason = scheme.UnknownKey
	} else if errors.Is(err, errUntrusted) {
		verdict.Reason = scheme.UntrustedKey
	}
	return verdict
}

func (f *Fetcher) check(ctx context.Context, reading scheme.Reading, name scheme.KeyName, caller netip.Addr) (scheme.Verdict, error) {
	e, keys, fetchedNow, err := f.keys(ctx, name, caller, false)
	if err != nil {
		return scheme.Verdict{}, err
	}
	verdict := reading.Check(keys)
	// If a request does not say which key of a set it needs, a new key looks like a bad signature.
	if verdict.Reason == scheme.BadSignature && verdict.Key == "" && name == (scheme.KeyName{Address: f.published.Address}) && !fetchedNow {
		if e, keys, fetchedNow, err = f.keys(ctx, name, caller, true); err != nil {
			return scheme.Verdict{}, err
		}
		if verdict = reading.Check(keys); verdict.Reason == scheme.BadSignature && !fetchedNow {
			return scheme.Verdict{}, errTooSoon
		}
	}
	if verdict.Reason == "" {
		f.mu.Lock()
		e.proved = time.Now().UnixNano()
		f.limiter.noteSender(caller)
		f.mu.Unlock()
	}
	return verdict, nil
}

// KeysFor returns the keys that a saved request names, whatever its age. It returns none if the
// request is refused before it names one.
func (f *Fetcher) KeysFor(ctx context.Context, r *scheme.Request, now time.Time) ([]scheme.Key, error) {
	reading := f.engine.Variant(f.engine.Scheme()).Read(r, now)
	defer reading.Release()
	name, needed := reading.Needs()
	if !needed {
		return nil, nil
	}
	_, keys, _, err := f.keys(ctx, name, netip.Addr{}, false)
	return keys, err
}

// keys returns at least one key, or an error. fetchedNow means that this very call began the
// fetch, so that the sender cannot have published a key since it sent the request.
func (f *Fetcher) keys(ctx context.Context, name scheme.KeyName, caller netip.Addr, anew bool) (e *entry, keys []scheme.Key, fetchedNow bool, err error) {
	f.mu.Lock()
	e = f.entries[name.Address]
	if len(f.published.Hosts) == 0 && (e == nil || e.document.named("") == nil) {
		f.mu.Unlock()
		return f.derive(name)
	}
	if e == nil {
		if name.Address != f.published.Address && !f.limiter.allows(name.Address, caller) {
			f.mu.Unlock()
			return nil, nil, false, errRationed
		}
		e = f.add(name.Address)
	}
	if !anew {
		keys = e.document.named(name.ID)
	}
	if keys != nil && (time.Since(e.document.fetched) < fresh || len(f.published.Hosts) == 0) {
		f.mu.Unlock()
		return e, keys, false, nil
	}
	if fetchedNow = e.flight == nil && time.Since(e.tried) >= pause; fetchedNow {
		e.flight = make(chan struct{})
		go f.fly(name.Address, e)
	}
	// Keys that are long out of date may have been withdrawn, so they are checked first. But if
	// their host is known to fail, to wait for it would only delay every event.
	flight, wait := e.flight, keys == nil || e.err == nil && time.Since(e.document.fetched) > 2*fresh
	f.mu.Unlock()
	if !wait {
		return e, keys, false, nil
	}
	if flight != nil {
		select {
		case <-flight:
		case <-ctx.Done():
			return nil, nil, false, ctx.Err()
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	switch keys = e.document.named(name.ID); {
	case keys != nil && (!anew || e.err == nil):
		return e, keys, fetchedNow && e.err == nil, nil
	case e.err != nil:
		return nil, nil, false, e.err
	case fetchedNow:
		return nil, nil, false, errUnknownKey
	}
	return nil, nil, false, errTooSoon
}

// fly makes one fetch. It does not end with the request that began it, since others may be waiting.
func (f *Fetcher) fly(address string, e *entry) {
	loaded, err := f.load(address)
	f.mu.Lock()
	defer f.mu.Unlock()
	close(e.flight)
	e.flight, e.tried, e.err = nil, time.Now(), err
	switch chosen := e.document == nil && address != f.published.Address; {
	case err == nil:
		e.document = loaded
		f.noteHealth(address, nil)
		f.trim(e)
	case chosen:
		// A request chose this address, so that there is nothing at it is no fault of the host.
		delete(f.entries, address)
		if !errors.Is(err, scheme.ErrNoSuchKey) {
			f.noteHealth(address, err)
		}
	default:
		f.noteHealth(address, err)
	}
}

// derive makes keys from a chain that the request carries. That needs no limit, and it is cached
// only because it costs several signature checks.
func (f *Fetcher) derive(name scheme.KeyName) (*entry, []scheme.Key, bool, error) {
	loaded, err := f.load(name.Address)
	if err != nil {
		return nil, nil, false, fmt.Errorf("%w: %w", errUntrusted, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.add(name.Address)
	e.document = loaded
	f.trim(e)
	return e, loaded.all, true, nil
}

func (f *Fetcher) load(address string) (*document, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	get, answered := getter(ctx, f.published.Hosts), false
	found, err := f.published.Keys(func(method, address string, header http.Header, body string) ([]byte, error) {
		answer, err := get(method, address, header, body)
		answered = err == nil
		return answer, err
	}, address)
	d := &document{byID: map[string][]scheme.Key{}, fetched: time.Now()}
	for _, p := range found[:min(len(found), maxKeys)] {
		key, unusable := f.engine.KeyFrom(p)
		if err = unusable; err == nil {
			d.all, d.byID[p.ID] = append(d.all, key), append(d.byID[p.ID], key)
		}
	}
	switch {
	case d.all != nil:
		return d, nil
	case len(f.published.Hosts) == 0:
		return nil, err
	case answered:
		err = fmt.Errorf("%w: %w", scheme.ErrNoSuchKey, err)
	}
	return nil, fmt.Errorf("getting keys from %s: %w", hostOf(address), err)
}

// Confirm visits the address with which a sender has its subscription confirmed. The sender signed
// it, so only repeats are limited: whoever has seen the offer can send it again.
func (f *Fetcher) Confirm(ctx context.Context, address string, caller netip.Addr) error {
	f.mu.Lock()
	allowed := !f.limiter.askedBefore(address) || f.limiter.again.take(networkOf(caller))
	f.mu.Unlock()
	if !allowed {
		return errors.New("this subscription was offered too often")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if _, err := getter(ctx, f.published.Hosts)(http.MethodGet, address, nil, ""); err != nil {
		return fmt.Errorf("confirming at %s: %w", hostOf(address), err)
	}
	return nil
}
