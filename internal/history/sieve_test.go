package history

import (
	"fmt"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func TestASieveOfAnySizeCatchesOnlyTheBlocksThatHaveOneOfItsTexts(t *testing.T) {
	notes := make([]Note, blockNotes)
	for i := range notes {
		notes[i] = Note{Kind: Arrival, Key: store.Key{ID: fmt.Sprint("evt_", i)}}
	}
	x := decodeIndex(new(seal(index{id: 1}, notes)))
	for _, size := range []int{1, fewHashes, fewHashes + 1, 100} {
		texts := make([]string, size)
		for i := range texts {
			texts[i] = fmt.Sprint("absent_", i)
		}
		if newSieve(texts...).catches(&x) {
			t.Errorf("%d absent texts caught the block", size)
		}
		for i := range notes {
			if texts[size/2] = notes[i].ID; !newSieve(texts...).catches(&x) {
				t.Fatalf("%d texts with %s missed the block", size, notes[i].ID)
			}
		}
	}
}
