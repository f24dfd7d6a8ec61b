package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/outcome"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

func eventsCommand(resolve AdminResolver) *cobra.Command {
	var req admin.EventsRequest
	var follow bool
	o := online(resolve, &cobra.Command{
		Use:   "events",
		Short: "Lists events, newest first, with a row for each queue that had one",
		Example: `  caddy webhook events --subject cus_456 --since yesterday
  caddy webhook events --state dead --since 24h --type 'invoice.*'
  caddy webhook events --follow`,
		Args: cobra.NoArgs,
	}, func(o *operator) error {
		if follow {
			return o.follow(admin.FollowRequest{Filter: o.filter, Cursor: req.Cursor})
		}
		req.Filter = o.filter
		return o.listEvents(req)
	})
	o.listFilterFlags()
	flags := o.cmd.Flags()
	flags.IntVar(&req.Limit, "limit", admin.DefaultLimit, "The most events to list")
	flags.StringVar(&req.Cursor, "cursor", "", "Where an earlier list left off")
	flags.BoolVarP(&follow, "follow", "f", false, "Print each arrival, attempt and change as it happens, on any node")
	o.cmd.MarkFlagsMutuallyExclusive("follow", "limit")
	return o.cmd
}

// listEvents follows cursors until it has req.Limit events, which may be more than one page allows.
func (o *operator) listEvents(req admin.EventsRequest) error {
	wanted := req.Limit
	if wanted < 1 {
		return misusef("--limit must be at least 1")
	}
	list := admin.EventPage{Events: []admin.Event{}}
	for more := true; more; more = list.Next != "" && len(list.Events) < wanted {
		req.Limit = min(wanted-len(list.Events), admin.MaxLimit)
		page, err := call(o, admin.OpEvents, req)
		if err != nil {
			return err
		}
		list.Events, list.Next, list.Coverage, req.Cursor = append(list.Events, page.Events...), page.Next, page.Coverage, page.Next
	}
	return present(o, list, func(list admin.EventPage) {
		if len(list.Events) == 0 {
			o.note("No event matches. Requests that were rejected are in `caddy webhook rejections`.")
		} else {
			o.printEvents(list.Events)
		}
		if list.Next != "" {
			o.note("For older events, add --cursor %s", shellWord(list.Next))
		}
		for _, known := range list.Coverage {
			// That a history starts somewhere is news only to someone who is looking for what came before.
			if len(known.Gaps) > 0 || list.Next == "" && (len(list.Events) == 0 || req.Since != "" || known.Cause != history.Began) {
				o.note("Note: %s.", known)
			}
		}
	})
}

func (o *operator) printEvents(events []admin.Event) {
	named := slices.ContainsFunc(events, func(e admin.Event) bool { return isNamed(e.Queue) })
	rows := [][]string{{"ARRIVED", "GATE", "QUEUE", "TENANT", "STATE", "ANSWER", "ATTEMPTS", "DUPLICATES", "TYPE", "SUBJECT", "ID"}}
	for _, e := range events {
		if !named || e.Queue == store.InlineQueue {
			e.Queue = ""
		}
		rows = append(rows, []string{
			timestamp(e.Queued), e.Gate, e.Queue, e.Tenant, e.State, answer(e.Status, e.Reason),
			strconv.Itoa(e.Attempts), unlessZero(e.Duplicates), e.Type, e.Subject, e.ID,
		})
	}
	o.table(rows)
}

// answer is the receiver's status or, if it gave none, the reason why.
func answer(status int, reason string) string {
	if reason == "" || reason == string(outcome.ReceiverStatus) {
		return unlessZero(status)
	}
	return strings.TrimSpace(unlessZero(status) + " " + reason)
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
