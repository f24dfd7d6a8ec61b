package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode/utf16"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
)

func printJSON[T any](w io.Writer, value T) error { return printIndented(w, value, "  ") }

// printJSONLine is for a stream of values, one on each line.
func printJSONLine[T any](w io.Writer, value T) error { return printIndented(w, value, "") }

func printIndented[T any](w io.Writer, value T, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return printEncoded(w, text.String())
}

// printEncoded prints JSON so that no terminal obeys any of it.
func printEncoded(w io.Writer, printed string) error {
	// The search would be most of an export's time, and plain ASCII does not need it.
	if strings.ContainsFunc(printed, func(r rune) bool { return r >= 0x7f }) {
		printed = unprintable.ReplaceAllStringFunc(printed, jsonEscape)
	}
	_, err := io.WriteString(w, printed)
	return err
}

// htmlEscapes has an escaped backslash too, so that the text after one is not taken for an escape.
var htmlEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// withoutHTMLEscapes makes the admin API's JSON like that of printJSON, in which a search finds a URL or a tag.
func withoutHTMLEscapes(encoded string) string {
	if !strings.Contains(encoded, `\u00`) {
		return encoded
	}
	return htmlEscapes.Replace(encoded)
}

// unprintable is what JSON leaves as it is, and a terminal may still obey.
var unprintable = regexp.MustCompile(`[\x7f-\x9f\p{Cf}]`)

func jsonEscape(character string) (escaped string) {
	for _, unit := range utf16.Encode([]rune(character)) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

// printTable aligns rows of cells, which it escapes.
func printTable(w io.Writer, rows [][]string) error {
	var lines strings.Builder
	for _, row := range rows {
		separator := ""
		for _, cell := range row {
			lines.WriteString(separator + admin.Escape(cell))
			separator = "\t"
		}
		lines.WriteByte('\n')
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprint(table, lines.String()); err != nil {
		return err
	}
	return table.Flush()
}

// printFields aligns label and value pairs, leaving out the empty ones.
func printFields(w io.Writer, fields [][2]string) error {
	var rows [][]string
	for _, field := range fields {
		if field[1] != "" {
			rows = append(rows, []string{field[0] + ":", field[1]})
		}
	}
	return printTable(w, rows)
}
