package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// memos is a store's memos in memory. The end-to-end tests use the real stores.
type memos struct {
	mu     sync.Mutex
	memo   store.Memo
	err    error
	writes int
}

func (m *memos) ReadMemo(string) (store.Memo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.memo, m.err
}

func (m *memos) WriteMemo(_ string, memo store.Memo, replaces store.Token) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil || m.memo.Version != replaces {
		return false, m.err
	}
	m.memo = memo
	m.writes++
	return true, nil
}

// fleet is some nodes, each with its problems, and the URL that they notify.
type fleet struct {
	t      *testing.T
	now    time.Time
	memos  memos
	target Target
	// localFolder is the folder for the files of the nodes that join, if they are to have one.
	localFolder string
	nodes       map[*Notifier][]problem.Problem

	mu       sync.Mutex
	status   int
	posts    int
	onPost   func()
	accepted []message
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t, now: time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC), nodes: map[*Notifier][]problem.Problem{}, status: http.StatusOK, onPost: func() {}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		var m message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			t.Error(err)
		}
		if f.posts++; f.status == http.StatusOK {
			f.accepted = append(f.accepted, m)
		}
		f.onPost()
		w.WriteHeader(f.status)
	}))
	t.Cleanup(server.Close)
	f.target, _ = ParseTarget(server.URL + "/secret")
	return f
}

func (f *fleet) join(problems ...problem.Problem) *Notifier {
	n := newNotifier(f.target, f.localFolder, f.now)
	f.nodes[n] = problems
	return n
}

// run lets time pass, with all nodes making each round at once.
func (f *fleet) run(d time.Duration) {
	for end := f.now.Add(d); f.now.Before(end); f.now = f.now.Add(5 * time.Second) {
		var round sync.WaitGroup
		for n, problems := range f.nodes {
			round.Go(func() { _ = n.Round(&f.memos, problems, f.now) })
		}
		round.Wait()
	}
}

// expect runs for a time, and takes each message since the last call as "+code" for a start and "-code" for an end.
func (f *fleet) expect(d time.Duration, want ...string) (messages []message) {
	f.t.Helper()
	f.run(d)
	messages, f.accepted = f.accepted, nil
	var got []string
	for _, m := range messages {
		var words []string
		for _, p := range m.Started {
			words = append(words, "+"+string(p.Code))
		}
		for _, p := range m.Ended {
			words = append(words, "-"+string(p.Code))
		}
		got = append(got, strings.Join(words, " "))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		f.t.Fatalf("got %q, want %q", got, want)
	}
	return messages
}

func having(codes ...problem.Code) (list []problem.Problem) {
	for _, code := range codes {
		list = append(list, problem.Problem{Key: problem.Key{Code: code, Gate: "shop"}, Text: "It is so."})
	}
	return list
}

func TestFleetSpeaksOnceAndARestartRepeatsNothing(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(), f.join()
	if f.expect(time.Hour); f.memos.writes > 0 {
		t.Error("a healthy fleet writes to the store")
	}
	both := having(problem.DeadLetters, problem.Paused)
	f.nodes[a], f.nodes[b] = both, both
	f.expect(time.Hour, "+dead_letters +paused")
	clear(f.nodes)
	f.run(time.Hour)
	c := f.join(both...)
	f.expect(time.Hour)
	f.nodes[c] = nil
	f.expect(time.Hour, "-dead_letters -paused")
	if len(f.memos.memo.Value) > 0 {
		t.Errorf("the store still has %s", f.memos.memo.Value)
	}
}

func TestOneNodesProblemIsEndedByItOrByItsDeparture(t *testing.T) {
	f := newFleet(t)
	f.join()
	sick := f.join(having(problem.KeysStale)...)
	f.expect(time.Hour, "+keys_stale")
	delete(f.nodes, sick)
	f.expect(goneAfter - 2*heartbeat)
	f.expect(time.Hour, "-keys_stale")
}

func TestEachNodeTellsOfTheStoreAndEndsNothingThatItCannotSee(t *testing.T) {
	f := newFleet(t)
	dead := having(problem.DeadLetters)
	a, b := f.join(dead...), f.join(dead...)
	f.expect(time.Minute, "+dead_letters")
	f.memos.err, f.nodes[a], f.nodes[b] = errors.New("away"), having(problem.StoreDown), having(problem.StoreDown)
	f.expect(time.Hour, "+store_down", "+store_down")
	f.nodes[a] = having(problem.StoreDown, problem.ReceiverDown, problem.SignaturesFailing)
	f.expect(time.Minute, "+receiver_down")
	f.nodes[a] = having(problem.StoreDown)
	f.expect(time.Minute, "-receiver_down")
	f.memos.err, f.nodes[a], f.nodes[b] = nil, dead, dead
	f.expect(time.Hour, "-store_down", "-store_down")
}

func TestARestartWhileTheStoreIsDownRepeatsNoStartAndMissesNoEnd(t *testing.T) {
	f := newFleet(t)
	f.localFolder = t.TempDir()
	n := f.join(having(problem.KeysStale)...)
	f.expect(time.Minute, "+keys_stale")
	both := having(problem.StoreDown, problem.KeysStale)
	f.memos.err, f.nodes[n] = errors.New("away"), both
	f.expect(time.Minute, "+store_down")
	clear(f.nodes)
	f.run(time.Hour)
	f.join(both...)
	f.expect(time.Hour)
	clear(f.nodes)
	f.memos.err = nil
	f.join(having(problem.KeysStale)...)
	f.expect(time.Hour, "-store_down")
}

func TestBlipsAndFlappingAreDamped(t *testing.T) {
	f := newFleet(t)
	n := f.join(having(problem.ReceiverDown)...)
	f.run(5 * time.Second)
	f.nodes[n] = nil
	f.expect(time.Hour)
	for range 100 {
		f.nodes[n] = having(problem.ReceiverDown)
		f.run(time.Minute)
		f.nodes[n] = nil
		f.run(90 * time.Second)
	}
	f.expect(time.Hour, "+receiver_down", "-receiver_down", "+receiver_down", "-receiver_down", "+receiver_down", "-receiver_down")
}

func TestFailedMessagesAreRetriedEverMoreSlowly(t *testing.T) {
	f := newFleet(t)
	f.status = http.StatusInternalServerError
	first := f.join(having(problem.Paused, problem.DeadLetters)...)
	if f.expect(time.Hour); f.posts < 5 || f.posts > 15 {
		t.Errorf("%d tries in an hour", f.posts)
	}
	delete(f.nodes, first)
	f.join(having(problem.Paused)...)
	f.run(time.Hour)
	f.status = http.StatusOK
	f.expect(time.Hour, "+paused -dead_letters")
}

func TestMessageIsNotRepeatedIfTheStoreFailsBeforeItIsRecorded(t *testing.T) {
	f := newFleet(t)
	f.onPost = func() { f.memos.err = errors.New("away") }
	f.join(having(problem.Paused)...)
	f.expect(time.Hour, "+paused")
	f.memos.err = nil
	f.expect(time.Hour)
}

func TestStrangersCauseOneAnnouncementADay(t *testing.T) {
	f := newFleet(t)
	var all []problem.Problem
	for i := range 200 {
		all = append(all, problem.Problem{Key: problem.Key{Code: problem.SignaturesFailing, Gate: "shop", Tenant: fmt.Sprint("shop", i)}})
	}
	n := f.join(all...)
	m := f.expect(time.Minute, strings.TrimSpace(strings.Repeat("+signatures_failing ", tenantsKept)))[0]
	if m.Unlisted != 190 || !strings.Contains(m.Text, "And 192 more") || len(f.memos.memo.Value) > 4<<10 {
		t.Errorf("%d bytes are stored for %+v", len(f.memos.memo.Value), m)
	}
	f.nodes[n] = nil
	f.expect(time.Hour, strings.TrimSpace(strings.Repeat("-signatures_failing ", tenantsKept)))
	for hour := range 22 {
		clear(f.nodes)
		f.join(all[hour])
		f.expect(time.Hour)
	}
	f.expect(2*time.Hour, "+signatures_failing")
}

func TestMarkupStaysText(t *testing.T) {
	var m message
	news := message{Started: []problem.Problem{{Text: "<!channel> & @here\n[a](b) <http://x|y>"}}, Ended: []ended{{Key: problem.Key{Gate: "g", Tenant: "<@U1>"}}}}
	if err := json.Unmarshal(news.encode(), &m); err != nil {
		t.Fatal(err)
	}
	for _, obeyed := range []string{"<", ">", "@here", "](", "\n[", " & "} {
		if strings.Contains(m.Text, obeyed) {
			t.Errorf("%q is in %q", obeyed, m.Text)
		}
	}
	if !strings.Contains(m.Text, "&lt;!channel&gt;") || m.Ended[0].Tenant != "<@U1>" {
		t.Errorf("got %+v", m)
	}
}

func TestErrorsHideTheURL(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	redirecting := httptest.NewServer(http.RedirectHandler("/secret/next", http.StatusFound))
	defer redirecting.Close()
	for address, want := range map[string]string{
		closed.URL: "refused", untrusted.URL: "certificate", redirecting.URL: "302", "secret.example": "must start", "http://%zz": "must start",
	} {
		target, err := ParseTarget(address + "/secret")
		if err == nil {
			err = target.post(new(message))
		}
		if shown := fmt.Sprintf("%v %+v", err, target); !strings.Contains(shown, want) || strings.Contains(shown, "secret") || strings.Contains(shown, "127.0.0.1") {
			t.Errorf("%s gives %s", address, shown)
		}
	}
}
