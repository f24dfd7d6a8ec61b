package keys

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// FaultKind names a way in which a [Source] can be unwell.
type FaultKind string

const (
	// Unreadable is a file or folder that failed to read. The last good keys, if any, still apply.
	Unreadable FaultKind = "unreadable"
	// NoKeys is a file that gives no key, so that its earlier keys are revoked.
	NoKeys FaultKind = "no_keys"
	// FetchFailed is a sender's published keys that could not be fetched.
	FetchFailed FaultKind = "fetch_failed"
)

// Fault is something that is wrong with a [Source] now. No field holds a secret.
type Fault struct {
	Kind FaultKind
	// Tenant is set if only that tenant's file is at fault.
	Tenant string
	// Place is the file or folder, or the host of a fetch.
	Place string
	// Cause says what failed, and for a bad line which one.
	Cause string
	// Since is when the place began to fail, even if the cause has changed since then.
	Since time.Time
	// Keys is how many keys still apply. With none, every request for the gate or tenant is refused.
	Keys int
}

// Faults returns what is wrong now, in order of tenant. It does no I/O.
func (s *Source) Faults() (faults []Fault) {
	if s.files != nil {
		return slices.Clone(*s.files.faults.Load())
	}
	if s.fetches {
		for _, fault := range s.fetcher.Faults() {
			faults = append(faults, Fault{Kind: FetchFailed, Place: fault.Host, Cause: fault.Cause, Since: fault.Since, Keys: len(s.fetcher.Cached())})
		}
	}
	return faults
}

// Origin says where a key came from. No field holds a secret.
type Origin struct {
	Tenant, Fingerprint string
	// Place is such as "{env.NAME}", "secret 2" or "/etc/keys, line 3".
	Place string
}

// Origins returns where each key came from, in order of tenant.
func (s *Source) Origins() (origins []Origin) {
	if s.fetches {
		for _, key := range s.fetcher.Cached() {
			origins = append(origins, Origin{Fingerprint: key.Fingerprint(), Place: "published by the sender"})
		}
		return origins
	}
	if s.files == nil {
		return slices.Clone(s.fixedOrigins)
	}
	origins = slices.Clone(s.fixedOrigins)
	for _, at := range s.files.current.Load().lines {
		origins = append(origins, Origin{Tenant: at.tenant, Fingerprint: at.fingerprint, Place: lineOf(filepath.Join(s.files.path, at.tenant), at.line)})
	}
	return origins
}

func lineOf(place string, line int) string { return place + ", line " + strconv.Itoa(line) }

// configuredOrigins names the place of each key of the nth value in the configuration.
func (s keySet) configuredOrigins(configured string, n int) []Origin {
	place := fmt.Sprintf("secret %d", n)
	if match := placeholder.FindString(configured); match != "" {
		place = showPlaceholder(match)
	}
	origins, hasLines := make([]Origin, len(s.keys)), slices.Max(s.lines) > 1
	for i, key := range s.keys {
		origins[i] = Origin{Fingerprint: key.Fingerprint(), Place: place}
		if hasLines {
			origins[i].Place = lineOf(place, s.lines[i])
		}
	}
	return origins
}

// trouble is the state of a file or folder that fails. The zero value is that of a healthy one.
type trouble struct {
	kind  FaultKind
	cause string
	since time.Time
}

// publishFaults makes the last poll's failures the ones that [Source.Faults] returns.
func (k *keyFiles) publishFaults() {
	var faults []Fault
	add := func(t trouble, tenant string, keys int) {
		if t.kind != "" {
			faults = append(faults, Fault{Kind: t.kind, Tenant: tenant, Place: filepath.Join(k.path, tenant), Cause: t.cause, Since: t.since, Keys: keys})
		}
	}
	current := k.current.Load()
	add(k.dirTrouble, "", len(current.lines))
	for tenant, file := range k.unsettled {
		add(file.trouble, tenant, len(current.byTenant[tenant]))
	}
	slices.SortFunc(faults, func(a, b Fault) int { return strings.Compare(a.Tenant, b.Tenant) })
	k.faults.Store(&faults)
}
