package redis

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// The numbers are above what one script takes, and the server is not durable.
func TestCopyingTakesSeveralCalls(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: testrig.StartRedis(t, "--appendonly", "no").URL()})
	want, until := map[store.Digest]time.Time{}, time.Now().Add(time.Hour).Truncate(time.Second)
	ids := []store.RememberedID{{Until: until}, {Digest: store.Digest{255, 255}, Until: until}}
	for i := range 2 * idsAtOnce {
		ids = append(ids, store.RememberedID{Digest: store.Key{ID: fmt.Sprint(i)}.Digest("gate"), Until: until})
	}
	for _, id := range ids {
		want[id.Digest] = id.Until
	}
	check(t, n.RememberAll(ids))
	check(t, n.claim("only claimed"))
	got := map[store.Digest]time.Time{}
	check(t, n.store.EachID([]string{"gate"}, func(_ string, ids []store.RememberedID) error {
		for _, id := range ids {
			got[id.Digest] = id.Until
		}
		return nil
	}))
	if !maps.EqualFunc(got, want, time.Time.Equal) {
		t.Errorf("got %d ids, which are not the %d that were remembered", len(got), len(want))
	}

	var stored, listed []store.Seq
	for i := range eventsAtOnce + 9 {
		in := insertion(fmt.Sprint("evt_", i), 10, 0)
		in.BestEffort, in.Seq, in.Placements[0].Delivery.State = true, 1000, store.Pending+store.State(i%3)
		stored = append(stored, n.add(in))
	}
	events, err := n.EventsAfter(0, 1000)
	for _, event := range events {
		listed = append(listed, event[0].Seq)
	}
	if !slices.Equal(listed, stored) || stored[0] != 1000 {
		t.Errorf("listed %v, %v; stored %v", listed, err, stored)
	}
}

func TestMemosAreWrittenOnAFullRedis(t *testing.T) {
	t.Parallel()
	s := open(t, Config{URL: testrig.StartRedis(t, "--maxmemory", "1").URL()}).store
	made, err := s.WriteMemo("problems", store.Memo{Version: 3, Value: []byte("down")}, 0)
	check(t, err)
	if memo, err := s.ReadMemo("problems"); !made || memo.Version != 3 || string(memo.Value) != "down" {
		t.Errorf("the memo is %+v, %v", memo, err)
	}
}

func TestGateThatHasOnlyIDsIsFoundWithoutItsName(t *testing.T) {
	t.Parallel()
	s := open(t, Config{URL: testrig.StartRedis(t).URL()}).store
	s.Gate("committed").RunIDs([]*IDOp{idOp(CommitID, "evt", 0, time.Hour)})
	check(t, s.Gate("restored").RememberAll([]store.RememberedID{{Until: time.Now().Add(time.Hour)}}))
	testrig.Eventually(t, "both gates to be listed", func() bool {
		names, err := s.Gates()
		return err == nil && slices.Equal(names, []string{"committed", "restored"})
	})
}

func TestEachIDCarriesOnAfterATimeout(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t)
	n := open(t, Config{URL: server.URL()})
	var ids []store.RememberedID
	for i := range 3 * idsAtOnce {
		ids = append(ids, store.RememberedID{Digest: store.Key{ID: fmt.Sprint(i)}.Digest("gate"), Until: time.Now().Add(time.Hour)})
	}
	check(t, n.RememberAll(ids))
	visited := 0
	check(t, n.store.EachID([]string{"gate"}, func(_ string, some []store.RememberedID) error {
		if visited += len(some); visited > len(some) {
			return nil
		}
		return server.Client().ClientPause(t.Context(), 2*quickTimeout).Err()
	}))
	if visited != len(ids) {
		t.Errorf("visited %d ids of %d", visited, len(ids))
	}
}
