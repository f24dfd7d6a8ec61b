// Package problem decides what is wrong with a store and its gates.
//
// [List] turns [Facts] into problems, and is the only place where that is decided. The status, the
// console, the metric, the log and the notifications show its list, and [Ready] answers for a load
// balancer from the same facts. Most facts are read from the store. Those that only requests and
// deliveries reveal are gathered by [Evidence].
//
// A problem's texts hold no secret and nothing that a stranger chose. A tenant is named only if it has
// a file in secret_dir. The package does no I/O and does not import Caddy.
package problem

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Code names a kind of problem. Operators alert on the codes, so none may change.
type Code string

// The codes. docs/monitoring.md says when each applies.
const (
	StoreDown         Code = "store_down"
	StoreRefusing     Code = "store_refusing"
	StoreUnsafe       Code = "store_unsafe"
	StoreReset        Code = "store_reset"
	NoKeys            Code = "no_keys"
	QueueFull         Code = "queue_full"
	MemoryFull        Code = "memory_full"
	ReceiverDown      Code = "receiver_down"
	ReceiverFailing   Code = "receiver_failing"
	KeysStale         Code = "keys_stale"
	Stranded          Code = "stranded"
	DeadLetters       Code = "dead_letters"
	BacklogOld        Code = "backlog_old"
	Paused            Code = "paused"
	SignaturesFailing Code = "signatures_failing"
)

// Codes lists every code, the most urgent first.
var Codes = []Code{
	StoreDown, StoreRefusing, StoreUnsafe, StoreReset, NoKeys, QueueFull, MemoryFull, ReceiverDown, ReceiverFailing, KeysStale,
	Stranded, DeadLetters, BacklogOld, Paused, SignaturesFailing,
}

// NeedsStore reports whether problems of this kind are read from the store, and so cannot be seen while
// it is down.
func (c Code) NeedsStore() bool {
	return slices.Contains([]Code{StoreRefusing, StoreUnsafe, QueueFull, Stranded, DeadLetters, BacklogOld, Paused}, c)
}

// Key tells one problem from another. Gate is empty for a problem of the store.
type Key struct {
	Code   Code   `json:"code"`
	Gate   string `json:"gate,omitempty"`
	Queue  string `json:"queue,omitempty"`
	Tenant string `json:"tenant,omitempty"`
}

// Compare puts the most urgent problems first.
func (k Key) Compare(other Key) int {
	return cmp.Or(
		cmp.Compare(slices.Index(Codes, k.Code), slices.Index(Codes, other.Code)),
		cmp.Compare(k.Gate, other.Gate), cmp.Compare(k.Queue, other.Queue), cmp.Compare(k.Tenant, other.Tenant),
	)
}

// Place says what the problem is about, such as "queue billing of gate stripe".
func (k Key) Place() string {
	if k.Gate == "" {
		return "the store"
	}
	place := "gate " + k.Gate
	if k.named() {
		place = "queue " + k.Queue + " of " + place
	}
	if k.Tenant != "" {
		place += ", tenant " + k.Tenant
	}
	return place
}

// Problem is one thing that is wrong now.
type Problem struct {
	Key
	// Since is when it began or, where that is not recorded, when this node first saw it.
	Since time.Time `json:"since"`
	// Text says what is known, and Advice what to do about it. Both are whole sentences.
	Text   string `json:"text"`
	Advice string `json:"advice"`
}

// Onsets remembers when this node first saw each problem that has no start time of its own. The zero
// value is ready for use, and a nil one remembers nothing.
type Onsets struct {
	mu    sync.Mutex
	first map[Key]time.Time
	// dismissed has, by a store's location, the latest reset that an operator is known to have dismissed.
	dismissed map[string]time.Time
}

// LatestDismissal returns the latest of the times that it has been given for a store. A dismissal is kept in
// the store, and without this each outage would bring the problem back.
func (o *Onsets) LatestDismissal(location string, dismissed time.Time) time.Time {
	if o == nil {
		return dismissed
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dismissed == nil {
		o.dismissed = map[string]time.Time{}
	}
	if dismissed.After(o.dismissed[location]) {
		o.dismissed[location] = dismissed
	}
	return o.dismissed[location]
}

// Date fills in the missing start times. If the list is complete, the problems that it lacks are over,
// and will get a new start time if they return.
func (o *Onsets) Date(list []Problem, now time.Time, complete bool) {
	if o == nil {
		o = new(Onsets)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	earlier := o.first
	if complete || earlier == nil {
		o.first = map[Key]time.Time{}
	}
	for i := range list {
		p := &list[i]
		if p.Since.IsZero() {
			p.Since = cmp.Or(earlier[p.Key], now)
			o.first[p.Key] = p.Since
		}
		p.Since = p.Since.UTC()
	}
}
