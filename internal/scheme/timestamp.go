package scheme

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// TimeFormat is a way to write a signed time.
type TimeFormat string

// The time formats.
const (
	Unix       TimeFormat = "unix"
	UnixMillis TimeFormat = "unix_ms"
	RFC3339    TimeFormat = "rfc3339"
	// UnixEither tells seconds from milliseconds by the number of digits.
	UnixEither TimeFormat = "unix_auto"
	// ISO8601 is RFC 3339 in which the zone may be left out, and is then UTC.
	ISO8601  TimeFormat = "iso8601"
	HTTPDate TimeFormat = "http_date"
)

var timeFormats = []TimeFormat{Unix, UnixMillis, UnixEither, RFC3339, ISO8601, HTTPDate}

const zonelessLayout = "2006-01-02T15:04:05.999999999"

// layouts has the spellings of each format that is not a number. A signer uses the first.
var layouts = map[TimeFormat][]string{
	RFC3339:  {time.RFC3339Nano},
	ISO8601:  {zonelessLayout, time.RFC3339Nano},
	HTTPDate: {http.TimeFormat},
}

// The lengths of present-day Unix times.
const (
	secondsDigits = 10
	millisDigits  = 13
)

// parse accepts one spelling of each Unix time. Signs and leading zeros are
// refused, because where no separator is signed they would let a neighbouring
// part's bytes move into the time without changing it.
func (f TimeFormat) parse(text string) (time.Time, bool) {
	spellings := layouts[f]
	for _, layout := range spellings {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	const maxDigits = 18
	if spellings != nil || !allDigits(text) || len(text) > maxDigits || (text[0] == '0' && text != "0") {
		return time.Time{}, false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if f == UnixMillis || (f == UnixEither && len(text) == millisDigits) {
		return time.UnixMilli(n), err == nil
	}
	return time.Unix(n, 0), err == nil
}

// Format writes t as a sender would.
func (f TimeFormat) Format(t time.Time) string {
	switch {
	case layouts[f] != nil:
		return t.UTC().Format(layouts[f][0])
	case f == UnixMillis:
		return strconv.FormatInt(t.UnixMilli(), 10)
	}
	return strconv.FormatInt(t.Unix(), 10)
}

func allDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// CheckTime judges a signed time against the window, and notes its skew in the
// verdict. unreadable is the reason to give if text is not a time.
func (v *Verification) CheckTime(text string, unreadable Reason) Reason {
	e, now := v.engine, v.now
	format := e.scheme.Timestamp.Format
	signed, ok := format.parse(text)
	if !ok {
		return unreadable
	}
	if format == Unix || format == HTTPDate || format == UnixEither && len(text) != millisDigits {
		// The sender dropped its fraction of a second, so ours must not count.
		now = now.Truncate(time.Second)
	}
	v.verdict.Skew, v.verdict.HasSkew = now.Sub(signed), true
	switch {
	case e.anyTime:
	case v.verdict.Skew > e.past:
		return TimestampTooOld
	case v.verdict.Skew < -e.future:
		return TimestampInFuture
	}
	return ""
}
