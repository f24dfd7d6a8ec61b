package scheme_test

import (
	"crypto"
	"crypto/hmac"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/preset"
	. "github.com/webhookgate/caddy-webhookgate/internal/scheme/schemetest"
)

// padded returns a JSON event of about size bytes that ends with members.
func padded(size int, members string) string {
	const item = `{"sku":"A-1042","name":"Espresso cup \"Roma\"","price":1250,"tags":["a","b"]},`
	return `{"items":[` + strings.Repeat(item, size/len(item)) + `{}],` + members + `}`
}

func benchmark(b *testing.B, g Gate, r *scheme.Request, want scheme.Reason) {
	g.Want(b, r, want)
	b.SetBytes(int64(len(r.Body)))
	b.ReportAllocs()
	for b.Loop() {
		if g.Screen(r, TestNow).Reason == "" {
			g.Verify(r, g.Keys, TestNow)
		}
	}
}

// Each preset's id and type lead the body, as they do in real events.
func BenchmarkOneMegabyte(b *testing.B) {
	filler := padded(1<<20, `"n":1`)
	for _, hash := range []crypto.Hash{crypto.MD5, crypto.SHA1, crypto.SHA256, crypto.SHA512} {
		b.Run("bare-"+hash.String(), func(b *testing.B) {
			bare, body := hmac.New(hash.New, []byte(TestSecret)), []byte(filler)
			b.SetBytes(int64(len(filler)))
			for b.Loop() {
				bare.Reset()
				bare.Write(body)
				bare.Sum(nil)
			}
		})
	}
	b.Run("bare-scan", func(b *testing.B) {
		b.SetBytes(int64(len(filler)))
		for b.Loop() {
			if gjson.Get(filler, "n").Int() != 1 {
				b.Fatal("the last member was not found")
			}
		}
	})
	for _, s := range preset.All() {
		g := NewGate(s.Name, scheme.Options{})
		if _, reads := s.Traits().Format.(scheme.Reader); reads && !g.SharedSecret() {
			// Package fetch measures these.
			continue
		}
		b.Run(s.Name, func(b *testing.B) {
			sample := string(g.SampleEvent("evt_1"))
			benchmark(b, g, g.Signed(sample[:len(sample)-1]+`,"~":`+filler+`}`), "")
		})
	}
}

func BenchmarkIDAtTheEndOfOneMegabyte(b *testing.B) {
	g := NewGate("stripe", scheme.Options{})
	benchmark(b, g, g.Signed(padded(1<<20, `"id":"evt_1","type":"invoice.paid"`)), "")
}

func BenchmarkTwoKilobytes(b *testing.B) {
	body := `{"type":"invoice.paid",` + padded(2<<10, `"n":1`)[1:]
	for _, name := range []string{"standard-webhooks", "stripe", "github", "discord", "sendgrid"} {
		b.Run(name, func(b *testing.B) {
			g := NewGate(name, scheme.Options{})
			benchmark(b, g, g.Signed(body), "")
		})
	}
	signer := NewGate("standard-webhooks", scheme.Options{})
	others := []string{"a" + TestSecret[1:], "b" + TestSecret[1:], "c" + TestSecret[1:], "d" + TestSecret[1:]}
	b.Run("fifth-secret", func(b *testing.B) {
		benchmark(b, NewGate("standard-webhooks", scheme.Options{}, append(others, TestSecret)...), signer.Signed(body), "")
	})
	b.Run("forged", func(b *testing.B) {
		benchmark(b, NewGate("standard-webhooks", scheme.Options{}, others[0]), signer.Signed(body), scheme.BadSignature)
	})
	b.Run("stale", func(b *testing.B) {
		benchmark(b, signer, signer.SignedAt(Post(body), "", TestNow.Add(-Day)), scheme.TimestampTooOld)
	})
}

func BenchmarkTwilioForm(b *testing.B) {
	g := NewGate("twilio", scheme.Options{})
	var form []string
	for i := range 30 {
		form = append(form, fmt.Sprintf("Field%d=%%2B1555+555+01%d", 30-i, i))
	}
	benchmark(b, g, g.Signed(strings.Join(form, "&"), "Content-Type", FormType), "")
}
