package storetest

import (
	"bytes"
	"strconv"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

var readCases = map[string]func(*fixture){
	"a new store is healthy and empty": func(f *fixture) {
		health := f.store.Health()
		equal(f, "down", health.Down, "")
		equal(f, "has a kind and a location", health.Kind != "" && health.Location != "", true)
		same(f, "backlog", f.backlog(queue), store.Backlog{})
		for _, state := range []store.State{store.Pending, store.Dead, store.Delivered} {
			f.list(store.Page{State: state})
			f.list(store.Page{State: state, NewestFirst: true})
		}
		f.expectGone(store.Entry{Seq: 1})
		f.take(store.Take{})
	},

	"a backlog sums up each state": func(f *fixture) {
		f.add(store.Delivery{State: store.Dead, Size: 1}, "dead")
		f.add(store.Delivery{Size: 20}, "kept")
		f.add(store.Delivery{Size: 300}, "leased", "waiting")
		f.move(store.Delivered, "kept")
		want := store.Backlog{Pending: 2, Dead: 1, Delivered: 1, PendingBytes: 600, DeadBytes: 1, DeliveredBytes: 20, Oldest: f.entry("leased").Seq.Time()}
		f.reopen()
		same(f, "backlog", f.backlog(queue), want)
		older := change(f.entry("waiting"), store.Pending)
		older.To.Since = f.at(-5)
		f.step(older, store.Applied)
		f.take(store.Take{Most: 1}, "leased")
		want.Leased, want.Oldest = 1, f.at(-5)
		same(f, "backlog with a lease", f.backlog(queue), want)
	},

	"each state is listed in pages, in each order": func(f *fixture) {
		f.insert(insertion("elsewhere", placed("p", dead), placed("q2", store.Delivery{})), store.Stored)
		f.add(store.Delivery{}, "a", "b", "c", "d")
		a, b, d := f.entry("a").Seq, f.entry("b").Seq, f.entry("d").Seq
		previous := store.Delivered
		for _, state := range []store.State{store.Pending, store.Dead, store.Delivered} {
			for id, since := range map[string]int{"a": 3, "b": 2, "c": 1, "d": 2} {
				step := change(f.entry(id), state)
				step.To.Since = f.at(since).Add(time.Duration(state) * time.Minute)
				f.step(step, store.Applied)
			}
			f.reopen()
			f.list(store.Page{State: state}, "a", "b", "c", "d")
			f.list(store.Page{State: state, After: a, Limit: 2}, "b", "c")
			f.list(store.Page{State: state, After: b, Before: d}, "c")
			f.list(store.Page{State: state, After: d})
			f.list(store.Page{State: state, NewestFirst: true, Limit: 3}, "d", "c", "b")
			f.list(store.Page{State: state, NewestFirst: true, After: a, Before: d}, "c", "b")
			f.list(store.Page{State: state, NewestFirst: true, Before: a})
			f.list(store.Page{State: state, LongestFirst: true}, "c", "b", "d", "a")
			f.list(store.Page{State: state, LongestFirst: true, Limit: 1}, "c")
			f.list(store.Page{State: previous})
			f.list(store.Page{State: previous, LongestFirst: true})
			previous = state
		}
	},

	"a list tells of leases and of what is blocked": func(f *fixture) {
		f.add(store.Delivery{Lane: 1}, "a", "b")
		leased := f.take(store.Take{}, "a").Leases[0].Entry
		entries, err := f.gate.List(store.Page{Queue: queue, State: store.Pending, Limit: 9})
		f.must(err)
		same(f, "entries", entries, []store.Entry{leased, f.entry("b")})
	},

	"many keys are looked up as each would be": func(f *fixture) {
		f.insert(insertion("two", placed("b", store.Delivery{}), placed("a", dead)), store.Stored)
		f.add(dead, "both", "dropped")
		f.step(removal(f.entry("dropped")), store.Applied)
		f.must(f.gate.Commit(key("both"), long))
		f.must(f.gate.Commit(key("remembered"), long))
		until := func(id string) time.Time {
			until, err := f.gate.Remembered(key(id))
			f.must(err)
			return until
		}
		var keys []store.Key
		var want []store.Known
		for range 101 {
			keys = append(keys, key("unknown"), key("two"), key("dropped"), key("remembered"), key("both"))
		}
		some := []store.Known{{}, {Entries: f.find("two")}, {}, {Remembered: until("remembered")}, {Entries: f.find("both"), Remembered: until("both")}}
		for i := range keys {
			want = append(want, some[i%len(some)])
		}
		known, err := f.gate.LookUp(keys)
		f.must(err)
		same(f, "known", known, want)
	},

	"many requests are read at once, whatever their sizes": func(f *fixture) {
		var seqs []store.Seq
		var want [][]byte
		for i, length := range []int{0, store.SmallRequest, 600_000, 60_000, 60_000, 60_000, 60_000, 60_000, 60_000, 1} {
			in := insertion(strconv.Itoa(i))
			in.Event = event(strconv.Itoa(i), bytes.Repeat([]byte{byte(i)}, length))
			sealed := in.Event.Request.Seal()
			seqs, want = append(seqs, f.insert(in, store.Stored).Seq), append(want, bytes.Join(sealed[:], nil))
			for range 25 {
				seqs, want = append(seqs, 1), append(want, nil)
			}
		}
		requests, err := f.gate.ReadRequests(seqs)
		f.must(err)
		equal(f, "requests", len(requests), len(want))
		for i := range want {
			equal(f, "request "+strconv.Itoa(i)+" is right", bytes.Equal(requests[i], want[i]) && (requests[i] == nil) == (want[i] == nil), true)
		}
	},

	"the key of a dead letter that was dropped leads to nothing, and then to its next event": func(f *fixture) {
		f.add(dead, "a")
		dropped := f.entry("a")
		f.step(removal(dropped), store.Applied)
		f.expectGone(dropped)
		equal(f, "another event's number", f.restore("b", dropped.Seq, dead), dropped.Seq)
		known, err := f.gate.LookUp([]store.Key{key("a")})
		f.must(err)
		same(f, "known", known, []store.Known{{}})
		again := f.insert(insertion("a"), store.Stored).Seq
		equal(f, "the event found", f.entry("a").Seq, again)
		f.reopen()
		equal(f, "the event found after a restart", f.entry("a").Seq, again)
		f.insert(insertion("a"), store.Exists)
	},

	"queues are named while they have something to list": func(f *fixture) {
		f.insert(insertion("a", placed("d", dead), placed("finished", dead), placed("kept", dead), placed("a pending one", store.Delivery{})), store.Stored)
		entries := f.find("a")
		f.stepIn("finished", change(entries[2], store.Finished), store.Applied)
		f.stepIn("kept", change(entries[3], store.Delivered), store.Applied)
		f.exchangeIn("unused", store.Exchange{NewSettings: &store.Settings{Version: store.NewToken()}})
		f.reopen()
		names, err := f.gate.Queues()
		f.must(err)
		same(f, "queues", names, []string{"a pending one", "d", "kept"})
	},

	"gates keep their events apart, and are named in order": func(f *fixture) {
		f.gate = f.store.Gate("z")
		f.add(store.Delivery{}, "a")
		foreign := f.entry("a")
		f.gate = f.store.Gate("gate")
		f.expectGone(foreign)
		f.step(removal(foreign), store.Gone)
		f.take(store.Take{})
		f.add(dead, "a")
		f.reopen()
		names, err := f.store.Gates()
		f.must(err)
		same(f, "gates", names, []string{"gate", "z"})
	},
}
