package preset

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

func payPal() sender {
	webhookID := pin("webhook_id", "the webhook's id in PayPal's dashboard", "1AB23456CD789012E")
	// This leaves out WEBHOOK_ID, under which PayPal's simulator signs events for anyone.
	webhookID.Form = payPalWebhookID
	return sender{
		title: "PayPal", evidence: read("PayPal's Java SDK") + "; its example recomputed",
		Scheme: scheme.Scheme{
			Name: "paypal", Algorithm: scheme.RSASHA256, Signature: scheme.Signature{Header: "Paypal-Transmission-Sig", Encoding: scheme.Base64},
			Timestamp: &scheme.Timestamp{Header: payPalHeaders[1], Format: scheme.RFC3339}, ID: idOfContent(), Type: typeAt("event_type"),
		},
		Traits: scheme.Traits{
			Format: payPalFormat{}, BindsBody: true, Tolerance: 4 * day, Remember: 31 * day, Unique: uniqueBy("the transmission's id"),
			Subject: subjectAt("resource.id"), DeliveryHeader: payPalHeaders[0], OtherHeaders: payPalHeaders,
			Settings: []scheme.Setting{webhookID, environments("production", "sandbox")},
			Configure: func(_ *scheme.Scheme, t *scheme.Traits, settings scheme.Settings) error {
				t.Published = &scheme.Published{Hosts: []string{"api.paypal.com", "api-m.paypal.com"}, Load: loadPayPalCertificate}
				if settings.First("environment") == "sandbox" {
					t.Published.Hosts = []string{"api.sandbox.paypal.com", "api-m.sandbox.paypal.com"}
				}
				return nil
			},
		},
		identifies: "`id`", signs: "transmission id, time, webhook id, **only a CRC32 of the body**", signsDeliveryID: true,
		note: "A CRC32 is easy to keep while changing a body, so each signature is bound to the first body seen with it. " +
			"Events from PayPal's simulator are not for your webhook id, and are refused.",
	}
}

var (
	payPalHeaders   = []string{"Paypal-Transmission-Id", "Paypal-Transmission-Time", "Paypal-Cert-Url"}
	payPalWebhookID = regexp.MustCompile(`^[0-9A-Z]{5,50}$`)
	payPalSigner    = regexp.MustCompile(`^messageverificationcerts[a-z0-9.-]*\.paypal\.com$`)
)

// payPalFormat signs two headers, the webhook's id and a checksum of the body.
type payPalFormat struct{ proofFormat }

func (payPalFormat) CoversBody() bool { return false }

func (payPalFormat) Read(v *scheme.Verification, r *scheme.Request) scheme.Reason {
	values, reason := signedHeaders(v, r, payPalHeaders)
	if reason != "" {
		return reason
	}
	e, id, sent, certificate := v.Engine(), values[0], values[1], values[2]
	if strings.Contains(id, "|") {
		return scheme.AmbiguousID
	}
	site, name, _ := strings.Cut(certificate, "/v1/notifications/certs/")
	if host, secure := strings.CutPrefix(site, "https://"); !secure || !slices.Contains(e.Published().Hosts, host) || !isPlainKeyID(name) {
		return v.Refuse(scheme.UntrustedKey, "The certificate's URL is %s, which is not one of PayPal's %s certificates.", scheme.Quote(certificate), e.Setting("environment"))
	}
	signature, checksum := scheme.Base64.DecodeKey(e.SignatureText(r)), crc32.ChecksumIEEE(r.Body)
	for _, webhook := range e.SettingValues("webhook_id") {
		v.Present(scheme.Proof{Signed: scheme.Message{Head: fmt.Appendf(nil, "%s|%s|%s|%d", id, sent, webhook, checksum)}, Signature: signature})
	}
	v.Need(scheme.KeyName{Address: certificate})
	return v.CheckTime(sent, scheme.MalformedHeader)
}

func (payPalFormat) Verify(v *scheme.Verification, r *scheme.Request) scheme.Reason {
	reason := v.MatchProofs()
	switch reason {
	case "":
		// A retry may be a new transmission, so the id is the body's, which the binding vouches for.
		v.BindSignature(hexSHA256(r.Body))
		v.SetID(scheme.JSONText(r.Body, "id"))
	case scheme.BadSignature:
		return v.Refuse(reason, "PayPal signs the webhook's id without sending it, so a wrong webhook_id looks like this.")
	}
	return reason
}

// loadPayPalCertificate trusts the certificate through TLS to PayPal's host, and so checks no chain.
func loadPayPalCertificate(get scheme.Getter, address string) ([]scheme.PublishedKey, error) {
	text, err := get(http.MethodGet, address, nil, "")
	if err != nil {
		return nil, err
	}
	certificate, err := scheme.ParseCertificate(text)
	if err != nil {
		return nil, err
	} else if !payPalSigner.MatchString(certificate.Subject.CommonName) && !slices.ContainsFunc(certificate.DNSNames, payPalSigner.MatchString) {
		return nil, errors.New("the certificate is not one for signing PayPal's messages")
	}
	return []scheme.PublishedKey{{Public: certificate.PublicKey, NotBefore: certificate.NotBefore, NotAfter: certificate.NotAfter}}, nil
}
