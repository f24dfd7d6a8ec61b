package fetch

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFirstCertificateGetsThroughAFloodFromManyNetworks(t *testing.T) {
	const networks = 200
	for name, c := range map[string]struct {
		address func(i int) int
		lasts   time.Duration
	}{
		"of new names, each twice":     {func(i int) int { return i }, 10 * time.Second},
		"of one name for each network": {func(i int) int { return i % networks }, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var r limiter
				fetches := 0
				for i, began := 0, time.Now(); time.Since(began) < c.lasts; i++ {
					time.Sleep(10 * time.Millisecond)
					for range 2 {
						if r.allows(fmt.Sprint(c.address(i)), netip.AddrFrom4([4]byte{10, 0, byte(i % networks), 1})) {
							fetches++
						}
					}
				}
				if most := 3 * (totalBurst + int(c.lasts/totalInterval)); fetches > most {
					t.Errorf("the flood caused %d fetches, want at most %d", fetches, most)
				}
				if !r.allows("the real one", sender) {
					t.Error("the sender's first request was refused")
				}
			})
		})
	}
}
