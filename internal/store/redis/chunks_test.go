package redis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// Together the events take longer than any one deadline. WEBHOOK_GATE_TEST_MEGABYTES sets their size.
func TestLargeEventsShareASlowLink(t *testing.T) {
	t.Parallel()
	megabytes, err := strconv.Atoi(cmp.Or(os.Getenv("WEBHOOK_GATE_TEST_MEGABYTES"), "2"))
	check(t, err)
	n := open(t, Config{URL: (&relay{rate: 10e6}).start(t, testrig.StartRedis(t).Addr())})
	var large [16]*store.Insertion
	var seqs [len(large)]store.Seq
	for i := range large {
		large[i] = insertion(fmt.Sprint(i), megabytes*1e6, 0)
	}
	for round, transfer := range []func(i int){
		func(i int) {
			inserted, err := n.Insert(large[i])
			if seqs[i] = inserted.Seq; inserted.Result != store.Stored {
				t.Errorf("event %d: %+v, %v", i, inserted, err)
			}
		},
		func(i int) {
			if !n.hasBody(seqs[i], large[i].Event.Request.Body) {
				t.Errorf("event %d did not come back", i)
			}
		},
	} {
		began := time.Now()
		var transfers sync.WaitGroup
		for i := range large {
			transfers.Go(func() { transfer(i) })
		}
		// A small event has its usual deadline, with the link full.
		time.Sleep(time.Second)
		if _, err := n.Insert(insertion(fmt.Sprint("small", round), 100, 0)); err != nil {
			t.Errorf("a small event: %v", err)
		}
		transfers.Wait()
		t.Logf("round %d took %v", round, time.Since(began))
	}
}

// An insertion follows its own upload, and so can be behind one chunk of every other transfer.
func TestAnInsertionHasTimeOnHalfTheDocumentedLink(t *testing.T) {
	const bytesASecond = 1e6
	if delay := (transfersAtOnce - 1) * chunkSize * time.Second / bytesASecond; delay >= quickTimeout {
		t.Errorf("the other transfers can delay it by %v, and its deadline is %v", delay, quickTimeout)
	}
}

// It is not parallel, since it counts the whole process's allocations.
func TestLargeRequestIsNeverCopied(t *testing.T) {
	n := open(t, Config{URL: testrig.StartRedis(t).URL()})
	in := insertion("large", 16<<20, 0)
	buffer := make([]byte, 0, in.Event.Size)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	sealed, err := n.ReadRequest(n.add(in), buffer)
	runtime.ReadMemStats(&after)
	if check(t, err); len(sealed) != cap(buffer) || after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("read %d bytes of %d, and allocated %d", len(sealed), cap(buffer), after.TotalAlloc-before.TotalAlloc)
	}
}

func TestRequestsAroundEachBoundaryComeBackWhole(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: testrig.StartRedis(t).URL()})
	for _, boundary := range []int{store.SmallRequest, chunkSize, 2 * chunkSize} {
		for size := boundary - 20; size < boundary-4; size++ {
			if in := insertion(fmt.Sprint(size), size, 0); !n.hasBody(n.add(in), in.Event.Request.Body) {
				t.Errorf("a request of %d bytes did not come back", in.Event.Size)
			}
		}
	}
}

// uploads is a test's view of a gate's requests in chunks.
type uploads struct {
	node
	client *redis.Client
}

func openUploads(t *testing.T, server *testrig.Redis) uploads {
	return uploads{open(t, Config{URL: server.URL()}), server.Client()}
}

func (u uploads) expect(when string, want int) {
	u.t.Helper()
	if got := u.client.Keys(u.t.Context(), u.base+"c:*").Val(); len(got) != want {
		u.t.Fatalf("%s, %d requests are in chunks, want %d", when, len(got), want)
	}
}

// sweepLater does what a take would do in two minutes.
func (u uploads) sweepLater() {
	ctx := u.t.Context()
	for _, upload := range u.client.ZRange(ctx, u.base+"uploads", 0, -1).Val() {
		check(u.t, u.client.ZAdd(ctx, u.base+"uploads", redis.Z{Member: upload, Score: float64(time.Now().Add(-2 * time.Minute).Unix())}).Err())
	}
	u.take(0)
}

func TestChunksLastOnlyAsLongAsTheirEvent(t *testing.T) {
	t.Parallel()
	n := openUploads(t, testrig.StartRedis(t))
	kept := insertion("kept", 3*chunkSize, 0)
	seq := n.add(kept)
	for _, size := range []int{chunkSize / 2, 3 * chunkSize} {
		if inserted, err := n.Insert(insertion("kept", size, 0)); inserted.Result != store.Exists {
			t.Fatalf("a duplicate: %+v, %v", inserted, err)
		}
	}
	n.expect("after duplicates", 1)

	// The client library may send a chunk twice, and the first copy may arrive last.
	key := n.client.Keys(t.Context(), n.base+"c:*").Val()[0]
	token := unpacker(strings.TrimPrefix(key, n.base+"c:"))
	upload, request := store.Token(token.unsigned(8)), kept.Event.Request.Seal()
	first := cut(&request, chunkSize)
	check(t, n.writeChunk(upload, 0, first))

	// This is what a node leaves if it is killed before the insertion.
	check(t, n.upload(7, [3][]byte{[]byte("abandoned")}, 9))
	n.take(0)
	n.expect("while an upload may be under way", 2)
	n.sweepLater()
	n.expect("two minutes later", 1)

	if !n.hasBody(seq, kept.Event.Request.Body) {
		t.Error("the stored event lost its request")
	}
	n.replace(&n.take(1)[0].Entry, nil)
	n.expect("after the event", 0)

	check(t, n.writeChunk(upload, 0, first))
	n.sweepLater()
	n.expect("after a chunk that came later still", 0)
}

// A node may die at any point of a chunk, and a sweep may come at any point too.
func TestAnUploadIsListedBeforeAndAfterItsChunk(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t)
	link := &relay{holdAt: "the end of the chunk", held: make(chan struct{})}
	slow, n := open(t, Config{URL: link.start(t, server.Addr())}), openUploads(t, server)
	check(t, n.requireClock())
	written := make(chan error)
	go func() { written <- slow.writeChunk(7, 0, append(make([]byte, 100_000), link.holdAt...)) }()
	testrig.Eventually(t, "the listing of the upload", func() bool { return n.client.ZCard(t.Context(), n.base+"uploads").Val() == 1 })
	n.discard(7)
	n.expect("while the chunk is on its way", 0)

	close(link.held)
	check(t, <-written)
	n.expect("once it has arrived", 1)
	n.sweepLater()
	n.expect("two minutes later", 0)
}

func TestAFullRedisKeepsNoChunks(t *testing.T) {
	t.Parallel()
	n := openUploads(t, testrig.StartRedis(t, "--maxmemory", "8mb"))
	if _, err := n.Insert(insertion("huge", 16<<20, 0)); !isFull(err) {
		t.Fatalf("an event that is larger than Redis's memory gave %v", err)
	}
	n.expect("after the refusal", 0)
	if in := insertion("large", 1<<20, 0); !n.hasBody(n.add(in), in.Event.Request.Body) {
		t.Error("the next event did not come back")
	}
}

func TestARedisThatFillsUpAfterTheLastChunkKeepsNone(t *testing.T) {
	t.Parallel()
	n := openUploads(t, testrig.StartRedis(t))
	n.store.slow.AddHook(afterChunk(func() { check(t, n.client.ConfigSet(t.Context(), "maxmemory", "1").Err()) }))
	if _, err := n.Insert(insertion("large", chunkSize/2, 0)); !isFull(err) {
		t.Fatalf("the insertion gave %v", err)
	}
	n.expect("after the refusal", 0)
}

// afterChunk is a hook that runs after each pipeline that has written a chunk.
type afterChunk func()

func (afterChunk) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (afterChunk) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (after afterChunk) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if slices.ContainsFunc(commands, func(c redis.Cmder) bool { return c.Name() == "hset" }) {
			defer after()
		}
		return next(ctx, commands)
	}
}

// This is what a restart or a failover can do to an upload.
func TestAnEventWithAChunkMissingIsNotStored(t *testing.T) {
	t.Parallel()
	n := openUploads(t, testrig.StartRedis(t))
	n.store.slow.AddHook(afterChunk(func() {
		check(t, n.client.HDel(t.Context(), n.client.Keys(t.Context(), n.base+"c:*").Val()[0], "0").Err())
	}))
	if inserted, err := n.Insert(insertion("large", 2*chunkSize, 0)); err == nil || n.backlog().Pending > 0 {
		t.Fatalf("the insertion gave %+v, %v", inserted, err)
	}
	n.expect("after the failure", 0)
}

func TestAnUploadThatMakesProgressIsNotSwept(t *testing.T) {
	t.Parallel()
	n := openUploads(t, testrig.StartRedis(t))
	check(t, n.writeChunk(7, 0, []byte("first")))
	longAgo := redis.Z{Member: string(tokenField(7)), Score: float64(time.Now().Add(-2 * time.Minute).Unix())}
	check(t, n.client.ZAdd(t.Context(), n.base+"uploads", longAgo).Err())
	check(t, n.writeChunk(7, 1, []byte("second")))
	n.take(0)
	n.expect("after a recent chunk", 1)
}

// Redis may have room again by the time of the chunk, which must not then go unlisted.
func TestAFullRedisStillListsAnUpload(t *testing.T) {
	t.Parallel()
	n := openUploads(t, testrig.StartRedis(t, "--maxmemory", "1"))
	if err := n.writeChunk(7, 0, []byte("refused")); !isFull(err) || n.client.ZCard(t.Context(), n.base+"uploads").Val() != 1 {
		t.Errorf("the upload is not listed, or its chunk was not refused: %v", err)
	}
}

// A duplicate waits too, since the wait of its first copy may have failed.
func TestALargeEventWaitsForDurabilityOnce(t *testing.T) {
	t.Parallel()
	for command, durability := range map[string]Durability{"wait": {Replicas: 1}, "waitaof": {Fsync: true}} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			server := testrig.StartRedis(t, "--appendfsync", "everysec", "--repl-diskless-sync-delay", "0")
			n, client := open(t, Config{URL: server.URL(), Durability: &durability}), server.Client()
			if durability.Replicas > 0 {
				testrig.StartRedis(t, "--replicaof", "127.0.0.1", strconv.Itoa(server.Port))
			} else if client.Do(t.Context(), "waitaof", 0, 0, 1).Err() != nil {
				t.Skip("this Redis is older than 7.2")
			}
			testrig.Eventually(t, "a durable insertion", func() bool {
				_, err := n.Insert(insertion("first", 10, 0))
				return err == nil
			})
			for _, want := range []store.InsertResult{store.Stored, store.Exists} {
				check(t, client.ConfigResetStat(t.Context()).Err())
				inserted, err := n.Insert(insertion("large", chunkSize/2, 0))
				waits := client.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_"+command)
				if inserted.Result != want || !strings.HasPrefix(waits, "calls=1,") {
					t.Errorf("got %v and %v, want %v; the waits are %q", inserted.Result, err, want, waits)
				}
			}
		})
	}
}

func TestNothingIsUploadedToARedisThatIsNotDurable(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t)
	n := uploads{open(t, Config{URL: server.URL(), Durability: &Durability{Replicas: 1}}), server.Client()}
	if _, err := n.Insert(insertion("large", chunkSize/2, 0)); !errors.Is(err, store.ErrNotDurable) {
		t.Fatalf("with no replica, the insertion gave %v", err)
	}
	n.expect("after the refusal", 0)
}

func TestWaitingForATurnEndsWhenRedisStalls(t *testing.T) {
	line, working, stall := newTurns(1), make(chan struct{}), make(chan struct{})
	go line.do(func() error { //nolint:errcheck // it returns the timeout below
		close(working)
		<-stall
		return os.ErrDeadlineExceeded
	})
	<-working
	time.AfterFunc(200*time.Millisecond, func() { close(stall) })
	if err := line.do(func() error { return nil }); err == nil {
		t.Error("the next in line took its turn")
	}
	check(t, line.do(func() error { return nil }))
}

// A few requests come with the script's reply, and many by a second call.
func TestSmallRequestsComeWithTheirLeases(t *testing.T) {
	t.Parallel()
	n := open(t, Config{URL: testrig.StartRedis(t).URL()})
	for _, size := range []int{100, store.SmallRequest / 2} {
		events := []*store.Insertion{insertion(fmt.Sprint("a", size), size, 0), insertion(fmt.Sprint("large", size), chunkSize, 0)}
		events = append(events, insertion(fmt.Sprint("b", size), size, 0), insertion(fmt.Sprint("c", size), size, 0))
		for _, in := range events {
			n.add(in)
		}
		leases := n.take(9)
		for i, in := range events {
			request, err := store.DecodeRequest(leases[i].Request)
			if came := err == nil && bytes.Equal(request.Body, in.Event.Request.Body); came != (in.Event.Size <= store.SmallRequest) {
				t.Errorf("%s came with %d bytes", in.Event.ID, len(leases[i].Request))
			}
		}
	}
}
