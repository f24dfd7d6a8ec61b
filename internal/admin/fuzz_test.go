package admin

import (
	"net/url"
	"testing"
	"time"
)

func FuzzQuery(f *testing.F) {
	f.Add("since=2d&until=2027-01-02T09:30&limit=5&state=dead")
	f.Add("cursor=1:2:256:default:gate")
	f.Fuzz(func(t *testing.T, raw string) {
		values, _ := url.ParseQuery(raw)
		q, err := Decode[EventsRequest](values)
		if err != nil {
			return
		}
		if again, err := Decode[EventsRequest](Encode(q)); err != nil || again != q {
			t.Fatalf("%+v came back as %+v, %v", q, again, err)
		}
		w, err := q.window(q.Cursor, time.Unix(1798891200, 0))
		if err != nil {
			return
		}
		if again, err := parseCursor(w.cursor()); err != nil || again != w {
			t.Fatalf("%+v came back as %+v, %v", w, again, err)
		}
	})
}
