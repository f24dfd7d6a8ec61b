package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func TestNotesFoldIntoWhatEachReceiverAnswered(t *testing.T) {
	came := func(ending outcome.Outcome, status int) Note {
		return Note{Kind: Arrival, Outcome: ending, Status: status}
	}
	tried := func(queue string, status int, next store.State) Note {
		return Note{Kind: Attempt, Queue: queue, Outcome: outcome.Failed, Status: status, Next: next}
	}
	queued := came(outcome.Queued, 0)
	for want, notes := range map[string][]Note{
		"[{ delivered 2 200 }]":                {came(outcome.Failed, 500), came(outcome.Delivered, 200), came(outcome.Duplicate, 0)},
		"[{ failed 1 500 }]":                   {came(outcome.Retry, 0), came(outcome.Failed, 500), came(outcome.Retry, 0)},
		"[{ refused 0 0 }]":                    {came(outcome.Retry, 0)},
		"[{ duplicate 1 0 }]":                  {came(outcome.Failed, 0), came(outcome.Duplicate, 0)},
		"[{ pending 0 0 }]":                    {came(outcome.Retry, 0), queued},
		"[{a delivered 1 204 } {b dead 2 9 }]": {queued, tried("b", 8, store.Pending), tried("a", 204, store.Finished), tried("b", 9, store.Dead)},
		"[{a dropped 1 500 }]":                 {queued, tried("a", 500, store.Dead), {Kind: Drop, Queue: "a"}},
		"[{a pending 1 500 }]":                 {queued, tried("a", 500, store.Dead), queued},
		"[{a delivered 1 200 }]":               {queued, tried("a", 200, store.Delivered), {Kind: Drop, Queue: "a"}},
		"[{ delivered 2 201 }]":                {came(outcome.Delivered, 200), {Kind: Replay, Queue: store.InlineQueue}, tried(store.InlineQueue, 201, store.Delivered)},
	} {
		simulate(t, func(t *testing.T, _ *journal, h *History) {
			for _, note := range notes {
				time.Sleep(time.Hour)
				note.At, note.ID = store.SeqAt(time.Now()), "evt"
				h.Add(note)
			}
			if got := fmt.Sprint(summaryOf(h, "evt").Results); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

// Three nodes take events out of order and at the same instants, while writes fail before and after they are made.
func TestListsAndFollowersMissNothingAndRepeatNothing(t *testing.T) {
	for seed := range uint64(6) {
		simulate(t, func(t *testing.T, j *journal, h *History) {
			random, faults := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			nodes := []*History{h, node(t, j), node(t, j)}
			j.fail(func() (bool, error) {
				if luck := faults.IntN(10); luck < 2 {
					return luck == 0, errAway
				}
				return true, nil
			})
			first, sent, followed := map[string]store.Seq{}, map[string]int{}, map[string]int{}
			mark := must(h.View()).End()
			follow := func(h *History) bool {
				news := must(must(h.View()).Follow(mark, Filter{}))
				if mark = news.Next; len(news.Missed) > 0 {
					t.Errorf("missed %+v", news.Missed)
				}
				for _, change := range news.Changes {
					followed[change.ID]++
				}
				return news.More
			}
			for n := range 3000 {
				r := request(fmt.Sprint("evt_", random.IntN(2000)), outcome.Failed, n)
				r.Began = r.Began.Add(-time.Duration(random.IntN(3)) * time.Second)
				if at := store.SeqAt(r.Began); sent[r.ID] == 0 || at < first[r.ID] {
					first[r.ID] = at
				}
				sent[r.ID]++
				switch nodes[random.IntN(3)].Request(r); random.IntN(200) {
				case 0:
					time.Sleep(4 * time.Minute)
				case 1, 2, 3, 4:
					time.Sleep(300 * time.Millisecond)
				case 5, 6:
					follow(nodes[random.IntN(3)])
				}
			}
			j.fail(nil)
			for flush(t, nodes...); follow(New(j)); {
			}
			var want []string
			for id, times := range sent {
				if want = append(want, id); followed[id] != times {
					t.Fatalf("seed %d: %s came %d times, and was followed %d times", seed, id, times, followed[id])
				}
			}
			slices.SortFunc(want, func(a, b string) int {
				return PositionOf(first[a], store.Key{ID: a}).Compare(PositionOf(first[b], store.Key{ID: b}))
			})
			middle := first[want[len(want)/2]]
			early := slices.DeleteFunc(slices.Clone(want), func(id string) bool { return first[id] >= middle })
			if !slices.Equal(listAll(h, Query{Limit: 97, OldestFirst: true, Before: middle}), early) {
				t.Errorf("seed %d: the first half is wrong", seed)
			}
			if slices.Reverse(want); !slices.Equal(listAll(h, Query{Limit: 150}), want) {
				t.Errorf("seed %d: the list is wrong", seed)
			}
		})
	}
}

func TestQuestionsReadLittleOfALargeHistory(t *testing.T) {
	simulate(t, func(t *testing.T, j *journal, h *History) {
		const events = (blocksPerPage + 50) * blockNotes
		rare := request("rare", outcome.Delivered, 200)
		rare.Type = "rare.type"
		h.Request(rare)
		for n := 0; n < events; n += blockNotes {
			deliver(h, n, n+blockNotes)
			time.Sleep(time.Second)
		}
		duplicate := request("rare", outcome.Duplicate, 0)
		duplicate.DeliveryID = "second"
		h.Request(duplicate)
		must(h.View())
		for _, f := range []Filter{{IDs: []string{"rare"}}, {IDs: []string{"second"}}, {Subject: "subject_of_rare"}} {
			j.listed, j.read = 0, 0
			if got := listAll(h, Query{Filter: f, Limit: 50}); !slices.Equal(got, []string{"rare"}) || j.read > 3 || j.listed > 5 {
				t.Errorf("%+v found %v in %d blocks, and listed %d", f, got, j.read, j.listed)
			}
		}
		time.Sleep(10 * time.Minute)
		if err := h.Sweep(false); err != nil {
			t.Fatal(err)
		}
		j.listed, j.read = 0, 0
		if page := must(must(h.View()).List(Query{Limit: 50})); len(page.Summaries) == 0 || j.read > 3 || j.listed > 5 {
			t.Errorf("after a pause, a page of %d events read %d blocks, and listed %d", len(page.Summaries), j.read, j.listed)
		}
		j.read = 0
		if page := must(must(h.View()).List(Query{Filter: Filter{Type: "rare.*"}, Limit: 50})); page.Next.At == 0 || j.read > blocksPerPage+readAtOnce {
			t.Errorf("one page read %d blocks", j.read)
		}
		if got := listAll(h, Query{Filter: Filter{Type: "rare.*"}, Limit: 50}); !slices.Equal(got, []string{"rare"}) {
			t.Errorf("by type: %v", got)
		}
	})
}

func TestAFollowerIsToldWhatWasDeletedBeforeItCameBack(t *testing.T) {
	simulate(t, func(t *testing.T, _ *journal, h *History) {
		h.SetLimits(Limits{Size: 16 << 10})
		deliver(h, 0, 1)
		mark := must(h.View()).End()
		deliver(h, 1, 1000)
		news := must(must(h.View()).Follow(mark, Filter{}))
		if again := must(must(h.View()).Follow(news.Next, Filter{})); len(news.Missed) != 1 || news.Missed[0].Cause != Trimmed || len(again.Missed) != 0 {
			t.Errorf("missed %+v, and then %+v", news.Missed, again.Missed)
		}
	})
}

func TestAFollowerGetsANoteThatIsWrittenWhileItReads(t *testing.T) {
	simulate(t, func(t *testing.T, j *journal, h *History) {
		deliver(h, 0, 1)
		mark := must(h.View()).End()
		// The blank note of an idle node has the follower read the block, and names no event in it.
		time.Sleep(2 * FlushInterval)
		view := must(New(j).View())
		deliver(h, 1, 2)
		flush(t, h)
		first := must(view.Follow(mark, Filter{}))
		if second := must(must(h.View()).Follow(first.Next, Filter{})); len(first.Changes)+len(second.Changes) != 1 {
			t.Errorf("it got %d notes and then %d, of 1", len(first.Changes), len(second.Changes))
		}
	})
}
