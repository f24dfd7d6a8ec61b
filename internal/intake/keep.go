package intake

import (
	"fmt"
	"net/http"

	"github.com/webhookgate/caddy-webhookgate/internal/excerpt"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// keptEvent is an inline event as it arrived, which is stored for replays if its receiver accepts it.
type keptEvent struct{ store.Event }

// prepareToKeep returns nil unless the gate keeps delivered events. It goes before the delivery, since
// signing and the handlers after the gate may change any header.
func (g *Gate) prepareToKeep(event *Event) *keptEvent {
	if g.Keep == nil {
		return nil
	}
	kept := &keptEvent{event.Event}
	kept.Request.Header = kept.Request.Header.Clone()
	return kept
}

// recordReply has the start of the receiver's reply noted while it is relayed, unless k is nil.
func (k *keptEvent) recordReply(header http.Header, sender *Reply) {
	if k != nil {
		sender.recorder = excerpt.NewRecorder(header)
	}
}

// keep stores a delivered event. The sender gets its answer first, so a store that is slow or full costs
// the event nothing but this copy. One that has just failed, with storeErr, is not waited for again.
func (g *Gate) keep(kept *keptEvent, accepted store.Attempt, sender *Reply, storeErr error) (seq store.Seq, err error) {
	if err = storeErr; err == nil {
		sender.flush()
		if sender.recorder != nil {
			accepted.Reply = g.Client.Keepable(sender.recorder.Text(sender.broken))
		}
		seq, err = g.Keep(&kept.Event, &accepted)
	}
	if err != nil {
		return seq, fmt.Errorf("the event is delivered, but not kept for replay: %w", err)
	}
	return seq, nil
}
