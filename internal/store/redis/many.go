package redis

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// LookUp implements [store.Events].
func (g *Gate) LookUp(keys []store.Key) (known []store.Known, err error) {
	for some := range slices.Chunk(keys, eventsAtOnce) {
		args, r := scriptArgs{"lookUp"}, reply{err: &err}
		for _, key := range some {
			args = append(args, g.digest(key))
		}
		r.rest, err = g.operate(args...).Slice()
		for range some {
			deliveries := r.list()
			known = append(known, store.Known{Entries: byQueue(deliveries.entries()), Remembered: expiryAt(r.number())})
		}
		if err != nil {
			return nil, err
		}
	}
	return known, nil
}

// ReadRequests implements [store.Events]. The small requests come in scripts' replies, each of which is about
// as long as a chunk at most. The others are then read side by side.
func (g *Gate) ReadRequests(seqs []store.Seq) (_ [][]byte, err error) {
	requests := make([][]byte, 0, len(seqs))
	var large []int
	for len(requests) < len(seqs) {
		args, r := scriptArgs{"requests", store.SmallRequest, chunkSize}, reply{err: &err}
		for _, seq := range seqs[len(requests):min(len(requests)+eventsAtOnce, len(seqs))] {
			args = append(args, seqField(seq))
		}
		r.rest, err = g.operate(args...).Slice()
		// The script answers for at least one.
		for more := true; more; more = len(r.rest) > 0 {
			var request []byte
			if r.atText() {
				request = []byte(r.text())
			} else if r.number() != 0 {
				large = append(large, len(requests))
			}
			requests = append(requests, request)
		}
		if err != nil {
			return nil, err
		}
	}

	var readers errgroup.Group
	readers.SetLimit(chunksAtOnce)
	for _, i := range large {
		readers.Go(func() (err error) {
			if requests[i], err = g.ReadRequest(seqs[i], []byte{}); errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	return requests, readers.Wait()
}
