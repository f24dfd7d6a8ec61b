package fetch

import (
	"hash/maphash"
	"net/netip"
	"time"

	"golang.org/x/time/rate"
)

const (
	// One network may cause networkBurst fetches at once, and then one in each networkInterval.
	// That is shorter than the 20 seconds between SNS's few retries.
	networkBurst, networkInterval = 4, 15 * time.Second
	// All networks together may cause these.
	totalBurst, totalInterval = 20, 500 * time.Millisecond

	// networkSlots bounds the memory for networks. Those that hash to one slot share an allowance.
	networkSlots = 1024
	// remembered is the least number of recent addresses, or networks, among which a repeat is noticed.
	remembered = 1 << 16
	// rememberedSenders is the least number of recent networks that count as the sender's.
	rememberedSenders = 1 << 12
)

// limiter limits the fetches of addresses that requests chose and the cache does not have.
//
// A sender's new key cannot be told from a made-up one without a fetch, so under one common limit a
// flood would keep it out for as long as it lasted. Four things keep a share for it. Each network has
// its own small allowance. Since a sender retries where a flood of random names does not, an address
// that was asked for before draws on a second set of allowances, which helps even where a proxy makes
// all callers look alike. A third set is only for networks that have sent an authentic event. The
// fourth serves a sender that has sent none yet: see [newcomers].
type limiter struct {
	first, again, known allowances
	addresses, senders  recentSet
	newcomers           newcomers
}

// newcomers has an allowance on which each network can draw once, for the first address that it names.
// That is all that a sender needs. A flood soon has no claim left, unless it keeps finding new networks.
type newcomers struct {
	total *rate.Limiter
	// asked has two hashes for each network: its own, and that combined with its first address's.
	asked recentSet
	// served has the networks that have caused a fetch, on any allowance.
	served recentSet
}

// qualifies reports whether an address is the first that a network named, and the network has caused no
// fetch. It notes that first address, so it must be called for every request.
func (n *newcomers) qualifies(network, address uint64) bool {
	if !n.asked.has(network) {
		n.asked.add(network, 2*remembered)
		n.asked.add(network^address, 2*remembered)
	}
	return n.asked.has(network^address) && !n.served.has(network)
}

func (n *newcomers) take() bool {
	if n.total == nil {
		n.total = newTotal()
	}
	return n.total.Allow()
}

func newTotal() *rate.Limiter { return rate.NewLimiter(rate.Every(totalInterval), totalBurst) }

// recentSet holds the hashes that were added last. When recent is full, it replaces older.
type recentSet struct{ recent, older map[uint64]struct{} }

func (s *recentSet) has(hash uint64) bool {
	_, inRecent := s.recent[hash]
	_, inOlder := s.older[hash]
	return inRecent || inOlder
}

func (s *recentSet) add(hash uint64, size int) {
	if s.recent == nil || len(s.recent) >= size {
		s.recent, s.older = map[uint64]struct{}{}, s.recent
	}
	s.recent[hash] = struct{}{}
}

type allowances struct {
	total     *rate.Limiter
	byNetwork map[uint64]*rate.Limiter
}

// seed keeps a stranger from choosing a network that shares the sender's slot.
var seed = maphash.MakeSeed()

// networkOf returns a hash of the caller's network.
func networkOf(caller netip.Addr) uint64 {
	bits := 48
	if caller = caller.Unmap(); caller.Is4() {
		bits = 24
	}
	// An unknown caller gives the zero prefix, which is a network like any other.
	network, _ := caller.Prefix(bits)
	return maphash.Comparable(seed, network)
}

// noteSender is told of each caller whose request was authentic.
func (r *limiter) noteSender(caller netip.Addr) { r.senders.add(networkOf(caller), rememberedSenders) }

func (r *limiter) allows(address string, caller netip.Addr) bool {
	network, common := networkOf(caller), &r.first
	if r.askedBefore(address) {
		common = &r.again
	}
	newcomer := r.newcomers.qualifies(network, maphash.String(seed, address))
	allowed := common.take(network) || r.senders.has(network) && r.known.take(network) || newcomer && r.newcomers.take()
	if allowed {
		r.newcomers.served.add(network, remembered)
	}
	return allowed
}

func (r *limiter) askedBefore(address string) bool {
	hash := maphash.String(seed, address)
	asked := r.addresses.has(hash)
	r.addresses.add(hash, remembered)
	return asked
}

func (a *allowances) take(network uint64) bool {
	slot := network % networkSlots
	if a.total == nil {
		a.total, a.byNetwork = newTotal(), map[uint64]*rate.Limiter{}
	}
	if a.byNetwork[slot] == nil {
		a.byNetwork[slot] = rate.NewLimiter(rate.Every(networkInterval), networkBurst)
	}
	// A network that has used up its own allowance must not drain the common one, nor the reverse.
	own := a.byNetwork[slot]
	return own.Tokens() >= 1 && a.total.Allow() && own.Allow()
}
