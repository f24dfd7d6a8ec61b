package main

import (
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/schemetest"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

const megabyteBenchmark = "OneMegabyte/"

var bareHMACs = map[scheme.Algorithm]string{
	scheme.HMACMD5: "bare-MD5", scheme.HMACSHA1: "bare-SHA-1", scheme.HMACSHA256: "bare-SHA-256", scheme.HMACSHA512: "bare-SHA-512",
	scheme.PlainSHA1: "bare-SHA-1", scheme.PlainSHA512: "bare-SHA-512",
}

// respellsBody lists the presets that must decode or escape the body to find what is signed.
var respellsBody = []string{"hygraph", "mandrill", "plivo"}

func schemesSuite(b *bench) {
	if !b.cases.MatchString("schemes") {
		return
	}
	b.scope("schemes", func(tb testrig.TB) {
		var output strings.Builder
		for round := range b.rounds {
			log.Printf("schemes: round %d of %d", round+1, b.rounds)
			// A megabyte takes milliseconds, so a few passes time it. There are too many presets to give each longer.
			flags := []string{"-test.cpu=2", fmt.Sprintf("-test.benchtime=%.0fx", max(8*b.scale, 2))}
			if b.profileDir != "" && round == 0 {
				flags = append(flags, "-test.cpuprofile="+b.profilePath(tb, "schemes"))
			}
			output.WriteString(goBench(tb, "scheme-bench", "./internal/scheme", "OneMegabyte", nil, flags...))
			output.WriteString(goBench(tb, "scheme-bench", "./internal/scheme", ".", nil,
				"-test.skip=OneMegabyte", "-test.cpu=2", fmt.Sprintf("-test.benchtime=%fms", max(50*b.scale, 5))))
		}
		b.reportSchemes(parseMeasurements(tb, output.String()))
	})
}

// reportSchemes gives a row of its own only to an HMAC preset that misses.
func (b *bench) reportSchemes(m measurements) {
	const what = "1 MB, times the work it must do"
	want := atMost(1.2)
	took := func(name string) float64 { return m.median(name, "ns/op") / 1000 }
	var within []float64
	judged := map[string]bool{}
	for _, p := range schemetest.Plain() {
		bare, isHMAC := bareHMACs[p.Algorithm]
		if !isHMAC {
			continue
		}
		judged[megabyteBenchmark+p.Name] = true
		needed := took(megabyteBenchmark + bare)
		if hashesContent(p.ID, p.Signed) {
			needed += took(megabyteBenchmark + bareHMACs[scheme.HMACSHA256])
		}
		if p.Signature.Header == "" || slices.Contains(respellsBody, p.Name) {
			needed += took(megabyteBenchmark + "bare-scan")
		}
		if figure := ratio(took(megabyteBenchmark+p.Name), needed); want.holds(figure) {
			within = append(within, figure)
		} else {
			b.judge("schemes/"+p.Name, what, figure, want)
		}
	}
	if len(within) > 0 {
		b.judge(fmt.Sprintf("slowest of the %d HMAC presets not named", len(within)), what, slices.Max(within), want)
	}

	var rows [][]string
	for _, name := range m.names {
		if !judged[name] {
			rows = append(rows, []string{name, number(took(name))})
		}
	}
	b.text("These are the Go benchmarks of `internal/scheme`. The work that an HMAC preset must do is a bare HMAC, " +
		"plus one SHA-256 where the content makes the id, plus one scan of the JSON by gjson where the signature is in the body or the body must be decoded or escaped.")
	b.table([]string{"Benchmark", ">µs"}, rows)
}

// hashesContent holds for an id made from the content, alone or with an unsigned header.
func hashesContent(id *scheme.IDRule, signed []scheme.Part) bool {
	return id.Content || id.Header != "" && !slices.ContainsFunc(signed, func(part scheme.Part) bool {
		return part.Name == scheme.PartID || strings.EqualFold(part.Header, id.Header)
	})
}
