package telemetry

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/inject"
	"github.com/webhookgate/caddy-webhookgate/internal/notify"
	"github.com/webhookgate/caddy-webhookgate/internal/problem"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// watchInterval is how often the problems are listed for the log and the notifications.
const watchInterval = 5 * time.Second

// Onsets belongs to the process, so that a reload does not make its problems look new.
var Onsets problem.Onsets

// logged has the problems whose start has been logged and whose end has not, also across reloads.
var logged struct {
	sync.Mutex
	problems map[problem.Key]problem.Problem
}

// Watcher tells the log and the notify URLs when problems start and end.
type Watcher struct {
	Problems    func() []problem.Problem
	Memos       store.Memos
	Notify      []notify.Target
	LocalFolder string
	Log         *zap.Logger
}

// Run watches until stop is closed. It then waits for the messages that are on their way, so that they are
// recorded and the next process does not repeat them.
func (w Watcher) Run(stop <-chan struct{}) {
	var sending sync.WaitGroup
	defer sending.Wait()
	for sleep.For(watchInterval/inject.WatchSpeed, stop) {
		problems := w.Problems()
		w.logChanges(problems)
		now := time.UnixMilli(time.Now().UnixMilli() * int64(inject.WatchSpeed))
		for i, target := range w.Notify {
			sending.Go(func() {
				if err := notify.For(target, w.LocalFolder, now).Round(w.Memos, problems, now); err != nil {
					w.Log.Error("a notification failed, or could not be recorded; it will be tried again", zap.Int("notify", i+1), zap.Error(err))
				}
			})
		}
	}
}

func (w Watcher) logChanges(problems []problem.Problem) {
	logged.Lock()
	defer logged.Unlock()
	over, current, blind := logged.problems, make(map[problem.Key]problem.Problem, len(problems)), false
	for _, p := range problems {
		if _, known := over[p.Key]; !known {
			w.Log.Warn("problem", append(problemFields(p), zap.String("text", p.Text), zap.String("advice", p.Advice))...)
		}
		delete(over, p.Key)
		current[p.Key], blind = p, blind || p.Code == problem.StoreDown
	}
	for key, p := range over {
		if blind && key.Code.NeedsStore() {
			current[key] = p
		} else {
			w.Log.Info("problem over", problemFields(p)...)
		}
	}
	logged.problems = current
}

func problemFields(p problem.Problem) []zap.Field {
	fields := []zap.Field{zap.String("code", string(p.Code))}
	for _, field := range [][2]string{{"gate", p.Gate}, {"queue", p.Queue}, {"tenant", p.Tenant}} {
		if field[1] != "" {
			fields = append(fields, zap.String(field[0], field[1]))
		}
	}
	return append(fields, zap.Time("since", p.Since))
}
