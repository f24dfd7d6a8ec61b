package queue

import (
	"bytes"
	"encoding/json"
	"maps"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// A node tends to deliver the events that arrive at it, whereas retries go to any node. So one node may get
// nothing but the 503s of stuck events while the receiver answers the others. It then asks in a memo for the
// time of the latest answer, which the other nodes fill in. Nothing is written while no node asks.

const (
	shareInterval = 5 * time.Second
	// questionLife is how long a question stays in the memo unless it is renewed.
	questionLife = time.Minute
	// maxQuestions keeps the memo under 300 KB when all tenants fail at once. Further tenants wait for a question
	// to lapse, and may be shown as down meanwhile.
	maxQuestions = 4096
	// anyTenant stands for the whole queue. It is also the one group of a gate without tenants.
	anyTenant store.Group = 0
)

// question asks when the receiver last answered one of a tenant's events. Its times are in Unix milliseconds.
type question struct {
	Until    int64 `json:"until"`
	Answered int64 `json:"answered,omitempty"`
}

// NewReceiver returns a receiver that learns of other nodes' answers through the named memo.
func NewReceiver(memos store.Memos, memo string) *Receiver {
	return &Receiver{memos: memos, memo: memo}
}

func (w *Worker) shareAnswersUntilStopped() {
	for w.receiver.memos != nil && sleep.For(shareInterval, w.stop) {
		// The next round makes up for one that fails or meets another node's write, and Run reports a failing store.
		_ = w.shareAnswers()
	}
}

func (w *Worker) shareAnswers() error {
	r := w.receiver
	old, err := r.memos.ReadMemo(r.memo)
	if err != nil {
		return err
	}
	var questions map[store.Group]question
	if json.Unmarshal(old.Value, &questions) != nil || questions == nil {
		questions = map[store.Group]question{}
	}
	queueBack, tenantsBack := r.learn(questions)
	if queueBack {
		w.observer.ReceiverChanged(false)
	}
	if w.policy.Tenants {
		for _, tenant := range tenantsBack {
			w.observer.TenantChanged(tenant, false)
		}
	}

	memo := store.Memo{Version: store.NewToken()}
	if r.askAndAnswer(questions, w.store.Now()); len(questions) > 0 {
		memo.Value, err = json.Marshal(questions)
	}
	if err == nil && !bytes.Equal(memo.Value, old.Value) {
		_, err = r.memos.WriteMemo(r.memo, memo, old.Version)
	}
	return err
}

// learn takes in other nodes' answers, and reports whose silences they have ended. They end no other outage,
// since the receiver may be out of this node's reach alone.
func (r *Receiver) learn(questions map[store.Group]question) (queueBack bool, tenantsBack []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	news := map[store.Group]time.Time{}
	for group, q := range questions {
		if at := time.UnixMilli(q.Answered); q.Answered != 0 && at.After(r.answeredAt[group]) {
			news[group] = at
		}
	}
	for group, at := range news {
		r.noteAnswer(group, at)
		if t := r.troubles[group]; t != nil && at.After(t.stuckAt) {
			if t.reported && !t.down() {
				tenantsBack = append(tenantsBack, t.tenant)
			}
			t.wasDown, t.silence = t.wasDown || t.silent, silence{}
		}
	}
	doubted := len(tenantsBack) > 0
	if r.shared.stuck > 0 && news[anyTenant].After(r.shared.stuckAt) {
		// What was announced may also be an outage whose probing another node has ended.
		queueBack, doubted = r.announced && !r.shared.down(), doubted || r.shared.reported
		r.shared.silence, r.shared.stuckTenants, r.announced = silence{}, tenantSet{}, r.announced && !queueBack
	}
	if doubted {
		r.doubtedAlarms++
	}
	return queueBack, tenantsBack
}

// askAndAnswer adds this node's questions, and what it knows to all of them.
func (r *Receiver) askAndAnswer(questions map[store.Group]question, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(questions, func(_ store.Group, q question) bool { return q.Until < now.UnixMilli() })
	ask := func(group store.Group) {
		q, asked := questions[group]
		if (asked || len(questions) < maxQuestions) && q.Until < now.Add(questionLife/2).UnixMilli() {
			q.Until = now.Add(questionLife).UnixMilli()
			questions[group] = q
		}
	}
	for group, t := range r.troubles {
		// A refused event may be stuck too, which a node that has had no answer of its own cannot tell.
		if t.stuck+t.refusals > 0 {
			ask(anyTenant)
			ask(group)
		}
	}
	for group, q := range questions {
		q.Answered = max(q.Answered, r.answeredAt[group].UnixMilli())
		questions[group] = q
	}
}
