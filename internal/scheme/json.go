package scheme

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme/skim"
)

// jsonIn returns a body from the bracket that opens its object or array, or nil if it does not open as one.
func jsonIn(body []byte) []byte {
	body = bytes.TrimLeft(bytes.TrimPrefix(body, []byte(byteOrderMark)), " \t\r\n")
	if len(body) == 0 || body[0] != '{' && body[0] != '[' {
		return nil
	}
	return body
}

// StartsAsJSON reports whether a body opens as an object or an array.
func StartsAsJSON(body []byte) bool { return jsonIn(body) != nil }

// JSONText returns what [skim.Text] finds at a plain path, or "" if the body is not JSON.
func JSONText(body []byte, path string) string {
	if body = jsonIn(body); body == nil {
		return ""
	}
	return skim.Text(body, path)
}

// HasJSONText reports whether [JSONText] finds anything at any of the paths.
func HasJSONText(body []byte, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return JSONText(body, path) != "" })
}

// SetJSON returns a copy of an object with the JSON text value at a plain path.
// An empty body counts as an empty object.
func SetJSON(object []byte, path, value string) ([]byte, error) {
	if len(object) > 0 && (!json.Valid(object) || !gjson.ParseBytes(object).IsObject()) {
		return nil, fmt.Errorf("the scheme keeps %s in the body, which must be a JSON object", path)
	}
	// For a name made of digits, sjson would create an array that long. A colon
	// tells it to create a member.
	return sjson.SetRawBytes(object, ":"+strings.ReplaceAll(path, ".", ".:"), []byte(value))
}

// QuoteJSON returns text as a JSON string.
func QuoteJSON(text string) string { return string(gjson.AppendJSONString(nil, text)) }
