package bolt

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// usedFile returns a file with enough events to need branch pages, and the offsets of its pages
// in use by kind, as bbolt itself reports them.
func usedFile(t *testing.T) (content []byte, pages map[string][]int) {
	path := filepath.Join(t.TempDir(), FileName)
	s := mustOpen(t, path)
	for i := range 150 {
		add(t, s, store.Delivery{}, strconv.Itoa(i))
	}
	pages = map[string][]int{}
	must(t, s.db.View(func(tx *bbolt.Tx) error {
		size := s.db.Info().PageSize
		for id := 0; id < int(tx.Size())/size; id++ {
			page, err := tx.Page(id)
			if err != nil {
				return err
			}
			if page.Type != "free" {
				pages[page.Type] = append(pages[page.Type], id*size)
				id += page.OverflowCount
			}
		}
		return nil
	}))
	must(t, s.Close())
	return []byte(testrig.ReadFile(t, path)), pages
}

func TestDamageToThePageStructureIsRefused(t *testing.T) {
	t.Parallel()
	sound, pages := usedFile(t)
	overwrite := func(at int, with ...byte) []byte { return slices.Concat(sound[:at], with, sound[at+len(with):]) }
	flip := func(at int, bit byte) []byte { return overwrite(at, sound[at]^bit) }
	branch, leaf := pages["branch"][0], pages["leaf"][len(pages["leaf"])/2]
	// The transaction's number is the last field of a meta page.
	const transactionAt, firstChildAt = pageHeaderSize + metaSize - 8, pageHeaderSize + branchChildAt
	damages := map[string][]byte{
		"cut after the last page's header": sound[:slices.Max(pages["leaf"])+pageHeaderSize],
		"bit in the first meta page":       flip(pages["meta"][0]+transactionAt, 1),
		"bit in the second meta page":      flip(pages["meta"][1]+transactionAt, 1),
		"branch that holds itself":         overwrite(branch+firstChildAt, sound[branch:branch+pageKindAt]...),
		"branch pointing far away":         flip(branch+firstChildAt+4, 1),
		"leaf of endless length":           flip(leaf+pageOverflowAt+3, 0x80),
		"leaf that overlaps the next":      flip(leaf+pageOverflowAt, 4),
	}
	// Each branch is another bucket's, and one element fewer would hide a page of it.
	for _, page := range append(pages["branch"], leaf) {
		fewer := pageOrder.AppendUint16(nil, pageOrder.Uint16(sound[page+pageCountAt:])-1)
		damages[fmt.Sprint("one element fewer at ", page)] = overwrite(page+pageCountAt, fewer...)
	}
	path := filepath.Join(t.TempDir(), FileName)
	for damage, content := range damages {
		if _, err := Open(testrig.WriteFile(t, path, string(content)), nil); !errors.Is(err, store.ErrDamaged) {
			t.Fatalf("%s: error = %v", damage, err)
		}
		if testrig.ReadFile(t, path) != string(content) {
			t.Errorf("%s: the file was changed", damage)
		}
	}
	must(t, mustOpen(t, testrig.WriteFile(t, path, string(sound))).Close())
}
