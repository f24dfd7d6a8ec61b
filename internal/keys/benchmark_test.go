package keys

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/schemetest"
)

// BenchmarkTenants measures what the size of a folder adds to the first poll, to each collection and
// to a request. The request is forged, so that one serves for all tenants.
func BenchmarkTenants(b *testing.B) {
	gate := schemetest.NewGate("standard-webhooks", scheme.Options{})
	request := gate.Signed(`{"type":"order.paid"}`)
	for _, count := range []int{1, 50_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			dir, tenants := b.TempDir(), make([]string, count)
			for i := range tenants {
				tenants[i] = fmt.Sprint("t", i)
				path, secret := filepath.Join(dir, tenants[i]), sha256.Sum256([]byte(tenants[i]))
				check(b, os.WriteFile(path, []byte("whsec_"+base64.StdEncoding.EncodeToString(secret[:])), 0o600))
				check(b, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
			}
			source := must(Load(gate.Engine, Config{Dir: Path{dir, dir}}, zap.NewNop()))
			defer source.files.stopNotices()
			timed := func(do func()) float64 {
				start := time.Now()
				do()
				return time.Since(start).Seconds() * 1000
			}
			firstPoll := timed(source.files.refresh)
			runtime.GC()
			collection := timed(runtime.GC)
			var heap runtime.MemStats
			runtime.ReadMemStats(&heap)

			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				keys, _ := source.ForTenant(tenants[i%count])
				if verdict := gate.Verify(request, keys, schemetest.TestNow); verdict.Reason != scheme.BadSignature {
					b.Fatalf("the verdict is %+v", verdict)
				}
			}
			b.ReportMetric(firstPoll, "ms/first-poll")
			b.ReportMetric(collection, "ms/collection")
			b.ReportMetric(float64(heap.HeapObjects), "live-objects")
			b.ReportMetric(float64(heap.HeapAlloc)/1e6, "live-MB")
		})
	}
}
