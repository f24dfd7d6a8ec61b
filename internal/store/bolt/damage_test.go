package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// damage flips a bit in an event's summary or in its delivery, behind the store's back.
func (r *diskRig) damage(e store.Entry, part string) {
	key := deliveryKey(e.Seq, e.Queue)
	if part == "summary" {
		key = summaryKey(&event{seq: e.Seq, gate: "gate", digest: e.Digest("gate")})
	}
	must(r.t, r.db.Update(func(tx *bbolt.Tx) error {
		value := bytes.Clone(tx.Bucket(eventsBucket).Get(key))
		value[len(value)/2] ^= 4
		return tx.Bucket(eventsBucket).Put(key, value)
	}))
}

func TestDamagedRecordCostsThatRecordAlone(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"summary", "delivery"} {
		for _, state := range []store.State{store.Pending, store.Dead, store.Delivered} {
			for _, restart := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s of a %v one, restart %t", part, state, restart), func(t *testing.T) {
					t.Parallel()
					damageCostsOneRecord(newDiskRig(t), part, state, restart)
				})
			}
		}
	}
}

func damageCostsOneRecord(r *diskRig, part string, state store.State, restart bool) {
	t := r.t
	add(t, r.Store, store.Delivery{Lane: 1, Group: 2}, "damaged", "next")
	_, err := exchange(r.Store, 0, stepTo(state, find(t, r.Store, "damaged")))
	must(t, err)
	next := find(t, r.Store, "next")
	if r.damage(find(t, r.Store, "damaged"), part); restart {
		r.restart()
	}

	listed, err := r.Gate("gate").List(store.Page{Queue: "q", State: state, Limit: 9})
	if err != nil || len(listed) == 0 || !listed[0].Damaged || listed[0].State != state {
		t.Fatalf("listed %+v, %v", listed, err)
	}
	aside := stepTo(store.Dead, listed[0])
	aside.To.Size = 77
	_, err = exchange(r.Store, 0, aside)
	must(t, err)
	want := store.Backlog{Pending: 1, PendingBytes: next.Delivery.Size, Dead: 1, DeadBytes: 77, Oldest: next.Since}
	for _, s := range []*Store{r.Store, r.crashed()} {
		if got := backlog(t, s); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("once it is set aside: got %+v, want %+v", got, want)
		}
	}

	answer, err := exchange(r.Store, 9, store.Step{Seq: aside.Seq, Version: aside.To.Version})
	if err != nil || len(answer.Leases) != 1 || answer.Leases[0].ID != "next" {
		t.Errorf("once it is dropped: %+v, %v", answer, err)
	}
	add(t, r.Store, store.Delivery{}, "damaged")
	if got := backlog(t, r.crashed()); got.Pending != 2 || got.Dead != 0 {
		t.Errorf("with a new copy: %+v", got)
	}
}

func TestDamagedPendingDeliveryIsTakenAndCanBeDropped(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	add(t, r.Store, store.Delivery{Lane: 1}, "damaged", "next")
	r.damage(find(t, r.Store, "damaged"), "delivery")
	answer, err := exchange(r.Store, 9)
	if err != nil || len(answer.Leases) != 1 || !answer.Leases[0].Damaged {
		t.Fatalf("took %+v, %v", answer, err)
	}
	l := answer.Leases[0]
	answer, err = exchange(r.Store, 9, store.Step{Seq: l.Seq, Version: l.Version, Owner: l.Owner})
	if err != nil || len(answer.Leases) != 1 || backlog(t, r.Store).PendingBytes != answer.Leases[0].Delivery.Size {
		t.Errorf("took %+v, %v, with %+v", answer, err, backlog(t, r.Store))
	}
}

func TestDamagedPageCostsOneOfManyRequests(t *testing.T) {
	t.Parallel()
	r := newDiskRig(t)
	g, body := r.Gate("gate"), make([]byte, 8*chunkSize)
	copy(body[4*chunkSize:], "the middle")
	large, err := g.Insert(insertion("large", body, store.Delivery{}))
	must(t, err)
	add(t, r.Store, store.Delivery{}, "small")

	// The page that has the middle of the body loses its header.
	middle := int64(strings.Index(testrig.ReadFile(t, r.path), "the middle"))
	must(t, r.db.View(func(tx *bbolt.Tx) error {
		size := int64(r.db.Info().PageSize)
		for id := int64(0); ; id++ {
			page, err := tx.Page(int(id))
			if err != nil {
				return err
			} else if page.Type == "free" {
				continue
			}
			start := id * size
			if id += int64(page.OverflowCount); (id+1)*size > middle {
				_, err = r.handle.WriteAt(make([]byte, pageHeaderSize), start)
				return err
			}
		}
	}))
	if _, err := g.ReadRequest(large.Seq, nil); !errors.Is(err, store.ErrDamaged) {
		t.Fatalf("the damaged request gives %v", err)
	}
	requests, err := g.ReadRequests([]store.Seq{large.Seq, find(t, r.Store, "small").Seq})
	if err != nil || requests[0] != nil || requests[1] == nil {
		t.Errorf("read %d requests, %v", len(requests), err)
	}
}

func TestFileWhoseIndexesDisagreeIsRefused(t *testing.T) {
	t.Parallel()
	for _, bucket := range [][]byte{eventsBucket, requestsBucket, keysBucket, listsBucket} {
		r := newDiskRig(t)
		add(t, r.Store, store.Delivery{State: store.Dead}, "a", "b")
		must(t, r.db.Update(func(tx *bbolt.Tx) error {
			last, _ := tx.Bucket(bucket).Cursor().Last()
			return tx.Bucket(bucket).Delete(last)
		}))
		if _, err := Open(testrig.WriteFile(t, r.path+".copy", testrig.ReadFile(t, r.path)), nil); !errors.Is(err, store.ErrDamaged) {
			t.Errorf("with a key of %s gone: %v", bucket, err)
		}
	}
}
