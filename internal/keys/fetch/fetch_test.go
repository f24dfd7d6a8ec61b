package fetch

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/webhookgate/caddy-webhookgate/internal/inject"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	. "github.com/webhookgate/caddy-webhookgate/internal/scheme/schemetest"
)

// host is a sender's host in memory, so that the tests can run on synctest's clock. It replaces the
// transport, so nothing here can reach the network.
type host struct {
	*Fetcher
	sender StandIn

	lock    sync.Mutex
	answer  func(address string) (status int, body string)
	delay   time.Duration
	fetched []string
}

func newHost(preset string) *host {
	h := &host{sender: StandInNamed(preset)}
	h.Fetcher, h.answer = New("", h.sender.Gate().Engine), h.honest
	inject.KeyTransport = func(http.RoundTripper) http.RoundTripper { return h }
	return h
}

func (h *host) honest(address string) (int, string) {
	if answer, ok := h.sender.Answers[address]; ok {
		return http.StatusOK, answer
	}
	return http.StatusNotFound, ""
}

func always(status int, body string) func(string) (int, string) {
	return func(string) (int, string) { return status, body }
}

func (h *host) RoundTrip(r *http.Request) (*http.Response, error) {
	h.lock.Lock()
	h.fetched = append(h.fetched, r.URL.String())
	status, body := h.answer(r.URL.String())
	h.lock.Unlock()
	if h.delay > 0 {
		select {
		case <-time.After(h.delay):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Location": {SNSCertificate}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (h *host) fetches() int {
	h.lock.Lock()
	defer h.lock.Unlock()
	return len(h.fetched)
}

var sender, stranger = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.1")

// judge judges as of TestNow, so that requests stay good while the cache's clock runs.
func (h *host) judge(r *scheme.Request, caller netip.Addr) scheme.Reason {
	return h.Verify(context.Background(), r, caller, TestNow).Reason
}

func (h *host) want(t *testing.T, r *scheme.Request, reason scheme.Reason, fetches int) {
	t.Helper()
	got := h.judge(r, sender)
	if synctest.Wait(); got != reason || h.fetches() != fetches {
		t.Fatalf("reason %q after %d fetches, want %q after %d", got, h.fetches(), reason, fetches)
	}
}

// naming returns a copy of an SNS request that names another certificate, which is not signed.
func naming(r *scheme.Request, name any) *scheme.Request {
	r = Clone(r)
	r.Body = []byte(strings.Replace(string(r.Body), "-1.pem", fmt.Sprint("-", name, ".pem"), 1))
	return r
}

func googleEvent(kid string) *scheme.Request {
	claims := `{"iss":"accounts.google.com","aud":"shop","email":"push@example.com","email_verified":true,` + Lifetime(TestNow) + "}"
	return Post("{}", "Authorization", "Bearer "+Token(jose.RS256, PrivateKeys()["RSA"], claims, "kid", kid))
}

func TestVectorsGiveTheirVerdictThroughTheFetcher(t *testing.T) {
	t.Chdir("../../scheme/preset")
	judged := 0
	for _, v := range SignatureVectors() {
		if v.Secret != "" || v.PublicKey != "" {
			continue
		}
		h := newHost("aws-sns")
		h.Fetcher = New("", v.Gate().Engine)
		h.answer = func(address string) (int, string) {
			answer, _ := v.Answer(address)
			return http.StatusOK, answer
		}
		verdict := h.Verify(t.Context(), v.Request(), sender, time.Unix(v.Now, 0))
		if judged++; (verdict.Reason == "") != v.Valid || verdict.Reason.Temporary() {
			t.Errorf("%s/%s: %+v, want valid=%t", v.Sender, v.Name, verdict, v.Valid)
		}
		if hostile := strings.Contains(v.Name, "host") || strings.Contains(v.Name, "another-customers"); hostile && h.fetches() > 0 {
			t.Errorf("%s/%s caused a fetch of %q", v.Sender, v.Name, h.fetched)
		}
	}
	if judged < 60 {
		t.Errorf("only %d vectors name a published key", judged)
	}
}

func TestConcurrentRequestsShareOneFetchThatOutlivesItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost("aws-sns")
		h.delay = time.Second
		r := h.sender.Event("e", TestNow)
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if got := h.Verify(impatient, r, sender, TestNow).Reason; got != scheme.KeyUnavailable {
			t.Errorf("a caller that left got %q", got)
		}
		var group sync.WaitGroup
		for range 50 {
			group.Go(func() {
				if got := h.judge(r, sender); got != "" {
					t.Errorf("reason %q", got)
				}
			})
		}
		group.Wait()
		h.want(t, r, "", 1)
	})
}

func TestAFailedFetchAsksForARetry(t *testing.T) {
	for _, preset := range []string{"aws-sns", "google-pubsub"} {
		for name, spoil := range map[string]func(*host){
			"500":      func(h *host) { h.answer = always(http.StatusInternalServerError, "") },
			"404":      func(h *host) { h.answer = always(http.StatusNotFound, "") },
			"redirect": func(h *host) { h.answer = always(http.StatusFound, "") },
			"a page":   func(h *host) { h.answer = always(http.StatusOK, "<html>") },
			"no keys":  func(h *host) { h.answer = always(http.StatusOK, `{"keys":[]}`) },
			"a secret": func(h *host) { h.answer = always(http.StatusOK, `{"keys":[{"kty":"oct","kid":"k1","k":"c2VjcmV0"}]}`) },
			"slow":     func(h *host) { h.delay = time.Minute },
			"too large": func(h *host) {
				h.answer = func(address string) (int, string) {
					return http.StatusOK, h.sender.Answers[address] + strings.Repeat("\n", maxAnswer)
				}
			},
		} {
			t.Run(preset+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					h, began := newHost(preset), time.Now()
					r := h.sender.Event("e", TestNow)
					spoil(h)
					h.want(t, r, scheme.KeyUnavailable, 1)
					// That a certificate which a request made up is not there is no fault.
					if faults := h.Faults(); time.Since(began) > timeout || (len(faults) == 1) == (name != "500" && name != "slow" && preset == "aws-sns") {
						t.Errorf("faults %v after %s", faults, time.Since(began))
					}
					h.answer, h.delay = h.honest, 0
					time.Sleep(pause)
					if h.want(t, r, "", 2); h.Faults() != nil {
						t.Errorf("faults %v after a good fetch", h.Faults())
					}
				})
			})
		}
	}
}

func TestKeysOutliveAnOutageButNotTheirWithdrawal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, r := newHost("google-pubsub"), googleEvent("k1")
		h.want(t, r, "", 1)
		time.Sleep(fresh - time.Second)
		h.want(t, r, "", 1)
		h.answer = always(http.StatusBadGateway, "")
		time.Sleep(3 * fresh)
		h.want(t, r, "", 2)
		h.want(t, r, "", 2)
		h.want(t, googleEvent("k2"), scheme.KeyUnavailable, 2)

		h.delay = time.Second
		time.Sleep(lastResort - 5*fresh)
		began := time.Now()
		if h.want(t, r, "", 3); time.Since(began) > 0 {
			t.Error("an event waited for a host that is known to fail")
		}
		time.Sleep(2 * fresh)
		h.want(t, r, scheme.KeyUnavailable, 4)

		h.answer = h.honest
		time.Sleep(pause)
		h.want(t, r, "", 5)
		h.answer = always(http.StatusOK, JWKS(JWK("k2", PrivateKeys()["RSA"])))
		time.Sleep(3 * fresh)
		h.want(t, r, scheme.UnknownKey, 6)
	})
}

func TestRotationOfAKeySetGetsThroughAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, forged := newHost("google-pubsub"), googleEvent("made-up")
		h.want(t, forged, scheme.UnknownKey, 1)
		h.answer = always(http.StatusOK, JWKS(JWK("k2", PrivateKeys()["RSA"])))
		h.want(t, googleEvent("k2"), scheme.KeyUnavailable, 1)
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			h.judge(forged, stranger)
		}
		h.want(t, googleEvent("k2"), "", 1+int(time.Minute/pause))
	})
}

func TestRotationIsNoticedWhereRequestsNameNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost("fal")
		r := h.sender.Event("e", TestNow)
		h.answer = always(http.StatusOK, JWKS(JWK("", ed25519.NewKeyFromSeed([]byte(strings.Repeat("o", 32))))))
		h.want(t, r, scheme.BadSignature, 1)
		h.answer = h.honest
		h.want(t, r, scheme.KeyUnavailable, 1)
		time.Sleep(pause)
		h.want(t, r, "", 2)
	})
}

func TestANewCertificateGetsThroughAFloodOfMadeUpOnes(t *testing.T) {
	for name, c := range map[string]struct {
		flooder func(i int) netip.Addr
		repeats int
		retries int
	}{
		"from another network":     {func(int) netip.Addr { return stranger }, 2, 0},
		"from behind the same one": {func(int) netip.Addr { return sender }, 1, 1},
		"from everywhere":          {func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1}) }, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, sent := newHost("aws-sns"), 0
				r := h.sender.Event("e", TestNow)
				flood := func() {
					for range 400 {
						time.Sleep(50 * time.Millisecond)
						sent++
						for range c.repeats {
							if got := h.judge(naming(r, 1+sent), c.flooder(sent)); got != scheme.KeyUnavailable {
								t.Fatalf("a made-up certificate got %q", got)
							}
						}
					}
				}
				got := scheme.KeyUnavailable
				for try := 0; try <= c.retries && got != ""; try++ {
					flood()
					got = h.judge(r, sender)
				}
				// In one run of a thousand, the two networks share a slot.
				if got != "" && networkOf(sender)%networkSlots != networkOf(stranger)%networkSlots {
					t.Errorf("the sender's last retry got %q", got)
				}
				if most := 2*(totalBurst+int(40*time.Second/totalInterval)) + 1; h.fetches() > most || len(h.entries) > 1 {
					t.Errorf("%d fetches, want at most %d; %d entries", h.fetches(), most, len(h.entries))
				}
			})
		})
	}
}

func TestTheSendersNetworkGetsItsNewCertificateThroughAnyFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost("aws-sns")
		r := h.sender.Event("e", TestNow)
		h.want(t, r, "", 1)
		for i := range 500 {
			// Each name comes twice, which uses up the allowances for repeats too.
			h.judge(naming(r, 3+i/2), netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1}))
		}
		h.answer = always(http.StatusOK, h.sender.Answers[SNSCertificate])
		if got := h.judge(naming(r, 2), stranger); got != scheme.KeyUnavailable {
			t.Fatalf("the flood left an allowance: reason %q", got)
		}
		h.want(t, naming(r, 2), "", 1+3*totalBurst)
	})
}

func TestACacheFullOfReplayedCopiesTakesANewKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost("aws-sns")
		r := h.sender.Event("e", TestNow)
		h.answer = always(http.StatusOK, h.sender.Answers[SNSCertificate])
		for i := range maxDocuments + 1 {
			time.Sleep(networkInterval)
			h.want(t, naming(r, i), "", i+1)
		}
		h.want(t, naming(r, maxDocuments), "", maxDocuments+1)
	})
}

func TestAFullCacheKeepsTheKeyInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost("aws-sns")
		r := h.sender.Event("e", TestNow)
		h.want(t, r, "", 1)
		// This host serves its certificate under any name, and every other replay is intact.
		h.answer = always(http.StatusOK, h.sender.Answers[SNSCertificate])
		tampered := Clone(r)
		tampered.Body = []byte(strings.Replace(string(r.Body), "paid", "owed", 1))
		for i := range 3 * maxDocuments {
			time.Sleep(totalInterval)
			h.judge(naming([]*scheme.Request{r, tampered}[i%2], 2+i), netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1}))
		}
		if h.fetches() < 2*maxDocuments || len(h.entries) != maxDocuments {
			t.Fatalf("%d entries after %d fetches", len(h.entries), h.fetches())
		}
		h.want(t, r, "", h.fetches())
	})
}

func TestAReloadKeepsTheCacheOfItsOwnGateOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost("aws-sns")
		r, engine := h.sender.Event("e", TestNow), h.engine
		old := New(t.Name(), engine)
		h.Fetcher = old
		h.want(t, r, "", 1)
		h.Fetcher = New(t.Name(), NewGate("aws-sns", With("topic_arn", SNSTopic, "topic_arn", SNSTopic+"2")).Engine)
		h.want(t, r, "", 1)
		h.Fetcher = New("another", engine)
		h.want(t, r, "", 2)
		runtime.KeepAlive(old)
	})
}

func TestOnlyTheSendersHostsAreAskedOverHTTPS(t *testing.T) {
	h := newHost("aws-sns")
	for _, address := range []string{
		"http://sns.eu-west-1.amazonaws.com/", "https://sns.eu-west-1.amazonaws.com.example.net/", "https://sns.eu-west-1.amazonaws.com:8443/",
		"https://user@sns.eu-west-1.amazonaws.com/", "https://sns.eu-west-1.amazonaws.com\\@example.net/", "",
	} {
		if _, err := getter(t.Context(), h.published.Hosts)(http.MethodGet, address, nil, ""); err == nil || h.fetches() > 0 {
			t.Errorf("%q was fetched", address)
		}
	}
	const offer = "https://sns.eu-west-1.amazonaws.com/?Token=private"
	var err error
	for range 100 {
		err = cmp.Or(err, h.Confirm(t.Context(), offer, sender))
	}
	if !errors.Is(err, scheme.ErrNoSuchKey) || strings.Contains(err.Error(), "private") || h.fetches() > 3*networkBurst {
		t.Errorf("error %v after %d calls", err, h.fetches())
	}
	h.answer = always(http.StatusOK, "")
	for topic := range 50 {
		if err := h.Confirm(t.Context(), fmt.Sprint(offer, topic), sender); err != nil {
			t.Fatalf("one of many new subscriptions: %v", err)
		}
	}
}
