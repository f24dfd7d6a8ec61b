package cli

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/sleep"
)

const followInterval = 250 * time.Millisecond

// follow prints updates until it is interrupted. The cursor moves only with an answer that came whole, so
// asking again after a failure neither misses an update nor repeats one.
func (o *operator) follow(req admin.FollowRequest) error {
	ctx, stop := signal.NotifyContext(o.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for started, waiting := false, false; ctx.Err() == nil; {
		answer, err := admin.OpFollow.Call(ctx, o.client, req)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if !started || waiting {
				o.note("Following events; press Ctrl-C to stop.")
			}
			if err := o.printUpdates(&answer); err != nil {
				return err
			}
			started, waiting, req.Cursor = true, false, answer.Next
		case !started || !slices.Contains([]admin.Code{admin.Unreachable, admin.StoreFailed, admin.NoGates}, admin.AsError(err).Code):
			return err
		case !waiting:
			waiting = true
			o.note("Waiting, because %s. The list will go on from here.", err)
		}
		if !answer.More {
			sleep.For(followInterval, ctx.Done())
		}
	}
	if req.Cursor != "" {
		o.note("To go on from here, add --cursor %s", shellWord(req.Cursor))
	}
	return nil
}

// printUpdates gives each update a line. Later lines are not known, so the columns have fixed widths.
func (o *operator) printUpdates(news *admin.Updates) error {
	for _, missed := range news.Missed {
		o.note("Note: %s.", missed)
	}
	for _, u := range news.Updates {
		if o.json {
			if err := printJSONLine(o.cmd.OutOrStdout(), u); err != nil {
				return err
			}
			continue
		}
		where := u.Gate
		if isNamed(u.Queue) {
			where += "/" + u.Queue
		}
		line := fmt.Sprintf("%s  %s  %-7s  %-9s  %-3s", timestamp(u.At), where, u.What, u.State, answer(u.Status, u.Reason))
		o.say("%s", strings.Join(slices.DeleteFunc([]string{line, u.Tenant, u.Type, u.Subject, u.ID}, func(cell string) bool { return cell == "" }), "  "))
	}
	return nil
}
