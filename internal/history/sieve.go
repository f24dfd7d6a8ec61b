package history

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
)

// fewHashes are quicker to look for one by one in a block's index than it is to read the index through.
const fewHashes = 8

// sieve is a set of hashes, made for testing the millions in a gate's indexes against it.
type sieve struct {
	// bits has one set for the top of each hash, which spares most tests a search of hashes.
	bits [1 << 12]uint64
	// hashes is in order.
	hashes []uint32
}

func newSieve(texts ...string) *sieve {
	s := &sieve{hashes: make([]uint32, len(texts))}
	for i, text := range texts {
		sum := hash(text)
		s.hashes[i] = sum
		s.bits[sum>>20] |= 1 << (sum >> 14 & 63)
	}
	slices.Sort(s.hashes)
	return s
}

// catches reports whether the block may have a note with one of the texts.
func (s *sieve) catches(x *index) bool {
	if len(s.hashes) <= fewHashes {
		return slices.ContainsFunc(s.hashes, x.has)
	}
	for rest := x.hashes; len(rest) >= 4; rest = rest[4:] {
		if sum := binary.BigEndian.Uint32(rest); s.bits[sum>>20]&(1<<(sum>>14&63)) != 0 && s.has(sum) {
			return true
		}
	}
	return false
}

func (s *sieve) has(sum uint32) bool {
	_, found := slices.BinarySearch(s.hashes, sum)
	return found
}

func (x *index) has(sum uint32) bool {
	_, found := sort.Find(len(x.hashes)/4, func(i int) int { return cmp.Compare(sum, binary.BigEndian.Uint32(x.hashes[4*i:])) })
	return found
}
