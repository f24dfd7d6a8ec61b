package fetch

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

const (
	// maxDocuments and maxKeys bound one gate's cache, and the keys of one document.
	maxDocuments, maxKeys = 128, 64
	// faultLife is how long a failure counts as present if no request makes the gate try again.
	faultLife = time.Hour
)

// cache is what a gate's fetchers share across reloads.
type cache struct {
	mu sync.Mutex
	// entries is by address, and faults by host.
	entries map[string]*entry
	faults  map[string]Fault
	limiter limiter
	serial  uint64
}

// entry is what is known of one address.
type entry struct {
	// serial counts up with each new entry.
	serial uint64
	// document is the last good one, and nil before the first.
	document *document
	// tried is when the last fetch ended, and err is how.
	tried time.Time
	err   error
	// flight is closed when the fetch that is under way ends. It is nil if there is none.
	flight chan struct{}
	// proved is when one of the keys last verified a request, in Unix nanoseconds, or 0.
	proved int64
}

// cacheIdentity is all that must stay the same for cached keys to stay good.
type cacheIdentity struct {
	gate, scheme string
	algorithm    scheme.Algorithm
	scope        string
}

// caches holds its values weakly. Caddy builds a new config while the old one still runs, so the
// new gate finds the cache, and it goes away with the last gate that uses it.
var caches sync.Map // cacheIdentity to weak.Pointer[cache]

func cacheFor(identity cacheIdentity) *cache {
	if held, ok := caches.Load(identity); ok {
		if c := held.(weak.Pointer[cache]).Value(); c != nil {
			return c
		}
	}
	c := &cache{entries: map[string]*entry{}, faults: map[string]Fault{}}
	if identity.gate != "" {
		pointer := weak.Make(c)
		caches.Store(identity, pointer)
		runtime.AddCleanup(c, func(identity cacheIdentity) { caches.CompareAndDelete(identity, pointer) }, identity)
	}
	return c
}

// add makes a new entry.
func (c *cache) add(address string) *entry {
	c.serial++
	e := &entry{serial: c.serial}
	// The address may be part of a request's larger text.
	c.entries[strings.Clone(address)] = e
	return e
}

// trim drops one document if there are too many. A host may serve one key under many spellings of
// its address, and a replayer can have each of them verify a request. So the first to go is a
// document that has verified nothing, then a later copy of a key, and only then the least used.
// The newest stays, since it has had no chance to verify anything.
func (c *cache) trim(newest *entry) {
	if len(c.entries) <= maxDocuments {
		return
	}
	addresses := slices.DeleteFunc(slices.Collect(maps.Keys(c.entries)), func(address string) bool {
		return c.entries[address].document == nil || c.entries[address] == newest
	})
	slices.SortFunc(addresses, func(a, b string) int { return cmp.Compare(c.entries[a].serial, c.entries[b].serial) })
	const unproved, repeated, needed = 0, 1, 2
	victim, lowest, seen := "", []int64{needed + 1}, map[string]bool{}
	for _, address := range addresses {
		e := c.entries[address]
		rank, fingerprint := []int64{needed, e.proved}, e.document.all[0].Fingerprint()
		if rank[1] == 0 || e.document.named("") == nil {
			rank[0] = unproved
		} else if seen[fingerprint] {
			rank[0] = repeated
		} else {
			seen[fingerprint] = true
		}
		if slices.Compare(rank, lowest) < 0 {
			victim, lowest = address, rank
		}
	}
	delete(c.entries, victim)
}

// Fault is a host from which keys could not be fetched.
type Fault struct {
	Host, Cause string
	Since       time.Time

	last time.Time
}

func (c *cache) noteHealth(address string, err error) {
	host, now := hostOf(address), time.Now()
	if err == nil {
		delete(c.faults, host)
		return
	}
	c.faults[host] = Fault{Host: host, Cause: err.Error(), Since: cmp.Or(c.faults[host].Since, now), last: now}
}

// Faults returns the hosts whose last fetch failed, in order.
func (f *Fetcher) Faults() []Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.faults, func(host string, fault Fault) bool {
		return time.Since(fault.last) > faultLife || !slices.Contains(f.published.Hosts, host)
	})
	return slices.SortedFunc(maps.Values(f.faults), func(a, b Fault) int { return cmp.Compare(a.Host, b.Host) })
}

// Cached returns the keys that are at hand, each once and in order of fingerprint.
func (f *Fetcher) Cached() []scheme.Key {
	f.mu.Lock()
	defer f.mu.Unlock()
	var keys []scheme.Key
	for _, e := range f.entries {
		keys = append(keys, e.document.named("")...)
	}
	slices.SortFunc(keys, func(a, b scheme.Key) int { return cmp.Compare(a.Fingerprint(), b.Fingerprint()) })
	return slices.CompactFunc(keys, func(a, b scheme.Key) bool { return a.Fingerprint() == b.Fingerprint() })
}
