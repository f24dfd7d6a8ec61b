package shared

import (
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
)

// orphanSweepInterval is how often the expired events of queues that have left the config are deleted.
const orphanSweepInterval = time.Minute

// AwaitReady waits until the store answers, and logs what is wrong with its settings. needsDurability says
// whether any gate queues. It reports false if stopping was closed first.
func (s *Store) AwaitReady(needsDurability bool, log *zap.Logger, stopping <-chan struct{}) bool {
	health := s.Health()
	if health.Down != "" {
		log.Error("the store is down; gates answer 503 until it is back", zap.String("store", health.Location), zap.String("error", health.Down))
	}
	for ; health.Down != ""; health = s.Health() {
		if !sleep.For(time.Second, stopping) {
			return false
		}
	}
	log.Info("store ready", zap.String("kind", health.Kind), zap.String("store", health.Location))
	if health.MayEvict != "" {
		log.Error("the store may forget ids, and then replays pass", zap.String("error", health.MayEvict))
	}
	if health.NotDurable != "" && needsDurability {
		log.Error("the store is not durable; queueing gates answer 503", zap.String("error", health.NotDurable))
	}
	return true
}

// ReportOrphans returns the queues in the store that are not configured, and warns of those that have
// undelivered events.
func (s *Store) ReportOrphans(configured map[QueueName]bool, log *zap.Logger) (orphans []QueueName) {
	// A failure here shows in `status`, which asks the same.
	backlogs, _ := s.Backlogs()
	for _, backlog := range backlogs {
		if configured[backlog.QueueName] {
			continue
		}
		orphans = append(orphans, backlog.QueueName)
		if backlog.Pending+backlog.Dead > 0 {
			log.Warn("stored events have no queue in this config; restore it, or see `caddy webhook replay`",
				zap.String("gate", backlog.Gate), zap.String("queue", backlog.Queue), zap.Int64("pending", backlog.Pending), zap.Int64("dead", backlog.Dead))
		}
	}
	return orphans
}

// SweepOrphans deletes the kept events of orphans as they expire, since no worker is left to do that. It
// returns when stopping is closed.
func (s *Store) SweepOrphans(orphans []QueueName, stopping <-chan struct{}) {
	for sleep.For(orphanSweepInterval, stopping) {
		for _, orphan := range orphans {
			// The next sweep makes up for one that fails.
			_ = queue.Sweep(s.Gate(orphan.Gate), orphan.Queue)
		}
	}
}
