package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/keys/fetch"
	"github.com/webhookgate/caddy-webhookgate/internal/redact"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/explain"
)

type verifyFlags struct {
	keyFlags
	at     unixTime
	url    string
	asJSON bool
}

func verifyCommand(host Host) *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify --scheme NAME [--at UNIX] [--url URL] [FILE]",
		Short: "Judges a saved request, and says why it fails",
		Long: `Judges a raw HTTP request as a gate would, without passing it on. FILE holds
the request line, the headers, a blank line and the body. Without FILE, or with -,
the request is read from standard input. If the request is refused, the command
looks for the cause and exits with 1.

If the sender publishes its keys and none is given, the key is fetched. A saved
one may be PEM, a certificate or a JWKS. No subscription is confirmed.

` + keysHelp,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			gate, err := f.load(host)
			if err != nil {
				return err
			} else if gate.Engine.JudgesPeer() {
				return misusef("%s judges the connection, which a saved request does not show: see `caddy webhook rejections` and the gate's log", gate.Engine.Name())
			}
			name := "-"
			if len(args) == 1 {
				name = args[0]
			}
			content, err := readInput(cmd, name)
			if err != nil {
				return err
			}
			saved, err := parseSavedRequest(content)
			if err != nil {
				return misuse(err)
			}
			if err := f.locate(&saved.Request, gate); err != nil {
				return misuse(err)
			}
			now := f.at.orNow()
			if len(gate.Keys) == 0 {
				if gate.Keys, err = fetch.New("", gate.Engine).KeysFor(cmd.Context(), &saved.Request, now); err != nil {
					return withoutKey(fetch.Refusal(err)).report(cmd.OutOrStdout(), f.asJSON)
				}
			}
			return judge(gate, saved, now).report(cmd.OutOrStdout(), f.asJSON)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.Var(&f.at, "at", "Judge as of this Unix time (default now)")
	flags.StringVar(&f.url, "url", "", "The whole URL that the sender used (default https://, the Host header and the path)")
	flags.Var(f.settings.only("verify_token"), "verify-token", "Verify token, to judge Meta's handshake")
	flags.BoolVar(&f.asJSON, "json", false, "Print JSON")
	return cmd
}

// locate settles which public URL the request was sent to.
func (f *verifyFlags) locate(r *scheme.Request, gate Gate) error {
	host := r.Header.Get("Host")
	switch {
	case f.url != "":
		target, err := parseURL(f.url)
		if err != nil {
			return err
		}
		// Cut from the text, since parsing may change the escapes that were signed.
		r.Origin = target.Scheme + "://" + target.Host
		_, r.URI, _ = strings.Cut(f.url[len(target.Scheme):], target.Host)
	case gate.PublicURL != "" || (r.Origin == "" && host != ""):
		r.Origin = gate.origin(host)
	case r.Origin == "" && gate.Engine.NeedsOrigin():
		return errors.New("this scheme signs the URL and the request has no Host header: give --url")
	}
	return nil
}

type verifyResult struct {
	Valid       bool          `json:"valid"`
	Handshake   bool          `json:"handshake,omitempty"`
	Reason      scheme.Reason `json:"reason,omitempty"`
	Explanation string        `json:"explanation,omitempty"`
	Causes      []string      `json:"causes,omitempty"`
	ID          string        `json:"id,omitempty"`
	DeliveryID  string        `json:"delivery_id,omitempty"`
	Type        string        `json:"type,omitempty"`
	Key         string        `json:"key,omitempty"`
	SkewSeconds *float64      `json:"skew_seconds,omitempty"`
}

// withoutKey is the result for a request whose published key could not be had.
func withoutKey(v scheme.Verdict) verifyResult {
	result := verifyResult{Reason: v.Reason, Explanation: v.Reason.Explanation(), Causes: []string{v.Detail}}
	if v.Reason.Temporary() {
		result.Explanation = "The request could not be judged, because its key could not be fetched. Give a saved key with --secret-file."
	}
	return result
}

func judge(gate Gate, saved savedRequest, now time.Time) verifyResult {
	v := gate.Engine.Verify(&saved.Request, gate.Keys, now)
	result := verifyResult{
		Valid: v.Reason == "", Handshake: v.Handshake != nil, Reason: v.Reason, Explanation: v.Reason.Explanation(),
		Causes: explain.Causes(gate.Engine, &saved.Request, gate.Keys, now),
		ID:     v.ID, DeliveryID: v.DeliveryID, Type: v.Type, Key: v.Key,
	}
	if !result.Valid && saved.warning != "" {
		result.Causes = append(result.Causes, saved.warning)
	}
	hiddenInBody := gate.Engine.CredentialPath() != "" && bytes.Contains(saved.Body, []byte(redact.Hidden))
	if !result.Valid && (hiddenInBody || strings.Contains(fmt.Sprint(saved.URI, saved.Header), redact.Hidden)) {
		result.Causes = append(result.Causes, "The capture has "+redact.Hidden+" in place of what looked like a credential. "+
			"If the sender signs or sends its secret there, put the real value back.")
	}
	if v.HasSkew {
		result.SkewSeconds = new(v.Skew.Seconds())
	}
	return result
}

func (r verifyResult) report(w io.Writer, asJSON bool) error {
	var err error
	if asJSON {
		err = printJSON(w, r)
	} else {
		err = printFields(w, r.fields())
	}
	if err == nil && !r.Valid {
		return errNegative
	}
	return err
}

func (r verifyResult) fields() [][2]string {
	switch {
	case r.Handshake:
		return [][2]string{{"Verdict", "handshake, which the gate answers itself"}, {"Key", r.Key}}
	case r.Valid:
		fields := [][2]string{
			{"Verdict", "valid"}, {"Id", cmp.Or(r.ID, "none, so it is never a duplicate")},
			{"Delivery id", r.DeliveryID}, {"Type", r.Type}, {"Key", r.Key},
		}
		if r.SkewSeconds != nil {
			fields = append(fields, [2]string{"Age", fmt.Sprintf("%.0fs", *r.SkewSeconds)})
		}
		return fields
	}
	fields := [][2]string{{"Verdict", "rejected"}, {"Reason", string(r.Reason)}, {"Meaning", r.Explanation}}
	if r.Reason.Temporary() {
		fields[0][1] = "undecided"
	}
	for _, cause := range r.Causes {
		fields = append(fields, [2]string{"Cause", cause})
	}
	if len(r.Causes) == 0 && r.Reason == scheme.BadSignature {
		fields = append(fields, [2]string{"Cause", "No common mistake explains it. Most likely the secret is not the one the sender uses."})
	}
	return fields
}
