package scheme

import (
	"hash"
	"sync/atomic"
)

// macCache keeps the keyed HMAC states of the secrets that were used last. It belongs to a pooled
// [Verification] and not to a secret, so that its cost does not grow with the number of tenants.
type macCache [macSlots]struct {
	secret *secret
	mac    hash.Hash
}

const macSlots = 64

var secretsMade atomic.Uint32

// nextMACSlot deals out the slots in turn, so that the keys of one gate do not evict each other.
func nextMACSlot() uint32 { return secretsMade.Add(1) % macSlots }

func (c *macCache) appendMAC(dst []byte, s *secret, m Message) []byte {
	cached := &c[s.slot]
	if cached.secret == s {
		cached.mac.Reset()
	} else {
		cached.secret, cached.mac = s, s.primitive.newMAC(s.raw)
	}
	m.writeTo(cached.mac)
	return cached.mac.Sum(dst)
}
