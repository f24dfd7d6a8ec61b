package history

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	// catalogPage is how many indexes are listed in one call to the store.
	catalogPage = 256
	// catalogIdle is how long the indexes stay in memory after the last reader. They are about a tenth of the
	// history's size, and an operator who takes minutes over a page should not wait for them again.
	catalogIdle = 30 * time.Minute
)

// catalog keeps the indexes of all blocks between one question and the next. Any block may have a note
// about an event, so each question needs them all, and a long list would otherwise read them for every page.
type catalog struct {
	sync.Mutex
	// blocks is in order of id. Views share it, so it is replaced and never changed.
	blocks []index
	// at is when it was listed by the store's clock, and used when by this node's.
	at   store.Seq
	used time.Time
}

func (c *catalog) dropIfIdle() {
	c.Lock()
	defer c.Unlock()
	if time.Since(c.used) > catalogIdle {
		c.blocks = nil
	}
}

// refresh returns the indexes as they are now. It lists only the two ends, where blocks come and go. Any
// other change, such as an erase or a restore, shows as a total size that does not add up.
func (c *catalog) refresh(s Store) ([]index, store.Seq, error) {
	c.Lock()
	defer c.Unlock()
	c.used = time.Now()
	// A write during the listing spoils the sum too, so the ends get a second try, as does a whole listing.
	for try := range 4 {
		if try == 2 {
			c.blocks = nil
		}
		if whole, err := c.listEnds(s); err != nil {
			return nil, 0, err
		} else if whole {
			break
		}
	}
	return c.blocks, c.at, nil
}

func (c *catalog) listEnds(s Store) (whole bool, err error) {
	now := store.SeqAt(s.Now())
	page, total, err := s.ListBlocks(0, 1)
	var blocks []index
	if len(page) > 0 {
		settled := c.blocks[:c.firstUnsettled()]
		after, _ := slices.BinarySearchFunc(settled, page[0].ID+1, func(x index, id store.Seq) int { return cmp.Compare(x.id, id) })
		blocks = slices.Concat([]index{decodeIndex(&page[0])}, settled[after:])
	}
	for err == nil && len(page) > 0 {
		page, total, err = s.ListBlocks(blocks[len(blocks)-1].id, catalogPage)
		for i := range page {
			blocks = append(blocks, decodeIndex(&page[i]))
		}
	}
	if err != nil {
		return false, err
	}
	for i := range blocks {
		total -= blocks[i].size
	}
	c.blocks, c.at = blocks, now
	return total == 0, nil
}

// firstUnsettled returns the position from which blocks may have grown or been added since the last listing.
func (c *catalog) firstUnsettled() int {
	first, seen := len(c.blocks), map[store.Token]bool{}
	for i, x := range slices.Backward(c.blocks) {
		age := c.at.Time().Sub(x.id.Time())
		if age > blockOpen+time.Second {
			break
		}
		if !x.isMarker() && !seen[x.writer] && x.notes < blockNotes || age < time.Second {
			first = i
		}
		seen[x.writer] = true
	}
	return first
}
