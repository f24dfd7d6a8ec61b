package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// ErrBadBatch means that [Merge] was given something other than a batch, and changed nothing.
var ErrBadBatch = errors.New("the batch is refused")

// Target is a store to restore into, and what the configuration says of it.
type Target struct {
	Store store.Store
	// Gates has the order of each queue of each gate in the configuration.
	Gates map[string]map[string]queue.Order
}

// Merged is what one batch, or several, did.
type Merged struct {
	// Events were added. Known were skipped because the store has their ids, and Expired because they
	// had been delivered and their keep_delivered is over.
	Events  int `json:"events"`
	Known   int `json:"known"`
	Expired int `json:"expired"`
	// IDs counts those that have not expired, whether or not the store had them.
	IDs           int `json:"ids"`
	HistoryBlocks int `json:"history_blocks"`
	// Paused lists the backup's queues that are paused now.
	Paused []Queue `json:"paused,omitempty"`
}

// Add counts in what a later batch did.
func (m *Merged) Add(later Merged) {
	m.Events, m.Known, m.Expired = m.Events+later.Events, m.Known+later.Known, m.Expired+later.Expired
	m.IDs, m.HistoryBlocks = m.IDs+later.IDs, m.HistoryBlocks+later.HistoryBlocks
	m.notePaused(later.Paused...)
}

func (m *Merged) notePaused(queues ...Queue) {
	m.Paused = append(m.Paused, queues...)
	slices.SortFunc(m.Paused, func(a, b Queue) int { return cmp.Or(cmp.Compare(a.Gate, b.Gate), cmp.Compare(a.Queue, b.Queue)) })
	m.Paused = slices.Compact(m.Paused)
}

// Merge adds one of [File.Batches] to a store that is in use. It checks all of the batch first. It never
// changes or removes what the store has, so it is safe to repeat, also after an error.
func Merge(ctx context.Context, to Target, in io.Reader) (Merged, error) {
	b, err := readBatch(in)
	if err != nil {
		return Merged{}, fmt.Errorf("%w: %w", ErrBadBatch, err)
	}
	m := merger{Target: to, batch: b, settings: map[Queue]*store.Settings{}}
	addEvents := func() error { return m.addEvents(ctx) }
	for _, step := range []func() error{m.addPauses, addEvents, m.addIDs, m.addHistory} {
		if err := step(); err != nil {
			return m.merged, err
		}
	}
	for q, settings := range m.settings {
		if settings.Paused() {
			m.merged.notePaused(q)
		}
	}
	return m.merged, nil
}

// batch is the records of a batch, by kind.
type batch struct {
	pauses []*pause
	events []*event
	ids    []*ids
	blocks []*block
}

func readBatch(in io.Reader) (b batch, err error) {
	counted, full := &countingReader{Reader: in}, false
	err = readStream(counted)(func(r record) error {
		if full {
			return errors.New("it is too large for one call; `caddy webhook restore` sends a backup in batches")
		}
		// The record that fills a batch can be of any size. The stream is read ahead by up to a buffer.
		full = counted.n > batchBytes+bufferSize
		switch r := r.(type) {
		case *pause:
			b.pauses = append(b.pauses, r)
		case *event:
			b.events = append(b.events, r)
		case *ids:
			b.ids = append(b.ids, r)
		case *block:
			b.blocks = append(b.blocks, r)
		}
		return nil
	})
	return b, err
}

type countingReader struct {
	io.Reader
	n int
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += n
	return n, err
}

// merger is one batch on its way into a store.
type merger struct {
	Target
	batch
	merged Merged
	// settings has those of each queue that the batch mentions.
	settings map[Queue]*store.Settings
}

// settingsOf asks the store only the first time.
func (m *merger) settingsOf(q Queue) (*store.Settings, error) {
	if m.settings[q] == nil {
		backlog, err := m.Store.Gate(q.Gate).Backlog(q.Queue)
		if err != nil {
			return nil, err
		}
		m.settings[q] = &backlog.Settings
	}
	return m.settings[q], nil
}

// pause needs a queue that settingsOf has seen.
func (m *merger) pause(q Queue) error {
	g := m.Store.Gate(q.Gate)
	if m.settings[q].Paused() {
		return nil
	} else if err := queue.SetPaused(g, q.Queue, true); err != nil {
		return err
	}
	backlog, err := g.Backlog(q.Queue)
	m.settings[q] = &backlog.Settings
	return err
}

// addPauses leaves out a pause that has been ended since, as by the operator after an earlier restore.
func (m *merger) addPauses() error {
	for _, p := range m.pauses {
		settings, err := m.settingsOf(p.Queue)
		if err == nil && !slices.ContainsFunc(settings.Pauses, func(known store.Pause) bool { return known.Until.After(p.since) }) {
			err = m.pause(p.Queue)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) addIDs() error {
	for _, r := range m.ids {
		gates := m.ownersOf(r)
		if len(gates) == 0 {
			return errors.New("the configuration has no gate to give the ids to")
		}
		now := m.Store.Gate(gates[0]).Now()
		unexpired := slices.DeleteFunc(r.list, func(id store.RememberedID) bool { return !id.Until.After(now) })
		for i := 0; i < len(gates) && len(unexpired) > 0; i++ {
			if err := m.Store.Gate(gates[i]).RememberAll(unexpired); err != nil {
				return err
			}
		}
		m.merged.IDs += len(unexpired)
	}
	return nil
}

// ownersOf returns the gates that must be given ids. The embedded store can keep ids whose gate is not
// known, but Redis looks for an id only among its gate's. A digest covers its gate's name, so it is
// harmless in any other.
func (m *merger) ownersOf(r *ids) []string {
	if r.gate != "" || m.Store.Health().Kind == "embedded" {
		return []string{r.gate}
	}
	return slices.Sorted(maps.Keys(m.Gates))
}

// addHistory writes the blocks that the store lacks. One that it has is the same block, perhaps grown since.
func (m *merger) addHistory() error {
	writes := map[string][]store.BlockWrite{}
	for _, b := range m.blocks {
		writes[b.gate] = append(writes[b.gate], store.BlockWrite{Block: b.Block})
	}
	for gate, all := range writes {
		made, err := m.Store.Gate(gate).WriteBlocks(all)
		if err != nil {
			return fmt.Errorf("writing history: %w", err)
		}
		m.merged.HistoryBlocks += countTrue(made)
	}
	return nil
}

func countTrue(flags []bool) (n int) {
	for _, flag := range flags {
		if flag {
			n++
		}
	}
	return n
}
