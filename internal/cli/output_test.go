package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONFromTheAPIIsPrintedAsAValueWouldBe(t *testing.T) {
	for _, text := range []string{"plain", "<a href='?a=1&b=2'>", `\u003c`, `\<`, `\\u0026\`, "\x1b[2J\u009b\u202e\u2028\n"} {
		encoded, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		var got, want strings.Builder
		if err := printJSONLine(&want, text); err != nil {
			t.Fatal(err)
		}
		if err := printEncoded(&got, withoutHTMLEscapes(string(encoded))+"\n"); err != nil || got.String() != want.String() {
			t.Errorf("printed %q, want %q: %v", &got, &want, err)
		}
	}
}
