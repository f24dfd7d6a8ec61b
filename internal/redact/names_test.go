package redact

import (
	"strconv"
	"strings"
	"testing"
)

func TestHeadersAreJudgedAlikeEachTimeInBoundedMemory(t *testing.T) {
	long := strings.Repeat("x", longestJudged) + "-Token"
	for i := range 2 * maxJudged {
		for name, want := range map[string]bool{"X-Token-" + strconv.Itoa(i): true, "Authorization": true, "Webhook-Signature": false, long: true} {
			if secretHeader(name) != want {
				t.Fatalf("%s is a secret: %t", name, !want)
			}
		}
	}
	judgedHeaders.Lock()
	defer judgedHeaders.Unlock()
	if _, kept := judgedHeaders.secret[long]; kept || len(judgedHeaders.secret) > maxJudged {
		t.Errorf("%d names are kept, and the long one: %t", len(judgedHeaders.secret), kept)
	}
}
