package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// chunkSize bounds one value of a request. bbolt keeps at least two values in a leaf, and rewrites a
// leaf whenever it changes, so a large value would be copied again with each of its neighbours. The
// size leaves room for keys and headers, so that two chunks fill a whole number of pages.
const chunkSize = 128<<10 - 64

// joined has buffers in which to put a small request together.
var joined = sync.Pool{New: func() any { return new([]byte) }}

// chunksOf returns the values that make up a sealed request. A small one is joined in buffer, to take
// only one key. The chunks of a large one point into its body.
func chunksOf(request *store.Request, buffer *[]byte) (chunks [][]byte) {
	if request.SealedSize() <= chunkSize {
		*buffer = request.AppendSealed((*buffer)[:0])
		return [][]byte{*buffer}
	}
	for _, part := range request.Seal() {
		chunks = slices.AppendSeq(chunks, slices.Chunk(part, chunkSize))
	}
	return chunks
}

// putRequest stores the first chunk under the bare sequence number, and numbers the others.
func putRequest(w *writer, seq store.Seq, chunks [][]byte) (err error) {
	for i, chunk := range chunks {
		key := numberKey(seq)
		if i > 0 {
			key = binary.BigEndian.AppendUint32(key, uint32(i))
		}
		err = errors.Join(err, w.append(requestsBucket, key, chunk))
	}
	return err
}

func appendRequest(buffer []byte, tx *bbolt.Tx, seq store.Seq) []byte {
	return appendChunks(buffer, tx.Bucket(requestsBucket), numberKey(seq))
}

// appendChunks appends the values of all keys that start with prefix.
func appendChunks(buffer []byte, bucket *bbolt.Bucket, prefix []byte) []byte {
	cursor := bucket.Cursor()
	for key, chunk := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, chunk = cursor.Next() {
		buffer = append(buffer, chunk...)
	}
	return buffer
}

func deleteRequest(w *writer, seq store.Seq) error {
	return w.deleteFrom(requestsBucket, numberKey(seq), numberKey(seq))
}

// countRequests counts first chunks.
func countRequests(tx *bbolt.Tx) (count int) {
	cursor := tx.Bucket(requestsBucket).Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		if len(key) == numberSize {
			count++
		}
	}
	return count
}

// ReadRequest implements [store.Events].
func (g *gate) ReadRequest(seq store.Seq, buffer []byte) ([]byte, error) {
	err := g.store.view(func(tx *bbolt.Tx) error {
		_, err := readEvent(tx, g.name, seq)
		if err == nil {
			buffer = appendRequest(buffer, tx, seq)
		}
		return err
	})
	return buffer, err
}

// ReadRequests implements [store.Events].
func (g *gate) ReadRequests(seqs []store.Seq) ([][]byte, error) {
	requests := make([][]byte, len(seqs))
	for i, seq := range seqs {
		if request, err := g.ReadRequest(seq, []byte{}); err == nil {
			requests[i] = request
		} else if !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrDamaged) {
			return nil, err
		}
	}
	return requests, nil
}
