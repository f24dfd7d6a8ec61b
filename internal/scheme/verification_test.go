package scheme

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"hash"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// countedHash counts the sums that are taken.
type countedHash struct {
	hash.Hash
	sums *int
}

func (h countedHash) Sum(b []byte) []byte {
	*h.sums++
	return h.Hash.Sum(b)
}

func TestStuffedHeaderCostsOneHMACPerKey(t *testing.T) {
	e, err := Compile(Scheme{
		Algorithm: HMACSHA256, Signed: []Part{{Name: PartBody}}, ID: &IDRule{Off: true},
		Signature: Signature{Header: "X-Sig", Prefix: "v1,", Separator: " "},
	}.WithTraits(Traits{PublicEntries: PublicEntries{Prefix: "v1a,"}}), Options{})
	if err != nil {
		t.Fatal(err)
	}
	raw := []byte("a secret of some length")
	entry := func(body string) string { return fmt.Sprintf("v1,%x", hmacSHA256(raw, body)) }
	lines := []string{strings.Repeat(entry("wrong")+" v1a,AAAA ", 5000), entry("{}")}
	r := &Request{Method: http.MethodPost, Header: http.Header{"X-Sig": lines}, Body: []byte("{}")}

	sums, key := 0, e.RawKey(raw)
	reading, s := e.Read(r, time.Time{}), &key.material().secrets[0]
	defer reading.Release()
	cached := &reading.v.keyed[s.slot]
	cached.secret, cached.mac = s, countedHash{hmac.New(sha256.New, raw), &sums}
	if reason := reading.Check([]Key{key}).Reason; reason != "" || sums != 1 {
		t.Errorf("reason %q after %d HMACs", reason, sums)
	}
	v := e.newVerification(nil, time.Time{})
	if v.readSignatures(r.Header); len(v.publicSignatures) != maxPublicSignatures {
		t.Errorf("%d public-key signatures would be checked", len(v.publicSignatures))
	}
}

// There are more secrets than slots, so each slot is shared, and a state is met both fresh and used.
func TestACachedStateNeverSignsForAnotherSecret(t *testing.T) {
	var secrets []*secret
	for _, p := range primitives {
		for i := 0; p.family == familyHMAC && i < macSlots/2; i++ {
			secrets = append(secrets, &(&Engine{primitive: p}).RawKey(fmt.Append(nil, "secret ", i)).material().secrets[0])
		}
	}
	cache, random := new(macCache), rand.New(rand.NewPCG(1, 2))
	for i := range 5000 {
		s, m := secrets[random.IntN(len(secrets))], Message{Body: fmt.Append(nil, "event ", i)}
		if got, want := cache.appendMAC(nil, s, m), s.sign(m); !hmac.Equal(got, want) {
			t.Fatalf("event %d under %q: got %x, want %x", i, s.raw, got, want)
		}
	}
}

func TestCutWordSplitsAsFieldsFuncDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var line string
		for range random.IntN(8) {
			line += []string{",", " ", "\t", "v1", "+", "é", "\xff", "\n"}[random.IntN(8)]
		}
		var got []string
		for word, rest := cutWord(line); word != ""; word, rest = cutWord(rest) {
			got = append(got, word)
		}
		if want := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(", \t", r) }); !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", line, got, want)
		}
	}
}
