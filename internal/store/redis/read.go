package redis

import (
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// operate runs an operation of lua/operations.lua.
func (g *Gate) operate(args ...any) *redis.Cmd {
	return g.run(g.store.quick, time.Now().Add(quickTimeout), operationsScript, args)
}

// Queues implements [store.Events].
func (g *Gate) Queues() ([]string, error) {
	names, err := g.operate("queues").StringSlice()
	slices.Sort(names)
	return names, err
}

// Backlog implements [store.Events].
func (g *Gate) Backlog(queue string) (store.Backlog, error) {
	elements, err := g.operate("backlog", queue).Slice()
	r := reply{elements, &err}
	backlog := store.Backlog{
		Pending: r.number(), Leased: r.number(), Dead: r.number(), Delivered: r.number(),
		PendingBytes: r.number(), DeadBytes: r.number(), DeliveredBytes: r.number(),
		Oldest: store.FromMicros(r.number()), Settings: store.DecodeSettings([]byte(r.text())),
	}
	return backlog, err
}

// List implements [store.Events].
func (g *Gate) List(page store.Page) ([]store.Entry, error) {
	if page.State < store.Pending || page.State > store.Delivered {
		return nil, nil
	}
	order, from, to := "oldest", packer("-"), packer("+")
	if page.After > 0 {
		from = packer("(").number(int64(page.After))
	}
	if page.Before != 0 {
		to = packer("(").number(int64(max(page.Before, 0)))
	}
	switch {
	case page.LongestFirst:
		order, from, to = "longest", packer("-"), packer("+")
	case page.NewestFirst:
		order = "newest"
	}
	return g.entries("list", page.Queue, uint8(page.State), order, []byte(from), []byte(to), max(page.Limit, 0))
}

// Find implements [store.Events].
func (g *Gate) Find(key store.Key) ([]store.Entry, error) { return g.event("find", g.digest(key)) }

// Get implements [store.Events].
func (g *Gate) Get(seq store.Seq) ([]store.Entry, error) { return g.event("get", seqField(seq)) }

func (g *Gate) event(operation string, name []byte) ([]store.Entry, error) {
	entries, err := g.entries(operation, name)
	if err == nil && len(entries) == 0 {
		return nil, store.ErrNotFound
	}
	return byQueue(entries), err
}

func (g *Gate) entries(args ...any) ([]store.Entry, error) {
	elements, err := g.operate(args...).Slice()
	r := reply{elements, &err}
	entries := r.entries()
	return entries, err
}

// Remembered implements [store.IDs].
func (g *Gate) Remembered(key store.Key) (time.Time, error) {
	expiry, err := g.operate("remembered", g.digest(key)).Int64()
	return expiryAt(expiry), err
}

// expiryAt reads an id's expiry, which a script gives as zero if the id is unknown.
func expiryAt(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// Forget implements [store.IDs].
func (g *Gate) Forget(key store.Key) (bool, error) {
	return g.operate("forget", g.digest(key)).Bool()
}

func (g *Gate) digest(key store.Key) []byte {
	digest := key.Digest(g.name)
	return digest[:]
}

// seqField is a sequence number as the scripts store it.
func seqField(seq store.Seq) []byte { return packer(nil).number(int64(seq)) }

// tokenField is a token as the scripts store it.
func tokenField(token store.Token) []byte { return packer(nil).word(uint64(token)) }
