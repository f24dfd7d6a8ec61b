package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const (
	progressEvery = time.Second
	roomPoll      = 250 * time.Millisecond
)

// bulkAction is replay or drop.
type bulkAction struct {
	op         admin.Operation[admin.ActionRequest, admin.Progress]
	req        admin.ActionRequest
	verb, past string
	// patience is how long to wait for room in a full queue.
	patience time.Duration
}

func replayCommand(resolve AdminResolver) *cobra.Command {
	action := &bulkAction{op: admin.OpReplay, verb: "replay", past: "Replayed"}
	o := action.command(resolve, &cobra.Command{
		Use:   "replay [ID]",
		Short: "Sends one event again, or all that match the filters",
		Long: `Sends one event again, or all that match the filters, oldest first.
Dead and delivered events get a fresh retry budget. Pending ones become due now.
Delivered events need keep_delivered, with which an inline gate can replay too.`,
		Example: "  caddy webhook replay evt_123\n  caddy webhook replay --state dead --since 24h --dry-run\n" +
			"  caddy webhook replay --gate stripe --state delivered --since 3h --until 1h\n" +
			"  caddy webhook replay --queue old --state pending --to-queue new",
	})
	o.cmd.Flags().StringVar(&action.req.To, "to", "", "Move the events to this gate")
	o.cmd.Flags().StringVar(&action.req.ToQueue, "to-queue", "", "Move the events to this queue, of their own gate or of the one in --to")
	o.cmd.Flags().DurationVar(&action.patience, "wait", time.Minute, "How long to wait for a full queue to drain")
	return o.cmd
}

func dropCommand(resolve AdminResolver) *cobra.Command {
	action := &bulkAction{op: admin.OpDrop, verb: "drop", past: "Dropped"}
	return action.command(resolve, &cobra.Command{
		Use:     "drop [ID]",
		Short:   "Deletes one event, or all that match the filters, and forgets the ids that no other queue needs",
		Example: "  caddy webhook drop --state dead --until 30d --dry-run",
	}).cmd
}

func (a *bulkAction) command(resolve AdminResolver, cmd *cobra.Command) *operator {
	cmd.Args = cobra.MaximumNArgs(1)
	o := online(resolve, cmd, a.run)
	o.filterFlags("pending, dead or delivered (default dead)")
	cmd.Flags().BoolVar(&a.req.DryRun, "dry-run", false, "Count the events and change nothing")
	cmd.Flags().StringVar(&a.req.Confirm, "confirm", "", "Act only on what a dry run counted, and only once; the dry run prints the value")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "confirm")
	return o
}

func (a *bulkAction) run(o *operator) error {
	total, err := a.steps(o)
	// Every step names its gate, so without one the first step failed and there is nothing to sum up.
	if err != nil && total.Gate == "" {
		return err
	}
	if err == nil && len(total.Skipped) > 0 {
		err = errors.New("some events were skipped")
	}
	return errors.Join(err, present(o, total, func(total admin.Progress) { a.print(o, total) }))
}

// steps carries the action through, and waits for a full queue as long as it keeps draining.
// It returns what was done even if it then fails.
func (a *bulkAction) steps(o *operator) (admin.Progress, error) {
	step := func(ctx context.Context, req admin.ActionRequest) (admin.Progress, error) {
		return a.op.Call(ctx, o.client, req)
	}
	a.req.Filter = o.filter
	noted, advanced := time.Now(), time.Now()
	total, err := admin.Repeat(o.cmd.Context(), step, a.req, func(total, latest admin.Progress) bool {
		doing := "working"
		switch {
		case latest.Done > 0 || !latest.Full:
			advanced = time.Now()
		case time.Since(advanced) >= a.patience:
			return false
		default:
			doing = "waiting for room in the queue"
			time.Sleep(roomPoll)
		}
		if time.Since(noted) >= progressEvery {
			o.note("%d so far, %s", total.Done, doing)
			noted = time.Now()
		}
		return true
	})
	if err == nil && total.Next != "" {
		err = errors.New("the queue has no room for the rest; see `caddy webhook status`, and replay again once it drains")
	}
	return total, err
}

func (a *bulkAction) print(o *operator, total admin.Progress) {
	if total.Queue == store.InlineQueue {
		total.Queue = ""
	}
	summary := fmt.Sprintf("%s of %s", english.Plural(total.Done, total.State+" event", ""), owner(total.Gate, total.Queue))
	switch {
	case a.req.To != "":
		summary += " to " + owner(a.req.To, a.req.ToQueue)
	case a.req.ToQueue != "":
		summary += " to queue " + a.req.ToQueue
	}
	if !a.req.DryRun {
		o.say("%s %s.", a.past, summary)
	} else if o.say("Would %s %s.", a.verb, summary); total.Done > 0 {
		o.printEvents(total.Sample)
		if rest := total.Done - len(total.Sample); rest > 0 {
			o.say("and %d more", rest)
		}
		o.say("To %s exactly these, replace --dry-run with --confirm %s", a.verb, total.Confirm)
	}
	for _, remark := range total.Remarks() {
		o.say("%s", remark)
	}
	for _, state := range total.OtherStates {
		o.say("Without --state, only dead events are meant. Some %s ones match: add --state %[1]s.", state)
	}
}
